"""Maps a function over every text in a step, with its location. Detection and replacement both use it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum, auto
from functools import cache
from typing import Any, NamedTuple

from flywheel.core.json_values import as_name
from flywheel.core.messages import Call, Message, Tool, parse_tools, to_json_list
from flywheel.privacy.blobs import encoded_in, holds_marker, marker
from flywheel.privacy.tokens import edited
from flywheel.records import Gap, Label, Step


class Source(IntEnum):  # which is hashed much faster than an Enum
    USER = auto()
    INSTRUCTIONS = auto()
    ASSISTANT = auto()
    ARGUMENTS = auto()
    RESULT = auto()
    TOOLS = auto()
    METADATA = auto()
    NAME = auto()  # of a model, a service, a row or a call: changed only where it matches a pattern by itself


class Location(NamedTuple):
    source: Source
    tool: str = ""
    question: str = ""  # how the assistant's message ended, when the user answers it briefly


Visit = Callable[[str, Location], str]

_SOURCES = {"assistant": Source.ASSISTANT, "tool": Source.RESULT, "function": Source.RESULT, "user": Source.USER}
_NAMES = ("source_id", "model", "trace_id", "producer", "service", "prompt_version", "agent")
_STRUCTURAL_KEYS = ("role", "type", "id", "tool_call_id", "format", "detail", "media_type", "mime_type")
_ENVELOPES = ("", "function", "function_call", "image_url", "input_audio", "audio", "file", "source")
_PARTS = ("text", "refusal", "image_url", "image", "input_audio", "file", "document", "tool_use", "tool_result")
_MEDIA_KEYS = ("data", "file_data", "bytes")
_BRIEF = 80
_DEEPEST_ENCODING = 4
_LONGEST_ANSWER = 300
_NAME = Location(Source.NAME)
ROW_ID = Location(Source.NAME, "source_id")
NOTE = Location(Source.USER, "note")
DECODED = Location(Source.RESULT)  # text that was in base64


class SharedTexts:
    """What passes over one batch have in common: the encoded data in each text, and each list of tools as JSON."""

    def __init__(self) -> None:
        self.encoded_in = cache(encoded_in)
        self._tool_lists: dict[tuple[int, ...], tuple[list[Tool], str]] = {}  # the tools are held to keep their ids

    def json_of(self, tools: list[Tool]) -> str:
        if (ids := tuple(map(id, tools))) not in self._tool_lists:
            self._tool_lists[ids] = tools, _as_json(to_json_list(tools))
        return self._tool_lists[ids][1]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


class TextMapper:
    """One pass over a conversation. Its steps share messages and tools, and each is visited once."""

    def __init__(self, visit: Visit, shared: SharedTexts | None = None) -> None:
        self._visit, self._shared = visit, shared or SharedTexts()
        self._markers = 0  # how many visited texts held one
        self._with_markers: set[int] = set()  # messages
        self._done: dict[int, Any] = {}
        self._tool_of_call: dict[str, str] = {}
        self._question = ""

    def steps(self, steps: Iterable[Step]) -> list[Step]:
        return [self._step(step) for step in steps]

    def text(self, text: str, location: Location, encodings: int = 0) -> str:
        """Visit a text without its blobs, and then each text that it holds in base64."""
        if location.source is Source.NAME:
            return self._visit(text, location)
        blobs, encoded = self._shared.encoded_in(text)
        new = self._visit(edited(text, blobs) if blobs else text, location)
        self._markers += holds_marker(new)
        if not encoded:
            return new
        # They are looked for again, since their places moved, and one that was a secret has been replaced whole.
        edits = []
        for run in encoded_in(new)[1]:
            if encodings == _DEEPEST_ENCODING:
                edits.append((run.start, run.end, marker("file", run.text, len(run.text))))
            elif (inner := self.text(run.text, DECODED, encodings + 1)) != run.text:
                edits.append((run.start, run.end, run.encode(inner)))
        return edited(new, edits)

    def _step(self, step: Step) -> Step:
        done = self._done
        changes: dict[str, Any] = {
            name: self._visit(text, ROW_ID if name == "source_id" else _NAME)
            for name in _NAMES
            if (text := getattr(step, name))
        }
        changes["tools"] = step.tools and self._tools(step.tools)
        changes["messages"] = [done.get(id(message)) or self._message(message) for message in step.messages]
        markers = self._markers
        changes["text"] = step.text and self.text(step.text, Location(Source.ASSISTANT))
        calls = self.calls(step.calls)
        if self._markers > markers or (
            self._with_markers and not self._with_markers.isdisjoint(map(id, step.messages))
        ):
            is_cut = any(holds_marker(call.arguments) for call in calls)
            changes["gaps"] = tuple(dict.fromkeys((*step.gaps, Gap.MEDIA, *[Gap.ARGUMENTS] * is_cut)))
        metadata = step.metadata and self._json(step.metadata, Location(Source.METADATA))
        return replace(step, calls=calls, metadata=metadata, **changes)

    def label(self, label: Label) -> Label:
        return replace(
            label,
            note=label.note and self.text(label.note, NOTE),
            correction=label.correction and self.calls(label.correction),
        )

    def calls(self, calls: Iterable[Call]) -> tuple[Call, ...]:
        return tuple(map(self._call, calls))

    def _call(self, call: Call) -> Call:
        result = call.result
        if result:
            result = replace(result, content=self.text(result.content, Location(Source.RESULT, call.name)))
        arguments = self.text(call.arguments, Location(Source.ARGUMENTS, call.name))
        return Call(self._visit(call.name, _NAME), arguments, self._visit(call.id, _NAME), result)

    def _tools(self, tools: list[Tool]) -> Any:
        if id(tools) not in self._done:
            new = self.text(text := self._shared.json_of(tools), Location(Source.TOOLS))
            self._done[id(tools)] = tools if new == text else parse_tools(json.loads(new))
        return self._done[id(tools)]

    def _json(self, value: Any, location: Location) -> Any:
        text = _as_json(value)
        new = self.text(text, location)
        return value if new == text else json.loads(new)

    def _message(self, message: Message) -> Message:
        source, content = _SOURCES.get(message.role, Source.INSTRUCTIONS), message.content
        location = Location(source)
        if source is Source.RESULT:
            location = Location(source, self._tool_of_call.get(message.call_id, str(message.json.get("name"))))
        elif source is Source.USER and isinstance(content, str) and len(content) <= _LONGEST_ANSWER:
            location = Location(source, question=self._question)
        self._question = content[-_BRIEF * 2 :] if source is Source.ASSISTANT and isinstance(content, str) else ""
        markers = self._markers
        visited = self._value(message.json, location)
        if self._markers > markers:
            self._with_markers.add(id(message))
        new = self._done[id(message)] = message if visited == message.json else Message.from_json(visited)
        return new

    def _value(self, value: Any, location: Location, key: str = "") -> Any:
        if isinstance(value, str):
            return self._string(value, location, key)
        if isinstance(value, list):
            return [self._value(item, location, key) for item in value]
        if not isinstance(value, dict):
            return value
        if key == "tool_calls" and isinstance(function := value.get("function"), dict):
            name = self._tool_of_call[as_name(value.get("id"))] = str(function.get("name"))
            location = Location(Source.ARGUMENTS, name)
        elif key not in _ENVELOPES and not (key == "content" and value.get("type") in _PARTS):
            return self._json(value, location)  # the user's own object, whose keys are context and may be identifiers
        return {name: self._value(item, location, name) for name, item in value.items()}

    def _string(self, text: str, location: Location, key: str) -> str:
        if key in _MEDIA_KEYS and len(text) > _BRIEF and " " not in text and not any(encoded_in(text)):
            text = marker("file", text, len(text) * 3 // 4)
        if key == "name" and location.source is Source.USER:
            return str(self._json({"user_name": text}, Location(Source.METADATA))["user_name"])
        return self.text(text, _NAME if key == "name" or key in _STRUCTURAL_KEYS else location)
