"""Tools and parameters that a candidate knows by other names than the cases do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.json_values import to_json
from flywheel.core.messages import Call, Message, Tool, call_json, calls_of, with_calls
from flywheel.settings.regression import Candidate

# Marks a name that the candidate used although it is gone, so that it is scored as unknown.
_GONE = " (renamed)"


def as_candidate_knows(
    messages: list[Message], tools: list[Tool], candidate: Candidate
) -> tuple[list[Message], list[Tool]]:
    if not (candidate.renamed_tools or candidate.renamed_parameters):
        return messages, tools
    return [_message(message, candidate) for message in messages], [_tool(tool, candidate) for tool in tools]


def as_case_knows(call: Call, candidate: Candidate) -> Call:
    name = _back(candidate.renamed_tools).get(call.name, call.name)
    return _renamed(call, name, _back(candidate.renamed_parameters.get(name, {})))


def check_renames(candidate: Candidate, tools: Sequence[Tool]) -> None:
    """Two tools or parameters under one name could not be told apart."""
    groups = [(candidate.renamed_tools, {tool.name for tool in tools})]
    groups += [(candidate.renamed_parameters.get(tool.name, {}), set(tool.properties)) for tool in tools]
    for renamed, names in groups:
        for old, new in renamed.items():
            if (new in names and new not in renamed) or list(renamed.values()).count(new) > 1:
                raise FlywheelError(
                    f"The candidate renames {printable(old)} to {printable(new)}, but a case or another rename has "
                    "that name already. Remove the rename, or run a set from before it."
                )


def _back(renamed: Mapping[str, str]) -> dict[str, str]:
    return {old: old + _GONE for old in renamed} | {new: old for old, new in renamed.items()}


def _forth(renamed: Mapping[str, str]) -> dict[str, str]:
    return {old + _GONE: old for old in renamed} | dict(renamed)


def _keys(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in values.items()}


def _renamed(call: Call, name: str, parameters: Mapping[str, str]) -> Call:
    arguments = call.parsed_arguments() if parameters else None
    return replace(call, name=name, arguments=to_json(_keys(arguments, parameters)) if arguments else call.arguments)


def _message(message: Message, candidate: Candidate) -> Message:
    tools, entries = _forth(candidate.renamed_tools), []
    for entry, old in zip(calls_of(message.json), message.calls, strict=True):
        new = _renamed(old, tools.get(old.name, old.name), _forth(candidate.renamed_parameters.get(old.name, {})))
        entries.append(entry | call_json(new.id, new.name, new.arguments))
    if message.role == "tool" and message.json.get("name") in tools:
        return message.with_fields(name=tools[message.json["name"]])
    return Message.from_json(with_calls(message.json, entries))


def _tool(tool: Tool, candidate: Candidate) -> Tool:
    if names := candidate.renamed_parameters.get(tool.name):
        required = {"required": [names.get(name, name) for name in tool.required]} if tool.required else {}
        tool = tool.with_fields(parameters=tool.parameters | {"properties": _keys(tool.properties, names)} | required)
    return tool.with_fields(name=candidate.renamed_tools.get(tool.name, tool.name))
