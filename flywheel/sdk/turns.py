"""Decides which turns are kept.

A turn is a trace, joined by its conversation's next traces while a tool call is still unanswered. Nothing about where
a turn ends or what it shows depends on the hash, which is why the stored probability is the true one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from flywheel.sampling import Decision, SamplingPolicy
from flywheel.sdk.counts import Counts
from flywheel.sdk.evidence import Evidence, is_about_a_model
from flywheel.sdk.holding import Item, Segment
from flywheel.sdk.owners import Owners, Recent
from flywheel.sdk.scope import NO_SCOPE, Scope


@dataclass(frozen=True, slots=True)
class Rules:
    policy: SamplingPolicy
    require_consent: bool
    max_wait_seconds: float
    feedback_wait_seconds: float


@dataclass(slots=True)
class _Turn:
    began: float
    due: float = 0.0
    items: list[Item] = field(default_factory=list)
    size: int = 0
    evidence: Evidence = field(default_factory=Evidence)
    may_be_whole: bool = True


class Turns:
    """Used by one thread only. `keep` is given each turn that is kept."""

    def __init__(
        self, rules: Rules, owners: Owners, counts: Counts, keep: Callable[[list[Item], Decision], None]
    ) -> None:
        self.size = 0
        self._rules = rules
        self._owners = owners
        self._counts = counts
        self._keep = keep
        self._is_sampling = rules.policy.lowest_rate < 1
        self._waiting: dict[str, _Turn] = {}
        self._faulty: Recent[bool] = Recent()  # by trace and key
        self._sampled_without_id: Recent[bool] = Recent()  # by trace
        self._broken: Recent[bool] = Recent()  # conversations that the hash did not see from their start

    def add(self, segment: Segment) -> None:
        groups = self._owners.assign(segment)
        by_key: dict[str, list[Item]] = {}
        is_agents = any(scope != NO_SCOPE for scope in groups) or any(map(is_about_a_model, segment.items))
        if not is_agents and not self._sampled_without_id.get(segment.trace_id):
            self._counts.add("ignored", len(segment.items))
            return
        for scope, items in groups.items():
            key = scope.conversation_id or f"{segment.trace_id:032x}"
            if self._has_consent(scope):
                by_key.setdefault(key, []).extend(items)
                continue
            if scope.consent is False and key in self._waiting:
                items = items + self._take(key).items
            self._counts.add("refused", len(items))
        for key, items in by_key.items():
            self._extend(key, items, segment)

    def settle(self, *, due_before: float, free_bytes: int = 0) -> None:
        """Decide the turns that are due, and then the oldest until enough memory is freed."""
        for key, turn in list(self._waiting.items()):
            if turn.due < due_before or free_bytes > 0:
                free_bytes -= turn.size
                self._decide(key)

    def _has_consent(self, scope: Scope) -> bool:
        return not self._rules.require_consent if scope.consent is None else scope.consent

    def _extend(self, key: str, items: list[Item], segment: Segment) -> None:
        evidence = Evidence.of(items) if self._is_sampling else Evidence()
        turn = self._waiting.get(key)
        if turn and (turn.due < segment.ended or (evidence.has_model_call and not turn.evidence.open_calls)):
            self._decide(key)
        turn = self._waiting.setdefault(key, _Turn(segment.ended))
        size = sum(item.size for item in items)
        self.size += size
        turn.size += size
        turn.items += items
        turn.evidence.extend(evidence)
        self._recall(key, turn, segment, has_id=items[0].scope.conversation_id is not None)
        if turn.evidence.open_calls and not segment.is_cut:
            turn.due = turn.began + self._rules.max_wait_seconds
        elif self._rules.feedback_wait_seconds and evidence.has_model_call and not turn.evidence.is_faulty:
            turn.due = segment.ended + self._rules.feedback_wait_seconds
        elif segment.is_cut or evidence.has_model_call or turn.evidence.is_faulty or not turn.due:
            self._decide(key)

    def _recall(self, key: str, turn: _Turn, segment: Segment, *, has_id: bool) -> None:
        """Carry over what the earlier segments of this trace showed."""
        if turn.evidence.is_faulty or self._faulty.get((segment.trace_id, key)):
            turn.evidence.is_faulty = True
            self._faulty.put((segment.trace_id, key), True)
        if not has_id:
            self._sampled_without_id.put(segment.trace_id, True)
            if segment.is_cut:  # the trace may yet turn out to be part of a conversation
                self._broken.put(key, True)
        elif self._sampled_without_id.get(segment.trace_id) and self._broken.get(f"{segment.trace_id:032x}"):
            self._broken.put(key, True)
        if self._is_sampling and self._broken.get(key):
            turn.may_be_whole = False

    def _take(self, key: str) -> _Turn:
        turn = self._waiting.pop(key)
        self.size -= turn.size
        return turn

    def _decide(self, key: str) -> None:
        turn = self._take(key)
        evidence = turn.evidence
        # Feedback on its own is about a turn that was decided earlier, and which may have been kept for a fault.
        is_late_feedback = evidence.has_feedback and not evidence.has_model_call
        decision = self._rules.policy.decide(
            key, tools=evidence.tools, is_faulty=evidence.is_faulty or is_late_feedback
        )
        if not decision.keep:
            self._counts.add("sampled_out", len(turn.items))
        else:
            self._keep(turn.items, decision if turn.may_be_whole else replace(decision, conversation_probability=None))
