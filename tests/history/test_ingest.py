import json
import shutil

import httpx
import pytest
from flywheel.connectors.history import phoenix_server

from flywheel import api
from flywheel.intake import ingest
from flywheel.intake.history import History
from flywheel.review.snapshot import take_snapshot
from flywheel.store.labels import current_labels
from flywheel.store.steps import conversation_batches
from tests.history.test_readers import DATA, observations, values_in

URL = "http://127.0.0.1:6006"


def stored(workspace):
    return [step for batch in conversation_batches(workspace.store) for steps in batch for step in steps]


def labelled(workspace):
    with workspace.store.reading() as connection:
        labels = current_labels(connection)
    return [
        (step.index, labels[step.id].verdict, labels[step.id].source) for step in stored(workspace) if step.id in labels
    ]


def score(name, value, **about):
    return {"id": str(value), "name": name, "source": "ANNOTATION", "dataType": "NUMERIC", "value": value, **about}


@pytest.mark.parametrize("names", ["langfuse_*.json", "langsmith_*.jsonl"])
def test_a_folder_is_scrubbed_once_and_labelled_only_on_request(cli, workspace, tmp_path, names):
    (folder := tmp_path / "export" / "day=1").mkdir(parents=True)
    for path in DATA.glob(names):
        shutil.copy(path, folder)
    (folder / ".cache").mkdir()
    (folder / ".cache" / "other.json").write_text('{"not": "a trace"}')
    outcome = cli("ingest", folder.parent)
    assert (outcome.code, labelled(workspace)) == (0, [])
    assert "Steps stored: 4." in outcome.err
    assert "Annotations not used: correct (1)" in outcome.err
    assert sorted(step.feedback or 0 for step in stored(workspace)) == [-1, -1, 0, 0]
    assert not any(raw in repr(stored(workspace)) for raw in ("mira.holt", "u-81", "chat-plain"))

    again = api.ingest(workspace, folder, labels="correct")
    assert (again.steps, again.labels, labelled(workspace)) == (0, 1, [(0, "error", "imported")])


def test_annotations_make_cases_and_leave_the_rate_alone(workspace):
    rows = observations()
    good, bad = dict.fromkeys(row["traceId"] for row in rows)
    scores = [score("stars", 5, traceId=good), score("stars", 1, traceId=bad)]
    scores.append(score("stars", 4, traceId=bad) | {"source": "EVAL"})
    refusals = []
    api.ingest(workspace, rows + scores, labels="stars", on_refusal=refusals.append)
    assert (labelled(workspace), len(refusals)) == ([], 1)  # one star is no praise

    counts = api.ingest(workspace, rows + scores, labels="stars<3")
    assert (counts.annotations_without_step, counts.annotations_by_machines) == (1, 1)  # which of two steps was bad?
    assert labelled(workspace) == [(0, "ok", "imported"), (1, "ok", "imported")]
    assert not take_snapshot(workspace).population.outcome.any()
    assert api.promote(workspace).cases == 2


def test_consent_and_erasure_hold(cli, workspace):
    runs, refusals = values_in(DATA / "langsmith_runs.jsonl"), []
    runs[0]["extra"]["metadata"]["flywheel.consent"] = False
    runs[0]["start_time"] = "yesterday"
    counts = api.ingest(workspace, [*runs, runs[-1] | {"start_time": "1/2/2026"}], on_refusal=refusals.append)
    assert (counts.steps, len(refusals)) == (2, 1)
    assert "start_time or end_time is not a time" in refusals[0]
    assert cli("erase", "--user", "u-81").code == 0
    api.ingest(workspace, [DATA / "langfuse_observations.json", DATA / "langfuse_scores.json"], labels="correct")
    assert stored(workspace) == []


@pytest.fixture
def phoenix(monkeypatch):
    """Replays what a real Phoenix answered. A status in `failures` takes the place of a second page."""
    answers, failures = json.loads((DATA / "phoenix_answers.json").read_text()), []

    def send(client, request, **settings):
        if failures and "cursor" in request.url.params:
            return httpx.Response(failures.pop(), text="")
        status, text = answers.get(request.url.raw_path.decode(), (404, ""))
        return httpx.Response(status, text=text)

    monkeypatch.setattr(httpx.Client, "send", send)
    monkeypatch.setattr(phoenix_server, "PAGE_SIZE", 4)
    monkeypatch.setattr(phoenix_server, "_WAITS", (0,))
    monkeypatch.setattr(ingest, "_SPANS_PER_ROUND", 1)
    return failures


def test_a_server_is_read_in_pages_and_a_broken_read_goes_on(cli, workspace, phoenix, monkeypatch):
    command = ("ingest", "--from", "phoenix", URL, "--project", "shop", "--labels", "correct", "--json")
    phoenix.extend([503, 503])
    assert "run this again to go on" in cli(*command).err
    assert len(stored(workspace)) == 2

    phoenix.append(429)
    with monkeypatch.context() as patch:
        read, add = [], History.add
        patch.setattr(History, "add", lambda self, place, value: read.append(value) or add(self, place, value))
        assert cli(*command).code == 0
    assert sum("span_kind" in value for value in read) == 4  # of eight
    assert (len(stored(workspace)), labelled(workspace)) == (4, [(0, "error", "imported")])
    assert sorted(step.feedback or 0 for step in stored(workspace)) == [-1, -1, 0, 0]
    assert json.loads(cli(*command).out)["conversations"] == 0

    phoenix.append(401)
    assert "PHOENIX_API_KEY" in cli(*command).err
    assert "Check the URL and --project" in cli("ingest", "--from", "phoenix", URL, "--project", "other").err
    assert api.ingest(workspace, DATA / "phoenix_frame.parquet").steps == 0
