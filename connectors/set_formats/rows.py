"""What several formats share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json
from flywheel.core.messages import Message, Tool, parse_tools
from flywheel.core.section import not_blank

# Tables turn the id 7 into 7.0.
_Whole = BeforeValidator(lambda value: int(value) if isinstance(value, float) and value.is_integer() else value)
Text = Annotated[str, AfterValidator(not_blank), _Whole]
# Tables keep a list or an object in a column as JSON text.
Embedded = BeforeValidator(lambda value: value if (parsed := parse_loosely(value)) is None else parsed)


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


def has_fields(record: Any, *names: str) -> bool:
    return isinstance(record, dict) and all(name in record for name in names)


def without_empty_cells(record: Any) -> Any:
    return {key: value for key, value in record.items() if value not in (None, "")} if has_fields(record) else record


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def question_in(messages: list[Message]) -> list[Message]:
    """Without what the assistant said just before its call, which is part of the reply."""
    end = len(messages)
    while end and messages[end - 1].role == "assistant":
        end -= 1
    return messages[:end]


@dataclass(frozen=True)
class GivenTools:
    """The base of a format that uses --tools."""

    given_tools: list[Tool] = field(default_factory=list)

    def with_tools(self, tools: list[Json]) -> Self:
        return type(self)(parse_tools(tools))
