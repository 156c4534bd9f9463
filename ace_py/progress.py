"""The progress bar of long runs."""

import sys
from math import inf
from typing import Any


def progress_bar(total: int, done: int, shown: bool, unit: str = "replication") -> Any:
    """Outside a terminal, where each update stays in the log, there are at most ten."""
    from tqdm import tqdm

    pace = {} if sys.stderr.isatty() else {"miniters": total / 10, "mininterval": 3, "maxinterval": inf, "delay": 3}
    return tqdm(total=total, initial=done, unit=unit, disable=not shown, file=sys.stderr, leave=False, **pace)
