"""The results kept for each seed: its models' scores, and the classes that they never call."""

from collections.abc import Sequence

import numpy as np

from automed.cohort.cases import Case
from automed.evaluation.results import Repeats, SeedResults, Spread
from automed.experiment.evaluate import Evaluated, pooled
from automed.targets.base import Target
from automed.targets.predictions import Predictions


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
