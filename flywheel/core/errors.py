"""Errors meant for the user. Their messages name the place, the cause and the fix, and never quote trace text."""

import traceback
from pathlib import Path


class FlywheelError(Exception):
    """Bad input or a fault that the user can mend. The command line prints it and exits with 2."""


class UnavailableError(FlywheelError):
    """A service is down. Nothing was lost, and the same call will work once it is back."""


def describe_safely(error: BaseException) -> str:
    """Describe any error for a log. Other libraries' messages may quote trace text, so only their place is told."""
    if isinstance(error, FlywheelError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"unexpected {type(error).__name__} at {places} (its message is withheld, since it may quote trace text)"
