"""Logistic regression for several sets of rows at once, by preconditioned conjugate gradients.

The time goes into reading the features, and one pass over them serves every set: about five times
as fast as scikit-learn, set by set. Arrays here are sets × outputs × (rows or features). Two
classes have one output, the log-odds of the second.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from automed import Array

_ABSENT = -20.0  # the score of a class that a set of rows lacks
_TOLERANCE = 1e-6  # the fall in the mean loss, in one step, at which a fit is done
_MOST_STEPS = 200
_DIRECTIONS = 96


def fit_path(
    rows: Array, labels: Array, *, sets: Sequence[Array], classes: int, path: Sequence[float]
) -> Iterator[tuple[Array, Array]]:
    """For each C in turn, minimise C · cross-entropy + ½ ‖weights‖², starting from the last fit.

    Args:
        rows: Centred features, float32.
        labels: Each row's class.
        sets: The row numbers of each set to fit.
        classes: How many classes there are.
        path: The values of C.

    Yields:
        Weights, sets × classes × (features, then the bias), and their scores for all rows, sets ×
        classes × rows.
    """
    coordinates, to_features = _in_span(rows)
    problem = _Problem(coordinates, labels, sets, classes)
    for c in path:
        problem.minimise(c)
        slopes, biases = problem.weights[..., :-1], problem.weights[..., -1:]
        weights = np.concatenate([to_features(slopes), biases], axis=2)
        first_class = ((0, 0), (classes - weights.shape[1], 0), (0, 0))
        yield np.pad(weights, first_class), np.pad(problem.scores, first_class)


def _in_span(rows: Array) -> tuple[Array, Callable[[Array], Array]]:
    """The rows in fewer coordinates, if that saves time, and the way back for their weights.

    The best weights lie in the span of the rows, so rows with the same products give the same fit.
    """
    from scipy.linalg import solve_triangular

    if 3 * len(rows) > rows.shape[1]:
        return rows, lambda weights: weights
    exact = rows.astype(float)
    factor = np.linalg.cholesky(exact @ exact.T + 1e-9 * rows.shape[1] * np.eye(len(rows)))

    def to_features(weights: Array) -> Array:
        mixtures = solve_triangular(factor.T, np.vstack(list(weights)).T, check_finite=False)
        return (mixtures.T @ exact).reshape(*weights.shape[:2], -1)

    return factor.astype(np.float32), to_features


class _Problem:
    def __init__(self, rows: Array, labels: Array, sets: Sequence[Array], classes: int) -> None:
        self.rows = rows
        counts = [np.bincount(each, minlength=len(rows)) for each in sets]
        self.used = np.array(counts, np.float32)[:, None]
        truth = np.eye(classes, dtype=np.float32)[:, labels]
        present = (self.used * truth).any(axis=2, keepdims=True)
        biases = np.where(present, 0, _ABSENT).astype(np.float32)
        self.free = present & (present.sum(axis=1, keepdims=True) > 1)
        if classes == 2:
            truth, biases, self.free = truth[1:], np.diff(biases, axis=1), self.free[:, 1:]
        self.truth = truth
        self.weights = np.pad(biases, ((0, 0), (0, 0), (rows.shape[1], 0)))
        self.scores = np.repeat(biases, len(rows), axis=2)
        self.axes, self.spreads = _principal_axes(rows)

    def minimise(self, c: float) -> None:
        """Take Polak and Ribière's steps until none of the sets gains any more."""
        direction = last = np.zeros_like(self.weights)
        last_size: Array = np.ones((len(self.weights), 1, 1), np.float32)
        for _ in range(_MOST_STEPS):
            probabilities = _probabilities(self.scores)
            errors = self.used * (probabilities - self.truth)
            slopes = _times(errors, self.rows) + self.weights[..., :-1] / c
            gradient = self.free * np.concatenate([slopes, errors.sum(2, keepdims=True)], axis=2)
            scaled = self._preconditioned(gradient, probabilities, c)
            size = _dot(gradient, scaled)
            direction = ((size - _dot(last, scaled)) / last_size).clip(0) * direction - scaled
            last, last_size = gradient, size + 1e-20
            change = _times(direction[..., :-1], self.rows.T) + direction[..., -1:]
            step = self._step(direction, change, c)
            self.weights += step * direction
            self.scores += step * change
            fall = -step * _dot(gradient, direction)
            if (fall <= _TOLERANCE * self.used.sum(2, keepdims=True)).all():
                return

    def _preconditioned(self, gradient: Array, probabilities: Array, c: float) -> Array:
        """The gradient over the curvature, taking every row to have the mean curvature."""
        curvature = (self.used * probabilities * (1 - probabilities)).mean(axis=2, keepdims=True)
        inverses = 1 / (curvature * self.spreads + 1 / c)
        slopes, rest = gradient[..., :-1], inverses[..., -1:]
        along = _times(_times(slopes, self.axes) * (inverses - rest), self.axes.T)
        bias = gradient[..., -1:] / (curvature * len(self.rows) + 1e-6)
        return np.concatenate([along + rest * slopes, bias], axis=2)

    def _step(self, direction: Array, change: Array, c: float) -> Array:
        """How far to go along the direction, by two steps of Newton's method.

        Curvature grows at most exponentially with the change in scores, so a step that is damped
        by a logarithm never overshoots.
        """
        along = direction[..., :-1]
        start, length = _dot(self.weights[..., :-1], along) / c, _dot(along, along) / c
        used = self.used * change
        reach = np.abs(used).max(axis=(1, 2), keepdims=True) * min(change.shape[1], 2) + 1e-20
        step = np.zeros_like(start)
        for _ in range(2):
            probabilities = _probabilities(self.scores + step * change)
            slope = _dot(probabilities - self.truth, used) + start + step * length
            mean = (probabilities * used).sum(axis=1, keepdims=True)
            variance = (_dot(probabilities * used, used) - _dot(mean, mean)).clip(0)
            newton = -slope / (variance + length + 1e-20)
            step += np.sign(newton) * np.log1p(reach * np.abs(newton)) / reach
        return step


def _principal_axes(rows: Array) -> tuple[Array, Array]:
    """Roughly the leading axes, features × axes, and the rows' sum of squares along each.

    Networks' features are so correlated that these few axes cause most of the ill-conditioning.
    """
    sketch = rows[:: -(-len(rows) // (4 * _DIRECTIONS))]
    squares, mixtures = np.linalg.eigh((sketch @ sketch.T).astype(float))
    kept = np.flatnonzero(squares > 1e-5 * squares[-1])[::-1][:_DIRECTIONS]
    if not len(kept):
        return np.zeros((rows.shape[1], 1), np.float32), np.zeros(1, np.float32)
    axes = sketch.T @ (mixtures[:, kept] / np.sqrt(squares[kept])).astype(np.float32)
    return axes, (squares[kept] * len(rows) / len(sketch)).astype(np.float32)


def _probabilities(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return 0.5 + 0.5 * np.tanh(scores / 2)
    raised = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-50))  # no subnormals
    return raised / raised.sum(axis=1, keepdims=True)


def _times(stack: Array, matrix: Array) -> Array:
    """`stack @ matrix` as a single product, so that the matrix is read once."""
    return (stack.reshape(-1, stack.shape[2]) @ matrix).reshape(*stack.shape[:2], -1)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("sij,sij->s", first, second))[:, None, None]
