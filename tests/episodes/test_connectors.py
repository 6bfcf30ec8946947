"""Whole tasks through each protocol, against servers that refuse what strict ones do."""

import json

import pytest

from flywheel.core.messages import Call
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import save_set
from tests.builders import configured
from tests.episodes.support import ASK, DONE, READ_A, READ_B, REFUND
from tests.fake_model import FakeModel, Response, completion
from tests.sandbox.attempts import run, terminal_case, write

EPISODE = [[READ_A, READ_B], ASK, [Call("refund_order", '{"order_id": "A-1')], [REFUND], DONE, "Goodbye."]
TERMINAL = [[write("a", '{"name": "x", "arguments": {}}'), run("true")], [Call("no such.tool", "")], "Done."]


def openai(body, moves):
    replies, waiting = 0, []
    for message in body["messages"]:
        assert message.keys() <= {"role", "content", "tool_calls", "tool_call_id", "reasoning_content"}
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting and (message["content"] or message.get("tool_calls"))
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            assert call["function"]["name"].isidentifier() and call["id"] not in waiting
            assert (message["reasoning_content"], call["extra_content"]) == (f"thought {replies}", len(waiting))
            waiting.append(call["id"])
        replies += message["role"] == "assistant"
    assert not waiting
    if isinstance(move := moves[replies], str):
        return completion(text=move)
    reply = completion(*((call.name, call.arguments) for call in move))
    message = reply["choices"][0]["message"]
    message["reasoning_content"] = f"thought {replies}"
    for number, call in enumerate(message["tool_calls"]):
        call["extra_content"] = number
    return reply


def replies_in(turns):
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    assert all(turn["content"] for turn in turns)
    return len(turns) // 2


def anthropic(body, moves):
    def thought(number):
        return {"type": "thinking", "thinking": "Hm.", "signature": str(number)}

    turns = body["messages"]
    for number, (said, heard) in enumerate(zip(turns[1::2], turns[2::2], strict=True)):
        uses = [block["id"] for block in said["content"] if block["type"] == "tool_use"]
        assert said["content"][0] == thought(number) and len(set(uses)) == len(uses)
        assert [block["tool_use_id"] for block in heard["content"] if block["type"] == "tool_result"] == uses
    if isinstance(move := moves[number := replies_in(turns)], str):
        return {"content": [thought(number), {"type": "text", "text": move}]}
    uses = [{"type": "tool_use", "id": "t", "name": c.name, "input": c.parsed_arguments() or {}} for c in move]
    return {"content": [thought(number), *uses]}


def in_the_prompt(body, moves):
    assert "tools" not in body and all(message.keys() == {"role", "content"} for message in body["messages"])
    if isinstance(move := moves[replies_in(body["messages"][1:])], str):
        return completion(text=move)
    calls = [{"name": call.name, "arguments": call.parsed_arguments() or {}} for call in move]
    return completion(text=f"```json\n{json.dumps(calls)}\n```")


@pytest.mark.parametrize(
    "protocol, settings", [(openai, ""), (anthropic, 'provider = "anthropic"'), (in_the_prompt, 'mode = "prompt"')]
)
def test_an_episode_and_a_terminal_case_pass_through_a_strict_server(workspace, tmp_path, episode, protocol, settings):
    def answer(body):
        try:
            return protocol(body, TERMINAL if "/workspace" in str(body) else EPISODE)
        except (AssertionError, KeyError, ValueError):
            return Response({}, 400)

    terminal = terminal_case(tmp_path, {"file_exists": "a"}, {"file_contains": '"x"'})
    save_set(workspace, "tasks", [episode, terminal])
    with FakeModel(answer) as server:
        table = f'[regression.candidates.a]\nmodel = "m"\nbase_url = "{server.origin}"\n{settings}'
        summary = run_candidate(configured(workspace, table), "a").summary
    assert summary["provider_errors"] == {}
    assert summary["kinds"]["episode"]["task_success_rate"] == summary["kinds"]["terminal_execution"]["pass_rate"] == 1
    assert summary["kinds"]["episode"]["retry_rate"] == 1
