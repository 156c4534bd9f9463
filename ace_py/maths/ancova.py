"""Least squares with a mean for each arm and slopes that the arms share."""

import numpy as np

from ace_py.maths.arrays import Floats, Ints


def ancova(x: Floats, arms: Ints, y: Floats, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
    """Each contrast's estimate, HC2 variance and Bell-McCaffrey degrees of freedom.

    `x` is (units, columns), on a common scale; with no columns this is the difference in means with Welch's variance.
    Raises `LinAlgError` if the covariates leave no residual or cannot be told from the arms.
    """
    design = np.column_stack([arms[:, None] == np.arange(contrasts.shape[1]), x])
    basis, strength, directions = np.linalg.svd(design, full_matrices=False)
    rank = int((strength > 1e-9 * strength[0]).sum())
    basis, loading = basis[:, :rank], contrasts @ directions[:rank, : contrasts.shape[1]].T
    if rank >= len(y) or not np.allclose((loading**2).sum(axis=1), (contrasts**2).sum(axis=1)):
        raise np.linalg.LinAlgError("the contrasts are not identified")
    y = y - y[0]
    weights = (loading / strength[:rank]) @ basis.T
    residual, leverage = y - basis @ (y @ basis), (basis**2).sum(axis=1)
    # A unit with a column to itself is fitted exactly, and says nothing about the noise.
    share = np.divide(weights**2, 1 - leverage, out=np.zeros_like(weights), where=leverage < 1 - 1e-9)
    spread = share**2 @ (1 - 2 * leverage) + np.array([(((basis.T * row) @ basis) ** 2).sum() for row in share])
    return weights @ y, share @ residual**2, (weights**2).sum(axis=1) ** 2 / spread
