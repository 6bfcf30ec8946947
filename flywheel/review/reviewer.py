"""What the core asks of a review tool."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol

from flywheel.core.errors import FlywheelError
from flywheel.core.plugins import load_named
from flywheel.records import Label, Verdict
from flywheel.review.chat import Chat
from flywheel.review.corrections import format_calls
from flywheel.workspace import Workspace


class Queue(StrEnum):
    REVIEW = "review"
    DOUBLE = "double-review"
    TIE_BREAK = "tie-break"
    CORRECTION = "correction"
    ALTERNATIVE = "alternative"

    @property
    def answers_needed(self) -> int:
        return 2 if self is Queue.DOUBLE else 1


FIRST_QUEUES = (Queue.REVIEW, Queue.DOUBLE)
MAX_STEPS_TOGETHER = 60  # in one record; a longer conversation takes several


class Login(NamedTuple):
    url: str
    user: str
    password: str | None  # None: the account is not one that Flywheel made


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The values of the form, as suggested or as filled in."""

    verdict: Verdict | None = None
    classes: tuple[str, ...] = ()
    correction: str | None = None  # as typed, so it may not parse
    note: str | None = None

    @classmethod
    def of(cls, label: Label) -> "Reply":
        correction = None if label.correction is None else format_calls(label.correction)
        return cls(verdict=label.verdict, classes=label.classes, correction=correction, note=label.note)


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """What a person is asked about one step. All of its text is untrusted."""

    step_id: str
    queue: Queue
    key: str  # unique in its queue: the step's id, with ":" and a suffix where a step can have several
    together: tuple[str, ...] = ()  # the ids of the steps, this one among them, that one record should ask about
    chat: Chat  # the same for steps that are together
    sections: dict[str, str]  # this step alone as plain text, by the names in presentation.SECTION_TITLES
    filters: dict[str, list[str]]  # by the names in presentation.FILTER_TITLES
    suggestion: Reply = field(default_factory=Reply)
    p_error: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    author: str
    account: str = ""  # the tool's id of the author, if it has one that a change of name leaves the same
    status: Literal["submitted", "draft", "discarded"]
    reply: Reply  # a pre-filled call that was left as it was is no correction
    time: datetime

    @property
    def is_submitted(self) -> bool:
        return self.status == "submitted"


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A task as the review tool holds it. Steps that are together have one id, and each its part of the answers."""

    id: str
    dataset: str
    queue: Queue
    key: str
    taxonomy_version: str
    together: tuple[str, ...] = ()
    answers: tuple[Answer, ...] = ()
    is_stranded: bool = False  # out of its queue, though the answers that completed it are gone

    @property
    def step_id(self) -> str:
        return self.key.rpartition(":")[0] if self.queue in (Queue.CORRECTION, Queue.ALTERNATIVE) else self.key


@dataclass(frozen=True, slots=True)
class Change:
    record: Record
    replies: dict[Reply, Reply]  # what to put in place of each; an answer that was edited meanwhile stays
    task: Task | None = None  # the text to show from now on


class TooLargeError(FlywheelError):
    """The server refused some records for their size, and the rest of the work was done."""

    def __init__(self, sizes: dict[str, int], added: Sequence[Record] = ()) -> None:
        super().__init__(sizes, added)
        self.sizes = sizes  # in bytes, by step id
        self.added = added

    def __str__(self) -> str:
        step_id = max(self.sizes, key=self.sizes.__getitem__)
        size = self.sizes[step_id]
        return (
            f"Records too large for the review server or a proxy in front of it (HTTP 413): {len(self.sizes):,}. "
            f"The others were sent. The largest, of step {step_id}, has {size:,} bytes. Raise the limit on a request's "
            f"body, in nginx with `client_max_body_size {size // 2**20 + 2}m;`, and run `flywheel review push` again. "
            "Or answer them through `flywheel review export`."
        )


class Reviewer(Protocol):
    """Made from a Workspace. Methods that talk to the server raise UnavailableError while it is down."""

    def running(self) -> AbstractContextManager[None]:
        """Keep the server up, installing and starting it if it is ours. It stops when its last user leaves."""

    def is_up(self) -> bool:
        """Whether the server answers now."""

    def login(self) -> Login:
        """Where the server is, and its owner's account."""

    def add_annotator(self, name: str) -> Login:
        """Make an account that can answer, or give again the one that was made."""

    def link(self, dataset: str, step_id: str, is_answered: bool) -> str | None:
        """The page of a step's record, without asking the server. None if the server has no address now."""

    def datasets(self) -> set[str]:
        """The ids of the datasets that the server holds."""

    def add(self, tasks: Sequence[Task]) -> list[Record]:
        """Show the tasks under the current taxonomy. Adding one twice makes one record. May raise TooLargeError."""

    def records(self) -> list[Record]:
        """Every record of every taxonomy version, with its answers."""

    def submit(self, annotator: str, answers: Sequence[Label], queues: Collection[Queue] = FIRST_QUEUES) -> None:
        """Answer the steps' records as that annotator would, whose account is made if need be.

        Steps that are together must be answered together.
        """

    def remove(self, records: Sequence[Record]) -> None:
        """Take records that are no longer needed out of their queues."""

    def reopen(self, records: Sequence[Record]) -> None:
        """Put stranded records back in their queues, with the answers that they still have."""

    def refresh(self, changes: Sequence[Change]) -> None:
        """Rewrite records and their answers, leaving no trace of the old text, even if it raises TooLargeError."""

    def erase(self, step_ids: Collection[str]) -> int:
        """Delete the steps' records from every dataset, leaving no trace, and count them.

        It starts the server itself. Delete the steps from the store first, or a push may send them again.
        """


def open_reviewer(workspace: Workspace) -> Reviewer:
    reviewer: Reviewer = load_named("reviewers", workspace.settings.review.reviewer)(workspace)
    return reviewer
