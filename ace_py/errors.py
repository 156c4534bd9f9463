"""The one exception that refusals of bad input raise, and the one warning."""


class AceError(ValueError):
    """Bad input. The message names the cause, and the study is left as it was."""


class AceWarning(UserWarning):
    """Something that the user should know, although the call succeeded."""
