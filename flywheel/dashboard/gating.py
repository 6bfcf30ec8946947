"""The gate's verdict for the pages. Scoring a large run takes seconds, so it is done in a thread and cached.

The cache holds figures and ids. The cases' text is read for each request, so it goes when it is erased.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.dashboard.run_history import History, StoredRun, stamp_of
from flywheel.regression.baseline import load_baseline
from flywheel.regression.comparison import GateResult
from flywheel.regression.decision import Decision
from flywheel.regression.fingerprints import staleness
from flywheel.regression.gate import contract_of, current_set, gate_run, runs_that_count
from flywheel.regression.results import CaseResult, score_run, scorer_for
from flywheel.regression.runs import read_run
from flywheel.regression.sets import load_set, sets_folder
from flywheel.workspace import Workspace

_WAIT_SECONDS = 0.3
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class Gated:
    decision: Decision | None = None  # None for the baseline itself, or with a problem
    problem: str | None = None
    compared: int = 0
    pass_rate: float | None = None  # on the compared cases, like the next
    baseline_pass_rate: float | None = None
    for_review: int = 0
    cases: dict[str, list[str]] = field(default_factory=dict)  # lists of ids, such as broken and fixed
    synthetic: "Gated | None" = None  # of a set that also has real cases


def gated(workspace: Workspace, history: History, runs: Sequence[StoredRun], *, in_full: bool) -> list[Gated | None]:
    """Each run against its set's present baseline. Unless `in_full`, None stands for one that is not ready yet."""
    futures = []
    for run in runs:
        baseline = history.baselines.get(run.header.set_name)
        is_baseline = baseline is not None and baseline.header.id == run.header.id
        inputs = run.stamp, baseline and baseline.stamp, _other_inputs(workspace.home, run)
        futures.append(_started(workspace.home, run.path, is_baseline, inputs))
    wait(futures, None if in_full else _WAIT_SECONDS)
    return [future.result() if future.done() else None for future in futures]


def standings(
    workspace: Workspace, history: History, runs: Sequence[StoredRun], *, in_full: bool
) -> list[tuple[StoredRun, Gated | None]]:
    """For each candidate and set among these runs, newest first, the run that decides its verdict, as in `gate`."""
    groups: dict[tuple[str, str], dict[str, StoredRun]] = {}
    for run in runs:
        groups.setdefault((run.header.candidate, run.header.set_name), {})[run.header.id] = run
    counted = [
        [group[header.id] for header in runs_that_count(workspace, [run.header for run in reversed(group.values())])]
        for group in groups.values()
    ]
    results = iter(gated(workspace, history, [run for group in counted for run in group], in_full=in_full))
    return [_standing(history, [(run, next(results)) for run in group]) for group in counted]


def _standing(history: History, rows: list[tuple[StoredRun, Gated | None]]) -> tuple[StoredRun, Gated | None]:
    for run, result in rows:
        if result is None or (result.decision and result.decision.verdict == "fail"):
            return run, result
    run, result = rows[0]
    if result and result.decision and any(later.header.follows(run.header) for later in history.unfinished):
        return run, replace(result, decision=Decision("inconclusive", ["A later run has not finished."]))
    return run, result


def _other_inputs(home: Path, run: StoredRun) -> object:
    """Changes whenever anything else does that the verdict rests on."""
    try:
        workspace = Workspace(home)
        manifest = sets_folder(workspace) / "versions" / f"{current_set(workspace, run.header)}.json"
        stamps = [
            path.exists() and stamp_of(path) for path in (manifest, workspace.settings_path, home / "policy.yaml")
        ]
        stamps += map(stamp_of, sorted((home / "rules").glob("*.py")))
        return manifest, *stamps, staleness(workspace, run.header), contract_of(workspace, run.header).model_dump_json()
    except FlywheelError as error:
        return str(error)


@lru_cache(maxsize=256)
def _started(home: Path, run: Path, is_baseline: bool, _inputs: object) -> Future[Gated]:
    future: Future[Gated] = Future()

    def work() -> None:
        with _one_at_a_time:
            try:
                future.set_result(_gate(Workspace(home), run, is_baseline))
            except Exception as error:
                future.set_result(Gated(problem=describe_safely(error)))

    threading.Thread(target=work, name="flywheel-gate", daemon=True).start()
    return future


def _gate(workspace: Workspace, path: Path, is_baseline: bool) -> Gated:
    """Not by `gate`, which would read every other run's header, and fail with any that is damaged."""
    run, problem = read_run(path), None
    version = load_set(workspace, current_set(workspace, run.header))
    if not is_baseline:
        try:
            return _summary(gate_run(workspace, run, load_baseline(workspace, version.name), version))
        except FlywheelError as error:
            problem = str(error)
    results = score_run(run, version.cases, scorer_for(workspace, contract_of(workspace, run.header))).values()
    is_mixed = len({case.synthetic for case in version.cases}) > 1
    apart = [result for result in results if is_mixed and result.case.synthetic]
    own = [result for result in results if not (is_mixed and result.case.synthetic)]
    return Gated(
        problem=problem, cases=_not_passed(own), synthetic=Gated(cases=_not_passed(apart)) if is_mixed else None
    )


def _not_passed(results: Sequence[CaseResult]) -> dict[str, list[str]]:
    return {
        "failing": _ids([result for result in results if result.failures]),
        "unjudged": _ids([result for result in results if result.unjudged]),
    }


def _summary(result: GateResult) -> Gated:
    return Gated(
        decision=result.decision,
        compared=result.compared,
        pass_rate=result.candidate_pass_rate,
        baseline_pass_rate=result.baseline_pass_rate,
        for_review=result.for_review,
        cases={
            "critical": _ids(result.critical_failures),
            "broken": _ids(result.broken),
            "fixed": _ids(result.fixed),
            "unjudged": _ids(result.unjudged),
            "left_recording": _ids(result.left_recording),
            "failing": _ids([case for case in result.results if case.failures]),
        },
        synthetic=_summary(result.synthetic) if result.synthetic else None,
    )


def _ids(results: Sequence[CaseResult]) -> list[str]:
    """Sorted so that cases with the same tools are listed together."""
    return [result.case.id for result in sorted(results, key=lambda result: (result.case.tool_names, result.case.id))]
