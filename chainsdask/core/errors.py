"""Failures that are explained to the user in one message, with no traceback."""


class ChainsdaskError(Exception):
    """The job could not be finished."""

    exit_status = 1


class UsageError(ChainsdaskError):
    """The call is wrong, or its labels cannot be read."""

    exit_status = 2


class UnreadableError(ChainsdaskError):
    """An image or a video cannot be decoded. The message is the cause; whoever catches it knows the file."""


class DamagedError(ChainsdaskError):
    """Stored arrays are missing, or are not the ones that were written."""
