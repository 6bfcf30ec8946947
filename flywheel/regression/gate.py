"""A candidate's verdict: which of its runs count, on which cases, and whether they are stale."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.regression.baseline import has_baseline, load_baseline
from flywheel.regression.comparison import GateResult, compare, without_pass
from flywheel.regression.decision import Decision
from flywheel.regression.fingerprints import staleness
from flywheel.regression.results import contract_for, scorer_for
from flywheel.regression.runs import (
    Run,
    RunHeader,
    find_run,
    find_whole_run,
    list_runs,
    load_run,
    refuse_if_superseded,
    runs_of,
)
from flywheel.regression.sets import SetVersion, current_versions, has_version, load_set
from flywheel.scoring.contract import Contract
from flywheel.workspace import Workspace


def gate(
    workspace: Workspace,
    run: str | Path,
    *,
    baseline: str | Path | None = None,
    set_reference: str | Path | None = None,
    contract: str | None = None,
    smoke: bool = False,
) -> GateResult:
    """Gate a candidate or one run, and ask no model. With an exported set and a baseline file, it needs no store."""
    given = load_set(workspace, set_reference) if set_reference else None
    if own := runs_of(workspace, run, given.name if given else None):
        if run not in workspace.settings.regression.candidates:
            raise FlywheelError(f"{run} is not a candidate in {workspace.settings_path}. Add it, or give a run's id.")
        counted = runs_that_count(workspace, own, smoke=smoke)
        refuse_if_superseded(workspace, counted[0])
        first, others = load_run(workspace, counted[0]), counted[1:]
    else:
        first, others = find_run(workspace, run, given.name if given else None), []
    cases = given or load_set(workspace, current_set(workspace, first.header))
    reference = find_whole_run(workspace, baseline, cases.name) if baseline else load_baseline(workspace, cases.name)
    result = gate_run(workspace, first, reference, cases, contract=contract, smoke=smoke)
    for header in others if result.verdict != "fail" else ():
        other = gate_run(workspace, load_run(workspace, header), reference, cases, contract=contract)
        if other.verdict == "fail":
            return other
    return result


def gated_sets(workspace: Workspace, run: str) -> Sequence[str | None]:
    """Each set with a baseline that a candidate was run on, so that a pass on one hides no failure on another."""
    names = list(dict.fromkeys(header.set_name for header in list_runs(workspace) if header.candidate == run))
    gated = [name for name in names if name in current_versions(workspace) and has_baseline(workspace, name)]
    return gated if len(names) > 1 and gated else [None]


def runs_that_count(workspace: Workspace, runs: Sequence[RunHeader], *, smoke: bool = False) -> list[RunHeader]:
    """Given a candidate's runs on one set, oldest first: the run that can pass it, then others that can fail it."""
    repeats = workspace.settings.regression.repeats
    whole = [run for run in runs if run.subset == "all" and run.repeats >= repeats][-1:]
    if smoke:
        latest = next((run for run in reversed(runs) if run.subset != "some"), runs[-1])
        return [latest, *whole]
    if not whole:
        return list({run.subset: run for run in runs}.values())
    # The model behind an unchanged name may have got worse since.
    later = {run.subset: run for run in runs if run.ended_at > whole[0].ended_at}
    return [*whole, *later.values()]


def gate_run(
    workspace: Workspace,
    run: Run,
    baseline: Run,
    cases: SetVersion,
    *,
    contract: str | None = None,
    smoke: bool = False,
) -> GateResult:
    """Every verdict comes from here."""
    header, settings = run.header, workspace.settings.regression
    if contract is None and header.contract_option and header.contract != baseline.header.contract:
        raise FlywheelError(
            f"Not comparable: the run was scored by the contract {header.contract.title}, and the baseline by a "
            f"different one, {baseline.header.contract.title}. Give --contract to score both by one, or move the "
            "baseline."
        )
    if smoke:
        cases = replace(cases, cases=cases.smoke(settings.sets.smoke_size))
    scorer = scorer_for(workspace, contract_of(workspace, header, contract))
    result = compare(run, baseline, cases, scorer, settings.gate, smoke=smoke)
    again = f"Run it again with `flywheel run {header.candidate}`."
    if reason := staleness(workspace, header):
        result = replace(result, is_stale=True)
        if header.fingerprint is None:  # it may well be unchanged, so its failure stands
            return without_pass(result, [f"{reason} {again}"])
        return replace(result, decision=Decision("inconclusive", [f"{reason} {again}"]))
    if header.repeats < settings.repeats:
        reason = f"The run has {header.repeats} of the {settings.repeats} tries that regression.repeats asks for."
        return without_pass(result, [f"{reason} {again}"])
    return result


def contract_of(workspace: Workspace, run: RunHeader, given: str | None = None) -> Contract:
    """The contract to gate a run by, as it reads today: the given one, the one it was run with, or the workspace's."""
    return contract_for(workspace, given or run.contract_option)


def current_set(workspace: Workspace, run: RunHeader) -> str:
    """The current version of a run's set."""
    _refuse_unless_stored(workspace, run)
    return current_versions(workspace).get(run.set_name, run.set_version)


def run_and_cases(workspace: Workspace, run: str | Path, set_reference: str | Path | None) -> tuple[Run, SetVersion]:
    """A run, with the given set version or else its own."""
    if set_reference:
        cases = load_set(workspace, set_reference)
        return find_run(workspace, run, cases.name), cases
    found = find_run(workspace, run)
    _refuse_unless_stored(workspace, found.header)
    return found, load_set(workspace, found.header.set_version)


def _refuse_unless_stored(workspace: Workspace, run: RunHeader) -> None:
    if not has_version(workspace, run.set_version):
        raise FlywheelError(
            f"The run {run.id} used version {run.set_version} of {run.set_name}, which is not in this workspace. "
            "Give its exported folder with --set."
        )
