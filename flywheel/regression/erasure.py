"""Removing conversations from sets, runs and baselines. Each step can be killed and run again."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from flywheel.locks import locked
from flywheel.regression.cases import Case
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.runs import Run, baselines_folder, read_run, runs_folder, write_run
from flywheel.regression.sets import (
    CaseFiles,
    manifest_paths,
    read_manifest,
    sets_folder,
    stored_cases,
    write_manifest,
)
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class Erased:
    cases: int
    replies: int


def erase_conversations(
    workspace: Workspace, conversation_ids: Collection[str], only: Callable[[Case], bool] | None = None
) -> Erased:
    """Call it after the conversations have left the store, or a promotion could bring them back.

    With `only`, the conversations stay, and just their replies and the cases that it picks go.
    It waits for runs in progress. Exports outside the workspace are beyond its reach.
    """
    wanted = set(conversation_ids)
    with locked(workspace.home / "locks" / "runs"), workspace.exclusively("sets"), workspace.exclusively("baselines"):
        for folder in (sets_folder(workspace), runs_folder(workspace), baselines_folder(workspace)):
            for leftover in folder.rglob(".*.part"):  # of a write that was killed
                leftover.unlink()
        if only is None:
            TrainingLedger(workspace).forget(wanted)
        return Erased(_erase_cases(workspace, wanted, only or (lambda case: True)), _erase_replies(workspace, wanted))


def _erase_cases(workspace: Workspace, wanted: set[str], only: Callable[[Case], bool]) -> int:
    doomed = {name: case.id for name, case in stored_cases(workspace) if case.conversation_id in wanted and only(case)}
    for path in manifest_paths(workspace):
        manifest = read_manifest(path)
        if any(entry.hash in doomed for entry in manifest.live):
            entries = [e.model_copy(update={"erased": True}) if e.hash in doomed else e for e in manifest.cases]
            write_manifest(path, manifest.model_copy(update={"cases": entries}))
    files = CaseFiles(sets_folder(workspace))
    files.keep_only(files.names("cases") - doomed.keys())
    return len(set(doomed.values()))


def _erase_replies(workspace: Workspace, wanted: set[str]) -> int:
    runs = runs_folder(workspace)
    paths = [*runs.glob("*.jsonl"), *runs.glob("*.partial"), *baselines_folder(workspace).glob("*.jsonl")]
    return sum(_erase_from_run(path, wanted) for path in paths)


def _erase_from_run(path: Path, wanted: set[str]) -> int:
    run = read_run(path)
    kept = [attempt for attempt in run.attempts if attempt.conversation_id not in wanted]
    # An unfinished run may end in half a line, which could be anybody's.
    if len(kept) < len(run.attempts) or not run.header.finished_at:
        write_run(path, Run(run.header, kept))
    return len(run.attempts) - len(kept)
