"""The sizes past which input is refused at once, rather than exhausting time or memory."""

from ace_py.errors import LimitExceeded

FILE_BYTES = 2_000_000_000
UNITS = 5_000_000
ENROLLED = 10_000
"""An exact Gaussian process is cubic in its observations. Bandits that use none are bound only by `UNITS`."""
LOW_RANK = 200_000
"""The default model's posterior is linear in its outcomes. Pending units are still bound by `ENROLLED`."""
PAIRED_RUNS = 5_000
"""Apart from those of an arm that was run on most of the pool beforehand."""
HISTORY = 1_000_000
COVARIATES = 5_000
CATEGORIES = 200
COLUMNS = 5_000
"""Covariates, with each category counted as one."""
CROSSED_COLUMNS = 1_000
"""For a method or a model whose work is cubic in its columns."""
MOST_JOBS = 1024
CELLS = 250_000_000
"""Units times columns: 2 GB of numbers."""
MAGNITUDE = 1e50
"""A score squares a covariance, so fourth powers and their sums must stay finite."""


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitExceeded(f"Too many {what}: {count:,} is past the limit of {limit:,}.")
