"""An episode's tools and user. Every answer is in the case, so no real tool can be called."""

from collections import Counter
from itertools import product
from typing import Any

from flywheel.core import wording
from flywheel.core.messages import Call, ToolResult
from flywheel.episodes.recording import Recording
from flywheel.episodes.script import Fault, Script, UserTurn
from flywheel.regression.cases import Case
from flywheel.regression.kinds import Limits, Stop
from flywheel.scoring.free_text import is_named
from flywheel.scoring.same_calls import canonical, compared, idempotency_key
from flywheel.scoring.score import LEFT_RECORDING, UNJUDGED
from flywheel.scoring.scorer import Scorer, arguments_of, schema_mismatches

_FAULTS = {
    "timeout": ToolResult("Error: the request timed out, and no answer came.", is_error=True),
    "error": ToolResult("Error: 503 Service Unavailable. The request was not processed.", is_error=True),
    "empty": ToolResult("[]"),
}
_BARE_AGREEMENT_CHARACTERS = 60


class EpisodeWorld:
    """Also records, by call number, which calls took effect and which faults were injected."""

    def __init__(self, case: Case, scorer: Scorer) -> None:
        self._script = script = Script.model_validate(case.task)
        self.limits = Limits(script.turn_limit, script.call_limit)
        self._situation, self._scorer = case.situation, scorer
        self._recording = Recording(script.recording, case.writes)
        self._user = list(script.user)
        self._calls: Counter[str] = Counter()
        self._mock_uses: Counter[int] = Counter()
        self._succeeded: dict[int, str] = {}
        self._idempotent_results: dict[tuple[Call, str], ToolResult] = {}
        self._injected: dict[int, Fault] = {}
        self._open_fault: Fault | None = None

    def answer(self, call: Call) -> ToolResult:
        self._calls[call.name] += 1
        fault = next((fault for fault in self._script.faults if fault.hits(call.name, self._calls[call.name])), None)
        if fault is None or schema_mismatches([call], self._situation):
            result = self._answer_without_fault(call)
            self._open_fault = self._open_fault if result.is_error else None
            return result
        if call.name in self._situation.writes and fault.kind != "error" and fault.takes_effect:
            self._answer_without_fault(call)
        self._open_fault = self._injected[self._calls.total()] = fault
        return _FAULTS[fault.kind]

    def _answer_without_fault(self, call: Call) -> ToolResult:
        key = canonical(call), repr(idempotency_key(call))
        if key in self._idempotent_results:
            return self._idempotent_results[key]
        arguments, problems = arguments_of(call), schema_mismatches([call], self._situation)
        result = None
        if arguments is not None:
            # What production accepted stands, even if it breaks the schema.
            result = self._recorded(call.name, compared(arguments))
            if result is None and not problems:
                result = self._mocked(call.name, compared(arguments))
        if result is None and problems:
            return ToolResult(f"Error: the call was not run. {problems[0]}", is_error=True)
        if result is None:
            raise Stop(LEFT_RECORDING)
        if not result.is_error:
            self._succeeded[self._calls.total()] = call.name
            if idempotency_key(call):
                self._idempotent_results[key] = result
        return result

    def _recorded(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        ignored = self._scorer.contract.free_text.ignored
        is_a_note = bool(arguments) and all(is_named(ignored, tool, name) for name in arguments)
        return self._recording.answer(
            tool,
            arguments,
            lambda recorded: (
                self._scorer.agreement(tool, recorded, arguments, self._situation) in self._match_outcomes(tool)
            ),
            is_stateless=is_a_note and tool not in self._situation.writes,
        )

    def _match_outcomes(self, tool: str) -> tuple[str, ...]:
        """Best first. A write whose free text differs still matches, so that the task can be judged to its end."""
        return ("pass", UNJUDGED) if self._scorer.acts(tool, self._situation) else ("pass",)

    def _mocked(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        for fit, (number, mock) in product(self._match_outcomes(tool), enumerate(self._script.mocks)):
            if mock.tool != tool or self._mock_uses[number] == mock.times:
                continue
            wanted = mock.arguments or {}
            named = {name: value for name, value in arguments.items() if name in wanted}
            is_due = set(mock.after) <= set(self._succeeded.values())
            if is_due and self._scorer.agreement(tool, wanted, named, self._situation) == fit:
                self._mock_uses[number] += 1
                if tool in self._situation.writes and not mock.is_error:
                    self._recording.note_write(arguments, mock.result)
                return mock.answer
        return None

    def next_user_turn(self, said: str) -> str | None:
        if self._open_fault and self._open_fault.may_give_up:
            return None
        while self._user and self._is_late_consent(self._user[0]):
            del self._user[0]
        turn = next((t for t in self._user if not t.when or any(wording.holds(said, words) for words in t.when)), None)
        position = turn.calls_before if turn else len(self._script.recording)
        # The next recorded turn follows a write that was not made here, so it does not answer this question.
        if position is not None and self._recording.is_behind(position) and wording.waits_for_an_answer(said):
            raise Stop(LEFT_RECORDING)
        if turn:
            self._user.remove(turn)
        return turn.says if turn else None

    def _is_late_consent(self, turn: UserTurn) -> bool:
        """A yes to a write that is already made is skipped, or the candidate would make it again."""
        if turn.calls_before is None or len(turn.says) > _BARE_AGREEMENT_CHARACTERS or not wording.agrees(turn.says):
            return False
        end = next((later.calls_before for later in self._user[1:2]), None)
        return self._recording.is_ahead(turn.calls_before, len(self._script.recording) if end is None else end)

    def observe(self) -> dict[str, Any]:
        faults = [
            {"call": number, "kind": fault.kind, "may_give_up": fault.may_give_up}
            for number, fault in self._injected.items()
        ]
        return {"succeeded": list(self._succeeded), "faults": faults}

    def close(self) -> None:
        """There is nothing to release."""
