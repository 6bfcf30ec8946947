"""Comparing one run with the baseline, case by case."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flywheel.core.errors import FlywheelError
from flywheel.regression.cases import Case
from flywheel.regression.decision import Decision, Verdict, decide, decide_smoke, is_change
from flywheel.regression.early_ends import count_early_ends
from flywheel.regression.pairs import Pair, Tries
from flywheel.regression.results import CaseResult, score_run
from flywheel.regression.runs import Run, RunHeader
from flywheel.regression.sets import SetVersion
from flywheel.scoring.same_calls import canonical
from flywheel.scoring.score import LEFT_RECORDING, UNJUDGED, mean
from flywheel.scoring.scorer import Scorer
from flywheel.settings.regression import GateSettings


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
    baseline_pass_rate: float | None  # both rates are over the cases that both runs answered
    candidate_pass_rate: float | None
    broken: list[CaseResult]
    fixed: list[CaseResult]  # the baseline's results, which hold the differences
    critical_failures: list[CaseResult]
    erased: int
    baseline_results: list[CaseResult]
    is_smoke: bool  # judged by the smoke rule
    is_stale: bool = False  # the candidate is not what it was in the run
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

    @property
    def unjudged(self) -> list[CaseResult]:
        return [result for result in self.results if result.unjudged]

    @property
    def for_review(self) -> int:
        """Cases that failed with a valid answer which nobody has ruled out."""
        return sum(bool(result.failures and result.for_review()) for result in self.results)


def compare(
    run: Run, baseline: Run, cases: SetVersion, scorer: Scorer, settings: GateSettings, *, smoke: bool = False
) -> GateResult:
    """Both runs' replies are scored afresh, so a corrected label or a new alternative counts for both alike.

    A pass needs every case that decides in both runs. With `smoke`, the cases are the smoke subset.
    """
    if len({run.header.set_name, baseline.header.set_name, cases.name}) > 1:
        raise FlywheelError(
            f"Not comparable: the run is on the set {run.header.set_name}, the baseline on "
            f"{baseline.header.set_name}, and the cases are from {cases.name}. Use one set for all three."
        )
    after, before = score_run(run, cases.cases, scorer), score_run(baseline, cases.cases, scorer)
    deciding = {case.id for case in cases.cases if not case.synthetic} or {case.id for case in cases.cases}
    gaps = _missing_cases(
        run.header, baseline.header, len(deciding), deciding - after.keys(), deciding - before.keys(), smoke
    )
    before = {id: result for id, result in before.items() if id in after}
    is_smoke = smoke or (run.header.subset == "smoke" and not deciding <= after.keys())
    if not any(case.judges_calls for case in cases.cases):
        margins = {name: margin for name, margin in settings.class_margins.items() if name != "wrong_tool"}
        settings = settings.model_copy(update={"class_margins": margins})

    def result_on(ids: Collection[str], critical: Sequence[Case]) -> GateResult:
        pairs = {id: _pair(old, after[id]) for id, old in before.items() if id in ids}
        answered = {id: pair for id, pair in pairs.items() if pair.is_answered}
        replied = [
            pair for pair in pairs.values() if all(t.asked > t.provider_errors for t in (pair.baseline, pair.candidate))
        ]
        decision = (decide_smoke if is_smoke else decide)(list(pairs.values()), settings)
        failures = [after[case.id] for case in critical if case.id in after and after[case.id].failures]
        results = [result for id, result in after.items() if id in ids]
        return GateResult(
            decision=_with_critical_cases(_unless_most_unknown(decision, replied), critical, len(failures), after),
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
            erased=cases.erased,
            baseline_results=[before[id] for id in pairs],
            is_smoke=is_smoke,
        )

    result = result_on(deciding, [case for case in cases.cases if case.critical])
    apart = after.keys() - deciding
    return without_pass(replace(result, synthetic=result_on(apart, []) if apart else None), gaps)


def without_pass(result: GateResult, doubts: Sequence[str]) -> GateResult:
    """Any doubt turns a pass into inconclusive. A failure stands."""
    if not doubts or result.verdict == "fail":
        return result
    return replace(
        result, decision=replace(result.decision, verdict="inconclusive", reasons=list(doubts), cases_needed=None)
    )


def _missing_cases(
    run: RunHeader, baseline: RunHeader, due: int, not_run: set[str], not_in_baseline: set[str], smoke: bool
) -> list[str]:
    gaps, cases = [], f"the {due} {'smoke ' * smoke}cases of {run.set_name}"
    if not_run:
        hint = " For a verdict on the smoke subset alone, gate with --smoke." * (run.subset == "smoke" and not smoke)
        gaps.append(
            f"The run lacks {len(not_run)} of {cases}, and a pass covers them all. "
            f"Run them with `flywheel run {run.candidate}{' --smoke' * smoke}`.{hint}"
        )
    if not_in_baseline:
        gaps.append(
            f"The baseline lacks {len(not_in_baseline)} of {cases}. `flywheel run` adds them as long as "
            f"{baseline.candidate} is unchanged. Otherwise run what is in production, and name it with "
            "`flywheel baseline set CANDIDATE`. In CI, export the baseline again."
        )
    return gaps


def _pair(old: CaseResult, new: CaseResult) -> Pair:
    """Both sides get the same number of tries. Otherwise chance differences are lopsided, and look significant."""
    count = min(len(old.attempts), len(new.attempts))
    tools = old.case.tool_names if old.case.judges_calls else ()
    same = (_unjudged_calls(old, count) & _unjudged_calls(new, count)).total() if old.unjudged else 0
    return Pair(old.case.conversation_id, tools, _tries(old, count), _tries(new, count), same)


def _unjudged_calls(result: CaseResult, count: int) -> Counter[object]:
    whole = ((a, score) for a, score in result.answered[:count] if a.reply and not a.reply.early_end)
    made = (a.transcript or a.reply for a, score in whole if score.outcome == UNJUDGED and not score.is_open)
    return Counter(tuple(map(canonical, each.calls)) for each in made if each)


def _tries(result: CaseResult, count: int) -> Tries:
    scores = [score for _, score in result.scored[:count]]
    replies = [frozenset(score.classes) for score in scores if score.passed or score.failed]
    outcomes = [score.outcome for score in scores]
    unsettled = sum(score.is_open and score.outcome == UNJUDGED for score in scores)
    new_faults = sum(score.is_open and score.failed for score in scores) if result.case.lacks_answer else 0
    left, unjudged = outcomes.count(LEFT_RECORDING), outcomes.count(UNJUDGED) - unsettled
    cut = sum(count_early_ends(result.scored[:count]).values())
    return Tries(replies, count - len(scores), left, unjudged, unsettled, new_faults, cut)


def _unless_most_unknown(decision: Decision, pairs: Sequence[Pair]) -> Decision:
    left = sum(not pair.candidate.replies for pair in pairs)
    if decision.verdict != "pass" or 2 * left <= len(pairs):
        return decision
    reason = f"{left} of {len(pairs)} cases are unjudged or left their recording, so most of the set shows nothing."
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
        reason = (
            f"{unknown} of {len(critical)} critical cases are not run, unanswered, unjudged or off their recording."
        )
        return replace(decision, verdict="inconclusive", reasons=[reason, *kept])
    return decision
