"""The gate's rules, on paired outcomes alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from flywheel.regression.paired import Drop, level_for_each
from flywheel.regression.settings import GateSettings

Verdict = Literal["pass", "fail", "inconclusive"]
Scope = Literal["overall", "tool", "class"]

# The overall test gets this much of the false-alarm rate, and all tools and classes share the rest.
_OVERALL_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class Tries:
    """One run's tries at one case: the error classes of each reply, none if it passed."""

    replies: Sequence[frozenset[str]]
    provider_errors: int = 0

    def fault_rate(self, error_class: str | None = None, *, at_worst: bool = False) -> float:
        """The share of replies with this error, or with any. At worst, each provider error hides one."""
        faults = 0
        for classes in self.replies:
            faults += error_class in classes if error_class else bool(classes)
        unknown = self.provider_errors if at_worst else 0
        return (faults + unknown) / (len(self.replies) + unknown)


@dataclass(frozen=True, slots=True)
class Pair:
    conversation_id: str
    tools: Sequence[str]
    baseline: Tries
    candidate: Tries

    def drop(self, error_class: str | None = None, *, at_worst: bool = False) -> float:
        return self.candidate.fault_rate(error_class, at_worst=at_worst) - self.baseline.fault_rate(error_class)


@dataclass(frozen=True)
class Check:
    scope: Scope
    name: str
    cases: int
    drop: float
    upper_bound: float  # with each provider error counted as a failure
    p_value: float
    margin: float
    failed: bool

    @property
    def title(self) -> str:
        return "overall" if self.scope == "overall" else f"{self.scope} {self.name}"


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: list[str]
    checks: list[Check] = field(default_factory=list)
    cases_needed: int | None = None


def points(share: float) -> str:
    return f"{100 * share:.1f} points"


def decide(pairs: Sequence[Pair], settings: GateSettings) -> Decision:
    """Fail on a significant drop past its margin, pass when the bounds are within theirs, and otherwise say so."""
    answered = [pair for pair in pairs if pair.candidate.replies]
    if not answered:
        return Decision("inconclusive", ["The candidate's server answered none of the compared cases."])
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
    has_errors = any(pair.candidate.provider_errors for pair in pairs)
    checks, needs, reasons = [], [], []
    for (scope, name, members), drop, level in zip(scopes, drops, levels, strict=True):
        has_own_margin = scope == "class" and name in settings.class_margins
        margin = settings.class_margins[name] if has_own_margin else settings.margin
        bound = (_drop(scope, name, members, at_worst=True) if has_errors else drop).upper_bound(alpha)
        p_value = drop.p_value()
        failed = p_value <= level and drop.estimate > margin
        checks.append(check := Check(scope, name, drop.cases, drop.estimate, bound, p_value, margin, failed))
        if (scope == "overall" or has_own_margin) and bound > margin:
            reasons.append(f"{check.title}: the drop may be as large as {points(bound)}, past {points(margin)}.")
            if drop.upper_bound(alpha) > margin:
                needs.append(drop.cases_needed(margin, alpha, level))
    if failures := [check for check in checks if check.failed]:
        reasons = [
            f"{c.title}: worse by {points(c.drop)} (p = {c.p_value:.2g}), past {points(c.margin)}." for c in failures
        ]
        return Decision("fail", reasons, checks)
    if not reasons:
        overall = checks[0]
        reason = f"The drop is at most {points(overall.upper_bound)}, within {points(overall.margin)}."
        return Decision("pass", [reason], checks)
    needed = max(filter(None, needs), default=None)
    if needed:
        reasons.append(f"About {needed:,} cases like these {len(answered):,} would decide.")
    if has_errors:
        reasons.append("Each provider error counts as a failure in the bound. Run again when the server is well.")
    return Decision("inconclusive", reasons, checks, needed)


def _drop(scope: Scope, name: str, pairs: Sequence[Pair], *, at_worst: bool = False) -> Drop:
    error_class = name if scope == "class" else None
    counted = pairs if at_worst else [pair for pair in pairs if pair.candidate.replies]
    return Drop.of([(pair.conversation_id, pair.drop(error_class, at_worst=at_worst)) for pair in counted])


def is_change(drop: float) -> bool:
    """With repeats, a case is newly broken or fixed when its pass rate moves by half or more."""
    return drop > 0.5 - 1e-9


def decide_smoke(pairs: Sequence[Pair], settings: GateSettings) -> Decision:
    broken = sum(is_change(pair.drop()) for pair in pairs if pair.candidate.replies)
    at_worst = sum(is_change(pair.drop(at_worst=True)) for pair in pairs)
    reason = f"Newly broken: {broken} of {len(pairs)} smoke cases, where {settings.smoke_max_broken} are allowed."
    if broken > settings.smoke_max_broken:
        return Decision("fail", [reason])
    if at_worst > settings.smoke_max_broken or not any(pair.candidate.replies for pair in pairs):
        return Decision("inconclusive", [reason, "Provider errors may hide more. Run again when the server is well."])
    return Decision("pass", [reason])
