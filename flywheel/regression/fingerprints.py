"""Telling whether a candidate is still what it was in a run."""

import hashlib
from pathlib import Path

from flywheel.core.escaping import printable
from flywheel.regression.cases import digest
from flywheel.regression.prompts import with_prompt_read
from flywheel.regression.runs import Fingerprint, RunHeader
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

_SHAPES_REPLIES = {"provider", "model", "base_url", "parameters", "mode", "tool_descriptions"}
_MAX_HASHED_BYTES = 16 * 2**20


def fingerprint_of(candidate: Candidate) -> Fingerprint:
    """Of a candidate whose prompt has been read. Prices and rate limits shape no reply, so they are left out."""
    settings = candidate.model_dump(mode="json", include=_SHAPES_REPLIES)
    return Fingerprint(settings=digest(settings), prompt=digest(candidate.system_prompt))


def file_digest(path: Path) -> str | None:
    """None if it cannot be read. A large file, such as a model's weights, is known by its size and time."""
    try:
        status = path.stat()
        if status.st_size > _MAX_HASHED_BYTES or not path.is_file():
            return f"{status.st_size}-{status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:20]
    except OSError:
        return None


def changed_files(fingerprint: Fingerprint) -> list[str]:
    return [path for path, then in fingerprint.files.items() if file_digest(Path(path)) != then]


def staleness(workspace: Workspace, run: RunHeader) -> str | None:
    """Why the run does not show what the workspace's candidate of that name does. None if there is no such reason."""
    if (candidate := workspace.settings.regression.candidates.get(run.candidate)) is None:
        return None
    if run.fingerprint is None:
        return f"The run does not record all that {run.candidate} was made of."
    today = fingerprint_of(with_prompt_read(candidate, workspace.home))
    if today.settings != run.fingerprint.settings:
        return f"The settings of {run.candidate} have changed since its run."
    if today.prompt != run.fingerprint.prompt:
        return f"The prompt of {run.candidate} has changed since its run."
    if changed := changed_files(run.fingerprint):
        return f"{printable(Path(changed[0]).name)}, which {run.candidate} loads, has changed since its run."
    return None
