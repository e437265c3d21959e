"""The scores of classes, for callers that hold no target."""

from collections.abc import Sequence
from typing import Any

from automed.data.dataset import Sample
from automed.evaluation import scores
from automed.recipe.schema import Evaluation
from automed.targets.base import Calibration, Predictions
from automed.targets.classes.target import Classes
from automed.targets.resampling import Estimate

HEADLINE = Classes.headline


def score(
    predictions: Predictions,
    classes: Sequence[str],
    positive: int | None,
    seed: int,
    prevalence: float | None = None,
) -> dict[str, Any]:
    """Every metric with its interval."""
    options = Evaluation(prevalence=prevalence)
    return scores.score(Classes(list(classes), positive), predictions, seed=seed, options=options)


def brief_score(predictions: Predictions, seed: int) -> dict[str, Any]:
    """The counts, and some overall metrics with their intervals."""
    return scores.brief_score(Classes([]), predictions, seed=seed)


def difference(first: Predictions, second: Predictions, seed: int) -> dict[str, Estimate]:
    """First minus second, on the same rows."""
    return scores.difference(Classes([]), first, second, seed=seed)


def per_patient(
    predictions: Predictions, samples: Sequence[Sample], calibrations: Sequence[Calibration]
) -> Predictions | None:
    """One row for each patient and label."""
    return scores.per_patient(predictions, [sample.patient for sample in samples], calibrations)
