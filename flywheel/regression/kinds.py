"""What a kind of whole-task case provides. The runner owns the loop, and a kind owns the world and the judging."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Protocol

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Call, ToolResult
from flywheel.core.plugins import load_named
from flywheel.regression.cases import Case
from flywheel.regression.transcript import Transcript
from flywheel.scoring.score import Score
from flywheel.scoring.scorer import Scorer
from flywheel.workspace import Workspace

Judged = tuple[Case, Transcript, Score]


class Stop(Exception):
    """Raised by a world to end the attempt. Its argument, a word with no trace text, becomes `Transcript.ending`."""


@dataclass(frozen=True, slots=True)
class Limits:
    turns: int
    calls: int


class World(Protocol):
    """One attempt's tools and user, used by one thread. A FlywheelError stops the run, which can be resumed."""

    @property
    def limits(self) -> Limits: ...

    def answer(self, call: Call) -> ToolResult:
        """The call is as the candidate made it, so its tool may be unknown and its arguments malformed."""

    def next_user_turn(self, said: str) -> str | None:
        """Asked after a reply with no call. None ends the attempt."""

    def observe(self) -> dict[str, Any]:
        """Asked once, however the attempt ended, unless the provider failed. The JSON is kept in the transcript."""

    def close(self) -> None:
        """Always called, last."""


class Kind(Protocol):
    """Its class is registered under the entry point group `flywheel.case_kinds`."""

    def check(self, workspace: Workspace, cases: Sequence[Case]) -> None:
        """Raise FlywheelError if these cases cannot be run here. Nothing has been asked yet."""

    def open(self, workspace: Workspace, case: Case) -> World: ...

    def judge(self, case: Case, transcript: Transcript, scorer: Scorer) -> Score:
        """Runs nothing, so that a saved run can be scored anywhere. Failing takes a mismatch with an error class."""

    def figures(self, judged: Sequence[Judged]) -> dict[str, float | None]:
        """For the run's summary, so with no trace text. A name that ends in _rate is shown as a percentage."""

    def expected(self, case: Case) -> list[str]:
        """What must come of the task, as lines for people."""

    def observed(self, transcript: Transcript) -> list[str]:
        """The observations, such as logs, as lines for people."""


def kind_of(case: Case) -> Kind:
    return _kind_named(case.kind)


@cache
def _kind_named(name: str) -> Kind:
    if name not in entry_points(group="flywheel.case_kinds").names:
        raise FlywheelError(f"This Flywheel cannot run cases of the kind '{name}'. Upgrade Flywheel.")
    kind: Kind = load_named("case_kinds", name)()
    return kind
