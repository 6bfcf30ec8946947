"""An erasure does not wait for a long stage. The stage drops what it has read, and starts over."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked_in_turn
from flywheel.core.progress import say

Result = TypeVar("Result")


class ErasedMeanwhileError(FlywheelError):
    def __init__(self, erasure_lock: Path) -> None:
        super().__init__("an erasure came between. Nothing was lost: do the same again to carry on.")
        self.erasure_lock = erasure_lock


def starting_over(stage: Callable[[], Result]) -> Result:
    """Every stage picks up what it has not done yet, so this repeats at most one batch."""
    while True:
        try:
            return stage()
        except ErasedMeanwhileError as error:
            say("An erasure came between. Carrying on after it, without what it took.")
            erasure_lock = error.erasure_lock
        with locked_in_turn(erasure_lock):  # it may need the lock that the stage has just given up
            pass
