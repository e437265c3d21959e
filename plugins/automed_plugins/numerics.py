"""The arithmetic that the bundled selectors and classifiers share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

import automed
from automed import Array

if TYPE_CHECKING:
    from torch import Tensor


def fisher_scores(features: Array, labels: Array) -> Array:
    """For each feature, its variance between the classes over its variance within them."""
    classes = [features[labels == label] for label in np.unique(labels)]
    between = sum(len(rows) * (rows.mean(axis=0) - features.mean(axis=0)) ** 2 for rows in classes)
    within = sum(len(rows) * rows.var(axis=0) for rows in classes)
    return np.asarray(between / (within + 1e-12))


def standardise(features: Array, floor: float = 0.0) -> tuple[Array, dict[str, Array]]:
    """The features with mean 0 and deviation 1, and the state that `standardised` repeats it by.

    `floor` is added to each deviation, as a share of the median one. It keeps a feature that is
    nearly constant in training from swamping the others when a new image moves it.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0)
    varies = spread > 1e-6 * np.abs(mean) + 1e-12
    typical = np.median(spread[varies]) if varies.any() else 0.0
    scale = np.where(varies, spread + floor * typical, np.inf).astype(features.dtype)
    return (features - mean) / scale, {"mean": mean, "scale": scale}


def standardised(state: Mapping[str, Array], features: Tensor) -> Tensor:
    """New rows, standardised as the training rows were."""
    return (features - features.new_tensor(state["mean"])) / features.new_tensor(state["scale"])


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """Rows × others."""
    lengths = (rows * rows).sum(dim=1, keepdim=True) + (others * others).sum(dim=1)
    return (lengths - 2 * rows @ others.T).clamp(min=0)


def folds_within(task: automed.Task, rows: int) -> tuple[Array, list[automed.Fold]]:
    """A sample of at most `rows` rows, taken from the large classes, for kernels to be built on.

    The folds still score all their own rows. Their rows to fit are places in the sample.
    """
    shuffled = task.rng.permutation(len(task.labels))
    rank = np.empty(len(shuffled), int)
    for label in np.unique(task.labels):
        members = shuffled[task.labels[shuffled] == label]
        rank[members] = np.arange(len(members))
    sample = np.sort(np.argsort(rank, kind="stable")[:rows])
    fits = (np.flatnonzero(np.isin(sample, fold.fit)) for fold in task.folds)
    return sample, [automed.Fold(fit, f.score) for fit, f in zip(fits, task.folds, strict=True)]


def kernel_scale(features: Array, labels: Array, rng: np.random.Generator) -> float:
    """MATLAB's automatic s²: the median squared distance to the nearest row of another class."""
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == label))[:100] for label in np.unique(labels)]
    )
    gram = features[rows] @ features[rows].T
    squared = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    nearest = np.where(labels[rows, None] != labels[rows], squared, np.inf).min(axis=1)
    scale = float(np.median(np.sqrt(nearest.clip(0))) ** 2)
    return scale if 1e-9 < scale < np.inf else float(features.shape[1])


def polynomial_kernel(products: Array, scale: float, degree: int) -> Array:
    """(1 + x·z / s²) to a degree, by multiplying, which is far faster than a power."""
    base = products / np.float32(scale)
    base += 1
    kernel = base * base if degree > 1 else base
    for _ in range(degree - 2):
        kernel *= base
    return kernel


def rates(labels: Array, probabilities: Array) -> dict[str, float]:
    """Accuracy and balanced accuracy, for a table. Empty where no row was scored."""
    right = probabilities.argmax(axis=1) == labels
    recalls = [right[labels == label].mean() for label in np.unique(labels)]
    return {"accuracy": right.mean(), "balanced accuracy": np.mean(recalls)} if recalls else {}


def without_head(members: tuple[automed.Classifier, ...]) -> tuple[automed.Classifier, ...]:
    """A validator for classifiers that share one set of features."""
    if any(member.uses_head for member in members):
        raise ValueError('cannot hold the network\'s own head. Use "logistic" in its place.')
    return members


def nest(number: int, state: Mapping[str, Array]) -> dict[str, Array]:
    """A member's state, named so that it can lie beside others."""
    return {f"{number}.{name}": array for name, array in state.items()}


def unnest(number: int, state: Mapping[str, Array]) -> dict[str, Array]:
    """The reverse of `nest`."""
    prefix = f"{number}."
    return {n.removeprefix(prefix): array for n, array in state.items() if n.startswith(prefix)}


def in_torch(member: automed.Classifier) -> automed.TensorClassifier:
    """The member, if it can be exported."""
    if not isinstance(member, automed.TensorClassifier):
        raise automed.AutomedError(f'"{member.name}" is no TensorClassifier, so it has no graph.')
    return member


def levelled(scores: Array, labels: Array, balance: bool) -> tuple[float, Array, float]:
    """A factor and class offsets that make out-of-fold scores log-odds, and their cross-entropy.

    With `balance` the odds are those of equally common classes. Weighting rows would do little for
    that, because with many features a weak penalty fits every row whatever its weight.
    """
    rows, classes = scores.shape
    if not rows:
        return 1.0, np.zeros(classes), 0.0
    sharpness, offsets = automed.fit_temperature(scores, labels, offsets=True)
    if balance:  # a handful of rows says little of a share
        offsets = offsets - np.log(np.bincount(labels, minlength=classes) + 5)
    right = automed.softmax(sharpness * scores + offsets)[np.arange(rows), labels]
    weights = automed.class_weights(labels) if balance else None
    return sharpness, offsets, float(np.average(-np.log(right.clip(1e-12)), weights=weights))
