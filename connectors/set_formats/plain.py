"""Cases as people write them, in JSON, JSON lines or YAML. One file may mix calls, code and terminal tasks."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from flywheel.errors import FlywheelError
from flywheel.records import Tool
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.written_tools import by_name, read_tools, tools_in
from flywheel.sandbox.cases import is_sandbox_record, sandbox_case
from flywheel.section import validated
from flywheel.spans.json_text import as_dict
from flywheel.yaml_records import resolved, unresolved_records

from .plain_expected import expectation_of
from .rows import Row, Text, has_fields, stem

_LISTS = ("cases", "test_cases", "tests", "items", "examples", "data")
_QUESTIONS = ("user_query", "prompt", "query", "question", "input")
_SYSTEMS = ("system", "system_prompt")
_SHARED = (*_SYSTEMS, "clock", "critical")
_READ = {"id", "expected", "tools", *_QUESTIONS, *_SHARED}
_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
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


class _Catalogue:
    """The tools of one file's cases. A tools file is read only if a case needs it."""

    def __init__(self, path: Path, given: list[Tool] | None) -> None:
        self._path, self._given = path, given

    @cached_property
    def shared(self) -> dict[str, Tool]:
        if self._given:
            return by_name(self._given, "--tools")
        names = [name + suffix for name in (f"{stem(self._path)}.tools", "tools") for suffix in _SUFFIXES]
        folder = self._path.absolute().parent
        files = [folder / name for name in names] + [folder.parent / name for name in names[len(_SUFFIXES) :]]
        return next((by_name(read_tools(file), file) for file in files if file.is_file()), {})

    def within(self, written: Any, place: str) -> "_Catalogue":
        if self._given or resolved(written) is None:
            return self
        return _Catalogue(self._path, list(self.offered(written, place).values()))

    def offered(self, written: Any, place: str) -> dict[str, Tool]:
        """`written` is nothing, a file's name, or a list of definitions and of names from the tools file."""
        place = f"{place}: tools"
        if resolved(written) is None:
            if not self.shared:
                raise FlywheelError(f"{place}: none are given. Add them, put tools.json beside it, or give --tools.")
            return self.shared
        if isinstance(written, str) and written.endswith(_SUFFIXES):
            return by_name(read_tools(self._path.parent / written), place)
        if not isinstance(written, list) or not any(isinstance(item, str) and "{" not in item for item in written):
            return by_name(tools_in(written, place), place)
        tools = []
        for number, item in enumerate(written):
            if isinstance(item, str) and item not in self.shared:
                raise FlywheelError(
                    f"{place}.{number}: {str(item)!r} is not defined. Define it here, in tools.json or in --tools."
                )
            tools += [self.shared[item]] if isinstance(item, str) else tools_in(item, f"{place}.{number}")
        return by_name(tools, place)


def _list_key(record: Any) -> str | None:
    """Where an object that wraps the cases has them."""
    if not isinstance(record, dict) or "expected" in record:
        return None
    return next((key for key in _LISTS if isinstance(record.get(key), list)), None)


class PlainCases:
    title = "plain cases with user_query or prompt, and expected"

    def recognises(self, path: Path, first: Any) -> bool:
        if key := _list_key(first):
            return not first[key] or any(self.recognises(path, item) for item in first[key])
        # A first case that lacks a field must be refused as such, and not passed over.
        return any(has_fields(first, *names.split()) for names in ("expected", "user_query", "id prompt"))

    def read(self, path: Path, tools: list[Tool] | None = None) -> Iterator[tuple[str, Case | str]]:
        unread: set[str] = set()
        for number, (place, record, shared, catalogue) in enumerate(_items(path, _Catalogue(path, tools)), start=1):
            if not isinstance(record, dict):
                raise FlywheelError(f"{place}: not a case. Write {{id, user_query, expected}}.")
            record = {"id": str(number)} | {key: item for key, item in record.items() if resolved(item) is not None}
            if _is_sandbox(record):
                yield place, sandbox_case(resolved(record, _SANDBOX_TEXTS), place, path.parent)
            else:
                unread |= record.keys() - _READ
                yield place, _case(shared | record, place, catalogue)
        if unread:
            yield str(path), f"these fields are not read: {', '.join(sorted(unread))}"


def _is_sandbox(record: dict[str, Any]) -> bool:
    return isinstance(as_dict(record.get("expected")).get("type"), str) and is_sandbox_record(record)


def _items(path: Path, catalogue: _Catalogue) -> Iterator[tuple[str, Any, dict[str, Any], _Catalogue]]:
    for place, record in unresolved_records(path):
        if key := _list_key(record):
            shared = {name: record[name] for name in _SHARED if resolved(record.get(name)) is not None}
            own = catalogue.within(record.get("tools"), place)
            yield from ((f"{path}, {key} item {n}", item, shared, own) for n, item in enumerate(record[key], start=1))
        else:
            yield place, record, {}, catalogue


def _case(written: dict[str, Any], place: str, catalogue: _Catalogue) -> Case:
    record = validated(_Record, written, place)
    expectation_of(record.expected, {}, place)  # an unsupported type is the better reason than its lack of tools
    tools = catalogue.offered(written.get("tools"), place)
    system = [{"role": "system", "content": record.system}] if record.system else []
    return Case(
        id=record.id,
        conversation_id=record.id,
        provenance=Provenance(origin="plain cases", source_id=record.id),
        critical=record.critical,
        clock=record.clock,
        expect=expectation_of(record.expected, tools, place),
        messages=[*system, {"role": "user", "content": record.user_query}],
        tools=list(tools.values()),
    )
