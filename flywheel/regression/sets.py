"""Set versions on disk: a manifest of case hashes, named by its own hash, beside one readable file a case."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.core.messages import Tool, parse_tools, to_json_list
from flywheel.core.progress import progress
from flywheel.core.section import Section, validated
from flywheel.regression.cases import Case, digest, hash_fraction
from flywheel.regression.other_formats import Written, rewrite_formats, write_format
from flywheel.settings.regression import NAME_PATTERN, Name
from flywheel.workspace import Workspace

FORMAT = 1
PROMOTED = "production"
EXPORTED_MANIFEST = "set.json"
_RESTORE = "Restore it from git or a backup. To change a case, make a new version."


class Entry(Section):
    id: str
    hash: str = Field(pattern=r"^[0-9a-f]{20}$")
    erased: bool = False  # a tombstone: the hash stays, so the version keeps its name
    content: str | None = None  # of an erased case that was imported, so that it is not imported again


class Manifest(Section):
    format: int
    name: Name
    version: str
    created_at: datetime
    cases: list[Entry]
    checksum: str | None = None  # stands in for the version once an id has been erased

    def with_cases(self, cases: list[Entry]) -> "Manifest":
        is_renamed = _version_of(self.name, cases) != self.version
        checksum = _version_of(self.name + self.version, cases) if is_renamed else None
        return self.model_copy(update={"cases": cases, "checksum": checksum})

    @property
    def live(self) -> list[Entry]:
        return [entry for entry in self.cases if not entry.erased]


@dataclass(frozen=True)
class SetVersion:
    name: str
    version: str
    cases: list[Case]
    erased: int = 0

    def smoke(self, size: int) -> list[Case]:
        """The critical cases, and `size` others taken from each group in turn. Few change as the set grows."""
        taken: Counter[tuple[str, str]] = Counter()
        turns = {}
        for case in sorted((case for case in self.cases if not case.critical), key=lambda case: hash_fraction(case.id)):
            taken[case.group] += 1
            turns[case.id] = taken[case.group]
        chosen = set(sorted(turns, key=turns.__getitem__)[:size])
        return [case for case in self.cases if case.critical or case.id in chosen]


def check_format(record: Any, place: object) -> None:
    found = record.get("format") if isinstance(record, dict) else None
    if not isinstance(found, int):
        raise FlywheelError(f"{place}: not a file that Flywheel wrote, since it has no format version. Check the path.")
    if found > FORMAT:
        raise FlywheelError(f"{place} has format version {found}, and this Flywheel reads {FORMAT}. Upgrade Flywheel.")


def read_document(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise FlywheelError(f"{path} is missing. {_RESTORE}") from None
    except (ValueError, RecursionError):
        raise FlywheelError(f"{path}: not valid JSON, so it was edited or cut. {_RESTORE}") from None


def write_document(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace"))


def _version_of(name: str, entries: Sequence[Entry]) -> str:
    return digest([name, [[entry.id, entry.hash] for entry in entries]])[:12]


def read_manifest(path: Path) -> Manifest:
    record = read_document(path)
    check_format(record, path)
    manifest = validated(Manifest, record, path)
    if manifest.with_cases(manifest.cases).checksum != manifest.checksum:
        raise FlywheelError(f"{path}: its list of cases does not match its version, so it was edited. {_RESTORE}")
    return manifest


def write_manifest(path: Path, manifest: Manifest) -> None:
    write_document(path, manifest.model_dump(mode="json", exclude_defaults=True))


class CaseFiles:
    """Cases and tool lists, each stored once under its hash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tools: dict[str, list[Tool]] = {}

    def path(self, kind: str, name: str) -> Path:
        return self.folder / f"{kind}/{name}.json"

    def names(self, kind: str) -> set[str]:
        return {path.stem for path in (self.folder / kind).glob("*.json")}

    def write(self, case: Case) -> Entry:
        texts = {"expect", "task", "checks"}
        record = case.model_dump(mode="json", exclude_defaults=True, exclude={"messages", "tools", *texts})
        # Not dumped as JSON, which would refuse the lone surrogate that a cut emoji leaves.
        expect = case.model_dump(include=texts, exclude_defaults=True)
        tools = self._write("tools", {"tools": to_json_list(case.tools)})
        asked = {"messages": to_json_list(case.messages), "tools": tools}
        return Entry(id=case.id, hash=self._write("cases", record | expect | asked))

    def _write(self, kind: str, record: dict[str, Any]) -> str:
        record = {"format": FORMAT} | record
        name = digest(record)
        if not self.path(kind, name).exists():
            write_document(self.path(kind, name), record)
        return name

    def read(self, name: str) -> Case:
        record = self._read("cases", name)
        if record["tools"] not in self._tools:
            self._tools[record["tools"]] = parse_tools(self._read("tools", record["tools"])["tools"])
        return validated(Case, record | {"tools": self._tools[record["tools"]]}, f"{self.folder}, case {name}")

    def _read(self, kind: str, name: str) -> dict[str, Any]:
        path = self.path(kind, name)
        record: dict[str, Any] = read_document(path)
        if digest(record) != name:
            raise FlywheelError(f"{path}: its content does not match its hash, so it was edited. {_RESTORE}")
        check_format(record, path)
        del record["format"]
        return record

    def load(self, manifest: Manifest) -> SetVersion:
        cases = [self.read(entry.hash) for entry in progress("Reading the set", "cases", manifest.live)]
        return SetVersion(manifest.name, manifest.version, cases, len(manifest.cases) - len(cases))

    def keep_only(self, names: Collection[str]) -> None:
        """Delete every other case, and the tool lists that only they used."""
        for name in self.names("cases").difference(names):
            self.path("cases", name).unlink()
        used = {read_document(self.path("cases", name))["tools"] for name in self.names("cases")}
        for name in self.names("tools") - used:
            self.path("tools", name).unlink()


def sets_folder(workspace: Workspace) -> Path:
    return workspace.home / "sets"


def manifest_paths(workspace: Workspace) -> list[Path]:
    return sorted((sets_folder(workspace) / "versions").glob("*.json"))


def has_version(workspace: Workspace, version: str) -> bool:
    return any(path.stem == version for path in manifest_paths(workspace))


def list_versions(workspace: Workspace) -> list[Manifest]:
    """Oldest first."""
    return sorted(map(read_manifest, manifest_paths(workspace)), key=lambda manifest: manifest.created_at)


def current_versions(workspace: Workspace) -> dict[str, str]:
    """The version that each set's name stands for."""
    path = sets_folder(workspace) / "current.json"
    if not path.exists():
        return {}
    check_format(record := read_document(path), path)
    return dict(record["versions"])


def save_set(workspace: Workspace, name: str, cases: Sequence[Case]) -> SetVersion:
    """Store the cases as the current version of a set. Call it under `workspace.exclusively("sets")`."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise FlywheelError(f"{name!r} cannot name a set. Use up to 64 letters, digits, dots, dashes and underscores.")
    folder = sets_folder(workspace)
    cases = sorted(cases, key=lambda case: case.id)
    files = CaseFiles(folder)
    entries = [files.write(case) for case in progress("Writing the set", "cases", cases)]
    version = _version_of(name, entries)
    path = folder / "versions" / f"{version}.json"
    if not path.exists():
        write_manifest(path, Manifest(format=FORMAT, name=name, version=version, created_at=now(), cases=entries))
    versions = current_versions(workspace) | {name: version}
    write_document(folder / "current.json", {"format": FORMAT, "versions": versions})
    return SetVersion(name, version, cases)


def find_set(workspace: Workspace, reference: str | Path | None = None) -> tuple[Manifest, CaseFiles]:
    """By name, by the start of a version, or by the folder it was exported to. By default, the promoted or only set."""
    current = current_versions(workspace)
    if reference is None:
        if not current:
            raise FlywheelError("There is no set yet. Label some steps and run `flywheel promote`, or give --set.")
        reference = next(iter(current)) if len(current) == 1 else PROMOTED
    if reference not in current and (Path(reference) / EXPORTED_MANIFEST).exists():
        return read_manifest(Path(reference) / EXPORTED_MANIFEST), CaseFiles(Path(reference))
    start = current.get(str(reference), str(reference))
    paths = [path for path in manifest_paths(workspace) if len(start) >= 4 and path.stem.startswith(start)]
    if len(paths) != 1:
        raise FlywheelError(
            f"'{reference}' is not the name of a set, one of its versions, or a folder with a {EXPORTED_MANIFEST}. "
            "Choose one from `flywheel set list`."
        )
    return read_manifest(paths[0]), CaseFiles(sets_folder(workspace))


def load_set(workspace: Workspace, reference: str | Path | None = None) -> SetVersion:
    """A version, with every file checked against its hash."""
    manifest, files = find_set(workspace, reference)
    return files.load(manifest)


def stored_cases(workspace: Workspace) -> Iterator[Case]:
    """Each case of any version."""
    files = CaseFiles(sets_folder(workspace))
    return map(files.read, sorted(files.names("cases")))


def note_export(workspace: Workspace, path: Path) -> None:
    """Call it before a set or a run is written outside the workspace, so that erasure reaches the copy."""
    with workspace.exclusively("exports"):
        paths = sorted({*map(str, exports(workspace)), str(path.resolve())})
        write_document(sets_folder(workspace) / "exports.json", {"format": FORMAT, "paths": paths})


def exports(workspace: Workspace) -> list[Path]:
    path = sets_folder(workspace) / "exports.json"
    return list(map(Path, read_document(path)["paths"])) if path.exists() else []


def export_set(workspace: Workspace, reference: str | None, folder: Path) -> Manifest:
    """Write a version to a folder of its own. An earlier export there is replaced, so that git shows the change."""
    with workspace.exclusively("sets"):
        manifest, source = find_set(workspace, reference)
        target = CaseFiles(folder)
        is_in_use = folder.is_file() or (folder.exists() and any(not p.name.startswith(".") for p in folder.iterdir()))
        if is_in_use and not (folder / EXPORTED_MANIFEST).exists():
            raise FlywheelError(f"{folder} holds other files. Export to a new folder, or over an earlier export.")
        version = source.load(manifest)
        note_export(workspace, folder)
        write_manifest(folder / EXPORTED_MANIFEST, manifest)
        cases = {entry.hash for entry in manifest.live}
        tools = {read_document(source.path("cases", name))["tools"] for name in cases}
        for kind, names in (("cases", cases), ("tools", tools)):
            for name in names:
                write_atomically(target.path(kind, name), source.path(kind, name).read_bytes())
        rewrite_formats(folder, version.cases)  # while the earlier cases can still lead an erasure here
        target.keep_only(cases)
    return manifest


def export_as(workspace: Workspace, folder: Path, name: str) -> Written:
    """Add another tool's format to an export."""
    with workspace.exclusively("sets"):
        return write_format(folder, name, load_set(workspace, folder).cases)


def diff_sets(old: SetVersion, new: SetVersion) -> dict[str, Any]:
    """The ids of added and removed cases, and the fields that changed in the others."""
    before, after = ({case.id: case for case in version.cases} for version in (old, new))
    changed = {
        id: [name for name in Case.model_fields if getattr(before[id], name) != getattr(case, name)]
        for id, case in after.items()
        if id in before
    }
    return {
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "changed": {id: fields for id, fields in changed.items() if fields},
    }
