"""The exceptions that refusals of bad input raise, and the one warning."""

import sys
import traceback
import warnings
from itertools import takewhile


class AceError(ValueError):
    """Bad input. The message names the cause, and the study is left as it was."""


class AceWarning(UserWarning):
    """Something that the user should know, although the call succeeded."""


class WorkerLost(AceError):
    """A worker could not finish a task, for a reason that the task could not catch."""


def notify(message: str) -> None:
    """Warns at the line that called into ACE, so that Python shows the user's own code."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = takewhile(lambda name: name.partition(".")[0] in (__package__, "contextlib", "functools"), modules)
    warnings.warn(message, AceWarning, stacklevel=len(list(ours)) + 1)
