"""The run that candidates are compared with. Each set has one, changed only on request and extended to new cases."""

from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.regression.fingerprints import staleness
from flywheel.regression.results import score_run, scorer_for, summarise_run
from flywheel.regression.runner import Selection, run_candidate
from flywheel.regression.runs import (
    Run,
    RunHeader,
    baselines_folder,
    find_whole_run,
    load_run,
    read_header,
    read_run,
    runs_of,
    write_run,
)
from flywheel.regression.sets import SetVersion, current_versions, load_set
from flywheel.workspace import Workspace


def set_baseline(workspace: Workspace, run: str | Path, set_name: str | None = None) -> RunHeader:
    """Make a run, or a candidate's latest of the whole set, the baseline of its set."""
    with workspace.exclusively("baselines"):
        chosen = find_whole_run(workspace, run, set_name)
        write_run(_path(workspace, chosen.header.set_name), chosen)
    return chosen.header


def extend_baseline(workspace: Workspace, run: RunHeader) -> None:
    """After a run of the current set, get the baseline's replies to cases that are newer than it.

    Only the baseline's own candidate, unchanged, can give them. Its earlier replies stay as they are.
    """
    if current_versions(workspace).get(run.set_name) != run.set_version or not has_baseline(workspace, run.set_name):
        return
    baseline, cases = load_baseline(workspace, run.set_name), load_set(workspace, run.set_version)
    name, asked = baseline.header.candidate, baseline.by_case()
    due = cases.smoke(workspace.settings.regression.sets.smoke_size) if run.subset == "smoke" else cases.cases
    missing = {case.id for case in due if (case.id, case.question) not in asked}
    is_configured = name in workspace.settings.regression.candidates
    if run.subset == "some" or not missing or not is_configured or staleness(workspace, baseline.header):
        return
    alike = [
        header
        for header in runs_of(workspace, name, run.set_name)
        if (header.set_version, header.subset) == (run.set_version, "all") and not staleness(workspace, header)
    ]
    if not alike:
        say(f"The baseline lacks {len(missing)} cases of {run.set_name}, so {name} is asked those too.")
        selection = Selection(case_ids=missing)
        alike = [run_candidate(workspace, name, run.set_version, selection, repeats=baseline.header.repeats)]
    _add_replies(workspace, baseline.header.id, alike[-1], cases)


def _add_replies(workspace: Workspace, baseline_id: str, source: RunHeader, cases: SetVersion) -> None:
    with workspace.exclusively("baselines"):  # both are read again, since an erasure may have come between
        baseline = load_baseline(workspace, cases.name)
        header, asked = baseline.header, baseline.by_case()
        if header.id != baseline_id:
            return
        new = [a for a in load_run(workspace, source).attempts if (a.case_id, a.question) not in asked]
        baseline.attempts.extend(new)
        results = list(score_run(baseline, cases.cases, scorer_for(workspace, header.contract)).values())
        header.set_version, header.summary = cases.version, summarise_run(results, header.contract, header.repeats)
        write_run(_path(workspace, cases.name), baseline)


def has_baseline(workspace: Workspace, set_name: str) -> bool:
    return _path(workspace, set_name).exists()


def load_baseline(workspace: Workspace, set_name: str) -> Run:
    if not has_baseline(workspace, set_name):
        raise FlywheelError(
            f"The set {set_name} has no baseline yet. Run the candidate that is in production, then name it with "
            "`flywheel baseline set CANDIDATE`. In CI, give --baseline FILE."
        )
    return read_run(_path(workspace, set_name))


def list_baselines(workspace: Workspace) -> list[RunHeader]:
    return [read_header(path) for path in sorted(baselines_folder(workspace).glob("*.jsonl"))]


def _path(workspace: Workspace, set_name: str) -> Path:
    return baselines_folder(workspace) / f"{set_name}.jsonl"
