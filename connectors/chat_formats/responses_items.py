"""The items of OpenAI's Responses API that are not messages."""

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_list, as_name, first, to_json
from flywheel.core.messages import with_calls
from flywheel.spans.messages import BUILT_IN, note, provider_run, tool_call, tool_message
from flywheel.spans.provider_tools import is_run_by_the_application

from . import provider_runs
from .parts import compacted, read_call, result_text

_WITHOUT_CONTENT = ("reasoning", "reasoning_deadline", "compaction_trigger", "current_time_reminder", "program")
_ENVELOPE = ("type", "id", "call_id", "status", "execution", "caller", "created_by", "pending_safety_checks")


def read_item(item: Json) -> list[Json]:
    kind = item["type"]
    if kind == "function_call":
        return _calling(read_call(item))
    if kind == "custom_tool_call":
        return _calling(read_call(item | {"input": {"input": item.get("input")}}))
    if kind in provider_runs.ITEMS or kind == "program_output":
        name, result = provider_runs.name_of(kind, item), provider_runs.result_of(kind, item)
        return provider_run(provider_runs.id_of(item), name, provider_runs.arguments_of(item), result)
    if kind.endswith("_call"):
        return _built_in_call(kind.removesuffix("_call"), item)
    if kind.endswith("_output"):
        return _output(item)
    if kind in ("additional_tools", "configuration_update"):
        update = as_dict(item.get("tools")) or item
        return [note(tools=as_list(first(update, "tools", "add", "replace")))]
    if kind in ("compaction", "compaction_summary"):
        return compacted(item)
    if kind == "item_reference":  # to an item that the provider holds, which matters unless it is reasoning
        return [] if as_name(item.get("id")).startswith("rs_") else [note(lacks_history=True)]
    if kind in _WITHOUT_CONTENT or "mcp" in kind:
        return []
    raise FlywheelError("a message has no role. Give it one: system, developer, user, assistant or tool")


def _calling(call: Json) -> list[Json]:
    return [with_calls({"role": "assistant", "content": None}, [call])]


def _built_in_call(name: str, item: Json) -> list[Json]:
    arguments = first(item, "arguments", "action", "operation")
    if arguments is None:
        arguments = {key: value for key, value in item.items() if key not in _ENVELOPE}
    if isinstance(arguments, dict):  # the clients write every option that was not set
        arguments = {key: value for key, value in arguments.items() if value is not None}
    if is_run_by_the_application(name, item):
        return _calling(tool_call(_call_id(item), name, arguments) | {BUILT_IN: True})
    return provider_run(_call_id(item), name, arguments, None)


def _output(item: Json) -> list[Json]:
    kind, output = item["type"], item.get("output")
    if kind == "tool_search_output":
        tools = as_list(item.get("tools"))
        found = to_json({"tools": [as_dict(tool).get("name") for tool in tools]})
        return [tool_message(_call_id(item), found), note(tools=tools)]
    if kind == "computer_call_output":
        return [tool_message(_call_id(item), "[image]")]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [tool_message(item.get("call_id"), result_text(item.get("output", "")))]
    status = as_name(item.get("status"))
    return [tool_message(_call_id(item), result_text(output or status), is_error=status == "failed")]


def _call_id(item: Json) -> str:
    """A search that the provider runs has no call id, and its two items have different ids of their own."""
    if item["type"].startswith("tool_search"):
        return as_name(item.get("call_id")) or "tool_search"
    return provider_runs.id_of(item)
