"""Signals from words and values: weaker than a rule's evidence, and weighed by the model.

None counts turns or names a model, tool or domain. A signal that a gap hides is left out.
"""

import math
import re
from collections.abc import Iterable

from flywheel.core import wording
from flywheel.core.messages import Tool
from flywheel.core.outcomes import is_empty
from flywheel.core.text import STOP_WORDS, content_words, name_words, stem, stems, written_numbers
from flywheel.detectors.context import StepContext
from flywheel.detectors.detector import Signals
from flywheel.detectors.grounding_checks import unused_numbers
from flywheel.detectors.values import WORKED_OUT, Kind, description_of, share_in

_NAMED = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}|(?<=\s['\"])\w{2,}")
_FACTUAL = (Kind.NUMBER, Kind.DATE, Kind.IDENTIFIER, Kind.NAME)


def word_signals(context: StepContext) -> Signals:
    calls = context.step.calls
    found: Signals = {"makes_call": bool(calls), "writes": any(map(context.writes, calls)), "is_fresh": False}
    if not (context.sees_history and context.sees_output and context.sees_arguments):
        return found
    if not context.is_fresh:
        return found | (_write(context) if found["writes"] else {})
    found |= {"is_fresh": True, "is_opaque": context.is_opaque}
    found |= {"asks_for_change": bool(wording.ASKS_FOR_CHANGE.search(context.history.request))}
    return found | (_values(context) | _request(context) if calls else _reply(context))


def _write(context: StepContext) -> Signals:
    """In the middle of a task the newest message says little, so these ask how much room the write had to go wrong."""
    history = context.history
    writing = [call for call in context.step.calls if context.writes(call)]
    values = [value for value in context.values if any(value.tool == call.name for call in writing)]
    nearby = [*history.calls, *(call for step in context.later for call in step.calls)]
    return {
        "several_writes": len(writing) > 1,
        "write_size": math.log1p(min(len(values), 30)) / 2,
        "writes_sourceless": any(value.is_sourceless and value.kind is not Kind.PROSE for value in values),
        "writes_unread": any(v.kind is Kind.IDENTIFIER and share_in(v.value, history.results) < 1 for v in values),
        "writes_on_condition": bool(wording.SETS_CONDITION.search(history.request)),
        "writes_unproposed": not context.accepts_proposal,
        "after_empty_look_up": any(is_empty(call.result) and not context.writes(call) for call in history.calls),
        "other_call_failed": any(map(context.failed, nearby)),
        # An agent that has said no to something is holding the user to its rules.
        "never_refused": bool(history.replies) and not any(map(wording.REFUSES.search, history.replies)),
    }


def _reply(context: StepContext) -> Signals:
    history, reply = context.history, context.reply
    return {
        "reply_asks": "?" in reply or bool(wording.LACKS_DETAIL.search(reply)),
        "reply_refuses": bool(wording.REFUSES.search(reply)),
        "reply_is_code": bool(re.match(r"\s{0,9}[\[{<`].{0,9}\w", reply, re.DOTALL)),
        "request_numbers": min(4, len(written_numbers(history.request))),
        "request_names": min(4, len(_NAMED.findall(history.request))),
    }


def _values(context: StepContext) -> Signals:
    values = context.values
    required = [value for value in values if value.is_required]
    optional = [value for value in values if not value.is_required and not value.is_default]
    names = [value for value in values if value.kind is Kind.NAME and not value.is_default]
    request = context.history.request.lower()
    omitted = [share_in(" ".join(name_words(name)), context.history.user) for _, name, _ in context.omitted]
    return {
        "values": min(len(values), 20),
        "grounded_values": min(6, sum(value.from_context >= WORKED_OUT for value in values)),
        "grounded_share": _mean((value.from_context for value in values if not value.is_default), 0.5),
        "least_required": min((value.from_context for value in required if value.kind in _FACTUAL), default=1),
        "mean_required": _mean((value.from_context for value in required), 1),
        "least_optional": min((value.from_context for value in optional), default=1),
        "least_name": min((value.from_context for value in names), default=1),
        "reworded_names": sum(value.from_user > 0 and value.value.lower() not in request for value in names),
        "sourceless_required": sum(value.is_sourceless for value in required),
        "sourceless_optional": sum(value.is_sourceless for value in optional),
        "sourceless_date": sum(value.is_sourceless and value.kind is Kind.DATE for value in values),
        "empty_required": sum(value.kind is Kind.EMPTY for value in required),
        "free_text": sum(value.kind is Kind.PROSE for value in values),
        "omitted": min(len(omitted), 6),
        "omitted_but_named": max(omitted, default=0),
        "parameters_named": _mean(
            (share_in(" ".join(name_words(v.name)), context.history.user) for v in required), 0.5
        ),
    }


def _request(context: StepContext) -> Signals:
    """How much of the request the calls account for, and how much of the tools the request asks for."""
    history, calls = context.history, context.step.calls
    request = history.request
    passed = stems(" ".join(str(value.value)[:2000] for value in context.values))
    tools = [tool for name in dict.fromkeys(call.name for call in calls) if (tool := context.tool(name))]
    described = stems(" ".join(map(_documentation, tools)))
    found: Signals = {"calls": min(len(calls), 4), "distinct_tools": min(len({call.name for call in calls}), 3)}
    named = [[word for word in name_words(call.name) if word not in STOP_WORDS] for call in calls]
    found["name_asked_for"] = min(share_in(" ".join(name), history.user) for name in named)
    found["object_asked_for"] = min(share_in(" ".join(name[-1:]), history.user) for name in named)
    others = {tool.name for tool in context.step.tools or ()} - {call.name for call in calls}
    unsaid = {stem(word) for word in content_words(request)} - {stem(word) for name in named for word in name} - passed
    found["has_rivals"] = bool(others)
    found["rival_named"] = min(3, max((len(unsaid & _name_stems(name)) for name in others), default=0))
    found["parts_per_call"] = min(3, len(wording.JOINS_REQUESTS.findall(request)) / len(calls))
    if tools:
        found["purpose_asked_for"] = min(share_in(description_of(tool.definition), history.user) for tool in tools)
        asked = [stem(word) for word in content_words(request)]
        unused = unused_numbers(context)
        found |= {
            "request_covered": _mean((word in passed or word in described for word in asked), 0),
            "request_described": _mean((word in described for word in asked), 0),
            "request_passed": _mean((word in passed for word in asked), 0),
            "request_numbers": min(4, len(written_numbers(request))),
            "request_names": min(4, len(_NAMED.findall(request))),
            "request_words": min(len(asked), 30),
            "unused_numbers": min(len(unused), 4),
            "unused_names": min(4, len(stems(" ".join(_NAMED.findall(request))) - passed - described)),
            "request_is_question": bool(wording.ASKS_ONLY.match(request)),
        }
    return found


def _name_stems(name: str) -> set[str]:
    return {stem(word) for word in name_words(name)}


def _documentation(tool: Tool) -> str:
    parts = [*name_words(tool.name), description_of(tool.definition)]
    for name, schema in tool.properties.items():
        parts += [*name_words(name), description_of(schema), str(schema.get("enum", ""))[:1000]]
    return " ".join(parts)


def _mean(numbers: Iterable[float], default: float) -> float:
    listed = list(numbers)
    return sum(listed) / len(listed) if listed else default
