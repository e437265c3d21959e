"""Kernel ridge regression for all rows and for every fold, sharing the work between them.

A target that is NaN is unknown: its output is fitted as if the row were not there.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from automed import Array, Fold

_JITTER = 1e-3  # makes the landmarks' kernel invertible in float32, even with copies among them
BLOCK = 4096  # how many rows are copied at a time


def solve_exactly(
    kernel: Array, targets: Array, *, penalty: float, folds: Sequence[Fold]
) -> tuple[Array, Array]:
    """The weights of the rows, and the folds' predictions, from one factorisation.

    Let A = kernel + penalty · I, and w = A⁻¹ y with y set to 0 in the rows B. A fit that leaves out
    those rows predicts −(A⁻¹[B, B])⁻¹ w[B] for them. Their targets play no part, so that not even
    rounding errors can carry them. It is quickest with the rows in `order_by_fold`.
    """
    from scipy.linalg import blas, lapack

    factor = _cholesky(kernel.copy(), penalty)
    if np.isnan(targets).any():
        return _solve_with_gaps(factor, targets, folds)
    known = np.hstack([targets, *(_fitted_only(targets, fold) for fold in folds)])
    weights, *by_fold = np.hsplit(_solve(factor, known), 1 + len(folds))
    left_out = [_left_out(fold, len(kernel)) for fold in folds]
    # A⁻¹ is ZᵀZ for the factor's inverse Z. Being triangular, Z is needed only from B's start on.
    start = min((rows[0] for rows in left_out if len(rows)), default=0)
    inverse, _ = lapack.strtri(factor[start:, start:], lower=True, overwrite_c=True)
    predictions = [targets[:0]]
    for fold, rows, own in zip(folds, left_out, by_fold, strict=True):
        if len(fold.score):
            block = blas.ssyrk(1, inverse[rows[0] - start :, rows - start], trans=True, lower=True)
            outputs = -_solve(_cholesky(block.T, 0), own[rows])
            predictions.append(outputs[np.searchsorted(rows, fold.score)])
    return weights, np.concatenate(predictions)


def _solve_with_gaps(factor: Array, targets: Array, folds: Sequence[Fold]) -> tuple[Array, Array]:
    """As `solve_exactly`, with the rows where an output is unknown added to B."""
    from scipy.linalg import lapack

    inverse = np.tril(lapack.spotri(factor, lower=True)[0])
    inverse += np.tril(inverse, -1).T

    def completed(given: Array, fit: Array) -> Array:
        """The targets of the rows to fit, and in the other rows what those predict."""
        rows, filled = np.setdiff1d(np.arange(len(given)), fit), np.zeros_like(given)
        filled[fit] = given[fit]
        if len(rows) and len(fit):
            block = inverse[rows]
            filled[rows] = -_solve(_cholesky(block.take(rows, axis=1), 0), block @ filled)
        return filled

    weights, by_fold = np.zeros_like(targets), [targets[fold.score] for fold in folds]
    for known, outputs in _patterns(targets):
        given, rows = targets[:, outputs], np.flatnonzero(known)
        weights[:, outputs] = known[:, None] * _solve(factor, completed(given, rows))
        for fold, predictions in zip(folds, by_fold, strict=True):
            predictions[:, outputs] = completed(given, fold.fit[known[fold.fit]])[fold.score]
    return weights, np.concatenate([targets[:0], *by_fold])


def solve_on_landmarks(
    kernel: Array, targets: Array, *, landmarks: Array, penalty: float, folds: Sequence[Fold]
) -> tuple[Array, Array]:
    """The landmarks' weights, learned from every row by Nyström's method, and folds' predictions.

    Args:
        kernel: Rows × landmarks. It is overwritten.
        targets: Rows × outputs.
        landmarks: The landmarks' row numbers.
        penalty: The ridge penalty.
        folds: The folds to predict.
    """
    from scipy.linalg import solve_triangular

    root = _cholesky(kernel[landmarks], _JITTER)
    features = solve_triangular(root, kernel.T, lower=True, overwrite_b=True, check_finite=False).T
    fits = np.ones((len(folds) + 1, len(targets)), bool)
    for fit, fold in zip(fits, folds, strict=False):
        fit[_left_out(fold, len(targets))] = False
    # Rows that belong to the same fits share one Gram matrix, so each row is multiplied once.
    in_fits, part_of = np.unique(fits, axis=1, return_inverse=True)
    grams = [_gram(features, part_of.ravel() == part) for part in range(in_fits.shape[1])]

    def fitted(fit: Array, parts: Array) -> Array:
        whole = np.zeros_like(root)
        for part in np.flatnonzero(parts):
            whole += grams[part]
        weights = features.T @ np.where(fit[:, None], np.nan_to_num(targets), 0)
        for known, outputs in _patterns(targets):
            if known[fit].mean() > 0.5:
                gram = whole - _gram(features, fit & ~known)
            else:
                gram = _gram(features, fit & known)
            weights[:, outputs] = _solve(_cholesky(gram.T, penalty), weights[:, outputs])
        return np.asarray(weights)

    *by_fold, weights = map(fitted, fits, in_fits)
    scores = [(features @ own)[fold.score] for fold, own in zip(folds, by_fold, strict=True)]
    weights = solve_triangular(root, weights, lower=True, trans="T")
    return weights, np.concatenate([targets[:0], *scores])


def _gram(features: Array, chosen: Array) -> Array:
    """The lower triangle of XᵀX for the chosen rows."""
    from scipy.linalg import blas

    rows, gram = np.flatnonzero(chosen), np.zeros((features.shape[1],) * 2, np.float32, order="F")
    for start in range(0, len(rows), BLOCK):
        block = features[rows[start : start + BLOCK]].T
        gram = blas.ssyrk(1, block, beta=1, c=gram, lower=True, overwrite_c=True)
    return gram


def _patterns(targets: Array) -> Iterator[tuple[Array, Array]]:
    """Which rows are known, and the outputs of which just those are."""
    outputs: dict[bytes, list[int]] = {}
    for number, column in enumerate(targets.T):
        outputs.setdefault(np.isfinite(column).tobytes(), []).append(number)
    return ((np.frombuffer(known, bool), np.array(each)) for known, each in outputs.items())


def order_by_fold(folds: Sequence[Fold], count: int) -> Array:
    """The row numbers: first those that every fold fits on, then those that each leaves out."""
    turn = np.zeros(count, int)
    for number, fold in enumerate(folds, start=1):
        turn[_left_out(fold, count)] = number
    return np.argsort(turn, kind="stable")


def _left_out(fold: Fold, count: int) -> Array:
    """The rows that a fold scores, and any others of their groups."""
    return np.setdiff1d(np.arange(count), fold.fit)


def _fitted_only(targets: Array, fold: Fold) -> Array:
    known = np.zeros_like(targets)
    known[fold.fit] = targets[fold.fit]
    return known


def _cholesky(matrix: Array, diagonal: float) -> Array:
    """The lower factor of matrix + diagonal · I, made in place from the matrix's upper triangle."""
    from scipy.linalg import cholesky

    matrix[np.diag_indices(len(matrix))] += diagonal
    return np.asarray(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


def _solve(factor: Array, right: Array) -> Array:
    from scipy.linalg import cho_solve

    return np.asarray(cho_solve((factor, True), right, check_finite=False))
