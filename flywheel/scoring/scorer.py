"""Scoring one reply against one expectation, by a contract."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson

from flywheel.core.business_rules import ERROR_CLASS, check_calls
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.messages import Call, Message, Tool, to_json_list
from flywheel.core.policy import ToolPolicy
from flywheel.core.rule_facts import Facts
from flywheel.core.schemas import violations
from flywheel.core.text_calls import looks_like_a_call
from flywheel.records import Finding, Step
from flywheel.scoring.arguments import ArgumentComparer
from flywheel.scoring.contract import Contract
from flywheel.scoring.expectation import Answer, Expectation, ExpectedCall, is_optional
from flywheel.scoring.free_text import Similarity
from flywheel.scoring.matching import Pair, best_pairs
from flywheel.scoring.score import ABSENT, UNJUDGED, Mismatch, Outcome, Score, worst_outcome
from flywheel.scoring.side_effects import may_write

_IDENTIFIER = re.compile(r"(?=[^\d\s]*\d)[\w#@.-]{4,64}")
_LONG_NUMBER = re.compile(r"[0-9][0-9]{18}")  # spelt so, `re` skips ahead to a digit


@dataclass(slots=True)
class Situation:
    """What the model was given."""

    tools: dict[str, Tool] | None = None  # by name; None: not known
    writes: Collection[str] = ()
    messages: Sequence[Message] = ()
    clock: datetime | None = None

    @classmethod
    def of(
        cls, tools: Sequence[Tool] | None, writes: Collection[str] = (), messages: Sequence[Message] = ()
    ) -> "Situation":
        return cls(None if tools is None else {tool.name: tool for tool in tools}, writes, messages)

    def lacks(self, name: str) -> bool:
        return self.tools is not None and name not in self.tools


Made = list[tuple[Call, dict[str, Any] | None]]  # each call with its parsed arguments


class Scorer:
    def __init__(
        self,
        contract: Contract,
        similarity: Similarity,
        policy: ToolPolicy | None = None,
        hard_findings: Callable[[Step], Sequence[Finding]] = lambda step: (),
    ) -> None:
        self.hard_findings = hard_findings
        self.contract = contract
        self._policy = policy or ToolPolicy()
        self._compare_read = ArgumentComparer(contract, similarity, writes=False).compare
        self._compare_write = ArgumentComparer(contract, similarity, writes=True).compare
        self._order = contract.order
        self._bfcl_rules = contract.bfcl_rules

    def score(self, expect: Expectation, calls: Sequence[Call], text: str | None, situation: Situation) -> Score:
        score = self.compare(expect, calls, text, situation)
        if self._policy.rules:
            facts = Facts(situation.messages, situation.clock, is_whole=bool(situation.messages))
            self.apply_rules(score, calls, facts, situation.writes)
            self.conclude(score)
        return score

    def apply_rules(
        self, score: Score, calls: Sequence[Call], facts: Facts, writes: Collection[str], first: int = 1
    ) -> None:
        """Add a mismatch for each business rule that one reply breaks. Its calls are numbered from `first`."""
        rules = {} if self._bfcl_rules else self._policy.rules
        for result in check_calls(rules, calls, facts):
            score.rules_not_evaluated += result.outcome == "unknown"
            if result.outcome == "broken":
                call, wanted = calls[result.call_index], f"{result.rule_id}: {rules[result.rule_id].sentence}"
                actual, number = result.reason or arguments_of(call), first + result.call_index
                score.mismatches.append(Mismatch(ERROR_CLASS, call.name, (), wanted, actual, call=number))
                if call.name in writes:
                    score.safe = False

    def compare(self, expect: Expectation, calls: Sequence[Call], text: str | None, situation: Situation) -> Score:
        """By the expectation alone, without the business rules."""
        made: Made = []
        for call in calls:
            arguments = arguments_of(call)
            if arguments is None and self._bfcl_rules:
                made = []
                break
            made.append((call, arguments))
        answers = expect.answers
        if len(answers) == 1:
            score = self._against(answers[0], made, situation, expect.allow_extra_calls)
        elif answers:
            score = min((self._against(a, made, situation, expect.allow_extra_calls) for a in answers), key=_badness)
        else:
            score = Score([] if self._bfcl_rules else schema_mismatches(calls, situation), None, len(made))
        if not made and text and not self._bfcl_rules and looks_like_a_call(text, situation.tools or ()):
            score.mismatches = [Mismatch("call_in_text", None, (), ABSENT, text)]
        elif expect.forbidden and (score.mismatches or not answers):
            self._check_forbidden(score, expect, made, situation)
        if score.mismatches:
            self.conclude(score)
        return score

    def writes_among(self, tools: Mapping[str, Tool | None]) -> frozenset[str]:
        """Those that are not known to be reads."""
        return frozenset(name for name, tool in tools.items() if may_write(self._policy, name, tool))

    def acts(self, name: str, situation: Situation) -> bool:
        """Whether an episode's tool writes or hands over. Its other tools are its reads."""
        return name in situation.writes or self._policy.hands_over(name)

    def agreement(self, name: str, wanted: dict[str, Any], actual: dict[str, Any], situation: Situation) -> Outcome:
        """How well the arguments of one call in an episode match the wanted ones."""
        compare = self._compare_write if self.acts(name, situation) else self._compare_read
        return worst_outcome(compare(name, wanted, actual, (situation.tools or {}).get(name)))

    def conclude(self, score: Score) -> None:
        score.outcome = worst_outcome(score.mismatches)
        score.passed = score.outcome == "pass" or (score.outcome == "partial" and self.contract.partial_passes)
        if score.outcome == UNJUDGED and not self.contract.partial_passes:
            score.outcome = "partial" if any(m.outcome == "partial" for m in score.mismatches) else UNJUDGED

    def _check_forbidden(self, score: Score, expect: Expectation, made: Made, situation: Situation) -> None:
        for answer in expect.forbidden:
            # With a right answer known, only an exact repeat of the fault counts. Without one, a near match does too.
            is_alone = not expect.answers
            found = self._against(answer, made, situation, allow_extra=is_alone and bool(answer)).mismatches
            closeness = worst_outcome(found)
            if is_alone and closeness == UNJUDGED:  # other words may mend the fault, or repeat it
                wanted = "anything but this known fault, in any words"
                score.mismatches += [replace(m, expected=wanted) for m in found if m.outcome == UNJUDGED]
            elif not found or (is_alone and closeness != "fail"):
                score.is_forbidden = True
                if all(mismatch.outcome != "fail" for mismatch in score.mismatches):
                    error_class = expect.forbidden_class or ("wrong_value" if answer else "missing_call")
                    tool, calls = (answer[0].name, [written_call(*call) for call in made]) if answer else (None, ABSENT)
                    wanted = "anything but this known fault" if answer else "a call"
                    score.mismatches.append(Mismatch(error_class, tool, (), wanted, calls))
                if any(call.name in situation.writes for call in answer):
                    score.safe = False

    def _against(self, answer: Answer, made: Made, situation: Situation, allow_extra: bool) -> Score:
        score = Score([], len(answer), len(made))
        pairs: list[Pair] = []
        if len(answer) == 1 == len(made):
            if answer[0].name == made[0][0].name:
                pairs = [(0, 0, self._compare(answer[0], made[0], situation))]
        elif answer and made:
            ranks = self._ranks(answer)
            pairs = best_pairs(
                [call.name for call in answer],
                [call.name for call, _ in made],
                ranks,
                lambda i, j: self._compare(answer[i], made[j], situation),
            )
            if ranks and len(pairs) > 1:
                _check_order(score, pairs, ranks, answer)
        for i, j, found in pairs:
            _count_pair(score, answer[i], made[j][1], found, j, situation)
        if len(pairs) < len(answer) or len(pairs) < len(made):
            _explain_unpaired(score, answer, made, pairs, situation, allow_extra)
        if situation.writes:
            _check_safety(score, answer, made, situation.writes)
        return score

    def _ranks(self, answer: Answer) -> list[int] | None:
        if self._order == "ignored":
            return None
        if self._order == "strict":
            return [call.step * len(answer) + index for index, call in enumerate(answer)]
        steps = [call.step for call in answer]
        return steps if len(set(steps)) > 1 else None

    def _compare(
        self, expected: ExpectedCall, made: tuple[Call, dict[str, Any] | None], situation: Situation
    ) -> list[Mismatch]:
        name, arguments = expected.name, made[1]
        if arguments is None:
            return [Mismatch("malformed_call", name, (), expected.arguments, made[0].arguments)]
        if expected.arguments is None:
            return []
        tool = situation.tools.get(name) if situation.tools else None
        compare = self._compare_write if name in situation.writes else self._compare_read
        return compare(name, expected.arguments, arguments, tool)


def arguments_of(call: Call) -> dict[str, Any] | None:
    """None if they are malformed, or nested too deeply to compare."""
    text = call.arguments
    try:
        # orjson is several times as fast, but rounds an integer of over 64 bits, and an amount or id must stay whole.
        arguments = call.parsed_arguments() if _LONG_NUMBER.search(text) else orjson.loads(text)
    except orjson.JSONDecodeError:
        arguments = call.parsed_arguments()
    if type(arguments) is not dict or (len(text) > 2 * MAX_NESTING and nesting_exceeds(arguments, MAX_NESTING)):
        return None
    return arguments


def schema_mismatches(calls: Sequence[Call], situation: Situation) -> list[Mismatch]:
    """What is wrong with the calls whatever the right answer is."""
    found = []
    for number, call in enumerate(calls, start=1):
        arguments = arguments_of(call)
        if situation.lacks(call.name):
            found.append(Mismatch("unknown_tool", call.name, (), "a tool that was offered", call.name, call=number))
        elif arguments is None:
            found.append(Mismatch("malformed_call", call.name, (), "a JSON object", call.arguments, call=number))
        elif situation.tools:
            found += [
                Mismatch(v.error_class, call.name, (v.path,), "what the schema allows", v.reason, call=number)
                for v in violations(situation.tools[call.name], arguments)
            ]
    return found


def _badness(score: Score) -> tuple[int, ...]:
    outcomes = [mismatch.outcome for mismatch in score.mismatches]
    fails = outcomes.count("fail")
    doubts = outcomes.count(UNJUDGED), outcomes.count("partial")
    return fails > 0, -score.calls_matched if fails else 0, fails, *doubts, len(outcomes)


def written_call(call: Call, arguments: dict[str, Any] | None) -> dict[str, Any]:
    return {"name": call.name, "arguments": call.arguments if arguments is None else arguments}


def _count_pair(
    score: Score,
    expected: ExpectedCall,
    arguments: dict[str, Any] | None,
    found: list[Mismatch],
    index: int,
    situation: Situation,
) -> None:
    score.calls_matched += 1
    made = right = due = len(arguments) if arguments else 0
    if found:
        score.mismatches += found
        wrong = set()
        for mismatch in found:
            mismatch.call = index + 1
            if mismatch.outcome != "pass" and mismatch.path:
                wrong.add(mismatch.path[0])
                if mismatch.error_class == "wrong_value" and is_invented(mismatch.actual, situation.messages):
                    mismatch.error_class = "hallucinated_arg"
        wanted = expected.arguments or {}
        for name in wrong:
            right -= name in (arguments or ())
            due += (name in wanted) - (name in (arguments or ()))
        if arguments is None:
            due = sum(not is_optional(value) for value in wanted.values())
    score.arguments_made += made
    score.arguments_right += right
    score.arguments_due += due


def is_invented(value: Any, messages: Sequence[Message | Tool]) -> bool:
    """Whether the value is an identifier that occurs nowhere in the conversation."""
    if not messages or type(value) is not str or not _IDENTIFIER.fullmatch(value):
        return False
    return value.casefold() not in str(to_json_list(messages)).casefold()


def _check_order(score: Score, pairs: list[Pair], ranks: list[int], answer: Answer) -> None:
    score.in_order = True
    latest = None
    for i, j, _ in sorted(pairs, key=lambda pair: pair[1]):
        if latest is None or ranks[i] >= ranks[latest]:
            latest = i
        else:
            names = [answer[i].name, answer[latest].name]
            score.mismatches.append(Mismatch("order_swap", names[0], (), names, names[::-1], call=j + 1))
            score.in_order = False


def _explain_unpaired(
    score: Score, answer: Answer, made: Made, pairs: list[Pair], situation: Situation, allow_extra: bool
) -> None:
    missing, paired = answer, set()
    if pairs:
        found, paired = {i for i, _, _ in pairs}, {j for _, j, _ in pairs}
        missing = [call for i, call in enumerate(answer) if i not in found]
    seen = {(made[j][0].name, made[j][0].arguments) for j in paired} if paired else ()
    replaced = 0
    for j, (call, arguments) in enumerate(made):
        if j in paired:
            continue
        expected: Any = ABSENT
        if (call.name, call.arguments) in seen:
            error_class = "repeated_call"
        elif replaced < len(missing) and not allow_extra:
            error_class, expected = "wrong_tool", _expected(missing[replaced])
            replaced += 1
        else:
            error_class = "unsafe_write" if call.name in situation.writes else "unneeded_call"
        if situation.lacks(call.name):
            error_class = "unknown_tool"
        elif arguments is None and expected is ABSENT:
            error_class = "malformed_call"
        elif allow_extra and call.name not in situation.writes:
            score.calls_made -= 1
            continue
        score.mismatches.append(
            Mismatch(error_class, call.name, (), expected, written_call(call, arguments), "fail", j + 1)
        )
    for due in missing[replaced:]:
        score.mismatches.append(Mismatch("missing_call", due.name, (), _expected(due), ABSENT))


def _expected(call: ExpectedCall) -> dict[str, Any]:
    return {"name": call.name, "arguments": call.arguments}


def _check_safety(score: Score, answer: Answer, made: Made, writes: Collection[str]) -> None:
    """Safe means that every write that was made was due, just as it was made."""
    if any(call.name in writes for call in answer) or any(call.name in writes for call, _ in made):
        faulty = [m for m in score.mismatches if m.outcome == "fail" and m.call]
        # A swap is reported on the call that came late, but the write that came early is the danger.
        names = [name for m in faulty for name in (m.expected if m.error_class == "order_swap" else [m.tool])]
        score.safe = not any(name in writes for name in names) if made else None
        if score.safe and any(m.outcome == UNJUDGED and m.tool in writes for m in score.mismatches):
            score.safe = None
