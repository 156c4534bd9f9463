"""The exceptions that refusals of bad input raise, and the warnings that go with a result."""

import sys
import traceback
import warnings
from itertools import takewhile


class AceError(ValueError):
    """Bad input. The message names the cause, and the study is left as it was."""


class BadCell(AceError):
    """A cell of a table cannot be read as its column needs."""


class StorageError(AceError):
    """A study's file cannot be read or written."""


class NoAnswer(AceError):
    """The request is sound, but this study cannot answer it. A report gives the reason in the answer's place."""


class TooFewOutcomes(NoAnswer):
    """There will be an answer once more outcomes have come."""


class StaleFollowUp(NoAnswer):
    """Events are known from later than the other units' times."""


class Unavailable(NoAnswer):
    """The design or the type of outcome allows no such answer."""


class AceWarning(UserWarning):
    """Something that the user should know, although the call succeeded. Among a result's `notes`, it limits that."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and str(other) == str(self)

    def __hash__(self) -> int:
        return hash(str(self))


class UnevenLoss(AceWarning):
    """Clearly more outcomes are missing in one arm than in another, or much of the pool could not be chosen."""


class PerfectFit(AceWarning):
    """Every unit so far has shown the same effect, so the interval knows nothing of units that differ."""


class UntoldOutcomes(AceWarning):
    """An outcome seems to have been told only for the units that had an event."""


class EarlyHorizon(AceWarning):
    """Events have come, but all after the horizon, which may be in another unit than the times."""


class ConfoundedArms(AceWarning):
    """The estimator takes the arms to hold the same kinds of unit, and the design did not make them so."""


class LateEnrolment(AceWarning):
    """Units were enrolled after a final look that did not show efficacy."""


class LimitExceeded(NoAnswer):
    """Something is past a stated limit of size."""


class WorkerLost(AceError):
    """A worker could not finish a task, for a reason that the task could not catch."""


def notify(message: str | AceWarning) -> None:
    """Warns at the line that called into ACE, so that Python shows the user's own code."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = takewhile(lambda name: name.partition(".")[0] in (__package__, "contextlib", "functools"), modules)
    warnings.warn(message, AceWarning, stacklevel=len(list(ours)) + 1)
