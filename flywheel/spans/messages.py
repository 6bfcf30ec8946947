"""Messages in OpenAI's chat format, while they are being read.

Until `finished` is applied, a tool message may carry `is_error`, and content or arguments that the producer left out
are None. A call may carry its `namespace`. Between the messages may stand notes, which `spans.offers` takes out.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flywheel.core.json_values import Json, as_name, as_text
from flywheel.core.markers import NOT_RECORDED, PROVIDER_CALL
from flywheel.core.messages import ToolResult, call_json, calls_of, function_of, text_of, with_calls
from flywheel.core.outcomes import reports_failure

CallPlace = tuple[int, int]  # the position of a message, and of a call in it

NOTE = "note"  # the role of a note
BEFORE = "_before"  # on a reply: the notes and messages that the provider made on its way to it
BUILT_IN = "_built_in"  # on a call to a tool that the provider defines and the application runs


class CallParts(NamedTuple):
    id: str
    name: str
    arguments: str | None


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    return call_json(as_name(call_id), as_name(name), None if arguments is None else as_text(arguments))


def tool_message(call_id: Any, content: str | None, *, name: Any = None, is_error: bool = False) -> Json:
    message: Json = {"role": "tool", "tool_call_id": as_name(call_id), "content": content}
    if as_name(name):
        message["name"] = as_name(name)
    if is_error:
        message["is_error"] = True
    return message


def note(*, tools: Sequence[Any] = (), lacks_history: bool = False) -> Json:
    """From here on the model had these tools too, or saw messages that were not recorded."""
    return {"role": NOTE, "tools": tools, "lacks_history": lacks_history}


def provider_run(call_id: Any, name: Any, arguments: Any, result: str | None) -> list[Json]:
    """A call that the provider ran, and its result. They belong to the history of the reply that came with them."""
    call_id = PROVIDER_CALL + (as_name(call_id) or as_name(name))
    call = tool_call(call_id, name, {} if arguments is None else arguments)
    answer = tool_message(call_id, NOT_RECORDED if result is None else result)
    return [with_calls({"role": "assistant", "content": None}, [call]), answer]


def is_by_provider(message: Json) -> bool:
    calls = calls_of(message)
    return as_name(calls[0]["id"] if calls else message.get("tool_call_id")).startswith(PROVIDER_CALL)


def calls_made(message: Json) -> list[CallParts]:
    functions = ((call["id"], function_of(call)) for call in calls_of(message))
    return [CallParts(id, function["name"], function["arguments"]) for id, function in functions]


def result_of(message: Json) -> ToolResult:
    content = text_of(message)
    return ToolResult(content, bool(message.get("is_error")) or reports_failure(content, in_prose=False))


def joined(messages: Sequence[Json]) -> Json:
    """One assistant message from the several that some APIs make of one reply."""
    if len(messages) == 1:
        return messages[0]
    calls = [call for message in messages for call in calls_of(message)]
    text = "\n".join(filter(None, map(text_of, messages)))
    return with_calls({"role": "assistant", "content": text or None}, calls)


def finished(message: Json) -> Json:
    """The message as a model's API takes it: the same object, if it was so already."""
    if message["role"] != "assistant":
        if "is_error" not in message and message.get("content") is not None:
            return message
        kept = {key: value for key, value in message.items() if key != "is_error"}
        return kept | {"content": message.get("content") or ""}
    if all(map(_is_finished, calls_of(message))):
        return message
    made = zip(calls_of(message), calls_made(message), strict=True)
    calls = [
        call if _is_finished(call) else tool_call(id, name, "{}" if text is None else text)
        for call, (id, name, text) in made
    ]
    return with_calls(message, calls)


def _is_finished(call: Json) -> bool:
    return function_of(call)["arguments"] is not None and "namespace" not in call and BUILT_IN not in call


def pair_results(messages: Sequence[Json], start: int = 0) -> dict[CallPlace, int]:
    """The position of each call's result. Ids decide where they can; where they repeat or are missing, order does."""
    paired: dict[CallPlace, int] = {}
    overdue: dict[str, CallPlace] = {}
    for calls, results in _rounds(messages, start):
        unmatched = []
        by_id = _queues(calls, lambda call: call["id"])
        for position in results:
            call_id = messages[position]["tool_call_id"]
            if call_id and by_id.get(call_id):
                place = by_id[call_id].popleft()
                del calls[place]
                paired[place] = position
            elif call_id in overdue:
                paired[overdue.pop(call_id)] = position
            elif not call_id or call_id not in by_id:
                unmatched.append(position)
        if unmatched:
            paired |= _pair_by_order(messages, calls, unmatched)
        overdue |= {call["id"]: place for place, call in calls.items() if call["id"]}
    return paired


def _pair_by_order(messages: Sequence[Json], calls: dict[CallPlace, Any], results: list[int]) -> dict[CallPlace, int]:
    """Pair results with the open calls of their name, and then with any. Paired calls leave `calls`."""
    paired, unnamed = {}, []
    by_name = _queues(calls, lambda call: function_of(call)["name"])
    for position in results:
        if queue := by_name.get(as_name(messages[position].get("name"))):
            paired[queue.popleft()] = position
        else:
            unnamed.append(position)
    paired |= dict(zip([place for place in calls if place not in paired], unnamed, strict=False))
    for place in paired:
        del calls[place]
    return paired


def _queues(calls: dict[CallPlace, Any], key: Callable[[Any], str]) -> dict[str, deque[CallPlace]]:
    queues: dict[str, deque[CallPlace]] = defaultdict(deque)
    for place, call in calls.items():
        queues[key(call)].append(place)
    return queues


def _rounds(messages: Sequence[Json], start: int) -> Iterator[tuple[dict[CallPlace, Any], list[int]]]:
    """The calls of adjacent assistant messages, with the positions of the results that follow them."""
    calls: dict[CallPlace, Any] = {}
    results: list[int] = []
    for position in range(start, len(messages)):
        message = messages[position]
        if message["role"] == "tool":
            results.append(position)
        elif message["role"] == "assistant":
            if (calls or results) and messages[position - 1]["role"] != "assistant":
                yield calls, results
                calls, results = {}, []
            calls |= {(position, number): call for number, call in enumerate(calls_of(message))}
    yield calls, results


def lacks_call_id(message: Json) -> bool:
    return message.get("tool_call_id") == "" or not all(call["id"] for call in calls_of(message))


def with_call_ids(messages: list[Json]) -> list[Json]:
    """Give ids to the calls and results that have none, since a model's API refuses a history without them."""
    named = list(messages)
    paired = pair_results(messages)
    for position, message in enumerate(messages):
        calls = []
        for number, call in enumerate(calls_of(message)):
            answer = paired.get((position, number))
            answer_id = "" if answer is None else messages[answer]["tool_call_id"]
            calls.append(call | {"id": call["id"] or answer_id or f"call_{position}_{number}"})
            if answer is not None and not answer_id:
                named[answer] = messages[answer] | {"tool_call_id": calls[-1]["id"]}
        if calls and lacks_call_id(message):
            named[position] = with_calls(message, calls)
    return named
