import shutil
from datetime import timedelta

import pytest

from flywheel.backup.create import back_up
from flywheel.backup.restore import restore
from flywheel.core.clock import now
from flywheel.erasure.stage import erase, finish_erasures
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.regression.sets import load_set
from flywheel.store.refusals import Standing, Subject, add_refusals, read_refusals
from flywheel.workspace import Workspace
from tests.builders import configured, step, write_steps
from tests.erasure.places import files_with, tables_with
from tests.erasure.test_mentions import EMAIL, imported
from tests.intake.traffic import model_span, receive, stored, traces

REQUESTS = {"ana": "Where is my kayak?", "ben": "Where is my lamp?"}


@pytest.fixture
def before(workspace, tmp_path, monkeypatch):
    """A backup with Ana in its store, its spool and an imported case."""
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "keys/key"))
    name = workspace.key.pseudonym
    steps = [step(user, text, user_id=name("user", user), conversation_id=user) for user, text in REQUESTS.items()]
    write_steps(workspace.store, steps)
    receive(workspace, traces(model_span("waiting", f"I am {EMAIL}")))
    imported(workspace, tmp_path, {"hers": f"I am {EMAIL}", "his": "Hello"})
    back_up(workspace.home, tmp_path / "backups/before.zip")
    monkeypatch.setenv("FLYWHEEL_HOME", str(tmp_path / "again"))
    return tmp_path / "backups/before.zip"


def assert_only_ben_is_in(home):
    again = Workspace(home)
    assert [item.id for item in stored(again)] == ["ben"]
    assert tables_with(again, "kayak") == files_with(home, EMAIL) == []
    assert intake_status(again)["spans_waiting"] == 0


@pytest.mark.parametrize("source", ["record", "old workspace", "replaced workspace"])
def test_the_erased_stay_erased_with_no_option(before, workspace, tmp_path, source):
    erase(workspace, users=["ana", EMAIL])
    [record] = tmp_path.glob("keys/*.erasures")
    assert record.stat().st_mode & 0o077 == 0
    assert files_with(record.parent, EMAIL) == []
    shutil.rmtree(workspace.home) if source == "record" else record.unlink()
    home = workspace.home.rename(tmp_path / "moved") if source == "replaced workspace" else tmp_path / "again"
    restore(before, home, replace=home.exists())
    assert_only_ben_is_in(home)


@pytest.mark.parametrize("answer", ["workspace", "backup", "record", "ids", "none since the last backup"])
def test_restore_asks_where_it_cannot_know(before, workspace, cli, tmp_path, answer):
    [record] = tmp_path.glob("keys/*.erasures")
    stale = shutil.copy(record, tmp_path / "stale")
    erase(workspace, users=["ana", EMAIL])
    after = before.with_name("after.zip") if answer.startswith("none") else tmp_path / "after.zip"
    back_up(workspace.home, after)
    sources = {"workspace": workspace.home.rename(tmp_path / "moved"), "backup": after}
    sources["record"] = record.rename(tmp_path / record.name)
    shutil.copy(stale, record)  # as when the folder of keys comes back from an older copy

    asked = cli("restore", before)
    assert (asked.code, "--erasures-from" in asked.err, (tmp_path / "again").exists()) == (2, True, False)
    options = ["--erase-user", "ana", "--erase-user", EMAIL] if answer == "ids" else ["--no-later-erasures"]
    assert cli("restore", before, *(["--erasures-from", sources[answer]] if answer in sources else options)).code == 0
    assert_only_ben_is_in(tmp_path / "again")


def test_mentions_go_though_the_workspace_lacked_them_when_it_was_asked(workspace, tmp_path):
    back_up(workspace.home, tmp_path / "early.zip")
    receive(workspace, traces(model_span("hers", f"Mail {EMAIL}"), model_span("his", "Where is my lamp?")))
    drain_spool(workspace, only_idle=False)
    imported(workspace, tmp_path, {"hers": f"I am {EMAIL}", "chat-93": "Thanks", "his": "Hello"})
    back_up(workspace.home, tmp_path / "late.zip")
    restore(tmp_path / "early.zip", tmp_path / "early")
    assert erase(Workspace(tmp_path / "early"), users=[EMAIL], conversations=["chat-93"]).conversations == 0

    restore(tmp_path / "late.zip", tmp_path / "late")
    again = Workspace(tmp_path / "late")
    assert [item.messages[0].text for item in stored(again)] == ["Where is my lamp?"]
    assert [case.id for case in load_set(again).cases] == ["his"]
    assert files_with(again.home, EMAIL) == []


def test_refusals_survive(before, workspace, tmp_path):
    refusals = {Subject("conversation", "ana"): Standing.CONFIRMED, Subject("conversation", "ben"): Standing.DOUBTFUL}
    with workspace.store.writing() as connection:
        add_refusals(connection, refusals)
    finish_erasures(workspace)
    shutil.rmtree(workspace.home)
    restore(before, tmp_path / "again")
    assert [item.id for item in stored(Workspace())] == ["ben"]
    with Workspace().store.reading() as connection:
        assert read_refusals(connection, REQUESTS) == refusals


def test_a_refusal_that_still_waits_in_the_old_spool_survives(before, workspace):
    refusals = {Subject("conversation", "ana"): Standing.CONFIRMED}
    with workspace.open_spool() as spool, spool.transaction():
        spool.add_refusals(refusals)
    restore(before, workspace.home, replace=True)
    assert [item.id for item in stored(workspace)] == ["ben"]


def test_another_workspace_of_the_key_erases_nothing_here(before, tmp_path):
    erase(other := Workspace(tmp_path / "other"), users=["ana"])
    back_up(other.home, before.with_name("other.zip"))
    restore(before, tmp_path / "again")
    assert len(stored(Workspace())) == 2


def test_what_retention_has_taken_since_is_not_back(workspace, tmp_path):
    workspace = configured(workspace, "[privacy]\nretention_days = 30")
    write_steps(workspace.store, [step(started_at=now() - timedelta(40))])
    back_up(workspace.home, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "again")
    assert stored(Workspace(tmp_path / "again")) == []
