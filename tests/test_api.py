"""The API's own work. tests/docs runs the whole job through it."""

import json
from datetime import UTC, datetime

import numpy as np
import pyarrow
import pytest

from flywheel import api
from flywheel.core import extras
from flywheel.workspace import Workspace
from tests.builders import write_lines

CHAT = [{"role": "user", "content": "Write to dana.whitfield@example.com"}, {"role": "assistant", "content": "Done."}]


def test_rows_in_memory_are_stored_as_the_same_rows_in_a_file(workspace, tmp_path):
    rows = [{"id": "a", "messages": CHAT, "time": "2026-03-02T00:00:00Z"}, {"messages": CHAT}]
    from_a_frame = rows[0] | {"messages": np.array(CHAT), "time": datetime(2026, 3, 2, tzinfo=UTC), "tools": np.nan}
    other = Workspace(tmp_path / "other")
    api.ingest(other, write_lines(tmp_path / "rows.jsonl", rows))
    assert api.ingest(workspace, iter([from_a_frame, rows[1]])).steps == 2

    def stored(where):
        return {(step.id, step.started_at, step.messages[0].text) for step, _, _ in api.steps(where)}

    assert stored(workspace) == stored(other)
    assert "whitfield" not in str(stored(workspace))
    assert "whitfield" in json.dumps(CHAT)  # the caller's rows are left alone


def test_a_bad_row_is_named_without_its_text_and_the_rest_is_kept(workspace):
    circular, refusals = {"messages": CHAT}, []
    circular["self"] = circular
    rows = [{"messages": CHAT, "other": object()}, circular, None, {"messages": CHAT}]
    counts = api.ingest(workspace, rows, on_refusal=refusals.append)
    assert (counts.steps, counts.refused) == (1, 3)
    assert [refusal.partition(":")[0] for refusal in refusals] == ["row 1", "row 2", "row 3"]
    assert "whitfield" not in str(refusals)

    [(step, _, _)] = api.steps(workspace)
    answers = [{"step_id": step.id, "verdict": "ok"}, {"step_id": step.id, "verdict": "fine?"}]
    with pytest.raises(api.FlywheelError, match="row 2"):
        api.add_labels(workspace, answers)
    assert api.to_arrow(workspace, "labels").num_rows == 0
    assert api.add_labels(workspace, answers[0]).labels == 1


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (api.to_arrow, {"view": "store.steps"}, "Use one of: steps"),
        (api.error_rate, {"days": 0}, "days is 0"),
        (api.error_rate, {"until": datetime(2026, 1, 31)}, "no time zone"),
        (api.ingest, {"source": pyarrow.table({"id": ["a"]})}, "to_pylist"),
        (api.run, {"candidate": "next", "limit": -1}, "limit is -1"),
    ],
)
def test_bad_arguments_are_named(workspace, function, options, words):
    with pytest.raises(api.FlywheelError, match=words):
        function(workspace, **options)


def test_the_gate_extra_alone_runs_its_commands_and_names_the_other(workspace, cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "prefect")
    assert [cli(*command).code for command in (("set", "list"), ("runs", "list"), ("baseline", "show"))] == [0, 0, 0]
    assert 'pip install ".[server]"' in cli("label").err
    with pytest.raises(api.FlywheelError, match=r"\[server\]"):
        api.ingest(workspace, [])
