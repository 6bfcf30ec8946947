import json
import threading
from dataclasses import replace
from datetime import timedelta

import pytest

from flywheel.core.clock import now
from flywheel.erasure import stage, subjects
from flywheel.intake.ingest import drain_spool
from flywheel.labelling.stage import label_steps
from flywheel.records import Label
from flywheel.regression.baseline import set_baseline
from flywheel.regression.gate import gate
from flywheel.regression.promote import promote
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import load_set
from flywheel.review import sync
from flywheel.review.drawing import draw
from flywheel.review.reviewer import open_reviewer
from flywheel.status.counts import workspace_status
from flywheel.store import database, rewriting
from flywheel.store.database import Store, scalar
from tests.builders import configured, free_port, step, write_lines, write_steps
from tests.erasure.places import argilla_text, files_with, records, tables_with
from tests.fake_model import FakeModel, completion
from tests.intake.traffic import chunks, model_span, receive, stored, traces

# Not identifiers, so that they pass scrubbing and mark every copy.
GOES, STAYS = "heliotrope teapot", "marmalade bicycle"
REQUESTS = {
    "leaver": f"The {GOES} in order A-1042 never came.",
    "stayer": f"Could you see whether A-1042, a {STAYS}, has shipped?",
    "other": "Tell me the status of my purchase A-1042 today.",
}


@pytest.fixture
def uncompressed(monkeypatch, tmp_path):
    """Compression would hide a marker from a byte search even before it is deleted."""
    first = tmp_path / database.MIGRATIONS[7].name
    first.write_text(database.MIGRATIONS[7].read_text().replace("COMPRESSION zstd", "COMPRESSION uncompressed"))
    monkeypatch.setattr(database, "MIGRATIONS", database.MIGRATIONS | {7: first})


@pytest.fixture
def echo():
    """A candidate that repeats the request, so that its saved replies hold the marker too."""
    arguments = json.dumps({"order_id": "A-1042"})
    with FakeModel(lambda body: completion(("get_order", arguments), text=body["messages"][0]["content"])) as model:
        yield model


def arrive(workspace, requests):
    spans = [model_span(name, text, conversation=f"chat-{name}", user=name) for name, text in requests.items()]
    receive(workspace, traces(*spans))
    drain_spool(workspace, only_idle=False)


def turn_the_wheel(workspace, echo, requests):
    settings = f'[review]\ndouble_share = 0\n[regression.candidates.echo]\nmodel = "m"\nbase_url = "{echo.url}"\n'
    workspace = configured(workspace, settings)
    arrive(workspace, requests)
    label_steps(workspace)
    draw(workspace, 10, seed=1)
    sync.push(workspace)
    answers = [Label(step_id=item.id, verdict="ok", source="person", author="ana") for item in stored(workspace)]
    open_reviewer(workspace).submit("ana", answers)
    sync.pull(workspace)
    promote(workspace)
    set_baseline(workspace, run_candidate(workspace, "echo").id)
    return workspace


def test_a_user_leaves_every_copy_and_the_others_stay(uncompressed, workspace, argilla, echo, cli):
    workspace = turn_the_wheel(workspace, echo, REQUESTS)
    version = load_set(workspace).version
    [leaver] = [item for item in stored(workspace) if GOES in str(item.messages)]
    assert {name.split("/")[0] for name in files_with(workspace.home, GOES)} == {
        "store.duckdb",
        "sets",
        "runs",
        "baselines",
    }
    assert GOES in argilla_text(argilla)

    receipt = json.loads(cli("erase", "--user", "leaver", "--json").out)

    counted = ("conversations", "steps", "spans_in_spool", "labels", "cases", "replies", "review_records")
    assert [receipt[name] for name in counted] == [1, 1, 1, 1, 1, 2, 1]
    assert receipt["embeddings"] > 0
    assert files_with(workspace.home, GOES) == []
    assert tables_with(workspace, leaver.id) == []
    assert tables_with(workspace, leaver.conversation_id) == ["kept_out"]
    assert GOES not in argilla_text(argilla)
    assert STAYS in argilla_text(argilla)
    assert "store.duckdb" in files_with(workspace.home, STAYS)
    cases = load_set(workspace, version)
    assert (len(cases.cases), cases.erased) == (2, 1)
    assert gate(workspace, run_candidate(workspace, "echo").id).compared == 2
    assert workspace_status(workspace)["erasures_pending"] == 0


def test_it_finishes_later_if_argilla_is_down(workspace, argilla, echo, cli, monkeypatch):
    workspace = turn_the_wheel(workspace, echo, REQUESTS)
    with monkeypatch.context() as patch:
        patch.setenv("ARGILLA_API_URL", f"http://127.0.0.1:{free_port()}")
        assert "NOT FINISHED in Argilla" in cli("erase", "--conversation", "chat-leaver").out
    assert tables_with(workspace, GOES) == []
    assert workspace_status(workspace)["erasures_pending"] == 1
    assert len(records(workspace)) == 3

    receipt = json.loads(cli("erase", "--json").out)
    assert (receipt["conversations"], receipt["cases"], receipt["review_records"]) == (1, 1, 1)
    assert GOES not in argilla_text(argilla)
    assert workspace_status(workspace)["erasures_pending"] == 0


def test_a_late_discovery_reaches_the_copies(uncompressed, workspace, argilla, echo):
    secret = "plumtree77"
    workspace = turn_the_wheel(workspace, echo, REQUESTS | {"leaver": f"I tried {secret} to see order A-1042."})
    assert "store.duckdb" in files_with(workspace.home, secret)
    assert secret in argilla_text(argilla)

    receive(workspace, traces(model_span("later", f"My password is {secret}", conversation="chat-leaver", second=99)))
    drain_spool(workspace, only_idle=False)
    assert stage.finish_erasures(workspace).cases == 1

    assert files_with(workspace.home, secret) == []
    assert secret not in argilla_text(argilla)
    assert (len(stored(workspace)), promote(workspace).cases) == (4, 3)


def test_spans_that_wait_or_come_late_are_never_stored(workspace, cli):
    arrive(workspace, {"stayer": REQUESTS["stayer"]})
    receive(workspace, traces(model_span("waiting", conversation="one", user="leaver")))
    assert stage.erase(workspace, users=["leaver"]).spans_in_spool == 1

    late = [model_span("anonymous", conversation="one"), model_span("new", conversation="two", user="leaver")]
    receive(workspace, traces(*late))
    assert cli("ingest").code == 0

    assert [STAYS in str(item.messages) for item in stored(workspace)] == [True]
    assert sum(len(sealed) > 300 for _, sealed in chunks(workspace)) == 1


@pytest.mark.parametrize(
    ("victim", "named"), [({"conversation": "chat-victim"}, "chat-victim"), ({}, "chat-other"), ({}, None)]
)
def test_a_span_with_an_erased_users_id_erases_nothing_that_is_stored(workspace, victim, named):
    receive(workspace, traces(model_span("victim", STAYS, **victim)))
    drain_spool(workspace, only_idle=False)
    before = {item.id for item in stored(workspace)}
    stage.erase(workspace, users=["gone"])
    receive(workspace, traces(model_span("victim", GOES, name="late", conversation=named, user="gone")))
    drain_spool(workspace, only_idle=False)
    stage.finish_erasures(workspace)
    stage.erase(workspace, users=["gone"])
    assert {item.id for item in stored(workspace)} == before
    assert subjects.find_in_spool(workspace, lambda value: GOES in str(value)) == set()


def test_withdrawn_consent_erases_what_was_stored(uncompressed, workspace, cli):
    arrive(workspace, REQUESTS)
    assert files_with(workspace.home, GOES)
    receive(workspace, traces(model_span("later", conversation="chat-leaver", consent=False)))
    cli("ingest")
    assert files_with(workspace.home, GOES) == []
    assert len(stored(workspace)) == 2


def test_a_user_is_found_by_the_id_they_said_but_not_by_name(workspace, cli, tmp_path):
    said = {"one": "I am Mia Lindqvist, and my email is mia.l@acme.org", "two": "This is Mia Lindqvist again."}
    reply = {"role": "assistant", "content": "Hello."}
    rows = [{"id": id, "messages": [{"role": "user", "content": text}, reply]} for id, text in said.items()]
    cli("ingest", path := write_lines(tmp_path / "rows.jsonl", rows))
    outcome = cli("erase", "--user", "Mia")
    assert "Nothing matched" in outcome.out
    assert "Mia" not in outcome.out + outcome.err

    cli("erase", "--user", "Mia.L@acme.org")
    cli("ingest", path)
    assert [item.source_id for item in stored(workspace)] == ["two"]


def test_a_phone_number_is_found_however_it_is_written(workspace):
    arrive(workspace, {"one": "Call me on (415) 867-5309 about A-1042.", "stayer": REQUESTS["stayer"]})
    assert stage.erase(workspace, users=["+14158675309"]).steps == 1


def test_an_address_in_many_conversations_is_erased_only_by_force(workspace, cli):
    arrive(workspace, {f"user-{number}": "I wrote to desk@acme.org." for number in range(subjects.MOST_MENTIONS + 1)})
    refused = cli("erase", "--user", "desk@acme.org")
    assert (refused.code, len(stored(workspace))) == (2, subjects.MOST_MENTIONS + 1)
    assert "--force" in refused.err
    cli("erase", "--user", "desk@acme.org", "--force")
    assert stored(workspace) == []


def test_retention_spares_an_old_conversation_that_has_just_resumed(workspace):
    workspace = configured(workspace, "[privacy]\nretention_days = 30")
    conversation_id = workspace.key.pseudonym("conversation", "chat")
    write_steps(workspace.store, [step(conversation_id=conversation_id, started_at=now() - timedelta(40))])
    receive(workspace, traces(model_span("today", conversation="chat")))
    assert stage.apply_retention(workspace).conversations == 0


def test_the_pseudonym_from_an_export_names_a_conversation(workspace):
    arrive(workspace, REQUESTS)
    assert stage.erase(workspace, conversations=[stored(workspace)[0].conversation_id]).steps == 1


@pytest.mark.parametrize("victim", ["erase_from_spool", "delete_conversations", "erase_conversations", "rewrite"])
def test_an_interrupted_erasure_is_finished_by_the_next(uncompressed, workspace, monkeypatch, victim):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    arrive(workspace, REQUESTS)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stage, victim, interrupt)
        stage.erase(workspace, users=["leaver"])
    receipt = stage.apply_retention(workspace, for_a_person=True)
    assert (receipt.conversations, receipt.steps, receipt.spans_in_spool) == (1, 1, 1)
    assert files_with(workspace.home, GOES) == []
    assert len(stored(workspace)) == 2


def test_retention_goes_by_a_conversations_last_step(workspace):
    workspace = configured(workspace, "[privacy]\nretention_days = 30")
    old, recent = now() - timedelta(32), now() - timedelta(29)
    going_on = step("first", conversation_id="long", started_at=old)
    write_steps(workspace.store, [step(started_at=old), going_on, replace(going_on, id="last", started_at=recent)])
    assert stage.apply_retention(workspace).steps == 1
    assert [item.id for item in stored(workspace)] == ["first", "last"]
    file = workspace.store.path.stat().st_ino
    assert stage.apply_retention(workspace).steps == 0
    assert workspace.store.path.stat().st_ino == file


def test_a_rewrite_keeps_the_schema_and_counters_and_lets_readers_in(workspace, monkeypatch):
    def schema():
        with workspace.store.reading() as connection:
            query = "SELECT sql FROM duckdb_tables() UNION SELECT view_name FROM duckdb_views()"
            return connection.execute(query).fetchall()

    write_steps(workspace.store, [step("one")])
    before, read_meanwhile, copy = schema(), [], rewriting._copy

    def copy_while_reading(*arguments):
        with_store = Store(workspace.store.path)
        reader = threading.Thread(target=lambda: read_meanwhile.append(len(stored_in(with_store))))
        reader.start()
        reader.join(30)
        copy(*arguments)

    def stored_in(store):
        with store.reading() as connection:
            return connection.execute("FROM steps").fetchall()

    monkeypatch.setattr(rewriting, "_copy", copy_while_reading)
    stage.rewrite(workspace.store)
    write_steps(workspace.store, [step("two")])
    assert read_meanwhile == [1]
    assert sorted(schema()) == sorted(before)
    assert "zstd" in str(before).lower()
    with workspace.store.reading() as connection:
        assert scalar(connection, "SELECT arg_max(step_id, revision) FROM steps") == "two"
        assert scalar(connection, "SELECT count(DISTINCT revision) FROM steps") == 2
