"""Progress and messages, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, unit: str, items: Iterable[Any] | None = None, total: int | None = None) -> Any:
    """A tqdm bar that stays hidden for short work, and is redrawn rarely when it goes to a log."""
    seconds = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, desc=description, unit=f" {unit}", total=total, delay=2, mininterval=seconds, leave=False)
