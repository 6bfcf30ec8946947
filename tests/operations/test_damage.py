"""Damage is named, with the way back, by whatever meets it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from flywheel.backup import create as backing_up
from flywheel.dashboard.access import Token
from flywheel.dashboard.app import build_app
from flywheel.intake.health import intake_status
from flywheel.status.counts import workspace_status
from flywheel.store.damage import DamagedError
from flywheel.store.integrity import damage_in_store, damage_in_store_file
from flywheel.store.rewriting import rewrite
from flywheel.workspace import Workspace
from tests.builders import step, write_steps
from tests.intake.traffic import model_span, receive, stored, traces
from tests.operations.scraping import samples
from tests.regression.shop import order_set

HEADERS, BLOCK = 3 * 4096, 2**18
WAY_BACK = "`flywheel restore --replace FILE`"


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"x" * 4096)


def blocks_of(path):
    return range(HEADERS + BLOCK // 2, path.stat().st_size, BLOCK)


@pytest.fixture
def filled(workspace):
    write_steps(workspace.store, [step(f"step-{n}", os.urandom(100_000).hex()) for n in range(8)])
    rewrite(workspace.store)
    return workspace


def damage_only_the_text(workspace):
    """Which no count reads."""
    whole = workspace.store.path.read_bytes()
    for offset in blocks_of(workspace.store.path):
        overwrite(workspace.store.path, offset)
        if (damage_in_store_file(workspace.store.path, "it") or "").endswith("in the table contents."):
            return
        workspace.store.path.write_bytes(whole)
    raise AssertionError("no block holds text alone")


def dashboard(workspace, path):
    client = TestClient(build_app(workspace, Token("t" * 32)), headers={"Authorization": f"Bearer {'t' * 32}"})
    return client.get(path).text


def test_a_store_that_passes_the_check_can_be_written_and_rewritten_whichever_block_is_hit(filled, tmp_path):
    write_steps(filled.store, [step("later")])  # which leaves free blocks, and a list of them
    found = 0
    for offset in (0, 4096, 8192, *blocks_of(filled.store.path)):
        (home := tmp_path / str(offset)).mkdir()
        overwrite(Path(shutil.copy(filled.store.path, home)), offset)
        store = Workspace(home).store
        if damage_in_store(store):
            found += 1
        else:
            write_steps(store, [step("new")])
            rewrite(store)
    assert found > 3


def test_damage_stops_backups_shows_everywhere_and_goes_with_a_restore(filled, cli, tmp_path):
    assert [cli("backup", good := tmp_path / "good.zip").code, cli("doctor").code] == [0, 0]
    damage_only_the_text(filled)
    assert workspace_status(filled)["store_damaged"] == 0

    for command in (("backup", tmp_path / "bad.zip"), ("doctor",)):
        outcome = cli(*command)
        assert (outcome.code, "in the table contents" in outcome.err, WAY_BACK in outcome.err) == (2, True, True)
    assert [path.name for path in tmp_path.iterdir() if path != filled.home] == ["good.zip"]
    assert cli("status").out.startswith(f"{filled.store.path} is damaged")
    assert "is damaged" in dashboard(filled, "/health")
    assert samples(dashboard(filled, "/metrics"))["store_damaged"] == 1
    for command in (("label",), ("export", "steps"), ("sql", "FROM messages"), ("export", "parquet", tmp_path / "out")):
        outcome = cli(*command)
        assert (outcome.code, "is damaged" in outcome.err, WAY_BACK in outcome.err) == (2, True, True), command
    assert "is damaged" in cli("erase", "--conversation", "conversation-of-step-0").err

    assert [cli("restore", "--replace", good).code, cli("doctor").code] == [0, 0]
    assert (workspace_status(Workspace())["store_damaged"], len(stored(Workspace()))) == (0, 7)


@pytest.mark.parametrize("size", [0, 5000, 100_000])
def test_every_command_names_a_store_that_cannot_be_opened_and_ingest_sets_nothing_aside(filled, cli, tmp_path, size):
    receive(filled, traces(model_span("waiting")))
    os.truncate(filled.store.path, size)
    commands = ["status", "doctor", "ingest", "label", "report", "promote", "erase", "review draw --budget 1"]
    for command in (*map(str.split, commands), ["sql", "FROM steps"], ["backup", tmp_path / "bad.zip"]):
        outcome = cli(*command)
        assert (outcome.code, "is damaged" in outcome.err, WAY_BACK in outcome.err) == (2, True, True), command
    assert "is damaged" in dashboard(Workspace(), "/health")
    assert (intake_status(filled)["spans_waiting"], intake_status(filled)["traces_set_aside"]) == (1, 0)


def test_a_backup_of_a_damaged_store_is_not_whole_and_replaces_no_workspace(filled, cli, tmp_path, monkeypatch):
    whole = filled.store.path.read_bytes()
    damage_only_the_text(filled)
    with monkeypatch.context() as patch:  # as an earlier release made it
        patch.setattr(backing_up, "damage_in_copies", lambda *_: {})
        cli("backup", bad := tmp_path / "bad.zip")
    filled.store.path.write_bytes(whole)
    for option in ("--check", "--replace"):
        outcome = cli("restore", option, bad)
        assert (outcome.code, "its store.duckdb is damaged" in outcome.err) == (2, True)
    assert filled.store.path.read_bytes() == whole

    monkeypatch.setenv("FLYWHEEL_HOME", str(tmp_path / "salvage"))
    assert cli("restore", bad).code == 2
    assert [workspace_status(Workspace())[name] for name in ("steps", "store_damaged")] == [8, 1]


def test_a_store_that_has_gone_is_not_made_anew_and_backed_up(filled, cli, tmp_path):
    cli("backup", good := tmp_path / "good.zip")
    filled.store.path.unlink()
    for command in (("status",), ("doctor",), ("backup", tmp_path / "bad.zip")):
        outcome = cli(*command)
        assert (outcome.code, "is missing" in outcome.err, WAY_BACK in outcome.err) == (2, True, True)
    assert (cli("restore", "--replace", good).code, len(stored(Workspace()))) == (0, 8)


def test_doctor_takes_the_alarm_back_once_the_file_is_whole(filled, cli):
    whole = filled.store.path.read_bytes()
    damage_only_the_text(filled)
    with pytest.raises(DamagedError):
        stored(filled)
    filled.store.path.write_bytes(whole)
    assert workspace_status(filled)["store_damaged"] == 1
    cli("doctor")
    assert workspace_status(filled)["store_damaged"] == 0


@pytest.mark.parametrize("offset", [0, 8192])
def test_a_damaged_spool_has_a_way_back_that_keeps_the_store(filled, cli, tmp_path, offset):
    receive(filled, traces(model_span("waiting")))
    overwrite(filled.home / "spool.sqlite", offset)
    for command in (("doctor",), ("backup", tmp_path / "bad.zip")):
        outcome = cli(*command)
        assert (outcome.code, "move spool.sqlite* out" in outcome.err) == (2, True)
    for path in filled.home.glob("spool.sqlite*"):
        path.unlink()
    assert cli("doctor").code == 0


def test_a_damaged_case_fails_the_backup_which_is_still_written(filled, cli, tmp_path):
    order_set(filled, 2)
    (case := next(filled.home.glob("sets/cases/*"))).write_text("{")
    for command in (("doctor",), ("backup", tmp_path / "b.zip"), ("restore", "--check", tmp_path / "b.zip")):
        outcome = cli(*command)
        assert (outcome.code, f"sets/cases/{case.name}: not valid JSON" in outcome.err) == (2, True)


@pytest.mark.parametrize("other", [None, "another key, which is long enough to be one", "short"])
def test_a_missing_key_is_said_first(filled, cli, tmp_path, monkeypatch, other):
    assert filled.key
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "key"))
    if other:
        (tmp_path / "key").write_text(other)
    lines = cli("status").out.splitlines()
    assert lines[0].startswith("The key is missing") and lines[-1].startswith("Next: put the key back")
    assert json.loads(cli("status", "--json").out)["key_missing"] == 1
    assert "The key is missing" in cli("doctor").err
    page = dashboard(filled, "/health")
    assert page.index("The key is missing") < page.index("Waiting for people")
    assert samples(dashboard(filled, "/metrics"))["key_missing"] == 1
