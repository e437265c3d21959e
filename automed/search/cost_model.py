"""How long a recipe takes on this machine: the steps that the cache lacks, times their rates."""

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.cohort.sites import site_names
from automed.encoders.plan import EncoderPlan, Pending
from automed.errors import AutomedError
from automed.evaluation.scores import scoring_seconds
from automed.plugin.classifier import Classifier
from automed.plugin.optimizer import Cost
from automed.plugin.pooling import PatchPooling
from automed.recipe.loading import without_search
from automed.recipe.schema import Recipe
from automed.search.rates import Rates, seconds_per_operation

_MARGIN = 1.1
_LEARNING = ("pretraining", "training")
_REPORT_SECONDS = 5.0
_SCORINGS_IN_A_REPORT = 3
_SECONDS_TO_BUILD_A_NETWORK = 2.0
_SECONDS_TO_COMPILE_A_NETWORK = 4.0
"""Counted while its gain is not, since some processors gain nothing on some networks."""
_SECONDS_TO_LOAD_A_MEMBER = 0.3
_PASSES_FOR_HEAT_MAPS = 30
_MOST_KERNEL_ROWS = 5000
_FITS_THAT_A_POOLING_COSTS = 5
_FITS_WITH_VARIABLES = 2.5
"""A classifier that weighs variables tries kernels for them too."""
_SECONDS_TO_POOL_AN_IMAGE = 0.001
_POOLING_MARGIN = 1.2
"""Stored patches take longer to read than those that a pooling is timed on."""
_READING_A_ROW = 3e6
"""The operations that take as long as fetching and hashing one slice's features."""


class CostModel:
    """Estimates seconds for all splits together. Of test cases it knows only how many there are."""

    def __init__(
        self,
        work: Workspace,
        developments: Sequence[Development],
        test_images: Sequence[int],
        *,
        holds_out: bool,
    ) -> None:
        self.work, self.developments, self.test_images = work, developments, test_images
        self.holds_out = holds_out
        """Whether the first split has test cases, which no trial will have embedded."""
        self.rates = Rates()
        self._counted: set[str] = set()

    def cost(self, trial: Recipe, final: Recipe, beside: Sequence[Recipe] = ()) -> Cost:
        """The seconds to try one recipe, and to finish with another, `beside` any ensemble."""
        in_trial = self._steps(trial, trial=True)
        finishing = self.finish([final, *(each for each in beside if each != final)], in_trial)
        if final != trial:  # so the trial's classifier is of no use
            finishing += self._classifying(final)
        return Cost(sum(in_trial.values()) + self._classifying(trial), finishing)

    def learning(self, trial: Recipe) -> float:
        """The part of a trial's cost that can be hurried: its one loop of learning, if it has one.

        Of several loops, the first would leave the others no time.
        """
        pooling, parts = trial.pooling, len(trial.backbone.parts())
        loops = parts * (bool(trial.train.epochs) + bool(trial.pretraining.epochs))
        if isinstance(pooling, PatchPooling) and pooling.learns:
            loops += 1 if pooling.gives_scores else 1 + trial.split.folds
        if loops + trial.uses_outline != 1:
            return 0.0
        return sum(self._steps(trial, trial=True, only=_LEARNING).values()) + self._pooling(trial)

    def finish(self, members: Sequence[Recipe], done: Container[str] = ()) -> float:
        """The seconds to save, test and report the model of some recipes, once they are tried."""
        steps = {n: s for each in members for n, s in self._steps(each, trial=False).items()}
        seconds = sum(each for name, each in steps.items() if name not in done)
        if members[0].data.variables:  # to fit and score the images alone, and the variables alone
            seconds += sum(self._classifying(m, one_source=True) for m in (members[0], *members))
            seconds += self._reporting
        if self.developments[0].with_masks:  # and the lesion's measurements alone
            seconds += self._reporting * (1 + self.developments[0].target.is_censored)
        seconds += _SECONDS_TO_LOAD_A_MEMBER * (len(members) - 1) * len(self.developments)
        return seconds + self._testing(members) + self._reporting

    def images_per_second(self, members: Sequence[Recipe]) -> float:
        """How fast the model of some recipes would get through single images."""
        return 1 / sum(
            self._predicting(plan) / plan.dev.slices(plan.recipe.preprocess)
            for plan in self._networks(members)
        )

    def whole(self, recipe: Recipe) -> float:
        """The networks' share of a run, less what recipes asked about before will have done."""
        if not recipe.optimizer.searches:
            steps = self._steps(recipe, trial=False)
            fresh = [seconds for name, seconds in steps.items() if name not in self._counted]
            self._counted.update(steps)
            return sum(fresh) + self._testing([recipe]) if any(fresh) else 0.0
        options, space = recipe.optimizer, recipe.optimizer.search_space()
        trials, budget = options.most_trials(), 60 * (options.minutes or np.inf)
        if not trials:
            return budget
        rng, valid = np.random.default_rng(0), []
        middle = space.settings([0.5] * len(space))
        for settings in (middle, *(space.sample(rng) for _ in range(20))):
            with suppress(AutomedError):  # settings that make no recipe take no time
                valid.append((without_search(recipe, settings, dict(options.trial)), settings))
        if not valid:
            return 0.0
        trial, typical = valid[0]
        steps, other = (self._steps(each, trial=True) for each in (trial, valid[-1][0]))
        shared = sum(seconds for name, seconds in steps.items() if name in other)
        each = sum(steps.values()) - shared + self._classifying(trial)
        final = self.cost(trial, without_search(recipe, typical)).finish
        return min(budget, shared + trials * each + final)

    def _steps(self, recipe: Recipe, trial: bool, only: Container[str] = ()) -> dict[str, float]:
        """The seconds of each step that is not in the cache, by its key. Splits share some."""
        steps: dict[str, float] = {}
        for dev in self._unshared(recipe):
            for plan in EncoderPlan.for_recipe(self.work, recipe, dev):
                for each in plan.pending(trial):
                    if not only or each.step in only:
                        steps[each.key] = max(steps.get(each.key, 0), self._seconds(plan, each))
        return steps

    def _unshared(self, recipe: Recipe) -> list[Development]:
        """A frozen network's work for the first set includes that for others on the same scales."""
        first, *others = self.developments
        usual = first.settled(recipe).preprocess
        unshared = (d for d in others if recipe.trains or d.settled(recipe).preprocess != usual)
        return [first, *unshared]

    def _seconds(self, plan: EncoderPlan, pending: Pending) -> float:
        recipe, rates = plan.recipe, self.rates
        # A validation pass costs about a third of a training pass.
        passes = pending.images * (1 - 2 / 3 * plan.dev.validation.mean())
        match pending.step:
            case "pixels":
                return pending.images and pending.images * rates.reading(plan)
            case "features":
                return pending.images * rates.embedding(plan, plan.runtime) + _compiling(plan)
            case "pretraining":
                return passes * recipe.pretraining.epochs * rates.pretraining(plan)
            case "training":
                return passes * recipe.train.epochs * rates.fine_tuning(plan)
        return _SECONDS_TO_BUILD_A_NETWORK

    def _networks(self, members: Sequence[Recipe]) -> list[EncoderPlan]:
        """Each once, though several members use it."""
        dev = self.developments[0]
        plans = (plan for each in members for plan in EncoderPlan.for_recipe(self.work, each, dev))
        return list({plan.name: plan for plan in plans}.values())

    def _predicting(self, plan: EncoderPlan) -> float:
        return (1 + plan.recipe.preprocess.flips) * self.rates.embedding(plan, plan.runtime.exact)

    def _testing(self, members: Sequence[Recipe]) -> float:
        """Outer folds score a frozen network's stored features. Heat maps need the networks."""
        splits = len(self.developments)
        seconds = min(len(self.developments[0].cases), _MOST_KERNEL_ROWS) / 1000  # learning curve
        for plan in self._networks(members):
            options, trains = plan.recipe.preprocess, plan.recipe.trains
            fresh = self.test_images[: splits if trains else self.holds_out]
            images = _MARGIN * sum(fresh) + _PASSES_FOR_HEAT_MAPS / plan.dev.slices(options)
            if not trains:  # a fold with scales of its own has not embedded its test cases
                images += (len(self._unshared(members[0])) - 1) * max(self.test_images)
            seconds += images * self._predicting(plan)
            seconds += len(fresh) * (1 + options.flips) * _compiling(plan)
            seconds += (splits if trains else 1) * _SECONDS_TO_BUILD_A_NETWORK
        return seconds

    def _classifying(self, recipe: Recipe, one_source: bool = False) -> float:
        """A rough allowance: a few kernel decompositions for each fit of each classifier."""
        both = bool(recipe.data.variables) and not one_source
        fits = sum(
            _FITS_WITH_VARIABLES if both and each.weighs_variables else 1
            for each in recipe.classifier.walk()
            if isinstance(each, Classifier)
        )
        if recipe.selector.in_folds and not recipe.selector.keeps_all:
            fits *= 1 + recipe.split.folds
        if recipe.pooling.learns and not recipe.uses_patches:
            fits += _FITS_THAT_A_POOLING_COSTS * (1 + recipe.split.folds)
        seconds = 0.0 if one_source else self._pooling(recipe)  # whose result is shared
        for dev in self.developments:
            slices = len(dev.cases) * dev.slices_in_a_case(recipe.preprocess)
            rows = slices if recipe.pooling.of == "scores" else len(dev.cases)
            operations = 2 * rows * min(rows, _MOST_KERNEL_ROWS) ** 2 + _READING_A_ROW * slices
            seconds += recipe.uses_patches * slices * _SECONDS_TO_POOL_AN_IMAGE
            subtargets = len(
                dev.target.objective.subtargets(dev.labels, recipe.classifier.regresses)
            )
            seconds += subtargets * fits * (0.2 + operations * seconds_per_operation())
        return seconds

    def _pooling(self, recipe: Recipe) -> float:
        """The seconds to learn to pool patches, and to outline the lesion in them."""
        pooling = recipe.pooling
        if not isinstance(pooling, PatchPooling):
            return 0.0
        plans = EncoderPlan.for_recipe(self.work, recipe, self.developments[0])
        seconds = sum(map(self.rates.localising, plans)) if pooling.uses_outline else 0.0
        if pooling.learns:
            fits = 1 if pooling.gives_scores else 1 + recipe.split.folds
            seconds += fits * sum(map(self.rates.pooling, plans))
        seconds *= _POOLING_MARGIN * len(self.developments)
        if pooling.uses_outline and recipe.preprocess.slices != "all":  # to read the masks again
            seconds += len(plans[0].dev.depths) * self.rates.reading(plans[0])
        return seconds

    @cached_property
    def _reporting(self) -> float:
        dev = self.developments[0]
        scoring = scoring_seconds(dev.target, min(sum(self.test_images), len(dev.cases)))
        outliers = sum(len(each.cases) for each in self.developments) / 3000
        scoring *= 1 + (len(site_names(dev.sites)) > 1)
        return _REPORT_SECONDS + _SCORINGS_IN_A_REPORT * scoring + outliers


def _compiling(plan: EncoderPlan) -> float:
    return _SECONDS_TO_COMPILE_A_NETWORK if plan.runtime.openvino else 0.0
