"""The exceptions that refusals of bad input raise, and the one warning."""

import warnings


class AceError(ValueError):
    """Bad input. The message names the cause, and the study is left as it was."""


class AceWarning(UserWarning):
    """Something that the user should know, although the call succeeded."""


class WorkerLost(AceError):
    """A worker could not finish a task, for a reason that the task could not catch."""


def notify(message: str) -> None:
    warnings.warn(message, AceWarning, stacklevel=2)
