"""Importing a file of cases, or a folder of such files, as a set version."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json
from flywheel.core.messages import to_json_list
from flywheel.core.plugins import load_all
from flywheel.core.policy import load_policy
from flywheel.core.progress import progress
from flywheel.core.yaml_records import records
from flywheel.regression.cases import STEP, Case
from flywheel.regression.erasure import erased_contents
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.import_checks import problems_of
from flywheel.regression.sets import EXPORTED_MANIFEST, PROMOTED, save_set
from flywheel.regression.written_tools import read_tools
from flywheel.workspace import Workspace

_DATA_FILE = re.compile(r".+\.(json|jsonl|ndjson|ya?ml)(\.gz)?", re.IGNORECASE)
_TOOLS_FILE = re.compile(r"((.+\.)?tools|functions)\.(json|jsonl|ya?ml)")
_RECORDS_TRIED = 10


class NoCasesError(FlywheelError):
    """The file is sound, but holds no case that can be run. A folder is imported without it, and names it."""


class SetFormat(Protocol):
    """A connector registers an instance, or a tuple of them, under the entry point group `flywheel.set_formats`."""

    @property
    def title(self) -> str:
        """Empty for a format that is only recognised in order to refuse it."""

    def recognises(self, path: Path, first: Any) -> bool:
        """`first` is the file's first JSON or YAML record, or None. If no format knows it, the next few are tried."""

    def read(self, path: Path) -> Iterable[tuple[str, Case | str]]:
        """Each case, or a note for the user, with its place in the file. Raises FlywheelError at the first bad case."""


@runtime_checkable
class TakesTools(Protocol):
    """A format whose files need not define their tools."""

    def with_tools(self, tools: list[Json]) -> SetFormat:
        """The format with the tools of --tools, which come in OpenAI's JSON."""


@dataclass(frozen=True)
class Import:
    version: str
    cases: int
    left_out: int  # near-duplicates of fine-tuning data
    warnings: list[str]
    skipped: list[str]  # the files of a folder that hold no case, each with the reason


@dataclass
class _Found:
    cases: dict[str, tuple[str, Case]] = field(default_factory=dict)  # by id, with the place
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # the places of each
    skipped: list[str] = field(default_factory=list)


def import_set(workspace: Workspace, path: Path, name: str, tools_path: Path | None = None) -> Import:
    """All of the cases are imported, or none. They are stored as they are, without scrubbing."""
    if name == PROMOTED:
        raise FlywheelError(f"The name {PROMOTED} belongs to the set that `promote` cuts. Choose another --name.")
    policy = load_policy(workspace.home)
    tools = to_json_list(read_tools(tools_path)) if tools_path else None
    found = _read_folder(path, tools, tools_path) if path.is_dir() else _read_file(path, tools)
    warnings = [
        f"{places[0]}{f' and {len(places) - 1} more' if places[1:] else ''}: {note}."
        for note, places in found.notes.items()
    ]
    cases = []
    for place, case in progress("Checking cases", "cases", found.cases.values()):
        offered = (case.situation.tools or {}) if case.kind == STEP else {}
        writes = case.writes or tuple(name for name, tool in offered.items() if policy.writes(name, tool))
        cases.append(case.model_copy(update={"writes": writes}))
        warnings += [f"{place}: {problem}." for problem in problems_of(case)]
    with workspace.exclusively("sets"):
        if erased := erased_contents(workspace):
            cases = [case for case in cases if case.content not in erased]
            if count := len(found.cases) - len(cases):
                warnings.append(f"{path}: {count:,} of its cases were erased, and stay out. Delete them there too.")
        kept = TrainingLedger(workspace).untrained(cases)
        version = save_set(workspace, name, kept).version
    return Import(version, len(kept), len(cases) - len(kept), warnings, found.skipped)


def _read_file(path: Path, tools: list[Json] | None) -> _Found:
    found, set_format = _Found(), _format_of(path)
    if tools and isinstance(set_format, TakesTools):
        set_format = set_format.with_tools(tools)
    elif tools:
        found.notes["its format defines its own tools, so --tools was not used"].append(str(path))
    for place, item in progress(f"Reading {path.name}", "cases", set_format.read(path)):
        if isinstance(item, str):
            found.notes[item].append(place)
        elif item.id in found.cases:
            earlier = found.cases[item.id][0].removeprefix(f"{path}, ")
            raise FlywheelError(f"{place}: id: an earlier case has the same id ({earlier}). Give each its own.")
        else:
            found.cases[item.id] = place, item
    if not found.cases:
        raise NoCasesError(f"{path}: holds no case{''.join(f'; {note}' for note in found.notes)}.")
    return found


def _format_of(path: Path) -> SetFormat:
    problems: list[str] = []
    # Not the first alone, or a slip in it would hide the format, and a folder would be imported without the file.
    firsts = (record for _, record in islice(records(path, problems.append), _RECORDS_TRIED))
    formats: tuple[SetFormat, ...] = load_all("set_formats")
    first = next(firsts, None)
    for record in chain([first], firsts):
        for set_format in formats:
            if set_format.recognises(path, record):
                return set_format
    if problems:
        raise FlywheelError(problems[0])
    if first is None:
        raise NoCasesError(f"{path}: is empty.")
    known = "; ".join(set_format.title for set_format in formats if set_format.title)
    raise NoCasesError(f"{path}: holds no cases in a known format. Use one of: {known}.")


def _read_folder(folder: Path, tools: list[Json] | None, tools_path: Path | None) -> _Found:
    if (folder / EXPORTED_MANIFEST).exists() and (folder / "cases").is_dir():
        raise FlywheelError(f"{folder} is an exported set, which needs no import. Give the folder as --set.")
    found, refusals = _Found(), {}
    used = {tools_path.resolve()} if tools_path else set()
    for path in progress("Reading the folder", "files", list(_data_files(folder))):
        try:
            own = _read_file(path, tools)
        except FlywheelError as error:
            refusals[path.resolve()] = error
            continue
        used |= {
            (path.parent / name).resolve() for _, case in own.cases.values() for name in case.task.get("files", ())
        }
        _join(found, own, path, folder)
    # What a code case brings along is not a file of cases, and may be broken on purpose.
    for path in (path for path in refusals if path not in used):
        if not isinstance(refusals[path], NoCasesError):
            raise refusals[path]
        if not _TOOLS_FILE.fullmatch(path.name):
            found.skipped.append(str(refusals[path]))
    if not found.cases:
        raise FlywheelError("\n".join([f"{folder}: no JSON or YAML file in it holds a case.", *found.skipped]))
    return found


def _data_files(folder: Path) -> Iterator[Path]:
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__"))):
        if path.is_dir() and not path.is_symlink():
            yield from _data_files(path)
        elif path.is_file() and _DATA_FILE.fullmatch(path.name):
            yield path


def _join(found: _Found, own: _Found, path: Path, folder: Path) -> None:
    prefix = ""
    if not found.cases.keys().isdisjoint(own.cases):
        prefix = f"{path.relative_to(folder).as_posix()}:"
        own.notes["an earlier file uses some of its ids, so its ids start with its path"].append(str(path))
    for place, case in own.cases.values():
        renamed = case.model_copy(update={"id": prefix + case.id, "conversation_id": prefix + case.conversation_id})
        found.cases[renamed.id] = place, renamed
    for note, places in own.notes.items():
        found.notes[note] += places
