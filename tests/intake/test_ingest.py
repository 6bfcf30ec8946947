import gzip
import json

from hypothesis import given
from hypothesis import strategies as st

from flywheel.access.keys import Key
from flywheel.core.errors import UnavailableError
from flywheel.core.messages import parse_tools
from flywheel.intake import row_store
from flywheel.intake import scrubbing as storing
from flywheel.intake.chunks import Contents, SamplingDecision, seal, unseal
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import ingest_files
from flywheel.spans.records import Event, LogRecord, Span
from tests.builders import GET_ORDER, configured, write_lines
from tests.intake.traffic import (
    bare_model_span,
    bytes_on_disk,
    logs,
    message_log,
    model_span,
    protobuf,
    receive,
    stored,
    tool_span,
    traces,
)

CALL = {"id": "call_1", "type": "function", "function": {"name": "get_order", "arguments": '{"order_id": "A-1"}'}}
MESSAGES = [
    {"role": "user", "content": "Where is order A-1?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "shipped"},
    {"role": "assistant", "content": "It has shipped."},
]


def row(id="row-1", messages=MESSAGES, **fields):
    return {"id": id, "model": "test-model", "messages": messages, "tools": [GET_ORDER]} | fields


def test_files_of_every_kind_are_joined_and_scrubbed(workspace, cli, tmp_path):
    (tmp_path / "a.pb").write_bytes(protobuf(traces(model_span("t"), bare_model_span("u"))))
    (tmp_path / "b.json").write_text(json.dumps(traces(tool_span("t")), indent=2))
    (tmp_path / "c.pb.gz").write_bytes(gzip.compress(protobuf(logs(message_log("u", "Mail dana@example.com")))))
    (tmp_path / "d.jsonl.gz").write_bytes(gzip.compress(json.dumps(row()).encode()))
    paths = sorted(tmp_path.glob("?.*"))
    assert json.loads(cli("ingest", "--json", *paths).out)["steps"] == 4
    steps = stored(workspace)
    assert [call.result.content for step in steps for call in step.calls] == ["shipped", "shipped"]
    [mail] = [m.text for step in steps for m in step.messages if m.text.startswith("Mail")]
    assert "dana@" not in mail and b"dana@" not in bytes_on_disk(workspace)
    again = cli("ingest", *paths)
    assert (again.code, stored(workspace)) == (0, steps) and "Steps stored: 0." in again.err


def test_the_collectors_framed_protobuf_is_read_up_to_where_it_is_cut(workspace, cli, tmp_path):
    bodies = [protobuf(traces(model_span("t"))), b"\n\xff", protobuf(traces(tool_span("t"))), b"\n" * 9]
    (tmp_path / "out.binpb").write_bytes(b"".join(len(body).to_bytes(4) + body for body in bodies)[:-1])
    outcome = cli("ingest", tmp_path / "out.binpb")
    assert outcome.code == 2 and "request 2: " in outcome.err and "request 4: the file is cut short" in outcome.err
    assert stored(workspace)[0].calls[0].result


def test_bad_lines_are_refused_by_place_and_the_rest_is_kept(workspace, cli, tmp_path):
    lines = [row("a"), {"id": "Whitfield"}, traces(model_span("t", spanId="Whitfield")), 7, row("b")]
    path = write_lines(tmp_path / "mixed.jsonl", lines)
    path.write_text(path.read_text() + '{"cut": "Whitfield')
    outcome = cli("ingest", tmp_path / "absent.jsonl", path)
    assert outcome.code == 2 and "Whitfield" not in outcome.err
    for place in ("absent.jsonl: No such", "line 2", "line 3: resourceSpans[0]", "line 4", "line 6, column"):
        assert place in outcome.err
    assert {step.source_id for step in stored(workspace)} == {"a", "b"}


def test_a_row_may_grow_but_not_shrink_or_change(workspace, cli, tmp_path):
    def ingest(*rows):
        return cli("ingest", write_lines(tmp_path / "rows.jsonl", rows))

    assert ingest(row(messages=MESSAGES[:2], time=1e9)).code == ingest(row(time=1.1e9)).code == 0
    whole = stored(workspace)
    assert len(whole) == 2 and whole[0].calls[0].result
    assert ingest(row(messages=MESSAGES[:2]), json.loads(json.dumps(row(), sort_keys=True))).code == 0
    other = [{"role": "user", "content": "Something else"}, *MESSAGES[1:]]
    outcome = ingest(row(messages=other), row(model="other"), row("new"), row("new", other), row(time=1.2e9))
    assert outcome.code == 2 and outcome.err.count("an earlier row has this id") == 4 and "line 4" in outcome.err
    assert [step for step in stored(workspace) if step.source_id == "row-1"] == whole and len(stored(workspace)) == 4


def test_a_row_that_cannot_be_stored_is_refused_alone(workspace, cli, tmp_path, monkeypatch):
    real = storing.scrub_and_store

    def failing(workspace, conversations):
        if any(steps[0].conversation_id == "b" for steps in conversations):
            raise ValueError("Whitfield")
        return real(workspace, conversations)

    monkeypatch.setattr(storing, "scrub_and_store", failing)
    outcome = cli("ingest", write_lines(tmp_path / "rows.jsonl", map(row, "abc")))
    assert outcome.code == 2 and "line 2: unexpected ValueError" in outcome.err and "Whitfield" not in outcome.err
    assert {step.source_id for step in stored(workspace)} == {"a", "c"}


def test_an_interrupted_import_carries_on_where_it_stopped(workspace, cli, tmp_path, monkeypatch):
    real, batches = storing.scrub_and_store, []

    def failing_once(workspace, conversations):
        batches.append([steps[0].conversation_id for steps in conversations])
        if len(batches) == 2:
            raise UnavailableError("the name model failed")
        return real(workspace, conversations)

    monkeypatch.setattr(storing, "scrub_and_store", failing_once)
    monkeypatch.setattr(row_store, "_BATCH_STEPS", 4)
    path = write_lines(tmp_path / "rows.jsonl", map(row, "abc"))
    assert [cli("ingest", path).code for _ in range(2)] == [2, 0]
    assert batches == [["a", "b"], ["c"], ["c"]] and len(stored(workspace)) == 6


def test_rows_ingested_again_get_the_tools_file(workspace, tmp_path):
    path = write_lines(tmp_path / "rows.jsonl", [row(tools=None)])
    ingest_files(workspace, [path])
    (tmp_path / "tools.json").write_text(json.dumps([GET_ORDER]))
    workspace = configured(workspace, f"[intake]\ntools_file = '{tmp_path / 'tools.json'}'")
    assert ingest_files(workspace, [path]).steps == 2
    assert [(step.tools, step.gaps) for step in stored(workspace)] == [(parse_tools([GET_ORDER]), ())] * 2


def test_a_file_obeys_consent_and_leaves_live_traffic_waiting(workspace, tmp_path):
    receive(workspace, traces(model_span("live")))
    counts = ingest_files(workspace, [write_lines(tmp_path / "no.jsonl", [traces(model_span("t", consent=False))])])
    assert (counts.steps, counts.spans_without_consent, intake_status(workspace)["spans_waiting"]) == (0, 1, 1)


text = st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)


@given(values)
def test_any_value_comes_out_of_a_parcel_as_it_went_in(value):
    key, attributes = Key(b"k" * 32), {"a": value}
    contents = Contents(
        [Span(trace_id="t", span_id="s", attributes=attributes, events=[Event("e", attributes)])],
        [LogRecord(body=value)],
        {"t": SamplingDecision("c", True, 0.5, None)},
        {"u"},
    )
    assert unseal(key, seal(key, contents, set(), None).sealed) == contents
