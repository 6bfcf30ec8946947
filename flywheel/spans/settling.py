"""What holds for a span's reading whichever dialect made it."""

from dataclasses import replace

from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import INSTRUCTION_ROLES, calls_of, text_of
from flywheel.core.outcomes import awaits_approval, is_pause
from flywheel.spans.dialect import AgentRun, ModelCall, Recorded, ToolRun
from flywheel.spans.messages import BEFORE, NOTE
from flywheel.spans.offers import Offer
from flywheel.spans.records import Span
from flywheel.spans.rejections import REJECTED_TEXT, rejection_in


def only_paused(run: ToolRun, span: Span) -> bool:
    """Whether the tool has yet to run. If it does, that is another span."""
    if "pydantic_ai.tool.deferral.name" in span.attributes or awaits_approval(run.result or ""):
        return True
    return any(map(is_pause, _errors(span)))


def settled(call: ModelCall, span: Span, agent: AgentRun | None) -> ModelCall:
    """The call with a history of plain messages, all the tools that it was offered, and only its own decision."""
    history, reply = call.history, call.reply
    tools = call.tools or (agent.tools if agent else None)
    before: list[Json] = []
    if reply and BEFORE in reply.value:
        before = reply.value[BEFORE]
        reply = replace(reply, value={key: value for key, value in reply.value.items() if key != BEFORE})
    messages = history.value if history else []
    notes = [message for message in messages if message["role"] == NOTE]
    is_whole = not any(note["lacks_history"] for note in notes)
    notes += [message for message in before if message["role"] == NOTE]
    if notes or before:
        messages = [message for message in (*messages, *before) if message["role"] != NOTE]

    added = [tool for note in notes for tool in note["tools"]]
    if tools or added:
        offer = Offer(tools.value if tools else [], added)
        if reply:
            hosted, own = offer.split(offer.named(reply.value))
            messages, reply = [*messages, *hosted] if hosted else messages, replace(reply, value=own)
        if offer.has_namespaces:
            messages = list(map(offer.named, messages))
        lacks_tool = reply is not None and offer.may_lack_tool_of(reply.value)
        tools = Recorded(offer.tools, bool(tools and tools.is_whole) and not lacks_tool)
    if history and history.value:
        if agent and agent.instructions and not any(message["role"] in INSTRUCTION_ROLES for message in messages[:2]):
            messages = [agent.instructions, *messages]
        history = Recorded(messages, history.is_whole and is_whole)
    return _with_rejection(replace(call, history=history, tools=tools, reply=reply), span)


def _with_rejection(call: ModelCall, span: Span) -> ModelCall:
    has_calls = bool(call.reply and calls_of(call.reply.value))
    history = call.history.value if call.history else ()
    # An error after a reply with calls is the application's.
    found = rejection_in(call.finish_reason, [] if has_calls else _errors(span), history)
    if found and not (call.rejection and (call.rejection.generation or not found.generation)):
        call.rejection = found
    if call.rejection and not has_calls and not (call.reply and text_of(call.reply.value)):
        call.reply = Recorded({"role": "assistant", "content": REJECTED_TEXT})
    return call


def _errors(span: Span) -> list[str]:
    events = [event.attributes for event in span.events if event.name == "exception"]
    said = [event.get(key) for event in events for key in ("exception.type", "exception.message")]
    said += [span.status_message, *map(span.attributes.get, ("error.type", "error.message"))]
    return list(filter(None, map(as_name, said)))
