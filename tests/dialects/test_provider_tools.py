"""Tools that a provider runs or defines, tools offered along the way, and context that the model saw."""

import json

import pytest
from flywheel.connectors.models.wire import safe_request

from flywheel.core.markers import NOT_RECORDED, SUMMARY
from flywheel.core.messages import to_json_list
from flywheel.models.llm import Request
from flywheel.records import Gap, Label
from flywheel.regression.labelled import cannot_replay
from flywheel.spans.chat_rows import steps_of_row
from tests.builders import GET_ORDER
from tests.dialects.spans import ASK, calling, chat, run, span, steps_of
from tests.dialects.test_reports import accusations, names, read
from tests.labelling.dialogues import findings

ORDER = {"order_id": "A-7731"}
FOUND = "Your order is A-7731."
HEX = "0123456789abcdef" * 2
OWN = {"type": "tool_use", "id": "c1", "name": "get_order", "input": ORDER}
ITEM = {"type": "function_call", "call_id": "c1", "name": "get_order", "arguments": json.dumps(ORDER)}
OK = Label(step_id="", verdict="ok", source="person", author="simulated")


def both_ways(messages, tools=(GET_ORDER,)):
    """The last step of these messages as a chat row, and as a span."""
    *history, reply = messages
    documents = {"input.messages": history, "output.messages": [reply], "tool.definitions": list(tools)}
    more = {f"gen_ai.{key}": json.dumps(value) for key, value in documents.items()}
    return [steps_of_row({"messages": messages, "tools": list(tools)}, "")[-1], *steps_of(chat(0, more=more))]


def responses(asked, output, tools=(GET_ORDER,)):
    """The last step of an exchange with the Responses API as a chat row, and as OpenInference records it."""
    request = {"model": "m", "input": asked, "tools": list(tools)}
    values = {"input.value": json.dumps(request), "output.value": json.dumps({"output": output})}
    recorded = span(0, {"openinference.span.kind": "LLM"} | values)
    return [steps_of_row(request | {"output": output}, "")[-1], *steps_of(recorded)]


def parts(*content):
    return {"role": "assistant", "content": list(content)}


PROVIDER_PARTS = {
    "anthropic": [
        {"type": "server_tool_use", "id": "s1", "name": "web_fetch", "input": {"url": "x"}},
        {"type": "web_fetch_tool_result", "tool_use_id": "s1", "content": {"text": FOUND}},
    ],
    "anthropic mcp": [
        {"type": "mcp_tool_use", "id": "s1", "name": "find", "server_name": "crm", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "s1", "content": [{"type": "text", "text": FOUND}]},
    ],
    "bedrock": [
        {"toolUse": {"toolUseId": "s1", "name": "nova_grounding", "type": "server_tool_use", "input": {}}},
        {"toolResult": {"toolUseId": "s1", "content": [{"text": FOUND}]}},
    ],
    "gemini code": [{"executableCode": {"code": "f()"}}, {"codeExecutionResult": {"output": FOUND}}],
    "gemini tool": [
        {"tool_call": {"id": "s1", "tool_type": "GOOGLE_SEARCH_WEB", "args": {}}},
        {"tool_response": {"id": "s1", "tool_type": "GOOGLE_SEARCH_WEB", "response": {"text": FOUND}}},
    ],
    "langchain": [
        {"type": "server_tool_call", "id": "s1", "name": "web_search", "args": {}},
        {"type": "server_tool_result", "tool_call_id": "s1", "output": FOUND},
    ],
    "vercel": [
        {"type": "tool-call", "toolCallId": "s1", "toolName": "search", "input": {}, "providerExecuted": True},
        {"type": "tool-result", "toolCallId": "s1", "output": {"type": "text", "value": FOUND}},
    ],
    "by its id": [
        {"type": "tool_call", "id": f"mcp_{HEX}", "name": "mcp.find", "arguments": {}},
        {"type": "tool_call_response", "id": f"mcp_{HEX}", "response": FOUND},
    ],
}


@pytest.mark.parametrize("ran", PROVIDER_PARTS.values(), ids=PROVIDER_PARTS)
def test_what_the_provider_ran_is_history_that_grounds_the_reply_and_replays(ran):
    later = [ASK, parts(*ran, "I found it."), {"role": "user", "content": "Look it up."}, parts(OWN)]
    for step in (*both_ways([ASK, parts(*ran, OWN)]), *both_ways(later)):
        assert (names(step), step.gaps, accusations([step])) == (["get_order"], (), [{}])
        assert [message.role for message in step.messages[:3]] == ["user", "assistant", "tool"]
        assert FOUND in step.messages[2].text
        assert not cannot_replay(step, OK)
    for step in both_ways([ASK, parts(*ran, OWN | {"input": {"order_id": "B-5000"}})]):
        assert accusations([step]) == [{"invented_id": "hallucinated_arg"}]


def test_a_result_that_only_the_provider_can_read_accuses_nobody_and_makes_no_case():
    pages = [{"type": "web_search_result", "title": "Orders", "encrypted_content": "secret"}]
    search = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": pages},
    ]
    tools = [GET_ORDER, {"type": "web_search_20250305", "name": "web_search"}, {"googleSearch": {"x": 1}}]
    searched = [{"type": "web_search_call", "id": "ws_1", "action": {"query": "order"}}, ITEM]
    for step in (*both_ways([ASK, parts(*search, OWN)], tools), *responses([ASK], searched)):
        assert (names(step), [tool.name for tool in step.tools]) == (["get_order"], ["get_order"])
        assert step.messages[-1].text.endswith(NOT_RECORDED)
        assert "secret" not in step.messages[-1].text
        assert accusations([step]) == [{}]
        assert cannot_replay(step, OK)


@pytest.mark.parametrize(
    ("call_id", "name", "tool"),
    [
        ("srvtoolu_01", "web_search", {"type": "web_search_20250305", "name": "web_search"}),
        ("x1", "file_search_call", {"type": "file_search"}),
        ("x1", "look", {"type": "provider", "id": "openai.web_search", "name": "look"}),
        ("x1", "nova_grounding", {"systemTool": {"name": "nova_grounding"}}),
    ],
)
def test_a_providers_call_that_a_span_does_not_mark_is_known_by_its_id_or_its_tool(call_id, name, tool):
    reply = calling((call_id, name, {})) | {"content": "It has shipped."}
    (step,) = steps_of(chat(0, reply, more={"gen_ai.tool.definitions": json.dumps([GET_ORDER, tool])}))
    assert (step.calls, step.text, len(step.tools)) == ((), "It has shipped.", 1)


def test_a_hosted_shell_is_the_providers_and_a_local_one_the_applications():
    call = {"type": "shell_call", "call_id": "s1", "action": {"commands": ["cat order"], "timeout_ms": None}}
    output = {"type": "shell_call_output", "call_id": "s1", "output": [{"stdout": FOUND}]}
    hosted = call | {"environment": {"type": "container_reference"}}
    for step in responses([ASK], [hosted, output, ITEM]):
        assert (names(step), accusations([step]), FOUND in step.messages[-1].text) == (["get_order"], [{}], True)
    ran, last = steps_of_row({"id": "r", "input": [ASK, call, output], "output": [ITEM]}, "")
    assert (ran.calls[0].arguments, FOUND in ran.calls[0].result.content) == ('{"commands": ["cat order"]}', True)
    assert last.messages[1].json["tool_calls"][0].keys() == {"id", "type", "function"}
    assert (ran.id, last.id) == ("row:r:0+1", "row:r:0")


@pytest.mark.parametrize(
    ("kind", "item"),
    [
        ("local_shell", {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"]}}),
        ("apply_patch", {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}}),
        ("computer_use_preview", {"type": "computer_call", "actions": [{"type": "screenshot"}]}),
    ],
)
def test_a_built_in_tool_that_the_application_runs_is_offered_with_a_schema(kind, item):
    for step in responses("Tidy up, and delete a.", [item | {"call_id": "c1"}], [{"type": kind}]):
        assert names(step) == [step.tools[0].name]
        assert step.tools[0].parameters
        assert (accusations([step]), cannot_replay(step, OK)) == ([{}], False)


DEFINITION = {"type": "function"} | GET_ORDER["function"]
OFFERS = [
    {"type": "additional_tools", "role": "developer", "tools": [DEFINITION]},
    {"type": "configuration_update", "tools": {"add": [DEFINITION]}},
    {"type": "tool_search_output", "tools": [{"type": "namespace", "name": "shop", "tools": [DEFINITION]}]},
    {"role": "system", "content": [{"type": "tool_addition", "tool": {"definition": DEFINITION}}]},
    {"role": "system", "tools": [GET_ORDER]},
]


@pytest.mark.parametrize("offer", OFFERS)
def test_tools_may_be_offered_in_the_history(offer):
    asked = [{"role": "user", "content": FOUND}, offer]
    for step in responses(asked, [ITEM], []):
        assert ([tool.name for tool in step.tools], step.gaps, accusations([step])) == (["get_order"], (), [{}])
    for step in responses(asked, [ITEM | {"name": "find_order"}], []):
        assert "unknown_tool" in accusations([step])[0]


def test_an_earlier_step_does_not_get_the_tools_that_came_later():
    first, second = read("openai-tool-search")
    assert {tool.name for tool in second.tools} - {tool.name for tool in first.tools} == {"track_parcel"}


@pytest.mark.parametrize("kind", ["tool_search", "mcp", "computer_toolset_20260801"])
def test_a_tool_that_an_unrecorded_search_or_server_may_have_brought_is_a_gap(kind):
    for step in both_ways([ASK, parts(OWN | {"name": "find"})], [GET_ORDER, {"type": kind}]):
        assert step.gaps == (Gap.TOOLS,)


def test_only_names_that_clash_get_their_namespace_and_they_replay():
    (step,) = read("openai-namespaces")
    _, tools, renames = safe_request(Request(to_json_list(step.messages), to_json_list(step.tools), {}))
    assert [renames.original(tool.name) for tool in tools] == ["orders.lookup", "parcels.lookup"]
    assert all(tool.json.keys() == {"type", "function"} for tool in step.tools)
    assert not cannot_replay(step, OK)

    other = {"type": "function", "name": "get_order", "parameters": {"properties": {"n": {}}, "required": ["n"]}}
    spaces = [{"type": "namespace", "name": name, "tools": [tool]} for name, tool in (("a", other), ("b", DEFINITION))]
    for call, tools, name in [
        (ITEM, spaces, "b.get_order"),
        (ITEM | {"namespace": "a"}, spaces, "a.get_order"),
        (ITEM | {"namespace": "b"}, spaces[1:], "get_order"),
        (ITEM | {"name": "b.get_order"}, spaces[1:], "get_order"),
    ]:
        answered = [ASK, call, {"type": "function_call_output", "call_id": "c1", "output": "shipped"}]
        for step in responses(answered, [call], tools):
            assert names(step) == [step.messages[1].calls[0].name] == [name]
            assert "namespace" not in step.messages[1].json["tool_calls"][0]


def test_a_summary_is_kept_as_a_source_of_values():
    compacted = [parts({"type": "compaction", "content": FOUND}), ASK]
    for step in both_ways([*compacted, parts(OWN)]):
        assert (step.messages[0].text, step.gaps, accusations([step])) == (f"{SUMMARY}\n{FOUND}", (), [{}])
    for step in both_ways([*compacted, parts(OWN | {"input": {"order_id": "B-5000"}})]):
        assert "invented_id" in accusations([step])[0]
    for step in both_ways([*compacted, parts("I have refunded your order.")]):
        assert accusations([step]) == [{}]


def test_context_that_was_not_recorded_is_a_gap():
    steps = [
        *responses([ASK, {"type": "compaction", "encrypted_content": "x"}], [ITEM]),
        *responses([{"type": "item_reference", "id": "msg_1"}, ASK], [ITEM]),
        *steps_of(chat(0, calling(("c1", "get_order", ORDER)), more={"gen_ai.conversation.compacted": True})),
    ]
    assert {step.gaps for step in steps} == {(Gap.HISTORY,)}
    for step in responses([{"type": "item_reference", "id": "rs_1"}, ASK], [{"type": "compaction"}, ITEM]):
        assert step.gaps == ()


def test_a_value_may_come_from_an_attachment_in_any_providers_form():
    asked = {"role": "user", "content": [{"type": "text", "text": "Where is it?"}, {"type": "document", "source": {}}]}
    for step in both_ways([asked, parts(OWN)]):
        assert accusations([step]) == [{}]


def test_an_agents_instructions_reach_only_its_own_calls_that_record_none():
    instructions = json.dumps([{"type": "text", "content": FOUND}])
    agent = span(0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.system_instructions": instructions}, lasts=900)
    tool = run(3, "ask_another_model", parent=agent)
    own = [{"role": "system", "content": "Be brief."}, ASK]
    steps = steps_of(agent, chat(1, parent=agent), chat(2, history=own, parent=agent), tool, chat(4, parent=tool))
    assert [step.messages[0].text for step in steps] == [FOUND, "Be brief.", ASK["content"]]


@pytest.mark.parametrize(
    ("part", "text"),
    [
        ({"guardContent": {"text": {"text": "Order A-7731"}}}, "Order A-7731"),
        ({"searchResult": {"title": "Orders", "content": [{"text": "Order A-7731"}]}}, "Order A-7731"),
        ({"citationsContent": {"content": [{"text": "Order A-7731"}], "citations": []}}, "Order A-7731"),
        ({"type": "resource", "resource": {"uri": "shop://1", "text": "Order A-7731"}}, "Order A-7731"),
        ({"type": "resource", "resource": {"uri": "shop://1", "blob": "AAAA"}}, "[file]"),
        ({"guardContent": {"image": {"format": "png"}}}, "[image]"),
        ({"type": "audio_url", "audio_url": {"url": "call.mp3"}}, "[audio]"),
        ({"type": "video_url", "video_url": {"url": "box.mp4"}}, "[file]"),
        ({"type": "document_url", "document_url": "bill.pdf"}, "[file]"),
        ({"type": "media", "mime_type": "application/pdf", "data": "AAAA"}, "[file]"),
    ],
)
def test_no_part_that_the_model_saw_is_dropped(part, text):
    asked = {"role": "user", "content": [part, {"type": "text", "text": "Where is it?"}]}
    for step in both_ways([asked, parts(OWN)]):
        assert (step.messages[-1].text, accusations([step])) == (f"{text}\nWhere is it?", [{}])


def test_a_spoken_reply_is_its_transcript():
    spoken = {"role": "assistant", "content": None, "audio": {"id": "audio_1", "transcript": "It has shipped."}}
    assert {step.text for step in both_ways([ASK, spoken])} == {"It has shipped."}


@pytest.mark.parametrize(("written", "check"), [("select 1", "doubtful_form"), ('{"input": "sel', "invalid_json")])
def test_free_text_that_was_recorded_as_arguments_is_no_certain_fault(written, check):
    for step in both_ways([ASK, calling(("c1", "run_sql", written))], [{"type": "custom", "name": "run_sql"}]):
        assert {"doubtful_form", "invalid_json"} & findings([step])[0].keys() == {check}
