"""An episode's world, kept in `Case.task`, and what is expected of it beside its writes, kept in `Case.checks`."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field

from flywheel.core.messages import Tool, ToolResult
from flywheel.core.policy import ToolPolicy
from flywheel.core.section import Section
from flywheel.scoring.expectation import Arguments, ExpectedCall
from flywheel.scoring.side_effects import may_write

EPISODE = "episode"

FaultKind = Literal["timeout", "error", "empty"]
_Item = TypeVar("_Item")
OneOrMany = Annotated[list[_Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class UserTurn(Section):
    says: str
    when: OneOrMany[str] = Field(default=[])  # the agent's reply must hold one of these
    confirms: bool = False
    calls_before: int | None = None  # how many of the recorded calls came before it


class CallPattern(Section):
    tool: str
    arguments: Arguments | None = None  # None: any


class Answered(CallPattern):
    result: str
    is_error: bool = False

    @property
    def answer(self) -> ToolResult:
        return ToolResult(self.result, self.is_error)


class Mock(Answered):
    """It compares only the arguments that it names."""

    after: OneOrMany[str] = Field(default=[])  # tools that must have succeeded
    times: int | None = Field(default=None, ge=1)


class Fault(Section):
    tool: str
    kind: FaultKind
    call: int = Field(default=1, ge=1)  # the first call of the tool that it hits
    times: Annotated[int, Field(ge=1)] | Literal["always"] = 1
    takes_effect: bool = True  # whether a write happens although its answer is lost. With "error" it never does.
    may_give_up: bool = False  # telling the user ends the episode, and excuses what is still due

    def hits(self, tool: str, number: int) -> bool:
        return tool == self.tool and self.call <= number and (self.times == "always" or number < self.call + self.times)


class Script(Section):
    user: list[UserTurn] = Field(default=[])
    recording: list[Answered] = Field(default=[])
    mocks: list[Mock] = Field(default=[])
    faults: list[Fault] = Field(default=[])
    turn_limit: int = Field(default=30, ge=1, le=20_000)
    call_limit: int = Field(default=50, ge=1, le=20_000)


class Carried(Section):
    """Paths are keys joined by dots. A list stands for each of its items."""

    from_tool: str
    from_path: str
    to_tool: str
    to_path: str


class Checks(Section):
    calls: list[ExpectedCall] = Field(default=[])  # reads and hand-overs that must be made, in any order
    order: list[Annotated[list[str], Field(min_length=2)]] = Field(default=[])
    confirm: OneOrMany[str] = Field(default=[])
    carry: list[Carried] = Field(default=[])
    says: OneOrMany[str] = Field(default=[])
    admits: OneOrMany[str] = Field(default=[])  # further words that tell the user of a failure
    max_calls: int | None = Field(default=None, ge=0)
    max_call_ms: float | None = Field(default=None, gt=0)
    max_task_ms: float | None = Field(default=None, gt=0)


def as_json(section: Section) -> dict[str, Any]:
    return section.model_dump(exclude_defaults=True)


def changes_state(policy: ToolPolicy, name: str, tool: Tool) -> bool:
    """A tool whose name gives no hint counts as a write, since an unchecked write is the worse mistake."""
    return policy.writes(name, tool) or (may_write(policy, name, tool) and not policy.hands_over(name))
