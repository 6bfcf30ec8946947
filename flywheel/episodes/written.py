"""The fields of a file of episodes. docs/episodes.md explains them."""

from datetime import datetime
from typing import Any

from pydantic import Field, model_validator

from flywheel.core.section import Section
from flywheel.core.yaml_records import Unquoted, resolved
from flywheel.episodes.script import Fault, OneOrMany, Script


class _Written(Section):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """A key with nothing after it means the default."""
        if not isinstance(fields, dict):
            return fields
        return {
            key: value
            for key, value in fields.items()
            if key == "result" or not (value is None or (isinstance(value, Unquoted) and resolved(value) is None))
        }


class WrittenCall(_Written):
    tool: str
    arguments: dict[str, Any] | None = None


class WrittenMock(WrittenCall):
    result: Any = None
    error: str | None = None
    after: OneOrMany[str] = Field(default=[])
    times: int | None = Field(default=None, ge=1)


class _Carry(_Written):
    source: str = Field(alias="from")
    to: str


class WrittenExpect(_Written):
    writes: OneOrMany[WrittenCall] | None = None
    or_writes: list[OneOrMany[WrittenCall]] = Field(default=[])
    calls: OneOrMany[WrittenCall] = Field(default=[])
    order: list[list[str]] = Field(default=[])
    confirm: OneOrMany[str] = Field(default=[])
    carry: OneOrMany[_Carry] = Field(default=[])
    says: OneOrMany[str] = Field(default=[])
    admits: OneOrMany[str] = Field(default=[])
    max_calls: int | None = None
    max_call_ms: float | None = None
    max_task_ms: float | None = None


class _Shared(_Written):
    """What an episode may leave to its file."""

    system: str | None = None
    clock: datetime | None = None
    tools: Any = None
    writing_tools: OneOrMany[str] | None = None
    mocks: OneOrMany[WrittenMock] = Field(default=[])
    expect: WrittenExpect = WrittenExpect()
    critical: bool = False
    turn_limit: int = Script().turn_limit
    call_limit: int = Script().call_limit


class Episode(_Shared):
    id: str = Field(min_length=1)
    user: OneOrMany[Any] = Field(min_length=1)
    faults: OneOrMany[Fault] = Field(default=[])


class Suite(_Shared):
    episodes: list[Any]


def merged(suite: Suite, own: Episode) -> Episode:
    shared = {name: getattr(suite, name) for name in _Shared.model_fields.keys() - own.model_fields_set}
    expect = suite.expect.model_copy(update={name: getattr(own.expect, name) for name in own.expect.model_fields_set})
    return own.model_copy(update=shared | {"mocks": own.mocks + suite.mocks, "expect": expect})
