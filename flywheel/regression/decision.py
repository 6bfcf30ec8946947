"""The gate's rules, on paired outcomes alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from flywheel.regression.paired import Drop, level_for_each
from flywheel.settings.regression import GateSettings

Verdict = Literal["pass", "fail", "inconclusive"]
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
_PROVIDER_ERRORS = (
    "Each provider error, in either run, counts against the candidate. Make that run again when its server is well."
)


@dataclass(frozen=True, slots=True)
class Tries:
    """One run's tries at one case: the error classes of each reply, none if it passed."""

    replies: Sequence[frozenset[str]]
    provider_errors: int = 0
    left: int = 0  # episodes that left their recording with no fault so far
    unjudged: int = 0

    def faults(self, error_class: str | None = None) -> int:
        """How many replies have this error, or any."""
        return sum(error_class in classes if error_class else bool(classes) for classes in self.replies)

    def fault_rate(self, error_class: str | None = None) -> float:
        return self.faults(error_class) / len(self.replies)

    @property
    def pass_rate(self) -> float:
        return (len(self.replies) - self.faults()) / (len(self.replies) + self.left + self.unjudged)

    @property
    def asked(self) -> int:
        return len(self.replies) + self.provider_errors + self.left + self.unjudged


@dataclass(frozen=True, slots=True)
class Pair:
    conversation_id: str
    tools: Sequence[str]
    baseline: Tries
    candidate: Tries
    same_unjudged: int = 0  # unjudged replies that both gave word for word, and that any judgement treats alike

    @property
    def is_answered(self) -> bool:
        return bool(self.baseline.replies and self.candidate.replies)

    def drop(self, error_class: str | None = None) -> float:
        return self.candidate.fault_rate(error_class) - self.baseline.fault_rate(error_class)

    def worst_drop(self, error_class: str | None = None) -> float:
        """As if each try with no outcome hid a fault of the candidate, or a pass of the baseline.

        Tries in which both left the recording cancel out, or no model could be shown to be as good as itself.
        """
        old, new = self.baseline, self.candidate
        unknown = new.provider_errors + max(new.left - old.left, 0)
        if error_class in (None, "wrong_value"):  # the only fault that unjudged text can hide
            unknown += new.unjudged - self.same_unjudged
        return (new.faults(error_class) + unknown) / new.asked - old.faults(error_class) / old.asked

    @property
    def shows_nothing(self) -> bool:
        return all(tries.left + self.same_unjudged == tries.asked for tries in (self.baseline, self.candidate))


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


def decide(pairs: Sequence[Pair], settings: GateSettings) -> Decision:
    """Fail on a significant drop past its margin, pass when the bounds are within theirs, and otherwise say so."""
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
    checks, needs = [], []
    for (scope, name, members), drop, level in zip(scopes, drops, levels, strict=True):
        has_own_margin = scope == "class" and name in settings.class_margins
        margin = settings.class_margins[name] if has_own_margin else settings.margin
        bound = (_drop(scope, name, members, at_worst=True) if causes else drop).upper_bound(alpha)
        p_value = drop.p_value()
        failed = p_value <= level and drop.estimate > margin
        undecided = (scope == "overall" or has_own_margin) and bound > margin and not failed
        checks.append(check := Check(scope, name, drop.cases, drop.estimate, bound, p_value, margin, failed, undecided))
        if undecided and drop.upper_bound(alpha) > margin:
            needs.append((check, drop.cases_needed(margin, alpha, level)))
    if failures := [check for check in checks if check.failed]:
        return Decision("fail", [_failure_reason(check) for check in failures], checks)
    reasons = [_bound_reason(check) for check in checks if check.scope == "overall" or check.undecided]
    if not any(check.undecided for check in checks):
        return Decision("pass", reasons, checks)
    if needed := _cases_needed(needs):
        reasons.append(
            f"About {needed:,} cases like these {len(answered):,} would decide. Add cases, or widen the margin in "
            "[regression.gate]."
        )
    elif needs:
        reasons.append("The estimate is right on the margin, so more cases may decide either way.")
    return Decision("inconclusive", reasons + causes, checks, needed)


def _causes_of_doubt(pairs: Sequence[Pair]) -> list[str]:
    tries = [side for pair in pairs for side in (pair.baseline, pair.candidate)]
    causes = {
        _PROVIDER_ERRORS: any(side.provider_errors for side in tries),
        _LEFT: any(side.left for side in tries),
        _UNJUDGED: any(side.unjudged for side in tries),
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
    if sum(is_change(pair.worst_drop()) for pair in pairs) > allowed:
        return Decision("inconclusive", [reason, *causes])
    if broken and sum(is_change(1 - pair.baseline.fault_rate()) for pair in answered) <= allowed:
        advice = (
            "The baseline passes too few of them for that rule ever to fail. Lower regression.gate.smoke_max_broken."
        )
        return Decision("inconclusive", [reason, advice])
    return Decision("pass", [reason])
