"""Kernel ridge regression for all rows and for every fold, sharing the work between them."""

from collections.abc import Sequence

import numpy as np

from automed import Array, Fold

_JITTER = 1e-3  # makes the landmarks' kernel invertible in float32, even with copies among them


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
    from scipy.linalg import blas, solve_triangular

    root = _cholesky(kernel[landmarks], _JITTER)
    features = solve_triangular(root, kernel.T, lower=True, overwrite_b=True, check_finite=False)
    gram = blas.ssyrk(1, features, lower=True)
    predictions = [targets[:0]]
    for fold in folds:
        part = features[:, _left_out(fold, len(targets))]
        rest = blas.ssyrk(-1, part, beta=1, c=gram, lower=True)
        weights = _solve(_cholesky(rest.T, penalty), features @ _fitted_only(targets, fold))
        predictions.append(features[:, fold.score].T @ weights)
    weights = _solve(_cholesky(gram.T, penalty), features @ targets)
    return solve_triangular(root, weights, lower=True, trans="T"), np.concatenate(predictions)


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
