"""Names for arrays, and thin calls to LAPACK, since SciPy's checked wrappers cost more than the arithmetic."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cache, lru_cache, wraps
from math import isfinite
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


THREADED_FROM = 1000
BLOCK = 16_000
"""Elements in a temporary array: it stays in cache, and below the size at which the allocator maps fresh pages."""

# glibc returns freed memory to the system, and faults it in again for the next fit, unless it has once freed a block
# as large. This one is never touched, so it costs nothing.
np.empty(31 << 20, np.uint8)


def blocks(length: int, width: int) -> Iterator[slice]:
    """Slices of `length` rows, each with about `BLOCK` elements when a row has `width`."""
    return slices(length, max(BLOCK // max(width, 1), 8))


def slices(length: int, rows: int) -> Iterator[slice]:
    """Slices of `length` rows, so many `rows` at a time."""
    return (slice(start, min(start + rows, length)) for start in range(0, length, rows))


def remembered(function: Callable[Arguments, Result], count: int = 8) -> Callable[Arguments, Result]:
    """Keeps the latest `count` results of a function of arrays, by their contents, and gives out copies."""
    slot: Callable[..., list[Result]] = lru_cache(maxsize=count)(lambda *key: [])

    @wraps(function)
    def remembering(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        arrays = map(np.ascontiguousarray, (*arguments, *named.values()))
        kept = slot(*[(each.shape, each.dtype, hashlib.sha256(each.data).digest()) for each in arrays], *named)
        if not kept:
            kept.append(function(*arguments, **named))
        return deepcopy(kept[0])

    return remembering


def cholesky(matrix: Floats, overwrite: bool = False) -> Floats:
    """The lower factor, in Fortran order. Raises `LinAlgError` unless the matrix is positive definite."""
    factor: Floats
    factor, info = lapack.dpotrf(matrix.T, 1, 1, overwrite)
    if info or (factor.size and not isfinite(factor[-1, -1])):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return factor


def factor_with_noise(covariance: Floats, noise: Floats) -> Floats:
    """Of covariance + diag(noise), written over the covariance."""
    covariance.reshape(-1)[:: len(noise) + 1] += noise
    return cholesky(covariance, overwrite=True)


def whiten(factor: Floats, right: Floats) -> Floats:
    """factor^-1 right, written over `right` (n, m) if that is contiguous."""
    if right.size == 0:
        return right
    solved: Floats = blas.dtrsm(1.0, factor, right.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
    return solved


def unwhiten(factor: Floats, whitened: Floats) -> Floats:
    """factor^-T whitened, which turns factor^-1 v into matrix^-1 v."""
    if whitened.size == 0:
        return whitened
    solved: Floats = lapack.dtrtrs(factor, whitened, lower=1, trans=1)[0]
    return solved


def invert_factor(factor: Floats, overwrite: bool = False) -> Floats:
    """factor^-1. It exists, since a Cholesky factor has a positive diagonal."""
    inverse: Floats = lapack.dtrtri(factor, 1, 0, overwrite)[0]
    return inverse


def solve_positive(matrix: Floats, right: Floats) -> Floats:
    """matrix^-1 right for a symmetric positive definite matrix."""
    solved: Floats
    _, solved, info = lapack.dposv(matrix, right)
    if info:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return solved


def symmetric_root(covariance: Floats) -> Floats:
    """It is unique, so that draws made with it do not depend on the signs that LAPACK picks."""
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T
    return root


def one_thread(observations: int = 0) -> AbstractContextManager[object]:
    """Keeps BLAS on one thread for a small problem, where waking others costs more than they save."""
    return nullcontext() if observations >= THREADED_FROM else _OneThread()


class _OneThread:
    """`threadpool_limits` at a fraction of its cost, which matters when it is paid at every step."""

    def __enter__(self) -> None:
        self._changed = [(pool, threads) for pool in _blas_pools() if (threads := pool.get_num_threads()) != 1]
        for pool, _ in self._changed:
            pool.set_num_threads(1)

    def __exit__(self, *error: object) -> None:
        for pool, threads in self._changed:
            pool.set_num_threads(threads)


@cache
def _blas_pools() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
