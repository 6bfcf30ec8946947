"""What each request has erased so far, kept on disk so that its receipt is whole whoever finishes it."""

import json
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from flywheel.access.protection import RECEIPTS
from flywheel.core.clock import now
from flywheel.core.files import write_atomically
from flywheel.core.progress import say
from flywheel.workspace import Workspace

_OPEN = ".open"


@dataclass
class Receipt:
    conversations: int = 0
    steps: int = 0
    spans_in_spool: int = 0
    embeddings: int = 0
    labels: int = 0
    cases: int = 0
    replies: int = 0
    review_records: int = 0
    review_is_pending: bool = False  # the review tool was down, and a later erasure finishes there


class Tally(BaseModel):
    """Change it only under the lock "erasure"."""

    path: Path = Field(default=Path(), exclude=True)
    asked_at: datetime
    selectors: set[str] = set()  # with none, it is for whatever else waits: retention, refusals and late discoveries
    is_awaited: bool = False  # by a person, so a flow that finishes it leaves it for them
    review_steps: set[str] = set()
    was_sent_to_review: bool = False
    review_is_pending: bool = Field(default=False, exclude=True)
    counts: dict[str, dict[str, int]] = {}  # by field of the receipt, and then by a key for what was counted

    def note(self, **found: Mapping[str, int]) -> None:
        """Call it before deleting. Counting the same again after a kill adds nothing."""
        _merge(self.counts, found)
        write_atomically(self.path, self.model_dump_json().encode())


def new_tally(workspace: Workspace, selectors: Collection[str] = (), *, is_awaited: bool = False) -> Tally:
    """It is on disk from its first note."""
    path = workspace.home / RECEIPTS / f"{now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}{_OPEN}"
    return Tally(path=path, asked_at=now(), selectors=set(selectors), is_awaited=is_awaited)


def open_tallies(workspace: Workspace) -> list[Tally]:
    """Oldest first."""
    tallies = []
    for path in (workspace.home / RECEIPTS).glob(f"*{_OPEN}"):
        try:
            tallies.append(Tally.model_validate_json(path.read_bytes()).model_copy(update={"path": path}))
        except FileNotFoundError:  # just handed over
            continue
        except ValidationError:  # the store knows what to erase, so this must not stop it
            say(f"{path} is damaged, so the receipt lacks what was erased before now.")
            path.unlink()
    return sorted(tallies, key=lambda tally: tally.asked_at)


def hand_over(tallies: Iterable[Tally]) -> Receipt:
    """One receipt for them all. That of a finished request by id stays in the workspace, with counts alone."""
    tallies = list(tallies)
    for tally in tallies:
        if not tally.review_is_pending:
            if tally.selectors:
                times = {"asked_at": tally.asked_at.isoformat(), "time": now().isoformat()}
                write_atomically(tally.path.with_suffix(".json"), json.dumps(times | asdict(_sum([tally]))).encode())
            tally.path.unlink(missing_ok=True)
    return _sum(tallies)


def kept_receipt(tally: Tally) -> Receipt:
    """Of a request that another command has handed over."""
    return TypeAdapter(Receipt).validate_json(tally.path.with_suffix(".json").read_bytes())


def _merge(known: dict[str, dict[str, int]], found: Mapping[str, Mapping[str, int]]) -> None:
    for name, counts in found.items():
        own = known.setdefault(name, {})
        own |= {key: max(count, own.get(key, 0)) for key, count in counts.items()}


def _sum(tallies: list[Tally]) -> Receipt:
    found: dict[str, dict[str, int]] = {}
    for tally in tallies:
        _merge(found, tally.counts)
    totals = {name: sum(counts.values()) for name, counts in found.items()}
    return Receipt(**totals, review_is_pending=any(tally.review_is_pending for tally in tallies))
