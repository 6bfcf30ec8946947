"""Comparing a run with the baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flywheel.errors import FlywheelError
from flywheel.regression.baseline import load_baseline
from flywheel.regression.cases import Case
from flywheel.regression.decision import Decision, Pair, Tries, Verdict, decide, decide_smoke, is_change
from flywheel.regression.results import CaseResult, score_run, scorer_for
from flywheel.regression.runs import Run, RunHeader, find_run
from flywheel.regression.sets import SetVersion, has_version, load_set
from flywheel.regression.settings import GateSettings
from flywheel.scoring.contract import load_contract
from flywheel.scoring.score import mean
from flywheel.scoring.scorer import Scorer
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class GateResult:
    """Its cases hold scrubbed trace text. Flows should return `verdict`, not the whole."""

    decision: Decision
    run: RunHeader
    baseline: RunHeader
    set_version: str
    contract: str
    results: list[CaseResult]  # the candidate's
    compared: int
    baseline_pass_rate: float | None  # on the compared cases that the candidate answered, like the next
    candidate_pass_rate: float | None
    broken: list[CaseResult]
    fixed: list[CaseResult]  # the baseline's results, which hold the differences
    critical_failures: list[CaseResult]
    unjudged: int
    erased: int
    # Beside real cases, synthetic ones are compared apart and decide nothing, unless they are critical.
    synthetic: "GateResult | None" = None

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def provider_errors(self) -> int:
        return sum(result.provider_errors for result in self.results)

    @property
    def left_recording(self) -> list[CaseResult]:
        return [result for result in self.results if result.left_recording]


def gate(
    workspace: Workspace,
    run: str | Path,
    *,
    baseline: str | Path | None = None,
    set_reference: str | Path | None = None,
    contract: str | None = None,
) -> GateResult:
    """Gate a run, or a candidate's latest. With an exported set and a baseline file, the store is not needed."""
    candidate, cases = run_and_cases(workspace, run, set_reference)
    reference = find_run(workspace, baseline, cases.name) if baseline else load_baseline(workspace, cases.name)
    contracts = candidate.header.contract, reference.header.contract
    if contract is None and contracts[0] != contracts[1]:
        raise FlywheelError(
            f"Not comparable: the run was scored by the contract {contracts[0].title}, and the baseline by a "
            f"different one, {contracts[1].title}. Give --contract to score both by one, or move the baseline."
        )
    scorer = scorer_for(workspace, load_contract(contract) if contract else contracts[0])
    return compare(candidate, reference, cases, scorer, workspace.settings.regression.gate)


def run_and_cases(workspace: Workspace, run: str | Path, set_reference: str | Path | None) -> tuple[Run, SetVersion]:
    """A run, with the given set version or else its own."""
    if set_reference:
        cases = load_set(workspace, set_reference)
        return find_run(workspace, run, cases.name), cases
    found = find_run(workspace, run)
    if not has_version(workspace, found.header.set_version):
        raise FlywheelError(
            f"The run {found.header.id} used version {found.header.set_version} of {found.header.set_name}, which is "
            "not in this workspace. Give its exported folder with --set."
        )
    return found, load_set(workspace, found.header.set_version)


def compare(run: Run, baseline: Run, cases: SetVersion, scorer: Scorer, settings: GateSettings) -> GateResult:
    """Both runs' replies are scored afresh, so a corrected label or a new alternative counts for both alike."""
    after, before = score_run(run, cases.cases, scorer), score_run(baseline, cases.cases, scorer)
    before = {id: result for id, result in before.items() if id in after}
    compared = sum(bool(result.scored) for result in before.values())
    _refuse_unless_comparable(run.header, baseline.header, cases, len(after), compared)
    if not any(case.judges_calls for case in cases.cases):
        margins = {name: margin for name, margin in settings.class_margins.items() if name != "wrong_tool"}
        settings = settings.model_copy(update={"class_margins": margins})
    real = {id for id, result in after.items() if not result.case.synthetic}

    def result_on(ids: Collection[str], critical: Sequence[Case]) -> GateResult:
        pairs = {id: _pair(old, after[id]) for id, old in before.items() if id in ids}
        answered = {id: pair for id, pair in pairs.items() if pair.is_answered}
        replied = [pair for pair in pairs.values() if all(t.replies or t.left for t in (pair.baseline, pair.candidate))]
        decision = (decide_smoke if run.header.subset == "smoke" else decide)(list(pairs.values()), settings)
        failures = [after[case.id] for case in critical if case.id in after and after[case.id].failures]
        results = [result for id, result in after.items() if id in ids]
        return GateResult(
            decision=_with_critical_cases(_unless_most_left(decision, replied), critical, len(failures), after),
            run=run.header,
            baseline=baseline.header,
            set_version=cases.version,
            contract=scorer.contract.title,
            results=results,
            compared=sum(bool(before[id].scored) for id in pairs),
            baseline_pass_rate=mean(pair.baseline.pass_rate for pair in replied),
            candidate_pass_rate=mean(pair.candidate.pass_rate for pair in replied),
            broken=[after[id] for id, pair in answered.items() if is_change(pair.drop())],
            fixed=[before[id] for id, pair in answered.items() if is_change(-pair.drop())],
            critical_failures=failures,
            unjudged=sum(bool(result.unjudged()) for result in results),
            erased=cases.erased,
        )

    result = result_on(real or after, [case for case in cases.cases if case.critical])
    return replace(result, synthetic=result_on(after.keys() - real, [])) if 0 < len(real) < len(after) else result


def _refuse_unless_comparable(run: RunHeader, baseline: RunHeader, cases: SetVersion, asked: int, shared: int) -> None:
    if len({run.set_name, baseline.set_name, cases.name}) > 1:
        raise FlywheelError(
            f"Not comparable: the run is on the set {run.set_name}, the baseline on {baseline.set_name}, and the "
            f"cases are from {cases.name}. Use one set for all three."
        )
    if 2 * asked <= len(cases.cases) and run.subset == "all":
        raise FlywheelError(
            f"Not comparable: the run, made on version {run.set_version}, has only {asked} of the {len(cases.cases)} "
            f"cases of version {cases.version}. Run the candidate again."
        )
    if not shared or 2 * shared < asked:
        raise FlywheelError(
            f"Not comparable: the baseline, made on version {baseline.set_version}, has answers for only {shared} of "
            f"the run's {asked} cases. Renew it with `flywheel run {baseline.candidate}` and "
            f"`flywheel baseline set {baseline.candidate}`."
        )


def _pair(old: CaseResult, new: CaseResult) -> Pair:
    """Both sides get the same number of tries. Otherwise chance differences are lopsided, and look significant."""
    count = min(len(old.attempts), len(new.attempts))
    tools = old.case.tool_names if old.case.judges_calls else ()
    return Pair(old.case.conversation_id, tools, _tries(old, count), _tries(new, count))


def _tries(result: CaseResult, count: int) -> Tries:
    scores = [score for _, score in result.scored[:count]]
    replies = [frozenset(score.classes) for score in scores if score.passed or score.failed]
    return Tries(replies, count - len(scores), len(scores) - len(replies))


def _unless_most_left(decision: Decision, pairs: Sequence[Pair]) -> Decision:
    left = sum(not pair.candidate.replies for pair in pairs)
    if decision.verdict != "pass" or 2 * left <= len(pairs):
        return decision
    reason = f"The candidate left the recording in {left} of {len(pairs)} cases, so most of the set shows nothing."
    return replace(decision, verdict="inconclusive", reasons=[reason])


def _with_critical_cases(
    decision: Decision, critical: Sequence[Case], failed: int, results: dict[str, CaseResult]
) -> Decision:
    kept = [] if decision.verdict == "pass" else decision.reasons
    if failed:
        reasons = [f"{failed} of {len(critical)} critical cases failed.", *(kept if decision.verdict == "fail" else [])]
        return replace(decision, verdict="fail", reasons=reasons, cases_needed=None)
    unknown = sum(not (r := results.get(case.id)) or r.passes < len(r.attempts) for case in critical)
    if unknown and decision.verdict != "fail":
        reason = f"{unknown} of {len(critical)} critical cases were not run, not answered or left their recording."
        return replace(decision, verdict="inconclusive", reasons=[reason, *kept])
    return decision
