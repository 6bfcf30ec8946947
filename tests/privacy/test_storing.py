import json
import subprocess
import sys
from dataclasses import replace

import pytest

from flywheel.core.errors import UnavailableError
from flywheel.erasure.stage import erase
from flywheel.export.steps import exported_steps
from flywheel.intake.rescrubbing import rescrubber_for
from flywheel.intake.scrubbing import scrub_and_store, scrub_labels
from flywheel.models.encoder import Encoder
from flywheel.records import Label
from flywheel.store.labels import append_labels
from tests.builders import call, configured, step

# Nothing shows that "table" is a name until the second turn.
FIRST = step("first", "It is under table, id mia_table. Mail mia@acme.org.", conversation_id="c", user_id="u-77120")
SECOND = step("second", "Go on.", conversation_id="c", index=1, calls=(call("find", last_name="Table"),))


def everything_stored(workspace):
    with workspace.store.reading() as connection:
        tables = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
        return repr([connection.execute(f"FROM {name}").fetchall() for name in tables]).lower()


def pending_purges(workspace):
    with workspace.store.reading() as connection:
        return [name for (name,) in connection.execute("SELECT conversation_id FROM pending_purges").fetchall()]


def label(workspace, **fields):
    return Label(
        step_id=workspace.key.pseudonym("step", "first"), verdict="error", source="person", author="a", **fields
    )


def requests(workspace):
    return [stored["messages"][0]["content"] for stored in exported_steps(workspace)]


def test_ids_become_pseudonyms_and_nothing_raw_is_stored(workspace):
    assert scrub_and_store(workspace, [[FIRST, SECOND]]) == 2
    first, _ = exported_steps(workspace)
    assert first["conversation_id"] == workspace.key.pseudonym("conversation", "c")
    assert first["user_id"] == workspace.key.pseudonym("user", "u-77120")
    assert not any(value in everything_stored(workspace) for value in ("mia_", "mia@", "table", "acme", "u-77120"))
    assert pending_purges(workspace) == []


def test_scrubbing_again_whole_or_extended_changes_nothing_stored(workspace):
    scrub_and_store(workspace, [[FIRST, SECOND]])
    before = requests(workspace)
    assert scrub_and_store(workspace, [[FIRST, SECOND]]) == 0
    assert scrub_and_store(workspace, [[FIRST, SECOND, replace(FIRST, id="third", index=2)]]) == 1
    assert requests(workspace) == [*before, before[0]] and pending_purges(workspace) == []


def test_a_value_is_remembered_for_later_turns(workspace):
    scrub_and_store(workspace, [[replace(SECOND, index=0)]])
    scrub_and_store(workspace, [[replace(FIRST, index=1)]])
    assert "table" not in everything_stored(workspace) and pending_purges(workspace) == []


def test_a_late_discovery_reaches_stored_steps_and_labels_and_spares_stand_ins(workspace):
    scrub_and_store(workspace, [[FIRST]])
    (early,) = requests(workspace)
    with workspace.store.writing() as connection:
        append_labels(connection, [label(workspace, note="ask table", correction=(call("find", query="table"),))])
    assert "under table" in early
    assert scrub_and_store(workspace, [[SECOND]]) == 1
    first, second = exported_steps(workspace)
    name = json.loads(second["calls"][0]["arguments"])["last_name"].lower()
    assert first["messages"][0]["content"] == early.replace("table", name)
    assert first["label"]["note"] == f"ask {name}" and "table" not in everything_stored(workspace)
    assert pending_purges(workspace) == [first["conversation_id"]]
    with workspace.store.reading() as connection:
        rescrubber = rescrubber_for(workspace, connection, first["conversation_id"])
    assert rescrubber.json({"copy": [early, 1]}) == {"copy": [early.replace("table", name), 1]}
    assert rescrubber.text(rescrubber.text(early)) == rescrubber.text(early)


def test_an_id_found_late_is_replaced_though_its_name_already_was(workspace):
    scrub_and_store(workspace, [[step("first", "My name is Ingrid. Try ingrid-4471.", conversation_id="c")]])
    scrub_and_store(workspace, [[replace(SECOND, calls=(call("find", user_id="ingrid-4471"),))]])
    first, second = exported_steps(workspace)
    assert json.loads(second["calls"][0]["arguments"])["user_id"] in first["messages"][0]["content"]
    assert "4471" not in first["messages"][0]["content"]


def test_labels_keep_stand_ins_and_lose_new_identifiers(workspace):
    request = "I'm Ingrid Halvorsen of 48 Larkspur Lane, born 1990-04-05, +1 415 867 5309, ingrid@acme.org"
    scrub_and_store(workspace, [[step("first", request)]])
    (stored,) = requests(workspace)
    correction = (call("find", email=stored.split()[-1], full_name=" ".join(stored.split()[1:3])),)
    raw = label(workspace, note=f"{stored}. Ask Peter Jones about Halvorsen.", correction=correction)
    (scrubbed,) = scrub_labels(workspace, [raw])
    assert scrubbed.correction == correction and scrubbed.note.startswith(stored)
    assert scrubbed.note.endswith(f"about {stored.split()[2]}.") and "Peter" not in scrubbed.note
    assert scrub_labels(workspace, [raw, scrubbed]) == [scrubbed, scrubbed] and requests(workspace) == [stored]


def test_a_name_first_seen_in_a_correction_leaves_the_stored_steps(workspace):
    scrub_and_store(workspace, [[FIRST]])
    scrub_labels(workspace, [label(workspace, correction=(call("find", last_name="Table"),))])
    assert "table" not in everything_stored(workspace) and len(pending_purges(workspace)) == 1


def test_nothing_is_stored_without_the_name_model(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_CACHE", str(tmp_path / "cache"))
    (workspace.home / "empty").mkdir()
    workspace = configured(workspace, '[privacy]\nname_model = "empty"')
    with pytest.raises(UnavailableError, match=r"privacy\.name_model"):
        scrub_and_store(workspace, [[FIRST]])
    assert requests(workspace) == []


def test_nothing_is_stored_or_quoted_when_the_name_model_fails(workspace, scrubber, monkeypatch):
    def fail(*_):
        raise RuntimeError("Zebulon")

    monkeypatch.setattr(Encoder, "_run_batch", fail)
    with pytest.raises(UnavailableError) as raised:
        scrub_and_store(workspace, [[FIRST], [step(request="Please ask Zebulon.")]])
    assert "Zebulon" not in str(raised.value) and requests(workspace) == []


def test_scrubbing_does_not_import_torch_or_hide_it_afterwards():
    code = """if True:
        import importlib.util, sys, flywheel.privacy.scrubber
        print("torch" in sys.modules, bool(importlib.util.find_spec("torch")))"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == [
        "False",
        "True",
    ]


def test_a_name_in_a_note_leaves_the_words_that_are_spelled_like_it(workspace):
    policy = "Refund the price difference. An overdue bill gets a grant of ten days. Bill the rest. Grant no more."
    request = "Price match, please. My bill shows the Total Price: 40, and no grant. karen price told me so."
    messages = [{"role": "system", "content": policy}, {"role": "user", "content": request}]
    raw = step("first", messages=messages, calls=(call("get_bill", topic="price", grant_days=10),))
    scrub_and_store(workspace, [[raw]])
    (before,) = exported_steps(workspace)
    note = "Confirmed with Karen Price, and with Mr Grant. Checked with Bill from the billing team. The price is right."
    (scrubbed,) = scrub_labels(workspace, [label(workspace, note=note)])
    assert not any(name in scrubbed.note for name in ("Karen", "Price", "Grant", "Bill"))
    assert scrubbed.note.endswith("from the billing team. The price is right.")
    assert scrub_labels(workspace, [label(workspace, note=note), scrubbed]) == [scrubbed, scrubbed]

    scrub_and_store(workspace, [[raw, replace(raw, id="second", index=1)]])
    for stored in exported_steps(workspace):
        assert stored["messages"][0]["content"] == policy and stored["calls"] == before["calls"]
        said = stored["messages"][1]["content"]
        assert said.startswith(request.partition("karen")[0]) and "karen" not in said and "price told" not in said


def test_a_name_first_seen_in_a_note_leaves_the_stored_steps(workspace):
    scrub_and_store(workspace, [[FIRST]])
    scrub_labels(workspace, [label(workspace, note="The customer is Mr Table.")])
    assert "table" not in everything_stored(workspace)


def test_a_row_id_that_was_scrubbed_still_finds_its_conversation(workspace):
    first = step("first", source_id="4158675309", conversation_id="4158675309")
    scrub_and_store(workspace, [[first]])
    scrub_and_store(workspace, [[replace(first, id="second", index=1)]])
    assert len({(stored["source_id"], stored["conversation_id"]) for stored in exported_steps(workspace)}) == 1
    assert "8675309" not in everything_stored(workspace)
    erase(workspace, conversations=["4158675309"])
    assert requests(workspace) == []
