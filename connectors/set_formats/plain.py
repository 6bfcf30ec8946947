"""Cases as people write them, in JSON, JSON lines or YAML. One file may mix calls, code and terminal tasks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import first
from flywheel.core.messages import Message, Tool
from flywheel.core.section import validated
from flywheel.core.yaml_records import resolved, unresolved_records
from flywheel.regression.cases import Case, Provenance
from flywheel.sandbox.cases import is_sandbox_record, sandbox_case
from flywheel.scoring.expectation import Expectation

from .plain_expected import calls_in, open_required_arguments
from .plain_tools import Catalogue, inferred
from .rows import GivenTools, Row, Text, has_fields

_QUESTIONS = ("user_query", "prompt", "query", "question", "input")
_SYSTEMS = ("system", "system_prompt")
_SHARED = (*_SYSTEMS, "clock", "critical")
_TOOLS = ("tools", "tools_file", "functions", "available_tools")
_READ = {"id", "expected", *_TOOLS, *_QUESTIONS, *_SHARED}
_TEXT = {"type": "string"}
_SANDBOX_TEXTS = {
    "properties": {
        "id": _TEXT,
        "prompt": _TEXT,
        "expected": {"properties": {"sandbox_command": _TEXT, "checks": {"items": {"additionalProperties": _TEXT}}}},
    }
}


class _Record(Row):
    id: Text
    user_query: Text = Field(validation_alias=AliasChoices(*_QUESTIONS))
    expected: Any
    system: str | None = Field(None, validation_alias=AliasChoices(*_SYSTEMS))
    critical: bool = False
    clock: datetime | None = None


@dataclass(frozen=True)
class _Item:
    place: str
    record: dict[str, Any]
    wrapper_place: str
    wrapper: dict[str, Any]  # the other fields of the object that holds its list

    @property
    def fields(self) -> dict[str, Any]:
        return {name: self.wrapper[name] for name in _SHARED if name in self.wrapper} | self.record


def _is_case(record: Any) -> bool:
    """One that lacks a field must be refused as such, and not passed over."""
    return any(has_fields(record, *names.split()) for names in ("expected", "user_query", "id prompt"))


def _list_key(record: Any) -> str | None:
    """Where an object that wraps the cases has them."""
    if not isinstance(record, dict) or _is_case(record):
        return None
    lists = {key: items for key, items in record.items() if isinstance(items, list)}
    return next((key for key, items in lists.items() if key == "cases" or any(map(_is_case, items))), None)


class PlainCases(GivenTools):
    title = "plain cases with user_query or prompt, and expected"

    def recognises(self, path: Path, first: Any) -> bool:
        return _is_case(first) or _list_key(first) is not None

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        items = list(_items(path))
        steps = [item for item in items if not is_sandbox_record(item.record)]
        # Before any tool is looked for, since an unsupported type is a better reason than its lack of tools.
        written = [(item.place, validated(_Record, item.fields, item.place)) for item in steps]
        calls = [call for place, record in written for call in calls_in(record.expected, {}, place)]
        undefined: dict[str, Tool] = {}

        def infer(name: str) -> Tool:
            return undefined.get(name) or undefined.setdefault(name, inferred(name, calls))

        catalogue, wrappers = Catalogue(path, self.given_tools, infer), dict[str, Catalogue]()
        for item in items:
            if is_sandbox_record(item.record):
                yield item.place, sandbox_case(resolved(item.record, _SANDBOX_TEXTS), item.place, path.parent)
                continue
            if item.wrapper_place not in wrappers:
                wrappers[item.wrapper_place] = catalogue.within(first(item.wrapper, *_TOOLS), item.wrapper_place)
            yield from _case(item, wrappers[item.wrapper_place])
        if unread := {name for item in steps for name in item.record} - _READ:
            yield str(path), f"these fields are not read: {', '.join(sorted(unread))}"
        if undefined:
            names = ", ".join(undefined)
            yield (
                str(path),
                f"these tools have only a name, so they were inferred from the answers: {names}. Give --tools",
            )


def _items(path: Path) -> Iterator[_Item]:
    numbers = itertools.count(1)
    for outer, document in unresolved_records(path):
        wrapper, found = {}, [(outer, document)]
        if key := _list_key(document):
            wrapper = _filled({name: item for name, item in document.items() if name != key})
            found = [(f"{path}, {key} item {n}", item) for n, item in enumerate(document[key], start=1)]
        for place, record in found:
            if not isinstance(record, dict):
                raise FlywheelError(f"{place}: not a case. Write {{id, user_query, expected}}.")
            yield _Item(place, {"id": str(next(numbers))} | _filled(record), outer if key else "", wrapper)


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in record.items() if isinstance(item, dict | list) or resolved(item) is not None}


def _case(item: _Item, catalogue: Catalogue) -> Iterator[tuple[str, Case | str]]:
    record = validated(_Record, item.fields, item.place)
    tools = catalogue.offered(first(item.record, *_TOOLS), item.place)
    system = [Message.of("system", record.system)] if record.system else []
    calls = calls_in(record.expected, tools, item.place)
    for name in open_required_arguments(record.expected, calls, tools):
        yield item.place, f"the expected answer lacks {name!r}, which its schema requires, so any value of it passes"
    case = Case(
        id=record.id,
        conversation_id=record.id,
        provenance=Provenance(origin="plain cases", source_id=record.id),
        critical=record.critical,
        clock=record.clock,
        expect=Expectation([calls]),
        messages=[*system, Message.of("user", record.user_query)],
        tools=list(tools.values()),
    )
    yield item.place, case
