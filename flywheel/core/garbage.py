"""Fewer garbage collections, for work that makes many objects and few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 100_000, 10, 10_000


@contextmanager
def less_garbage_collection() -> Iterator[None]:
    """Each collection holds up every thread, and at Python's usual pace they take a tenth of the CPU."""
    usual = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
