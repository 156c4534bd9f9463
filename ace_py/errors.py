"""The exceptions that refusals of bad input raise, and the one warning."""

import sys
import traceback
import warnings


class AceError(ValueError):
    """Bad input. The message names the cause, and the study is left as it was."""


class AceWarning(UserWarning):
    """Something that the user should know, although the call succeeded."""


class WorkerLost(AceError):
    """A worker could not finish a task, for a reason that the task could not catch."""


def notify(message: str) -> None:
    """Warns at the line that called into ACE, so that Python shows the user's own code."""
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe())]
    level = max(depth for depth, name in enumerate(modules, 1) if name.partition(".")[0] == __package__) + 1
    level += modules[level - 1 : level] == ["contextlib"]  # It wraps the functions that show progress.
    warnings.warn(message, AceWarning, stacklevel=level)
