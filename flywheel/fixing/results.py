"""What `flywheel fix` last found for each cluster, kept in the cluster's folder for the dashboard."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flywheel.core.section import Section, validated
from flywheel.regression.fix_files import fix_folders
from flywheel.regression.sets import FORMAT, check_format, read_document, write_document
from flywheel.workspace import Workspace

DIFF, RESULT = "edit.diff", "result.json"


class EditTest(Section):
    """The best edit's one run on the whole set."""

    run: str
    unseen_cases: int
    right_before: int  # of the unseen cases, like the next
    right: int
    broken: int  # in the whole set
    p_value: float
    verdict: str
    is_proven: bool


class SearchResult(Section):
    """Holds no trace text."""

    format: int = FORMAT
    baseline: str  # the id of its run
    edits_tried: int
    test: EditTest | None = None  # None if no edit helped


@dataclass(frozen=True, slots=True)
class StoredFix:
    cluster: str
    folder: Path
    changed_at: datetime
    result: SearchResult | None  # None if only the brief was written
    diff: str | None  # may hold scrubbed trace text


def save_result(folder: Path, result: SearchResult) -> None:
    write_document(folder / RESULT, result.model_dump())


def read_fixes(workspace: Workspace) -> dict[str, StoredFix]:
    """By cluster, the newest first."""
    fixes = []
    for folder in fix_folders(workspace):
        try:
            fixes.append(_read(folder))
        except FileNotFoundError:  # an erasure or a new search has just taken it away
            continue
    return {fix.cluster: fix for fix in sorted(fixes, key=lambda fix: fix.changed_at, reverse=True)}


def _read(folder: Path) -> StoredFix:
    path, result = folder / RESULT, None
    if path.exists():
        check_format(record := read_document(path), path)
        result = validated(SearchResult, record, path)
    diff = (folder / DIFF).read_text(encoding="utf-8", errors="replace") if (folder / DIFF).exists() else None
    changed_at = datetime.fromtimestamp((path if result else folder).stat().st_mtime, UTC)
    return StoredFix(folder.name, folder, changed_at, result, diff)
