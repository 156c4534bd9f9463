"""The paper's kernel: the product over covariates of g(s) = (1 + s + s^2/3) exp(-s), the Matérn 5/2 correlation.

Covariates come multiplied by sqrt(5) / lengthscale, so that s is the distance between two of them.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ace_py.maths.linalg import Floats, blocks

ROOT_5 = 5**0.5
FACTORED_REACH = 30.0
"""How far from their centre points may lie in `_factored_sums`, whose rounding error grows as the square of that."""
_EXPANSION = np.array([[1, 1, 1 / 3], [1, 2 / 3, 0], [1 / 3, 0, 0]])


def product_matern52(x: Floats, y: Floats) -> Floats:
    """(n, d), (m, d) -> (n, m)."""
    # The product of [x, 1] and [1, -y] is exactly x - y, and BLAS makes it faster than broadcasting does.
    left, right = np.empty((x.shape[1], len(x), 2)), np.empty((x.shape[1], 2, len(y)))
    left[:, :, 0], left[:, :, 1], right[:, 0], right[:, 1] = x.T, 1.0, 1.0, -y.T
    gaps = map(np.dot, left, right)
    return matern_product((np.abs(s, out=s) for s in gaps), (len(x), len(y)))


def matern_product(distances: Iterable[Floats], shape: tuple[int, ...]) -> Floats:
    """From each column's distances, which are overwritten."""
    columns = iter(distances)
    total = next(columns, None)
    if total is None:
        return np.ones(shape)
    product = _polynomial(total)
    for count, s in enumerate(columns, start=2):
        total += s
        product *= _polynomial(s)
        if count % 4 == 0:  # So many factors can overflow where exp(-total) has long been zero.
            np.minimum(product, 1e150, out=product)
    product *= np.exp(np.negative(total, out=total), out=total)
    return product


def _polynomial(s: Floats) -> Floats:
    value = s * (1 / 3)
    value += 1.0
    value *= s
    value += 1.0
    return value


def log_slope(s: Floats) -> Floats:
    """d log g / d log lengthscale = s^2 (1 + s) / (s^2 + 3 (1 + s)), written over s."""
    linear = s + 1.0
    s *= s
    slope = s * linear
    linear *= 3.0
    linear += s
    slope /= linear
    return slope


def matern_sums(x: Floats, support: Floats, mass: Floats) -> Floats:
    """`mass @ product_matern52(support, x)`: (n, d), (m, d), (rows, m) -> (rows, n).

    The latest answers are kept, since a refit after one outcome leaves the lengthscales of the other arms as they were.
    """
    sums, known = np.empty((len(mass), len(x))), (support.tobytes(), mass.tobytes(), *support.shape)
    for rows in blocks(len(x), 3 * x.shape[1]):
        sums[:, rows] = _kept_sums(x[rows].tobytes(), rows.stop - rows.start, *known)
    return sums


@lru_cache(maxsize=16)
def _kept_sums(x_bytes: bytes, n: int, support_bytes: bytes, mass_bytes: bytes, m: int, columns: int) -> Floats:
    points = np.frombuffer(x_bytes + support_bytes).reshape(n + m, columns)
    mass = np.frombuffer(mass_bytes).reshape(-1, m)
    centred = points.T.copy()
    centred -= (centred[:, n:].min(axis=1, keepdims=True) + centred[:, n:].max(axis=1, keepdims=True)) / 2
    if columns and n >= 32 and np.abs(centred).max() <= FACTORED_REACH:
        return _factored_sums(centred, n, mass)
    return np.hstack([mass @ product_matern52(points[n:], points[rows]) for rows in blocks(n, m)])


def _factored_sums(centred: Floats, n: int, mass: Floats) -> Floats:
    """For n points and then the support, (d, n + m), with no exponential for each pair.

    With a(u) = exp(-u) (1, u, u^2), g(u - v) = a(u)' _EXPANSION a(-v). And g(|u - v|) is the less of that and g(v - u).
    """
    signed = np.stack([centred, -centred], axis=1)
    a = np.empty((*signed.shape[:2], 3, signed.shape[2]))
    np.exp(signed[:, ::-1], out=a[:, :, 0])
    np.multiply(a[:, :, 0], signed, out=a[:, :, 1])
    np.multiply(a[:, :, 1], signed, out=a[:, :, 2])
    left, right = a[..., :n].swapaxes(2, 3), _EXPANSION @ a[:, ::-1, :, n:]
    sums = np.empty((n, len(mass)))
    for rows in blocks(n, mass.shape[1]):
        product = None
        for own, other in zip(left[:, :, rows], right, strict=True):
            factor = own[0] @ other[0]
            np.minimum(factor, own[1] @ other[1], out=factor)
            product = factor if product is None else np.multiply(product, factor, out=product)
        sums[rows] = product @ mass.T
    return sums.T
