"""A step with what came before and after it: all that a built-in check is given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from flywheel.core import wording
from flywheel.core.dates import iso_date, relative_days
from flywheel.core.json_values import as_dict, as_list, as_name
from flywheel.core.markers import is_summary, lacks_earlier_messages
from flywheel.core.messages import Call, Tool
from flywheel.core.outcomes import has_failed, is_pause, reports_failure
from flywheel.core.policy import ToolPolicy, is_hand_off, passes_to_an_agent, runs_anything
from flywheel.core.schemas import best_fitting
from flywheel.core.text import is_foreign, stems
from flywheel.detectors.history import MAX_REQUEST_CHARACTERS, History
from flywheel.detectors.values import WORKED_OUT, Kind, Value, values_of
from flywheel.records import Gap, Step

_LOOK_AHEAD = 12  # steps
# How a tool turns a write down in its first sentence, with no word such as "error".
_TURNS_DOWN = re.compile(
    r"""[\s"]{0,9}(invalid|missing|cannot|could\ not|unable|[\w\ '#-]{0,60}?\b
    (not\ (valid|found|allowed|permitted)|is\ (invalid|required)|must\ be|does\ not\ exist|denied))\b""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass
class StepContext:
    """Valid until the next context is made, since they share one growing history."""

    step: Step
    history: History
    later: Sequence[Step]
    policy: ToolPolicy
    is_history_whole: bool

    @property
    def sees_tools(self) -> bool:
        return self.step.tools is not None and Gap.TOOLS not in self.step.gaps

    @property
    def sees_output(self) -> bool:
        return Gap.OUTPUT not in self.step.gaps

    @property
    def sees_arguments(self) -> bool:
        return self.sees_output and Gap.ARGUMENTS not in self.step.gaps

    @property
    def sees_sources(self) -> bool:
        """Whether all that the model could take a value from is here, if only as the summary that it was given."""
        history = self.history
        if not (self.is_history_whole and history.requests) or history.hides_content or history.lacks_results:
            return False
        # Strands once wrote the system prompt only on the agent's span, where 0.1.0 did not look.
        if (self.step.producer or "").startswith("strands") and not history.messages[0].is_instruction:
            return False
        return not lacks_earlier_messages(history.messages) or any(map(is_summary, history.messages[:3]))

    @property
    def sees_history(self) -> bool:
        return self.sees_sources and not lacks_earlier_messages(self.history.messages)

    @property
    def reply(self) -> str:
        return (self.step.text or "")[:MAX_REQUEST_CHARACTERS]

    def tool(self, name: str) -> Tool | None:
        # 0.1.0 stored the tools of different namespaces under one name.
        tools = [tool for tool in self.step.tools or () if tool.name == name]
        call = next((call for call in self.step.calls if call.name == name), Call(name, ""))
        return best_fitting(tools, call) if tools else None

    def writes(self, call: Call) -> bool:
        return self.policy.writes(call.name, self.tool(call.name))

    def may_write(self, call: Call) -> bool:
        tool = self.tool(call.name)
        if tool is None and is_hand_off(call.name, as_dict(call.parsed_arguments())):
            return self.policy.writes(call.name)
        return self.policy.may_write(call.name, tool)

    def hands_off(self, call: Call) -> bool:
        return self.policy.hands_over(call.name) or passes_to_an_agent(call.name, self.tool(call.name))

    def failed(self, call: Call) -> bool:
        said = call.result.content if call.result and self.writes(call) else ""
        return has_failed(call.result) or (bool(_TURNS_DOWN.match(said)) and not wording.claims_success(said[:500]))

    @cached_property
    def is_foreign(self) -> bool:
        """Whether the user writes in a language that the word lists and the weights do not know."""
        return is_foreign(" ".join(list(self.history.requests)[-2:]))

    @property
    def is_opaque(self) -> bool:
        """Whether words cannot say how well the step fits the request."""
        return self.is_foreign or any(runs_anything(call.name) for call in self.step.calls)

    @property
    def today(self) -> date | None:
        """As the conversation states it, or else by the trace's clock."""
        clock = self.step.started_at
        today = self.history.today or (clock.date() if clock else None)
        return today if today and 1900 < today.year < 9000 else None

    @cached_property
    def values(self) -> list[Value]:
        # A command or a program is composed, not copied from the conversation.
        calls = [call for call in self.step.calls if self.sees_arguments and not runs_anything(call.name)]
        found = (value for call in calls for value in values_of(call, self.tool(call.name), self.history))
        return [replace(value, from_context=WORKED_OUT) if self._is_day_meant(value) else value for value in found]

    def _is_day_meant(self, value: Value) -> bool:
        """Whether it is a date that the request gives in words such as "tomorrow"."""
        if value.kind is not Kind.DATE or value.from_context or not self.today:
            return False
        return any(iso_date(value.value) in days for days in relative_days(self.history.request, self.today).values())

    @cached_property
    def omitted(self) -> list[tuple[str, str, dict[str, Any]]]:
        """The tool, name and schema of each parameter that a call left out."""
        return [
            (call.name, name, schema)
            for call in (self.step.calls if self.sees_arguments else ())
            if (arguments := call.parsed_arguments()) is not None and (tool := self.tool(call.name))
            for name, schema in tool.properties.items()
            if name not in arguments
        ]

    @cached_property
    def is_confirmed(self) -> bool:
        """Whether the user's newest message agrees to something."""
        return wording.agrees(self.history.request)

    @cached_property
    def lacks_consent(self) -> bool:
        return wording.withholds_consent(self.history.proposal, self.history.request)

    @cached_property
    def is_fresh(self) -> bool:
        """Whether the step is the whole answer to a new request, wherever in the conversation that comes."""
        step, said = self.step, self.history.proposal
        if not opens_turn(step) or self.is_preparing or any(later.calls for later in self.rest_of_turn):
            return False
        if any(map(self.hands_off, step.calls)):
            return False
        if not said:
            return True
        request = stems(self.history.request)
        draws_on_earlier_turns = any(
            value.from_context == 1 and value.kind is not Kind.FLAG and not stems(str(value.value)) <= request
            for value in self.values
        )
        return self.history.opens_subject and not self.is_confirmed and not draws_on_earlier_turns

    @cached_property
    def is_preparing(self) -> bool:
        """Whether the step looks something up that later calls, or the change that the user wants, may build on."""
        calls = self.step.calls
        if not calls or any(map(self.writes, calls)) or not self.later:
            return False
        return any(later.calls for later in self.later) or bool(wording.NAMES_A_CHANGE.search(self.history.request))

    @cached_property
    def accepts_proposal(self) -> bool:
        return self.is_confirmed and bool(wording.PROPOSES.search(self.history.proposal))

    @cached_property
    def rest_of_turn(self) -> Sequence[Step]:
        """The later steps before the user speaks again."""
        return self.later[: next((i for i, step in enumerate(self.later) if opens_turn(step)), len(self.later))]

    @property
    def next_request(self) -> str:
        following = self.later[len(self.rest_of_turn) :]
        return following[0].messages[-1].text[:MAX_REQUEST_CHARACTERS] if following else ""


def opens_turn(step: Step) -> bool:
    return bool(step.messages) and step.messages[-1].role == "user" and not is_summary(step.messages[-1])


def _without_pauses(step: Step) -> Step:
    """0.1.0 stored a wait for approval as the tool's failure."""
    errors = map(as_dict, as_list(step.metadata.get("tool_errors")))
    paused = [
        error.get("call") for error in errors if any(is_pause(as_name(error.get(k))) for k in ("type", "message"))
    ]
    if not paused:
        return step
    calls = [
        replace(call, result=replace(call.result, is_error=reports_failure(call.result.content)))
        if call.result and number in paused
        else call
        for number, call in enumerate(step.calls)
    ]
    return replace(step, calls=tuple(calls))


def step_contexts(conversation: Sequence[Step], policy: ToolPolicy) -> Iterator[StepContext]:
    conversation = list(map(_without_pauses, conversation))
    results = (call.result for step in conversation for call in step.calls)
    history = History({result.content for result in results if result and result.is_error})
    has_cut_result = False
    for index, step in enumerate(conversation):
        history = history.advanced_to(step.messages)
        is_whole = Gap.HISTORY not in step.gaps and Gap.MEDIA not in step.gaps and not has_cut_result
        yield StepContext(step, history, conversation[index + 1 : index + 1 + _LOOK_AHEAD], policy, is_whole)
        has_cut_result |= Gap.RESULTS in step.gaps
