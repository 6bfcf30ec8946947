"""Decides which turns are kept.

A turn is a trace, joined by its conversation's next traces while a tool call is still unanswered. Nothing about where
a turn ends, how long it waits or what it shows depends on the hash, which is why the stored probability is the true
one. So a turn that the hash would keep waits for feedback too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flywheel.core.attributes import FEEDBACK
from flywheel.core.sampling import Decision, SamplingPolicy
from flywheel.sdk.bounded_map import BoundedMap
from flywheel.sdk.counts import Counts
from flywheel.sdk.evidence import Evidence, is_about_a_model
from flywheel.sdk.items import Item
from flywheel.sdk.owners import Owners, read_scopes
from flywheel.sdk.refusals import Refusals, began_ns, refusing_scopes
from flywheel.sdk.scope import NO_SCOPE, Objection, Scope
from flywheel.sdk.trace_buffer import Segment
from flywheel.sdk.turn_queue import Turn, TurnQueue


@dataclass(frozen=True, slots=True)
class Rules:
    policy: SamplingPolicy
    require_consent: bool
    max_wait_seconds: float
    feedback_wait_seconds: float


class Turns:
    """Used by one thread only. `keep` is given each turn that is kept."""

    def __init__(
        self,
        rules: Rules,
        owners: Owners,
        refusals: Refusals,
        counts: Counts,
        keep: Callable[[list[Item], Decision], None],
    ) -> None:
        self.now = 0.0
        self._rules = rules
        self._owners = owners
        self._refusals = refusals
        self._counts = counts
        self._keep = keep
        self._is_sampling = rules.policy.lowest_rate < 1
        self._for_tools = TurnQueue(rules.max_wait_seconds)
        self._for_feedback = TurnQueue(rules.feedback_wait_seconds)
        self._sampled_out_at = BoundedMap[int]()  # by key, for the latest turn that was left out
        self._faulty = BoundedMap[bool]()  # by trace and key
        self._was_cut_without_id = BoundedMap[bool]()  # by trace; False if it ended whole
        self._split = BoundedMap[bool]()  # keys of which a part may have been hashed under another key

    def add(self, segment: Segment) -> None:
        scopes = read_scopes(segment)
        for scope in refusing_scopes(segment, scopes):
            self.refuse(segment.trace_id, scope, began_ns(segment))
        groups = self._owners.assign(segment, scopes)
        if not self._is_agent_traffic(segment, groups):
            self._counts.add("ignored", len(segment.items))
            return
        if segment.open_spans:
            self._counts.add("decided_early", len(segment.items))
        by_key: dict[str, list[Item]] = {}
        for scope, items in groups.items():
            key = scope.conversation_id or f"{segment.trace_id:032x}"
            if scope.consent or (scope.consent is None and not self._rules.require_consent):
                by_key.setdefault(key, []).extend(items)
            else:
                is_unclear = {one.objection for one in scopes} - {None} == {Objection.NOT_UNDERSTOOD}
                self._counts.add("consent_not_understood" if is_unclear else "refused", len(items))
        for key, items in by_key.items():
            if items:
                self._extend(key, items, segment)

    def refuse(self, trace_id: int, scope: Scope, at_ns: int) -> None:
        self._refusals.report(trace_id, scope, at_ns)
        key = scope.conversation_id or f"{trace_id:032x}"
        if queue := self._queue_of(key):
            self._counts.add("refused", len(queue.pop(key).items))

    def settle(self, *, is_flushing: bool, max_bytes: int) -> None:
        """Decide the turns that are due, and then the oldest until the rest fit. Feedback gets the room left over."""
        for queue in (self._for_tools, self._for_feedback):
            while queue.turns:
                key, turn = next(iter(queue.turns.items()))
                if not is_flushing and turn.due > self.now:
                    if queue.size() <= max_bytes:
                        break
                    self._counts.add("decided_early", len(turn.items))
                self._decide(key, queue.pop(key))
            max_bytes -= queue.size()

    def _queue_of(self, key: str) -> TurnQueue | None:
        if key in self._for_feedback.turns:
            return self._for_feedback
        return self._for_tools if key in self._for_tools.turns else None

    def _is_agent_traffic(self, segment: Segment, groups: dict[Scope, list[Item]]) -> bool:
        return (
            not groups.keys() <= {NO_SCOPE}
            or any(map(is_about_a_model, segment.items))
            or segment.trace_id in self._was_cut_without_id
        )

    def _extend(self, key: str, items: list[Item], segment: Segment) -> None:
        evidence = Evidence.of(items) if self._is_sampling else Evidence()
        queue = self._queue_of(key)
        if queue is self._for_feedback and evidence.has_model_call:  # feedback is about the latest turn
            self._decide(key, self._for_feedback.pop(key))
            queue = None
        if queue:
            turn = queue.turns[key]
            queue.grow(turn, items)
            turn.evidence.extend(evidence)
        else:
            turn = Turn(items, evidence)
        self._carry_over(key, turn, segment, has_id=items[0].scope.conversation_id is not None)

        wanted = None if segment.open_spans else self._queue_to_join(turn.evidence)
        if queue and queue is not wanted:
            queue.pop(key).size = 0
        if not wanted:
            self._decide(key, turn)
        elif wanted is not queue:
            wanted.add(key, turn, self.now)

    def _queue_to_join(self, evidence: Evidence) -> TurnQueue | None:
        if evidence.open_calls:
            return self._for_tools
        is_worth_waiting = evidence.has_model_call and not evidence.is_faulty and self._rules.feedback_wait_seconds
        return self._for_feedback if is_worth_waiting else None

    def _carry_over(self, key: str, turn: Turn, segment: Segment, *, has_id: bool) -> None:
        """Carry over what the earlier segments of this trace showed."""
        trace_id = segment.trace_id
        if turn.evidence.is_faulty or self._faulty.get((trace_id, key)):
            turn.evidence.is_faulty = True
            self._faulty.put((trace_id, key), True)
        # A trace that is cut before it names a conversation may yet turn out to be part of one.
        is_split = self._was_cut_without_id.get(trace_id, False)
        if not has_id:
            is_split |= bool(segment.open_spans)
            self._was_cut_without_id.put(trace_id, is_split)
        if is_split and self._is_sampling:
            self._split.put(key, True)

    def _decide(self, key: str, turn: Turn) -> None:
        evidence = turn.evidence
        # Feedback on its own is about a turn that was decided earlier, and which may have been kept for a fault.
        is_late_feedback = evidence.has_feedback and not evidence.has_model_call
        if is_late_feedback:
            for item in turn.items:
                item.feedback_not_before = self._sampled_out_at.get(key) if FEEDBACK in item.attributes else None
        decision = self._rules.policy.decide(
            key, tools=evidence.tools, is_faulty=evidence.is_faulty or is_late_feedback
        )
        if not decision.keep:
            self._counts.add("sampled_out", len(turn.items))
            if evidence.has_model_call and (span := next((one for one in turn.items if not one.is_log), None)):
                self._sampled_out_at.put(key, span.source.start_time)
        elif self._split.get(key):
            self._keep(turn.items, replace(decision, conversation_probability=None))
        else:
            self._keep(turn.items, decision)
