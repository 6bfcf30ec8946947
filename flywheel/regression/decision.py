"""The gate's rules, on paired outcomes alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from flywheel.regression.paired import Drop, level_for_each
from flywheel.regression.pairs import Pair
from flywheel.settings.regression import GateSettings

Verdict = Literal["pass", "fail", "inconclusive"]
Shown = Literal["better", "no worse", "worse", "unknown"]
Scope = Literal["overall", "tool", "class"]

# The overall test gets this much of the false-alarm rate, and all tools and classes share the rest.
_OVERALL_SHARE = 0.8
_NO_ANSWERS = "The candidate's server answered none of the compared cases."
_LEFT = (
    "An episode that leaves its recording in one run counts against the candidate, and one that does so in both counts "
    "for nothing. `flywheel runs show` says where they left. Add mocks for those calls, or promote newer conversations."
)
_UNJUDGED = (
    "A reply whose text differs, and that nobody has judged, counts against the candidate in either run. Have them "
    "judged (`flywheel review push`, `review pull`, `promote`), or add the right ones to the cases, and gate again."
)
_CUT = (
    "A reply that was cut off or filtered, in either run, counts against the candidate, and nobody can judge it. "
    "Remove the cause, and make that run again."
)
_OPEN = (
    "An unjudged reply earns nothing. Set a model under [judge] and run again, or have people judge them, the most "
    "decisive first (`flywheel review push`, `review pull`, `promote`), and gate again."
)
_PROVIDER_ERRORS = (
    "Each provider error, in either run, counts against the candidate. Make that run again when its server is well."
)


@dataclass(frozen=True)
class Check:
    scope: Scope
    name: str
    cases: int
    drop: float
    upper_bound: float  # with each try that has no outcome counted against the candidate
    p_value: float
    margin: float
    failed: bool
    undecided: bool  # a pass needs its bound within its margin, and it is not

    @property
    def title(self) -> str:
        return "overall" if self.scope == "overall" else f"{self.scope} {self.name}"


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: list[str]
    checks: list[Check] = field(default_factory=list)
    cases_needed: int | None = None
    is_better: bool = False
    conversations: int = 0
    detectable_drop: float | None = None  # the overall drop that would fail four times in five

    @property
    def shown(self) -> Shown:
        if self.verdict == "pass":
            return "better" if self.is_better else "no worse"
        return "worse" if self.verdict == "fail" else "unknown"


def decide(pairs: Sequence[Pair], settings: GateSettings) -> Decision:
    """Fail on a significant drop past its margin, pass on a significant gain or a bound within its own, or say so."""
    answered = [pair for pair in pairs if pair.is_answered]
    causes = _causes_of_doubt(pairs)
    if not answered:
        return Decision("inconclusive", [cause for cause in causes if cause != _PROVIDER_ERRORS] or [_NO_ANSWERS])
    pairs = [pair for pair in pairs if not pair.shows_nothing]
    alpha = settings.false_alarm_rate
    classes = {name for pair in answered for reply in pair.candidate.replies for name in reply}
    by_tool: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        for name in pair.tools:
            by_tool[name].append(pair)
    scopes: list[tuple[Scope, str, Sequence[Pair]]] = [("overall", "", pairs)]
    scopes += [("class", name, pairs) for name in sorted(classes | settings.class_margins.keys())]
    scopes += [("tool", name, by_tool[name]) for name in sorted({name for pair in answered for name in pair.tools})]
    drops = [_drop(*scope) for scope in scopes]
    levels = [alpha * _OVERALL_SHARE] + [level_for_each(drops[1:], alpha * (1 - _OVERALL_SHARE))] * len(drops[1:])
    readings = _readings(pairs)
    gain_p_value = max(reading.reversed().p_value() if reading.estimate < 0 else 1.0 for reading in readings[:2])
    is_better = gain_p_value <= alpha and readings[2].estimate <= settings.margin
    checks, needs = [], []
    for (scope, name, members), drop, level in zip(scopes, drops, levels, strict=True):
        margin = settings.class_margins.get(name, settings.margin) if scope == "class" else settings.margin
        p_value = drop.p_value()
        failed = p_value <= level and drop.estimate > margin
        if scope == "overall":
            bound = max(reading.upper_bound(alpha) for reading in readings)
            margin = margin if failed else settings.drop_to_rule_out
            undecided = bound > margin and not (failed or is_better)
        else:
            bound = (_drop(scope, name, members, at_worst=True) if causes else drop).upper_bound(alpha)
            undecided = scope == "class" and name in settings.classes_to_bound and bound > margin and not failed
        checks.append(check := Check(scope, name, drop.cases, drop.estimate, bound, p_value, margin, failed, undecided))
        if undecided and drop.upper_bound(alpha) > margin:
            needs.append((check, drop.cases_needed(margin, alpha, level)))
    detectable = max(drops[0].detectable(levels[0]), settings.margin)
    decision = partial(Decision, checks=checks, conversations=len(drops[0].sums), detectable_drop=detectable)
    if failures := [check for check in checks if check.failed]:
        in_all = [] if checks[0].failed else [_total_reason(checks[0])]
        return decision("fail", [*map(_failure_reason, failures), *in_all])
    reasons = [_bound_reason(check) for check in checks if check.scope == "overall" or check.undecided]
    if is_better:
        gain = max(reading.estimate for reading in readings[:2])
        reasons[0] = f"overall: better by {_points(gain)} (p = {gain_p_value:.2g})."
    if not any(check.undecided for check in checks):
        # Faults that gave way to unjudged replies are no more in number, but they may be graver.
        if (share := sum(pair.more_unjudged for pair in pairs) / len(pairs)) > settings.drop_to_rule_out:
            reasons.append(f"Unjudged replies rose by {_points(share)}, which may hide graver faults.")
            if not is_better:
                return decision("inconclusive", [reasons[-1], *causes])
        return decision("pass", reasons, is_better=is_better)
    if needed := _cases_needed(needs):
        reasons.append(
            f"About {needed:,} cases like these {len(answered):,} would decide. Add cases, or widen the margin in "
            "[regression.gate]."
        )
    elif needs:
        reasons.append("The estimate is right on the margin, so more cases may decide either way.")
    return decision("inconclusive", reasons + causes, cases_needed=needed)


def _readings(pairs: Sequence[Pair]) -> list[Drop]:
    """The rise in wrong replies, the fall in right ones, and the rise in new kinds of fault. A pass bounds each.

    So an open reply is no gain over a wrong one, and the baseline's open replies are no credit to the candidate.
    """
    rises = [(pair.worst_drop(), pair.more_open, pair.more_new_faults, pair.conversation_id) for pair in pairs]
    return [
        Drop.of([(conversation, wrong) for wrong, _, _, conversation in rises]),
        Drop.of([(conversation, wrong + more_open) for wrong, more_open, _, conversation in rises]),
        Drop.of([(conversation, new_faults) for _, _, new_faults, conversation in rises]),
    ]


def _causes_of_doubt(pairs: Sequence[Pair]) -> list[str]:
    tries = [side for pair in pairs for side in (pair.baseline, pair.candidate)]
    causes = {
        _PROVIDER_ERRORS: any(side.provider_errors for side in tries),
        _LEFT: any(side.left for side in tries),
        _UNJUDGED: any(side.unjudged > side.cut for side in tries),
        _CUT: any(side.cut for side in tries),
        _OPEN: any(side.open for side in tries),
    }
    return [cause for cause, is_present in causes.items() if is_present]


def _drop(scope: Scope, name: str, pairs: Sequence[Pair], *, at_worst: bool = False) -> Drop:
    error_class = name if scope == "class" else None
    if at_worst:
        return Drop.of([(pair.conversation_id, pair.worst_drop(error_class)) for pair in pairs])
    return Drop.of([(pair.conversation_id, pair.drop(error_class)) for pair in pairs if pair.is_answered])


def _cases_needed(needs: Sequence[tuple[Check, int | None]]) -> int | None:
    """One check is enough to fail, and a pass takes them all."""
    if to_fail := [count for check, count in needs if count and check.drop > check.margin]:
        return min(to_fail)
    to_pass = [count for _, count in needs if count]
    return max(to_pass, default=None) if len(to_pass) == len(needs) else None


def _points(share: float) -> str:
    return f"{100 * abs(share):.1f} points"


def _failure_reason(check: Check) -> str:
    return f"{check.title}: worse by {_points(check.drop)} (p = {check.p_value:.2g}), past {_points(check.margin)}."


def _total_reason(overall: Check) -> str:
    """A tool or a class can fail while the total stands, as when known faults give way to others."""
    moved = f"{'rose' if overall.drop > 0 else 'fell'} by {_points(overall.drop)}" if overall.drop else "are as many"
    return f"On all cases judged in both runs, wrong replies {moved}. A rise for one tool or class fails by itself."


def _bound_reason(check: Check) -> str:
    seen = f"{'worse' if check.drop > 0 else 'better'} by {_points(check.drop)}" if check.drop else "no change"
    margin = f"the margin of {_points(check.margin)}"
    if not check.undecided:
        return f"{check.title}: {seen}, and shown to be within {margin}."
    return (
        f"{check.title}: {seen}, but {check.cases:,} cases cannot rule out that it is worse by "
        f"{_points(check.upper_bound)}, which is past {margin}."
    )


def is_change(drop: float) -> bool:
    """With repeats, a case is newly broken or fixed when its pass rate moves by half or more."""
    return drop > 0.5 - 1e-9


def decide_smoke(pairs: Sequence[Pair], settings: GateSettings) -> Decision:
    allowed = settings.smoke_max_broken
    answered = [pair for pair in pairs if pair.is_answered]
    causes = _causes_of_doubt(pairs)
    if not answered:
        return Decision("inconclusive", [cause for cause in causes if cause != _PROVIDER_ERRORS] or [_NO_ANSWERS])
    broken = sum(is_change(pair.drop()) for pair in answered)
    reason = f"Newly broken: {broken} of {len(pairs)} smoke cases, where {allowed} are allowed."
    if broken > allowed:
        return Decision("fail", [reason])
    if (
        sum(is_change(max(pair.worst_drop() + max(pair.more_open, 0), pair.more_new_faults)) for pair in pairs)
        > allowed
    ):
        return Decision("inconclusive", [reason, *causes])
    if broken and sum(is_change(1 - pair.baseline.fault_rate()) for pair in answered) <= allowed:
        advice = (
            "The baseline passes too few of them for that rule ever to fail. Lower regression.gate.smoke_max_broken."
        )
        return Decision("inconclusive", [reason, advice])
    return Decision("pass", [reason])
