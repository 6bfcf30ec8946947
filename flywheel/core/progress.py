"""Progress and messages, on standard error. tqdm is imported on use, since --help must work without it."""

import sys
from collections.abc import Iterable
from typing import Any


def say(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)


def progress(description: str, unit: str, items: Iterable[Any] | None = None, total: int | None = None) -> Any:
    """A tqdm bar that stays hidden for short work. In a log it is a plain line every ten seconds."""
    from tqdm import tqdm

    options: dict[str, Any] = {"delay": 2, "mininterval": 0.2}
    if not sys.stderr.isatty():
        # At any other position, a bar inside another would write cursor movements.
        options = {"delay": 10, "mininterval": 10, "file": _Lines(), "ascii": True, "position": 0}
    return tqdm(items, desc=description, unit=f" {unit}", total=total, leave=False, **options)


class _Lines:
    """Turns each redrawing of a bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
