"""`evaluate`: fit a recipe to each split's development cases, and only then test it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.cohort.splitting import Split
from automed.encoders.embedding import images_of
from automed.evaluation.results import Repeats, SeedResults, Spread
from automed.model.model import Answers, Model
from automed.pipeline.fit import FittedPipeline, fit
from automed.pipeline.segmentation import planned
from automed.plugin.exhibits import Exhibit
from automed.process.progress import note
from automed.recipe.schema import Recipe
from automed.search.cost_model import CostModel
from automed.search.searcher import Searched, Searcher
from automed.search.sizing import sized
from automed.search.workers import Workers, spread
from automed.targets.base import Target
from automed.targets.predictions import Predictions


@dataclass(frozen=True)
class SealedSplit:
    """A split's development cases, and apart from them the cases that test its model."""

    split: Split
    development: Development
    test: Sequence[Case]
    is_fold: bool = False
    """Whether its test cases are development cases of the saved model."""


@dataclass(frozen=True)
class SplitAnswers:
    """One model's answers for its test cases."""

    model: Model
    split: Split
    answers: Answers


@dataclass(frozen=True)
class Outcome:
    """One recipe on one split."""

    recipe: Recipe
    """The recipe that was fitted: after a search, the winner."""
    fitted: FittedPipeline
    on_test: SplitAnswers | None
    """The test answers. None for the model of all cases, which has no case left to be tested on."""
    searched: Searched | None = None
    cut_short: bool = False
    """Whether a network in the model had to end its learning early."""

    @property
    def exhibits(self) -> list[Exhibit]:
        """The exhibits of the fitted components and of any search."""
        return [*self.fitted.exhibits, *(self.searched.exhibits if self.searched else ())]


@dataclass(frozen=True)
class Evaluated:
    """One recipe on all splits, or a saved model on other data."""

    by_split: Sequence[SplitAnswers]
    """The answers of each split's model for its test cases."""
    outcomes: Sequence[Outcome] = ()
    """The fitting in each split. A saved model has none."""
    seconds: float = 0.0
    seeds: Sequence[SeedResults] = ()
    """The recipe's scores with its own seed, and in its repeats with other seeds."""
    left_out: Sequence[SplitAnswers] = ()
    """The answers for each site, from a model of the other sites."""

    @property
    def tested(self) -> list[Outcome]:
        """The outcomes that had test cases."""
        return [each for each in self.outcomes if each.on_test]


def answers_of(outcomes: Sequence[Outcome]) -> list[SplitAnswers]:
    """The test answers of the outcomes that have any."""
    return [each.on_test for each in outcomes if each.on_test]


def cost_model(work: Workspace, splits: Sequence[SealedSplit]) -> CostModel:
    """The cost model, which estimates the time that some splits take."""
    developments, tests = [s.development for s in splits], [len(images_of(s.test)) for s in splits]
    return CostModel(work, developments, tests, holds_out=bool(tests[0]) and not splits[0].is_fold)


def evaluate(
    work: Workspace,
    recipe: Recipe,
    splits: Sequence[SealedSplit],
    *,
    workers: Workers,
    ends_at: float,
    left_out: Sequence[SealedSplit] = (),
) -> Evaluated:
    """Search, fit and test in each split.

    Args:
        work: The cache and the clock.
        recipe: What to fit.
        splits: One for a hold-out. Under cross-validation the outer folds, perhaps after a split
            with no test cases, for the model to be saved.
        workers: They only fill the cache, so the results are those of a serial run.
        ends_at: The clock's `elapsed` by which a search must leave everything done.
        left_out: Further splits, which each leave out a site.
    """
    began, every = work.clock.elapsed, [*splits, *left_out]
    if splits[0].development.masks:
        shares = [1.0] * len(splits) + [1 / len(left_out) for _ in left_out]
        outcomes = list(_segment(work, recipe, every, shares=shares, ends_at=ends_at))
    else:
        outcomes = list(_classify(work, recipe, every, workers=workers, ends_at=ends_at))
    own, by_site = outcomes[: len(splits)], answers_of(outcomes[len(splits) :])
    return Evaluated(answers_of(own), own, work.clock.elapsed - began, left_out=by_site)


def _classify(
    work: Workspace,
    recipe: Recipe,
    splits: Sequence[SealedSplit],
    *,
    workers: Workers,
    ends_at: float,
) -> Iterator[Outcome]:
    searches: Sequence[Searched | None] = [None] * len(splits)
    chosen = [recipe] * len(splits)
    if recipe.optimizer.searches:
        costs = cost_model(work, splits)
        searches = Searcher(work, recipe, costs=costs, workers=workers, ends_at=ends_at).run()
        chosen = [each.best for each in searches]
        spread(work, workers, [(r, s.development) for r, s in zip(chosen, splits, strict=True)])
    for number, (sealed, winner, searched) in enumerate(zip(splits, chosen, searches, strict=True)):
        if winner.trains and len(splits) > 1:
            note(f"Fitting model {number + 1} of {len(splits)}")
        outcome = fit_and_test(work, winner, sealed)
        yield replace(outcome, searched=searched, cut_short=bool(searched and searched.cut_short))


def _segment(
    work: Workspace,
    recipe: Recipe,
    splits: Sequence[SealedSplit],
    *,
    shares: Sequence[float],
    ends_at: float,
) -> Iterator[Outcome]:
    """Each split plans a decoder for its own cases, and gets its share of any time limit."""
    clock = work.clock
    for number, sealed in enumerate(splits):
        own, dev, hurries = planned(recipe, sealed.development), sealed.development, clock.hurries
        if ends_at < math.inf:
            share = shares[number] / sum(shares[number:])
            due = clock.elapsed + share * (ends_at - clock.elapsed)
            own, clock.time_to_learn = sized(work, recipe, dev, ends_at=due, tests=len(sealed.test))
        count = f"Fitting model {number + 1} of {len(splits)}. " if len(splits) > 1 else ""
        note(count + own.decoder.in_brief())
        outcome = fit_and_test(work, own, sealed)
        clock.time_to_learn = math.inf
        yield replace(outcome, cut_short=clock.hurries > hurries)


def fit_and_test(work: Workspace, recipe: Recipe, sealed: SealedSplit) -> Outcome:
    """One recipe with no search, on one split."""
    fitted, on_test = fit(work, sealed.development, recipe), None
    if sealed.test:
        # Under cross-validation a frozen network has embedded these cases already.
        members = zip(fitted.model.members, recipe.members, strict=False)
        trained = {place for member, its in members if its.trains for place in member.networks}
        model = fitted.model.in_float32(trained if sealed.is_fold else None)
        on_test = SplitAnswers(model, sealed.split, model.test(work, sealed.test))
    return Outcome(sealed.development.settled(recipe), fitted, on_test)


def pooled(by_split: Sequence[SplitAnswers], cases: Sequence[Case]) -> tuple[Array, Predictions]:
    """The places of all the cases that some models judged, in order, and their predictions."""
    tested = [each.split.rows("test") for each in by_split]
    rows, target = np.concatenate(tested), by_split[0].model.target
    folds = np.repeat(np.arange(1, len(tested) + 1), [len(each) for each in tested])
    predictions = Predictions(
        labels=target.encode([cases[row].label for row in rows]),
        outputs=np.concatenate([each.answers.outputs for each in by_split]),
        predicted=np.concatenate([each.answers.predicted for each in by_split]),
        groups=by_split[0].split.groups[rows],
        folds=folds if len(by_split) > 1 else None,
    )
    return np.sort(rows), predictions[np.argsort(rows)]


def seed_results(evaluated: Evaluated, cases: Sequence[Case]) -> SeedResults:
    """One seed's headline scores. Under cross-validation, development scores are folds' means."""
    target, tested = evaluated.by_split[0].model.target, evaluated.tested
    scored = (each.fitted.out_of_fold for each in evaluated.outcomes)
    lacking = {name for each in scored for name in never_called(target, each)}
    return {
        "seed": tested[0].recipe.seed,
        "test": target.scorer.values(pooled(evaluated.by_split, cases)[1], target.scorer.headline),
        "development": {
            name: float(np.mean([each.fitted.development[name] for each in tested]))
            for name in target.scorer.headline
            if name in tested[0].fitted.development
        },
        "never_called": [name for name in target.classes if name in lacking],
    }


def over_seeds(runs: Sequence[SeedResults]) -> Repeats:
    """Each seed's scores, and how each test score varies between them."""
    if len(runs) < 2:
        return {}
    values = {name: np.array([run["test"][name] for run in runs]) for name in runs[0]["test"]}
    spread: dict[str, Spread] = {
        name: {"mean": each.mean(), "sd": each.std(ddof=1), "min": each.min(), "max": each.max()}
        for name, each in values.items()
    }
    return {"seeds": {"runs": list(runs), "spread": spread}}


def never_called(target: Target, predictions: Predictions) -> list[str]:
    """The classes, labels or grades that some cases have, and that are predicted for none."""
    called = target.counts(predictions.predicted)
    return [name for name, n in target.counts(predictions.labels).items() if n and not called[name]]
