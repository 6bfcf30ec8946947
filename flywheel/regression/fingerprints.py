"""Telling whether a candidate is still what it was in a run."""

import os
from pathlib import Path

from flywheel.core.escaping import printable
from flywheel.regression.candidate_inputs import Inputs, file_digest, variable_digests
from flywheel.regression.cases import digest
from flywheel.regression.prompts import with_prompt_read
from flywheel.regression.runs import Fingerprint, RunHeader
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

_FINGERPRINTED_SETTINGS = {"provider", "model", "parameters", "mode", "tool_descriptions"}
_FINGERPRINTED_IF_SET = {
    "system_prompt_replaces",
    "renamed_tools",
    "renamed_parameters",
    "command",
    "sources",
    "prompts",
    "mcp_tools",
    "internal_tools",
}


def fingerprint_of(candidate: Candidate) -> Fingerprint:
    """Of a candidate whose prompt has been read. Prices and rate limits shape no reply, so they are left out."""
    settings = candidate.model_dump(mode="json", include=_FINGERPRINTED_SETTINGS) | {"base_url": candidate.server_url}
    settings |= {name: value for name in sorted(_FINGERPRINTED_IF_SET) if (value := getattr(candidate, name))}
    edits = [edit.model_dump() for edit in candidate.edits]
    prompt = [candidate.system_prompt, edits] if edits else candidate.system_prompt
    return Fingerprint(settings=digest(settings), prompt=digest(prompt))


def add_inputs(fingerprint: Fingerprint, inputs: Inputs, home: Path) -> None:
    """Paths within the project are relative, so that a copy of it is judged by its own files."""
    project, files = Path.cwd(), inputs.files()
    relative = {path.removeprefix(f"{project}{os.sep}"): old_digest for path, old_digest in files.items()}
    fingerprint.project = os.path.relpath(project, home)
    fingerprint.files = relative | fingerprint.files
    fingerprint.variables |= variable_digests(inputs.variables.copy(), map(Path, files))


def files_matching(project: Path, pattern: str) -> list[Path]:
    return sorted(path for path in project.glob(pattern) if path.is_file() and path.suffix != ".pyc")


def listing_digest(project: Path, pattern: str) -> str:
    return digest([os.path.relpath(path, project) for path in files_matching(project, pattern)])


def changed_input(fingerprint: Fingerprint, home: Path) -> str | None:
    """The name of a file or variable that a candidate loaded, and that has changed since."""
    # The dashboard, for one, may be started outside the project.
    is_in_project = any(not Path(path).is_absolute() and Path(path).exists() for path in fingerprint.files)
    project = Path.cwd() if is_in_project else home / fingerprint.project
    for path, old_digest in fingerprint.files.items():
        if file_digest(project / path) != old_digest:
            return Path(path).name
    for pattern, old_digest in fingerprint.listings.items():
        if listing_digest(project, pattern) != old_digest:
            return pattern
    today = variable_digests(fingerprint.variables, (project / path for path in fingerprint.files))
    return next((f"${name}" for name in today if today[name] != fingerprint.variables.get(name)), None)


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
    if changed := changed_input(run.fingerprint, workspace.home):
        return f"{printable(changed)}, which {run.candidate} loads, has changed since its run."
    return None
