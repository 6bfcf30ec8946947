"""The folders of `flywheel fix`. Each names the conversations that its files may quote, so that erasure finds it."""

import shutil
from collections.abc import Collection
from pathlib import Path

from flywheel.regression.runs import runs_folder
from flywheel.regression.sets import FORMAT, read_document, write_document
from flywheel.workspace import Workspace

_SPLIT = "split.json"


def note_split(
    workspace: Workspace, cluster: str, set_version: str, seen: list[str], unseen: list[str], sources: set[str]
) -> Path:
    """Call it before anything else is written to the cluster's folder, which it returns."""
    path = runs_folder(workspace) / "fixes" / cluster / _SPLIT
    for folder in (runs_folder(workspace), path.parents[1]):
        folder.mkdir(mode=0o700, exist_ok=True)
    earlier = read_document(path)["conversations"] if path.exists() else []
    split = {"format": FORMAT, "set_version": set_version, "seen": seen, "unseen": unseen}
    write_document(path, split | {"conversations": sorted({*earlier, *sources})})
    return path.parent


def fix_folders(workspace: Workspace) -> list[Path]:
    return [path.parent for path in runs_folder(workspace).glob(f"fixes/*/{_SPLIT}")]


def forget_fixes(workspace: Workspace, conversation_ids: Collection[str]) -> None:
    for path in list(runs_folder(workspace).glob(f"fixes/*/{_SPLIT}")):
        if any(id in conversation_ids for id in read_document(path)["conversations"]):
            for other in set(path.parent.iterdir()) - {path}:  # the list goes last, in case of a kill
                shutil.rmtree(other) if other.is_dir() else other.unlink()
            shutil.rmtree(path.parent)
