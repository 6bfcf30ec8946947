"""File locks between processes and threads. The kernel frees one when its holder dies."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flywheel.core.activity import note_progress, waiting_for

_QUEUE = "-queue"
# Who holds each lock, by a pattern for its name.
_HOLDERS = {
    "store": "a command that has the store open",
    "store-writer": "a command that writes or copies the store",
    "spool": "a command that has the spool open",
    "drain|chat-rows": "a batch of ingest",
    "scrub.*": "a batch of scrubbing",
    "label": "pre-labelling",
    "judge": "the judge",
    "draw": "a draw",
    "review": "a push, pull or import of labels",
    "sets|exports": "a command that uses the sets",
    "baselines": "a command that uses the baselines",
    "runs": "a command that reads or writes saved runs",
    "run-(.+)": r"another run of \1",
    "fix": "another fix",
    "erasure": "an erasure",
    "backup": "another backup",
    "alerts|standings": "the sending of alerts",
    "policy": "a change to the policy",
    "flow-(.+)": r"another run of the \1 flow",
    "argilla-.+": "Argilla to start, stop or answer",
    "prefect-users": "the last Prefect server to stop",
    "parts|part-.+": "the parts of the last `flywheel serve` to stop",
    r".+\.lock": "a model to be prepared",
}


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold the lock at `path`. With `wait=False`, raise BlockingIOError if it is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        take_lock(file.fileno(), path, shared=shared, wait=wait)
        yield


def take_lock(descriptor: int, path: Path, *, shared: bool = False, wait: bool = True) -> None:
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        if not wait:
            raise
        with waiting_for(lambda: describe_holder(path)):
            fcntl.flock(descriptor, mode)
    if wait:
        note_progress()  # every stage takes a lock for each batch or reply


@contextmanager
def locked_in_turn(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Whoever waits holds a queue, so that neither a loop of batches nor a stream of readers can starve them."""
    with ExitStack() as stack:
        with locked(path.with_name(path.name + _QUEUE)):
            stack.enter_context(locked(path, shared=shared))
        yield


def is_locked(path: Path) -> bool:
    """Whether someone holds it alone."""
    with suppress(BlockingIOError), locked(path, shared=True, wait=False):
        return False
    return True


def describe_holder(path: Path) -> str:
    """Never by its command line, which may name a person."""
    path = path.with_name(path.name.removesuffix(_QUEUE))
    known = (found.expand(words) for name, words in _HOLDERS.items() if (found := re.fullmatch(name, path.name)))
    holder = next(known, f"the holder of {path}")
    processes = ", ".join(sorted(_processes_holding(path)))
    return f"{holder} (process {processes})" if processes else holder


def _processes_holding(path: Path) -> set[str]:
    """Only Linux tells."""
    with suppress(OSError):
        status = path.stat()
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        return set(re.findall(rf"^\d+: FLOCK +\w+ +\w+ +([1-9]\d*) {file} ", Path("/proc/locks").read_text(), re.M))
    return set()
