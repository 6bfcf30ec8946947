"""Messages, calls and tools, and their wire form, which is OpenAI's chat format.

The SDK uses this, so it imports only the standard library.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from flywheel.core.json_values import Json, as_dict, as_list, as_name, as_text, first

INSTRUCTION_ROLES = ("system", "developer")


@dataclass(frozen=True, slots=True)
class ToolResult:
    content: str
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: str  # JSON text, kept malformed if it was
    id: str = ""
    result: ToolResult | None = None

    @classmethod
    def of(cls, name: str, arguments: Any, id: str = "") -> Self:
        """From arguments that came as text, as an object or not at all."""
        return cls(name, "" if arguments is None else as_text(arguments), id)

    @classmethod
    def from_json(cls, entry: Json) -> Self:
        """From an entry of `tool_calls`, or from its bare `{name, arguments}`."""
        function = function_of(entry)
        return cls.of(as_name(function.get("name")), function.get("arguments"), as_name(entry.get("id")))

    def parsed_arguments(self) -> Json | None:
        """The arguments, or None if they are not a JSON object. An empty string means no arguments."""
        try:
            value = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str
    calls: tuple[Call, ...]
    call_id: str  # of the call that a tool's message answers
    media: tuple[str, ...]  # the type of each part that is not text
    # As it was recorded, since hashes depend on its key order and on keys that we do not know. Never change it.
    json: Json = field(hash=False)

    @classmethod
    def from_json(cls, message: Json) -> Self:
        entries, parts = as_list(message.get("tool_calls")), as_list(message.get("content"))
        calls = tuple([Call.from_json(as_dict(entry)) for entry in entries]) if entries else ()
        media = tuple(as_name(part.get("type")) for part in parts if _text_of_part(part) is None) if parts else ()
        call_id = as_name(message.get("tool_call_id"))
        return cls(as_name(message.get("role")), text_of(message), calls, call_id, media, message)

    @classmethod
    def of(cls, role: str, content: str | list[Any] | None, calls: Iterable[Call] = ()) -> Self:
        entries = [call_json(call.id, call.name, call.arguments) for call in calls]
        return cls.from_json(with_calls({"role": role, "content": content}, entries))

    @classmethod
    def of_result(cls, call_id: str, content: str) -> Self:
        return cls.from_json({"role": "tool", "tool_call_id": call_id, "content": content})

    @property
    def content(self) -> Any:
        """As it was recorded: text, a list of parts, or None."""
        return self.json.get("content")

    @property
    def shown_text(self) -> str:
        """The text for people, with a marker for each image, sound or file."""
        return "\n".join(filter(None, [self.text, *(f"[{kind or 'content'}]" for kind in self.media)]))

    @property
    def is_instruction(self) -> bool:
        return self.role in INSTRUCTION_ROLES

    def with_fields(self, **fields: Any) -> Self:
        return self.from_json(self.json | fields)

    def with_arguments(self, rewrite: Callable[[Any], Any]) -> Self:
        """The message with each call's arguments rewritten, and all else as it was recorded."""
        functions = [(entry, function_of(entry)) for entry in calls_of(self.json)]
        entries = [entry | {"function": f | {"arguments": rewrite(f.get("arguments"))}} for entry, f in functions]
        return self.from_json(with_calls(self.json, entries))


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Json = field(hash=False)  # a JSON Schema, empty if none was recorded
    annotations: Json = field(hash=False)  # MCP's hints, such as readOnlyHint
    json: Json = field(hash=False)  # as it was recorded; never change it

    @classmethod
    def from_json(cls, tool: Json) -> Self:
        function = function_of(tool)
        description, parameters = str(function.get("description") or ""), as_dict(function.get("parameters"))
        return cls(as_name(function.get("name")), description, parameters, as_dict(tool.get("annotations")), tool)

    @classmethod
    def of(cls, **function: Any) -> Self:
        """From `name`, `description`, `parameters` and any other field of a function's definition."""
        return cls.from_json({"type": "function", "function": function})

    @property
    def definition(self) -> Json:
        """The function's own fields: its name, description, parameters and whatever else was recorded."""
        return function_of(self.json)

    @property
    def properties(self) -> dict[str, Json]:
        """Each parameter's schema."""
        return {name: as_dict(schema) for name, schema in as_dict(self.parameters.get("properties")).items()}

    @property
    def required(self) -> list[str]:
        return [name for name in as_list(self.parameters.get("required")) if isinstance(name, str)]

    def with_fields(self, **fields: Any) -> Self:
        return self.from_json(with_function(self.json, self.definition | fields))

    def to_request(self) -> Json:
        """Without the keys beside the function, which providers refuse."""
        return {"type": "function", "function": self.definition}


def parse_messages(messages: Iterable[Json]) -> list[Message]:
    return [Message.from_json(message) for message in messages]


def parse_tools(tools: Iterable[Json]) -> list[Tool]:
    return [Tool.from_json(tool) for tool in tools]


def to_json_list(items: Iterable[Message | Tool]) -> list[Json]:
    return [item.json for item in items]


def recorded_json(item: object) -> Json:
    """The `default` of a JSON encoder that may meet messages and tools."""
    if isinstance(item, Message | Tool):
        return item.json
    raise TypeError(f"JSON cannot hold a {type(item).__name__}")


def find_tool(tools: Iterable[Tool] | None, name: str) -> Tool | None:
    return next((tool for tool in tools or () if tool.name == name), None)


# For code at the edge, which reads or writes messages that are still JSON.


def call_json(id: str, name: str, arguments: str | None) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls_of(message: Json) -> Sequence[Json]:
    return message.get("tool_calls") or ()


def with_calls(message: Json, calls: list[Json]) -> Json:
    return message | {"tool_calls": calls} if calls else message


def function_of(entry: Json) -> Json:
    """The fields of a call or a tool, with or without their wrapper."""
    function: Any = entry.get("function")
    return function if isinstance(function, (dict, Mapping)) else entry  # type: ignore[return-value]


def with_function(entry: Json, function: Json) -> Json:
    """A call or a tool in its wrapper, with other fields."""
    return entry | {"function": function}


def text_of(message: Json) -> str:
    """What a message says. Its content may be text, a list of parts, or any JSON that a tool returned."""
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(text for text in map(_text_of_part, content) if text is not None)
    if not content and isinstance(refusal := message.get("refusal"), str):
        return refusal
    return "" if content is None else as_text(content)


def _text_of_part(part: Any) -> str | None:
    if not isinstance(part, dict):
        return as_text(part)
    return text if isinstance(text := first(part, "text", "refusal"), str) else None
