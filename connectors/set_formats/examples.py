"""Cases as the examples of LangSmith and Phoenix, and as the samples of Inspect."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from flywheel.core.json_values import Json, to_json
from flywheel.core.messages import Call, Message, to_json_list, with_calls
from flywheel.regression.cases import Case

from .exported import answer_in, lost_as_text, lost_of_answer


def _reply(case: Case) -> Json:
    calls = [Call(name, to_json(arguments), f"call_{n}") for n, (name, arguments) in enumerate(answer_in(case), 1)]
    return Message.of("assistant", None if calls else next(iter(case.expect.said), ""), calls).json


def _metadata(case: Case) -> Json:
    return {"case_id": case.id} | case.model_dump(include={"conversation_id", "classes", "critical", "expect"})


@dataclass(frozen=True)
class Examples:
    """A chat completion's request, and the reply."""

    input_key: str
    output_key: str
    suffix = ".jsonl"

    def row(self, case: Case) -> tuple[Json, Iterable[str]]:
        request = {"messages": to_json_list(case.messages), "tools": to_json_list(case.tools)}
        row = {self.input_key: request, self.output_key: {"messages": [_reply(case)]}, "metadata": _metadata(case)}
        return row, lost_of_answer(case)


class Samples:
    suffix = ".jsonl"

    def row(self, case: Case) -> tuple[Json, Iterable[str]]:
        names = {call.id: call.name for message in case.messages for call in message.calls}
        row = {
            "id": case.id,
            "input": [_inspect_message(message, names) for message in case.messages],
            "target": json.dumps([{"function": name, "arguments": arguments} for name, arguments in answer_in(case)]),
            "metadata": _metadata(case) | {"tools": [tool.definition for tool in case.tools]},
        }
        offering = "tools on offer: a solver must take them from metadata.tools"
        return row, [offering, *lost_as_text(case), *lost_of_answer(case)]


def _inspect_message(message: Message, names: dict[str, str]) -> Json:
    fields: Json = {"role": "system" if message.is_instruction else message.role, "content": message.shown_text}
    if message.role == "tool":
        return fields | {"tool_call_id": message.call_id, "function": names.get(message.call_id)}
    calls = [
        {"id": call.id, "function": call.name, "arguments": call.parsed_arguments() or {}} for call in message.calls
    ]
    return with_calls(fields, calls)


LANGSMITH, PHOENIX, INSPECT = Examples("inputs", "outputs"), Examples("input", "output"), Samples()
