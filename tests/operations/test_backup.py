import hashlib
import json
import lzma
import random
import shutil
import sqlite3
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from flywheel.backup import create as backing_up
from flywheel.backup.create import back_up
from flywheel.backup.restore import check, restore
from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked
from flywheel.erasure.stage import erase
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.regression.baseline import load_baseline, set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import load_set
from flywheel.store.erasures import request_erasure
from flywheel.workspace import Workspace
from tests.builders import step, write_steps
from tests.erasure.places import tables_with
from tests.fake_model import FakeModel
from tests.intake.traffic import hex_id, model_span, receive, stored, traces
from tests.regression.shop import order_set, right_answer, with_candidates
from tests.released import traffic as released
from tests.released.test_released import RELEASE


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    workspace = Workspace(folder / "home")
    write_steps(workspace.store, [step()])
    (workspace.home / "policy.yaml").write_text("# mine\n")
    back_up(workspace.home, folder / "backup.zip")
    return folder / "backup.zip"


@pytest.fixture
def unencrypted(tmp_path_factory, monkeypatch):
    """A backup of format 1, and its key."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "key").write_text(released.KEY)
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(folder / "key"))
    (folder / "backup.zip").write_bytes(lzma.decompress((RELEASE / "backup.xz").read_bytes()))
    return folder / "backup.zip"


def rewritten(backup, path, *, manifest=lambda found: None, files=()):
    """The backup as someone without the key could change it, with every checksum made to fit."""
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    listed = json.loads(members["manifest.json"])
    for name, data in dict(files).items():
        members[f"workspace/{name}"] = data
        listed["files"][name] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    manifest(listed)
    members["manifest.json"] = json.dumps(listed).encode()
    members["manifest.seal"] = hashlib.sha256(members["manifest.json"]).digest() + members["manifest.seal"][32:]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def contents(home):
    files = (path for path in home.rglob("*") if path.is_file() and path.parent.name != "locks")
    files = (path for path in files if path.suffix != ".erasures")
    return {str(path.relative_to(home)): path.read_bytes() for path in files}


def test_a_workspace_comes_back_whole_and_without_its_key(workspace, cli, tmp_path, monkeypatch):
    home = workspace.home
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(key := home / "kept here by mistake.key"))
    write_steps(workspace.store, [step()])
    order_set(workspace, 3)
    with FakeModel(right_answer) as server:
        workspace = with_candidates(workspace, server)
        set_baseline(workspace, run_candidate(workspace, "old").id)
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository" / "limit.py").write_text("# my rule\n")
    (tmp_path / "repository" / "loop").symlink_to(home)
    (home / "rules").symlink_to(tmp_path / "repository")
    (home / "argilla").mkdir()
    with closing(sqlite3.connect(home / "argilla" / "argilla.db", isolation_level=None)) as argilla:
        argilla.executescript("PRAGMA journal_mode = WAL; CREATE TABLE answers AS SELECT 'only in the log'")
        made = cli("backup", tmp_path / "new folder" / "backup.zip")
    assert "THE KEY IS NOT IN THE BACKUP" in made.err
    assert str(key) in made.err
    [path] = (tmp_path / "new folder").iterdir()
    assert path.stat().st_mode & 0o077 == 0

    monkeypatch.setenv("FLYWHEEL_HOME", str(tmp_path / "again"))
    assert cli("restore", "--check", path).code == 0
    assert not (tmp_path / "again").exists()
    assert cli("restore", path).code == 0
    before, after = contents(home), contents(tmp_path / "again")
    assert after.pop("rules/limit.py") == b"# my rule\n"
    del before[key.name], before["argilla/argilla.db"], after["argilla/argilla.db"]
    assert after == before
    again = Workspace()
    assert (len(stored(again)), len(load_set(again).cases), len(load_baseline(again, "orders").attempts)) == (1, 3, 3)
    with closing(sqlite3.connect(again.home / "argilla" / "argilla.db")) as argilla:
        assert argilla.execute("SELECT * FROM answers").fetchall() == [("only in the log",)]


def test_each_acknowledged_span_is_restored_once_though_ingest_ran(workspace, tmp_path):
    acknowledged, is_done = [], threading.Event()

    def send_and_store():
        while not is_done.is_set():
            name = f"trace-{len(acknowledged)}"
            receive(workspace, traces(model_span(name)))
            acknowledged.append(hex_id(name, 32))
            if len(acknowledged) % 3 == 0:
                drain_spool(workspace, only_idle=False)

    due = {}
    with ThreadPoolExecutor() as pool:
        traffic = pool.submit(send_and_store)
        try:
            for number in (2, 3, 6):
                while len(acknowledged) < number and not traffic.done():
                    is_done.wait(0.005)
                due[number] = set(acknowledged)
                back_up(workspace.home, tmp_path / f"{number}.zip")
        finally:
            is_done.set()
        traffic.result()
    for number, wanted in due.items():
        restore(tmp_path / f"{number}.zip", tmp_path / str(number))
        again = Workspace(tmp_path / str(number))
        drain_spool(again, only_idle=False)
        found = [item.trace_id for item in stored(again)]
        assert wanted <= set(found)
        assert len(found) == len(set(found)) == intake_status(again)["spans_received"]


def test_an_erasure_that_the_backup_held_up_is_finished(workspace, tmp_path):
    write_steps(workspace.store, [step("ana", "Where is my kayak?", user_id="ana")])
    with workspace.store.writing() as connection:
        request_erasure(connection, ["ana"], keep_out=True)
    back_up(workspace.home, tmp_path / "during.zip")
    restore(tmp_path / "during.zip", tmp_path / "again")
    assert tables_with(Workspace(tmp_path / "again"), "kayak") == []


def test_nothing_in_a_backup_can_be_read_without_the_key(workspace, tmp_path):
    large = b"kayak" * 2**20 + random.Random(0).randbytes(3 * 2**20)
    (workspace.home / "kayak.txt").write_bytes(large)
    back_up(workspace.home, tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert not any(b"kayak" in name.encode() + data or large[-32:] in data for name, data in members.items())
    restore(tmp_path / "backup.zip", tmp_path / "again")
    assert (tmp_path / "again/kayak.txt").read_bytes() == large

    for changed in (
        {"files/0": members["files/1"]},
        {"files/1": members["files/1"][:-16]},
        {"manifest.encrypted": b""},
    ):
        with zipfile.ZipFile(tmp_path / "changed.zip", "w") as archive:
            for name, data in (members | changed).items():
                archive.writestr(name, data)
        with pytest.raises(FlywheelError, match="damaged or altered"):
            check(tmp_path / "changed.zip")


def test_an_unencrypted_backup_is_restored_without_its_key_and_without_the_erased(unencrypted, tmp_path, monkeypatch):
    restore(unencrypted, tmp_path / "first", no_later_erasures=True)
    first = Workspace(tmp_path / "first")
    erase(first, conversations=[stored(first)[0].conversation_id])
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "lost.key"))
    restore(unencrypted, tmp_path / "again", without_key=True, erasures_from=first.home)
    assert [item.id for item in stored(Workspace(tmp_path / "again"))] == [item.id for item in stored(first)]


def test_replacing_keeps_the_files_that_the_backup_lacks(workspace, tmp_path):
    home, repository = workspace.home, tmp_path / "repository"
    repository.mkdir()
    (home / "rules").mkdir()
    (home / "prompts").symlink_to(repository)
    for name in ("rules/old.py", "prompts/system.txt"):
        (home / name).write_text("# then")
    back_up(home, tmp_path / "backup.zip")
    later = ("rules/new.py", "store.json", "store.duckdb.bak", "spool.sqlite.bak")
    for name in ("rules/old.py", "prompts/system.txt", *later):
        (home / name).write_text("# now")
    restore(tmp_path / "backup.zip", home, replace=True)
    assert {(home / name).read_text() for name in ("rules/old.py", "prompts/system.txt")} == {"# then"}
    assert {(home / name).read_text() for name in (*later, repository / "system.txt")} == {"# now"}


@pytest.mark.parametrize("is_linked", [False, True])
def test_replacing_deletes_our_files_and_not_a_projects_in_the_same_folders(backup, workspace, tmp_path, is_linked):
    home, folders = workspace.home, ("runs", "sets", "baselines", "argilla")
    order_set(workspace, 1)
    with FakeModel(right_answer) as server:
        workspace = with_candidates(workspace, server)
        set_baseline(workspace, run_candidate(workspace, "old").id)
    ours = (f"runs/{'0a' * 10}.partial", "sets/cases/.killed.part", "argilla/argilla.db-wal")
    theirs = {"runs/loss.jsonl", "runs/a/model.pt", "sets/training.json", "sets/cases/login.json"}
    theirs |= {"baselines/bm25.jsonl", "argilla/upload.py"}
    for name in (*ours, *theirs):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text('{"loss": 1}')
    (disk := tmp_path / "disk").mkdir()
    for name in folders if is_linked else ():
        (home / name).symlink_to((home / name).rename(disk / name))
    linked = contents(disk)

    restore(backup, home, replace=True)
    assert contents(disk) == linked
    assert not any((home / name).is_symlink() for name in folders)
    assert {name for name in contents(home) if name.startswith(folders)} == (set() if is_linked else theirs)


def test_two_workspaces_of_one_key_back_up_into_one_folder_at_once(backup, workspace, tmp_path, monkeypatch):
    def back_up_the_other(*_):
        monkeypatch.setattr(backing_up, "_add_files", add_files)
        back_up(backup.parent / "home", tmp_path / "other.zip")

    add_files = backing_up._add_files
    monkeypatch.setattr(backing_up, "_add_files", back_up_the_other)
    back_up(workspace.home, tmp_path / "ours.zip")
    check(tmp_path / "ours.zip")
    check(tmp_path / "other.zip")


def test_a_workspace_is_replaced_only_when_asked_and_when_unused(backup, workspace, cli, spawn):
    write_steps(workspace.store, [step("newer")])
    order_set(workspace, 1)
    (workspace.home / "notes.txt").write_text("mine")
    before = contents(workspace.home)
    assert "add --replace" in cli("restore", backup).err
    with locked(workspace.home / "locks" / "serve"):
        assert "is being served" in cli("restore", "--replace", backup).err
    assert contents(workspace.home) == before

    receiver = spawn("receive", "--port", 0, stderr=subprocess.PIPE)
    assert b"Receiving" in receiver.stderr.readline()
    assert "is being served" in cli("restore", "--replace", backup).err
    receiver.terminate()
    receiver.wait()

    workspace.store.path.write_bytes(b"damaged, which is why it is restored")
    assert cli("restore", "--replace", backup).code == 0
    assert [item.id for item in stored(Workspace())] == ["step-1"]
    assert set(contents(workspace.home)) == set(contents(backup.parent / "home")) | {"notes.txt"}


def test_settings_that_wait_in_an_empty_folder_stay(backup, tmp_path):
    (tmp_path / "flywheel.toml").write_text("[rate]\ntarget = 0.02")
    restore(backup, tmp_path)
    assert (Workspace(tmp_path).settings.rate.target, len(stored(Workspace(tmp_path)))) == (0.02, 1)
    assert (tmp_path / "flywheel.restored.toml").read_text() == (backup.parent / "home" / "flywheel.toml").read_text()


def test_a_folder_of_other_files_is_never_replaced(backup, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(FlywheelError, match="is not a workspace"):
        restore(backup, tmp_path, replace=True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_backup_needs_a_workspace_and_a_new_place_outside_it(backup, workspace, tmp_path):
    for home, path, words in [
        (tmp_path / "typo", tmp_path / "new.zip", "is not a workspace"),
        (workspace.home, backup, "exists already"),
        (workspace.home, workspace.home / "new.zip", "inside the workspace"),
    ]:
        with pytest.raises(FlywheelError, match=words):
            back_up(home, path)


def test_the_key_is_checked(backup, tmp_path, monkeypatch):
    (tmp_path / "other.key").write_text("the key of another workspace, long enough")
    for name in ("other.key", "missing.key"):
        monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / name))
        with pytest.raises(FlywheelError, match="not the key of this backup"):
            restore(backup, tmp_path / "again")
    with pytest.raises(FlywheelError, match="Nothing else decrypts it"):
        restore(backup, tmp_path / "again", without_key=True)
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize(
    ("change", "without_key", "words"),
    [
        ({"files": {"rules/new.py": b"print()"}}, False, "altered by someone"),
        ({"files": {"../outside": b""}}, True, "leaves the workspace"),
        ({"files": {"sets/../../outside": b""}}, True, "leaves the workspace"),
        ({"files": {"/outside": b""}}, True, "leaves the workspace"),
        ({"manifest": lambda found: found["files"].pop("flywheel.toml")}, True, "does not list"),
        ({"manifest": lambda found: found["files"]["flywheel.toml"].update(sha256="0")}, True, "toml is missing"),
        ({"manifest": lambda found: found["files"].update(gone={"size": 1, "sha256": ""})}, True, "gone is missing"),
        ({"manifest": lambda found: found.update(format=3, files="of another shape")}, False, "Upgrade Flywheel"),
        ({"manifest": lambda found: found.update(store_format=999)}, False, "Upgrade Flywheel"),
    ],
)
def test_an_altered_or_newer_backup_changes_nothing(unencrypted, tmp_path, monkeypatch, change, without_key, words):
    if without_key:
        monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "lost.key"))
    path = rewritten(unencrypted, tmp_path / "changed.zip", **change)
    with pytest.raises(FlywheelError, match=words):
        restore(path, tmp_path / "again", without_key=without_key)
    assert list(tmp_path.iterdir()) == [path]


def test_a_cut_or_damaged_backup_is_refused_unless_its_files_are_intact(backup, tmp_path):
    whole, path, chance = backup.read_bytes(), tmp_path / "damaged.zip", random.Random(0)
    for length in (0, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(FlywheelError, match="cut short"):
            check(path)
    refused = 0
    for place in [len(whole) // 2, *chance.sample(range(len(whole) - 1500, len(whole)), 60)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :])
        with suppress(FlywheelError):
            restore(path, tmp_path / "again")
        if (tmp_path / "again").exists():
            assert contents(tmp_path / "again") == contents(backup.parent / "home")
            shutil.rmtree(tmp_path / "again")
        else:
            refused += 1
    assert refused > 30
