import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from flywheel.core.messages import Call
from flywheel.records import Gap, Label, Usage
from flywheel.store import database
from flywheel.store.database import Store, given, scalar
from flywheel.store.labels import append_labels, current_labels
from flywheel.store.steps import conversation_batches, read_conversations, read_steps
from tests.builders import call, step, write_steps


def conversation(turns):
    messages = [{"role": "user", "content": f"turn {number}"} for number in range(turns)]
    return [step(f"s{n}", conversation_id="c", index=n, messages=messages[: n + 1]) for n in range(turns)]


def count(store, table):
    with store.reading() as connection:
        return scalar(connection, f"SELECT count(*) FROM {table}")


def test_a_step_comes_back_as_it_was_written(workspace):
    written = step(
        text="cut emoji \ud83d, nul \0 and '); DROP TABLE steps; --",
        calls=(call("get_order", result="gone", is_error=True, order_id="é"), Call("broken", '{"a": ')),
        usage=Usage(1, None),
        gaps=(Gap.TOOLS,),
        tools=None,
        started_at=datetime(2026, 1, 2, 3, 4, 5, 6, UTC),
        metadata={"tier": [2**70]},
        probability=0.1,
        conversation_probability=None,
    )
    write_steps(workspace.store, [written])
    with workspace.store.reading() as connection:
        assert replace(read_steps(connection, [written.id, "absent"])[written.id], stored_at=None) == written
        assert read_steps(connection, []) == {}


def test_history_and_tools_are_stored_once(workspace):
    steps = conversation(30)
    assert write_steps(workspace.store, steps) == 30
    assert write_steps(workspace.store, steps) == 0
    assert (count(workspace.store, "contents"), count(workspace.store, "threads")) == (32, 1)
    [[stored]] = conversation_batches(workspace.store)
    assert [item.messages for item in stored] == [item.messages for item in steps]


def test_a_late_step_takes_its_place_and_a_changed_one_is_replaced(workspace):
    first, second = (step(f"s{n}", conversation_id="c", started_at=datetime(2026, 1, n, tzinfo=UTC)) for n in (1, 2))
    write_steps(workspace.store, [second])
    assert write_steps(workspace.store, [first, replace(second, text="changed")]) == 2
    with workspace.store.reading() as connection:
        stored = read_conversations(connection, ["c"])["c"]
    assert [(item.id, item.index, item.text) for item in stored] == [("s1", 0, None), ("s2", 1, "changed")]


def test_a_failed_write_stores_nothing(workspace):
    with pytest.raises(ZeroDivisionError), workspace.store.writing() as connection:
        append_labels(connection, [Label(step_id="s", verdict="ok", source="person", author="a")])
        raise ZeroDivisionError
    assert count(workspace.store, "labels") == 0


def test_writers_and_readers_take_turns(workspace):
    def work(number):
        store = Store(workspace.store.path)
        write_steps(store, [step(f"s{number}")])
        return count(store, "steps")

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(work, range(12))) == 12


def test_a_persons_label_outranks_a_later_rule(workspace):
    person = Label(step_id="s", verdict="ok", source="person", author="a", correction=())
    with workspace.store.writing() as connection:
        assert append_labels(connection, [person]) == 1
        assert append_labels(connection, [person, Label(step_id="s", verdict="error", source="rule", author="r")]) == 1
        assert replace(current_labels(connection)["s"], created_at=None) == person


def insert_without_clock_flags(connection, table, rows):
    database.insert_rows(connection, table, [{k: v for k, v in row.items() if k != "has_wrong_clock"} for row in rows])


def test_an_older_store_is_migrated_and_keeps_its_steps(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", {7: database.MIGRATIONS[7]})
        patch.setattr(database, "update_summaries", lambda connection: None)
        patch.setattr("flywheel.store.steps._TEXT_FIELDS", ("model",))  # format 7 lacks some of today's
        patch.setattr("flywheel.store.steps.insert_rows", insert_without_clock_flags)
        write_steps(Store(tmp_path / "store.duckdb"), conversation(2))
    store = Store(tmp_path / "store.duckdb")
    assert (count(store, "steps"), count(store, "migrations")) == (2, len(database.MIGRATIONS))


def test_a_store_from_before_the_first_release_is_refused(workspace, cli):
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM migrations; INSERT INTO migrations VALUES (6, NULL)")
    outcome = cli("export", "steps")
    assert (outcome.code, "format version 6" in outcome.err, "f200524" in outcome.err) == (2, True, True)


def test_a_newer_store_is_refused(workspace, cli):
    with workspace.store.writing() as connection:
        connection.execute("INSERT INTO migrations VALUES (999, NULL)")
    outcome = cli("export", "steps")
    assert outcome.code == 2
    assert "Upgrade Flywheel" in outcome.err


def test_export_has_the_contracts_fields(workspace, cli):
    write_steps(workspace.store, [step(probability=0.25)])
    exported = json.loads(cli("export", "steps").out)
    assert exported["calls"] == [
        {"id": "call_get_order", "name": "get_order", "arguments": '{"order_id": "A-1042"}', "result": None}
    ]
    assert (exported["weight"], exported["gaps"], exported["prelabel"], exported["label"]) == (4, [], None, None)


def test_threads_that_open_the_store_together_can_all_read(workspace):
    together = threading.Barrier(4)

    def read(_):
        together.wait()
        with workspace.store.reading() as connection, given(connection, "wanted", id=[7]):
            return scalar(connection, "FROM wanted")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, range(80))) == {7}


def test_no_migration_hides_another_of_the_same_number():
    assert sorted(database.MIGRATIONS[7].parent.glob("[0-9]*")) == list(database.MIGRATIONS.values())
