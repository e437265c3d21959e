"""From class scores to probabilities, and weighing classes alike."""

import numpy as np

from automed.arrays import Array

_PULL = 0.05
"""Toward the classes' log frequencies: enough to keep an absent class's offset finite."""


def softmax(scores: Array) -> Array:
    """Rows of probabilities from rows of scores."""
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def class_weights(labels: Array) -> Array:
    """A weight for each row, with a mean of 1, that makes each class count alike."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def log_frequencies(labels: Array, classes: int, least: float = 0.5) -> Array:
    """The log of each class's count, about their mean. A class counts as at `least` so many."""
    logs = np.log(np.bincount(labels, minlength=classes).clip(least))
    return logs - logs.mean()


def balancing_offsets(labels: Array, classes: int) -> Array:
    """The offsets that turn log-odds into those of equally common classes.

    A class of under three rows is raised only as one of three, since it would be called at random.
    """
    return -log_frequencies(labels, classes, least=3)


def fit_sharpness(scores: Array, labels: Array) -> float:
    """The factor that makes `softmax(factor * scores)` fit out-of-fold labels best.

    It never changes which class scores highest.
    """
    return fit_temperature(scores, labels, offsets=False)[0]


def fit_temperature(scores: Array, labels: Array, *, offsets: bool | Array) -> tuple[float, Array]:
    """Temperature scaling: the factor and offsets for `softmax(factor * scores + offsets)`.

    As in Platt's scaling, the targets allow for one error more than was seen, so that a flawless
    fold does not give certainty.

    Args:
        scores: Out-of-fold scores, rows × classes.
        labels: Each row's class.
        offsets: Whether to fit an offset for each class, so that its mean probability is its share
            of the rows. Given a number for each class, the offsets are one multiple of those, from
            0 to 2.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    rows, classes = scores.shape
    if not rows:
        return 1.0, np.zeros(classes)
    spread = float(scores.std(axis=1).mean()) or 1.0
    scaled = (scores - scores.mean(axis=1, keepdims=True)).astype(float) / spread
    targets = _smoothed(labels, classes)
    usual = log_frequencies(labels, classes) * (offsets is not False)
    if isinstance(offsets, bool):
        basis, limits = np.eye(classes), (-np.inf, np.inf) if offsets else (0, 0)
    else:
        basis, limits = offsets[None], (0, 2)

    def cross_entropy(point: Array) -> tuple[float, Array]:
        factor, shifts = point[0], point[1:] @ basis
        logs = log_softmax(factor * scaled + shifts, axis=1)
        errors = np.exp(logs) - targets
        by_offset = errors.sum(axis=0) + 2 * _PULL * (shifts - usual)
        loss = _PULL * np.sum((shifts - usual) ** 2) - (targets * logs).sum()
        return loss, np.r_[(errors * scaled).sum(), basis @ by_offset]

    bounds = [(np.exp(-6), np.exp(5)), *[limits] * len(basis)]
    start = np.r_[1.0, np.zeros(len(basis))]
    best = minimize(cross_entropy, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0] / spread), best[1:] @ basis


def _smoothed(labels: Array, classes: int) -> Array:
    """One-hot rows, after each two classes swap a little, so that no class grows by it."""
    counts = np.bincount(labels, minlength=classes).clip(1)
    swapped = len(labels) / (len(labels) + 2) / (classes * (classes - 1)) / counts[labels, None]
    return swapped + np.eye(classes)[labels] * (1 - classes * swapped)
