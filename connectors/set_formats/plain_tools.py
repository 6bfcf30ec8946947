"""The tools of plain cases: defined in place, named from a tools file, or inferred when only names are given."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Tool
from flywheel.core.yaml_records import resolved
from flywheel.regression.written_tools import by_name, read_tools, tools_in
from flywheel.scoring.expectation import ExpectedCall, example_of

from .rows import stem

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")


class Catalogue:
    """The tools of one file's cases. A tools file is read only if a case needs it."""

    def __init__(self, path: Path, given: list[Tool] | None, infer: Callable[[str], Tool]) -> None:
        self._path, self._given, self._infer = path, given, infer

    @cached_property
    def shared(self) -> dict[str, Tool]:
        if self._given:
            return by_name(self._given, "--tools")
        folder = self._path.absolute().parent
        places = [folder / f"{stem(self._path)}.tools", folder / "tools", folder / "functions", folder.parent / "tools"]
        files = (Path(f"{place}{suffix}") for place in places for suffix in _SUFFIXES)
        return next((by_name(read_tools(file), file) for file in files if file.is_file()), {})

    def within(self, written: Any, place: str) -> "Catalogue":
        if self._given or resolved(written) is None:
            return self
        return Catalogue(self._path, list(self.offered(written, place).values()), self._infer)

    def offered(self, written: Any, place: str) -> dict[str, Tool]:
        """`written` is nothing, or one or a list of definitions, files' names and tools' names."""
        place = f"{place}: tools"
        if resolved(written) is None:
            if not self.shared:
                raise FlywheelError(f"{place}: none are given. Add them, put tools.json beside it, or give --tools.")
            return self.shared
        if not isinstance(written, list):
            return by_name(self._meant_by(written, place), place)
        return by_name([tool for n, item in enumerate(written) for tool in self._meant_by(item, f"{place}.{n}")], place)

    def _meant_by(self, item: Any, place: str) -> list[Tool]:
        name = item["name"] if isinstance(item, dict) and list(item) == ["name"] else item
        if not isinstance(name, str) or not name.strip() or name.lstrip().startswith(("{", "[")):
            return tools_in(item, place)
        if name.endswith(_SUFFIXES):
            return read_tools(self._path.parent / name)
        if not self.shared:
            return [self._infer(str(name))]
        if name not in self.shared:
            raise FlywheelError(f"{place}: {str(name)!r} is not defined. Define it here, in tools.json or in --tools.")
        return [self.shared[name]]


def inferred(name: str, calls: Iterable[ExpectedCall]) -> Tool:
    """It takes the arguments that any case expects of it, so that no one case's answer shows in it."""
    types: dict[str, set[str]] = {}
    for call in (call for call in calls if call.name == name):
        for argument, expected in (call.arguments or {}).items():
            types.setdefault(argument, set()).add(type(example_of(expected)).__name__)
    known = {argument: " | ".join(sorted(names - {"NoneType"})) for argument, names in sorted(types.items())}
    parameters = {"type": "object", "properties": {argument: {"type": kind} for argument, kind in known.items()}}
    return tools_in({"name": name, "parameters": parameters}, name)[0]
