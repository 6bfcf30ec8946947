"""How a run or a fix, which holds its cases in memory for hours, learns of an erasure without holding it up.

Each has a file of its own, to which an erasure adds hashes and pseudonyms while it has the lock on runs. They share
that lock only to read or write files, and look for news first.
"""

import secrets
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flywheel.core.locks import is_locked, locked
from flywheel.regression.cases import Case, digest
from flywheel.regression.runs import Attempt, Run
from flywheel.workspace import Workspace

_PREFIX = "notices-"


def question_selector(case_id: str, question: str) -> str:
    return "question:" + digest([case_id, question])


def reply_selector(run: Run, attempt: Attempt) -> str:
    return "reply:" + digest([run.header.id, attempt.case_id, attempt.question, attempt.repeat])


def is_selected(run: Run, attempt: Attempt, selectors: set[str]) -> bool:
    return bool(selectors) and (
        attempt.conversation_id in selectors
        or question_selector(attempt.case_id, attempt.question) in selectors
        or reply_selector(run, attempt) in selectors
    )


class Notices:
    """Threads may share it."""

    def __init__(self, runs_lock: Path, path: Path) -> None:
        self._runs_lock, self._path, self._turn = runs_lock, path, threading.Lock()
        self._size = 0
        self.selectors: set[str] = set()  # it only grows

    @contextmanager
    def between_erasures(self) -> Iterator[None]:
        """No erasure touches sets or runs during the block, and `selectors` has all earlier ones."""
        with locked(self._runs_lock, shared=True):
            self._read()
            yield

    def took(self, case: Case) -> bool:
        self._read()
        return bool(selectors := self.selectors) and (
            case.conversation_id in selectors or question_selector(case.id, case.question) in selectors
        )

    def _read(self) -> None:
        with self._turn:
            if (size := self._path.stat().st_size) != self._size:
                self._size, self.selectors = size, set(self._path.read_text().split("\n")[:-1])


@contextmanager
def erasure_notices(workspace: Workspace) -> Iterator[Notices]:
    path, runs_lock = workspace.lock_path(_PREFIX + secrets.token_hex(8)), workspace.lock_path("runs")
    with ExitStack() as stack:
        with locked(runs_lock, shared=True):
            stack.enter_context(locked(path))
        stack.callback(path.unlink, missing_ok=True)
        yield Notices(runs_lock, path)


def give_notice(workspace: Workspace, selectors: Collection[str]) -> None:
    """Call it under `workspace.exclusively("runs")`."""
    for path in workspace.lock_path(_PREFIX).parent.glob(f"{_PREFIX}*"):
        if is_locked(path):
            with path.open("a") as file:  # the first break ends a line that a kill cut short
                file.write("".join(f"\n{selector}\n" for selector in selectors))
        else:  # its process was killed
            path.unlink(missing_ok=True)
