"""R leaves without running Python's exit handlers."""

import atexit
import sys


def tidy_up() -> None:
    """Otherwise idle workers outlive R by minutes and hold its output open, and their locks are reported as leaked."""
    if "joblib" in sys.modules:
        from joblib.externals.loky import get_reusable_executor

        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    atexit._run_exitfuncs()
