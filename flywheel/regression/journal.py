"""A run in progress and its file, which an erasure may rewrite at any time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flywheel.regression.erasure_notices import Notices, is_selected
from flywheel.regression.runs import Attempt, Run, RunHeader, write_run


class Journal:
    """For one thread at a time."""

    def __init__(self, path: Path, run: Run, notices: Notices) -> None:
        self.path, self.run, self.notices = path, run, notices
        self.erased_replies = 0
        self._selectors_applied = 0

    @contextmanager
    def up_to_date(self) -> Iterator[None]:
        """In the block, the run has no reply that was erased, and none can be."""
        with self.notices.between_erasures():
            if len(selectors := self.notices.selectors) > self._selectors_applied:
                self._selectors_applied = len(selectors)
                self.run.attempts[:] = self._unerased(self.run.attempts)
            yield

    def save(self, header: RunHeader | None = None) -> None:
        with self.up_to_date():
            write_run(self.path, Run(header or self.run.header, self.run.attempts))

    def append(self, attempt: Attempt) -> None:
        with self.up_to_date():
            if self._unerased([attempt]):
                with self.path.open("ab") as file:  # each time, since an erasure puts a new file in its place
                    file.write(attempt.line())
                self.run.attempts.append(attempt)

    def delete(self) -> None:
        with self.up_to_date():
            self.path.unlink()

    def _unerased(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        kept = []
        for attempt in attempts:
            if is_selected(self.run, attempt, self.notices.selectors):
                self.erased_replies += 1
                self.run.header.abandoned_cost += attempt.cost or 0  # it was paid for all the same
            else:
                kept.append(attempt)
        return kept
