"""Every file in tests/data/peers records one conversation, twice: "chat-plain" and "chat-chain"."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from flywheel.connectors.history import HISTORY_FORMATS
from flywheel.connectors.history.exchanges import model_attributes
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records, stop_at_refusal
from flywheel.core.table_files import is_table, table_records
from flywheel.intake.annotations import Choice
from flywheel.records import Gap
from flywheel.spans.assemble import assemble
from flywheel.spans.history import Annotation
from flywheel.spans.records import Span

DATA = Path(__file__).parents[1] / "data" / "peers"
ORDER = {"order_id": "4417"}
USER = [{"role": "user", "content": "Hi"}]
FILES = [
    *("langfuse_observations.json", "langsmith_runs.jsonl", "langsmith_runs.csv", "phoenix_spans.jsonl"),
    *("phoenix_otlp.json", "phoenix_frame.jsonl", "phoenix_frame.csv", "phoenix_frame.parquet"),
]


def values_in(path):
    found = table_records(path, stop_at_refusal, "id", "context.span_id") if is_table(path) else json_records(path)
    return [value for _, value in found]


def read(values, kind=Span):
    items = []
    for value in values:
        reader, records = next((one, found) for one in HISTORY_FORMATS if (found := one.records_in(value)) is not None)
        items += [item for record in records for item in reader.read(record)]
    return [item for item in items if isinstance(item, kind)]


def assert_is_the_conversation(values):
    conversations = assemble(read(values))
    assert sorted(steps[0].conversation_id for steps in conversations) == ["chat-chain", "chat-plain"]
    for asking, telling in conversations:
        [call] = asking.calls
        assert (call.name, call.parsed_arguments(), call.id) == ("get_order", ORDER, "call_1")
        assert call.result.content == '{"status": "shipped"}'
        assert (telling.text, telling.calls, telling.model) == ("It has shipped.", (), "shop-1")
        assert [message.role for message in telling.messages] == ["system", "user", "assistant", "tool"]
        assert [(tool.name, tool.parameters["required"]) for tool in asking.tools] == [("get_order", ["order_id"])]
        assert asking.gaps == telling.gaps == ()
    return conversations


def observations():
    return values_in(DATA / "langfuse_observations.json")[0]["data"]


def in_blob_storage(row):
    names = {"traceId": "trace_id", "parentObservationId": "parent_observation_id", "model": "provided_model_name"}
    names |= {"startTime": "start_time", "endTime": "end_time", "sessionId": "session_id", "userId": "user_id"}
    row = {names.get(key, key): "" if value is None else value for key, value in row.items()}
    return row | {key: row[key].replace("T", " ").rstrip("Z") for key in ("start_time", "end_time")}


@pytest.mark.parametrize("name", FILES)
def test_each_tools_own_file_gives_the_conversation(name):
    for asking, _ in assert_is_the_conversation(values_in(DATA / name)):
        if not name.startswith("phoenix"):
            assert (asking.user_id, asking.usage.input_tokens, asking.usage.output_tokens) == ("u-81", 30, 7)


@pytest.mark.parametrize("name", ["langsmith_runs.csv", "phoenix_frame.csv", "phoenix_spans.jsonl"])
def test_a_file_as_people_save_it_gives_the_same_steps(name, tmp_path):
    text = (DATA / name).read_text()
    (saved := tmp_path / name).write_bytes(("\ufeff\n" + text + "\n\n").replace("\n", "\r\n").encode())
    assert assemble(read(values_in(saved))) == assemble(read(values_in(DATA / name)))


def test_langfuses_tables_write_each_cell_as_json(tmp_path):
    rows = [row | {"correct": [0] if row["type"] == "TOOL" else None} for row in observations()]
    with (path := tmp_path / "export.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows({key: json.dumps("" if cell is None else cell) for key, cell in row.items()} for row in rows)
    assert_is_the_conversation(values_in(path))
    assert [(item.name, item.score) for item in read(values_in(path), Annotation)] == [("correct", 0)] * 2


def test_langfuses_parquet_has_maps_and_times_in_nanoseconds(tmp_path):
    rows = [in_blob_storage(row) for row in observations()]
    table = pyarrow.Table.from_pylist([row | {"metadata": None, "usageDetails": None} for row in rows])
    metadata = [[(key, str(value)) for key, value in row["metadata"].items()] for row in rows]
    table = table.drop(["metadata", "start_time"]).append_column(
        "metadata", pyarrow.array(metadata, pyarrow.map_(pyarrow.string(), pyarrow.string()))
    )
    times = pyarrow.array([row["start_time"] for row in rows]).cast(pyarrow.timestamp("ns"))
    pyarrow.parquet.write_table(table.append_column("start_time", times), path := tmp_path / "part.parquet")
    assert_is_the_conversation(values_in(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FlywheelError, match="not a whole Parquet file"):
        values_in(path)


def test_a_trace_gives_its_observations_their_session():
    rows, downloads = observations(), []
    for trace_id, session in {row["traceId"]: row["sessionId"] for row in rows}.items():
        own = [row | {"sessionId": None} for row in rows if row["traceId"] == trace_id]
        trace = {"id": trace_id, "timestamp": own[0]["startTime"], "sessionId": session}
        downloads.append({"trace": trace, "observations": own})
    reader = HISTORY_FORMATS[-1]
    # The trace's own record comes last here, since intake merges the copies of a span and `assemble` does not.
    assert_is_the_conversation([record for value in downloads for record in reversed(reader.records_in(value))])


@pytest.mark.parametrize("is_put_back", [False, True])
def test_what_langfuse_leaves_in_the_metadata_of_another_librarys_span(is_put_back):
    system = {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]}
    sent = {
        "gen_ai.system_instructions": json.dumps(system["parts"]),
        "llm.tools.0.tool.json_schema": json.dumps({"name": "get_order", "parameters": {"type": "object"}}),
    }
    row = next(row for row in observations() if row["type"] == "GENERATION")
    row |= {"input": [system] * is_put_back + USER, "metadata": {"attributes": sent, "lc_agent_name": '"shop"'}}
    [[step]] = assemble(read([row]))
    assert [message.text for message in step.messages] == ["Be brief.", "Hi"]
    assert ([tool.name for tool in step.tools], step.agent) == (["get_order"], "shop")


def test_phoenixs_download_has_annotations_among_the_attributes():
    spans = values_in(DATA / "phoenix_otlp.json")[0]["data"]
    call = next(span for span in spans if span["name"] == "chat")
    said = {"name": "correct", "annotator_kind": "HUMAN", "label": "no"}
    call["attributes"] += [
        {"key": f"annotations.0.annotation.{k}", "value": {"string_value": v}} for k, v in said.items()
    ]
    download = [{"resource_spans": [{"scope_spans": [{"spans": spans}]}]}]
    assert_is_the_conversation(download)
    assert [(item.name, item.label, item.span_id) for item in read(download, Annotation)] == [
        ("correct", "no", call["span_id"])
    ]


def phoenix_span(number, kind, attributes, name="", trace=1):
    ids = {"trace_id": f"{trace:032x}", "span_id": f"{number:016x}"}
    times = {"start_time": f"2026-01-01T00:00:0{number // 10}Z", "end_time": f"2026-01-01T00:00:0{number // 10}.5Z"}
    return {"context": ids, "name": name, "span_kind": kind, "attributes": attributes, **times}


def test_what_phoenix_adds_to_a_span_makes_no_call_and_hides_no_model():
    def run(number, tool):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "tool.name": tool}
        return phoenix_span(number, "TOOL", attributes)

    names = {"gen_ai.operation.name": "chat", "gen_ai.response.model": "shop-1-june", "llm.model_name": "shop-1"}
    spans = [phoenix_span(1, "LLM", names), run(11, "get_order"), run(12, "(merged tools)")]
    [[step]] = assemble(read([*spans, phoenix_span(13, "TOOL", {}, "handoff to billing")]))
    assert (step.model, [call.name for call in step.calls]) == ("shop-1-june", ["get_order"])


def test_a_call_that_two_libraries_sent_to_phoenix_is_one_step():
    reply = {"id": "chatcmpl-7f3a91c04be2d865", "choices": [{"message": {"role": "assistant", "content": "Hello"}}]}
    said = {"input.value": json.dumps({"messages": USER}), "output.value": json.dumps(reply)}
    copies = [phoenix_span(1, "LLM", said | {"metadata.ls_provider": "openai"}), phoenix_span(2, "LLM", said, trace=2)]
    assert [step.text for steps in assemble(read(copies)) for step in steps] == ["Hello"]


def test_a_span_that_reached_phoenix_at_the_limit_of_attributes_is_not_taken_for_whole():
    spans = values_in(DATA / "phoenix_spans.jsonl")
    span = next(one for one in spans if (one["span_kind"], one["attributes"]["session.id"]) == ("LLM", "chat-plain"))
    span["attributes"] |= {f"other.key_{n}": n for n in range(127 - len(span["attributes"]))}
    assert assemble(read([span]))[0][0].gaps == ()
    span["attributes"]["other.last"] = 1
    [[step]] = assemble(read([span | {"span_kind": "UNKNOWN"}]))
    assert {Gap.HISTORY, Gap.TOOLS} <= set(step.gaps)


def step_of(given, answer):
    attributes = model_attributes(given, answer, None, "m", (None, None))
    [[step]] = assemble([Span(trace_id="a", span_id="b", attributes=attributes)])
    return step


@pytest.mark.parametrize(
    "answer",
    [
        {"type": "function_call", "call_id": "c", "name": "get_order", "arguments": json.dumps(ORDER)},
        [{"type": "tool_use", "id": "c", "name": "get_order", "input": ORDER}],
        {"message": {"role": "assistant", "content": [{"type": "tool_use", "name": "get_order", "input": ORDER}]}},
        [{"toolCallId": "c", "toolName": "get_order", "input": ORDER}],
        {"content": "", "tool_calls": json.dumps([{"toolCallId": "c", "toolName": "get_order", "input": ORDER}])},
    ],
)
def test_a_call_is_found_however_it_was_logged(answer):
    step = step_of({"model": "m", "messages": USER}, json.dumps(answer))
    assert [(call.name, call.parsed_arguments()) for call in step.calls] == [("get_order", ORDER)]
    assert step.tools is None  # not logged, which is not the same as none offered


@pytest.mark.parametrize("text", ['[{"role": "user", "con', "<truncated due to size exceeding limit>", {"own": 1}])
def test_what_is_cut_or_unknown_is_a_gap(text):
    assert {Gap.HISTORY, Gap.OUTPUT} <= set(step_of(text, text).gaps)


@pytest.mark.parametrize(
    ("choice", "score", "label", "is_good"),
    [
        ("a", 1.0, "", True),
        ("a", -1.0, "", False),
        ("a", None, "Thumbs down", False),
        ("a", 0.5, "", None),
        ("a<3", 1.0, "", False),
        ("a < 3", 3.0, "", True),
        ("a>0", 1.0, "", False),
        ("a=made up,unsafe", None, "Made-up", False),
        ("a=unsafe", None, "fine", True),
    ],
)
def test_which_values_are_good(choice, score, label, is_good):
    annotation = replace(Annotation(tool="", name="a"), score=score, label=label)
    assert (Choice.parse(choice).name, Choice.parse(choice).is_good(annotation)) == ("a", is_good)


ANY = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "output", "generations", "messages", "args"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=40)
@example(None, {"generations": 1})
@given(ANY, ANY)
def test_any_input_and_output_make_at_most_one_step(given, answer):
    attributes = model_attributes(given, answer, None, "m", (None, None))
    assert sum(map(len, assemble([Span(trace_id="a", span_id="b", attributes=attributes)]))) <= 1
