import json
import re
import shutil

import pytest

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.settings.file import Settings
from flywheel.workspace import Workspace
from tests.builders import configured, step, write_steps


def test_a_new_workspace_has_the_defaults_and_every_commented_line_is_valid(workspace):
    assert workspace.settings == Settings()
    text = workspace.settings_path.read_text()
    assert "## None" not in text
    switched_on = configured(workspace, re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE)).settings
    assert switched_on.schedules == Settings().schedules
    assert switched_on.regression.candidates


def test_settings_saved_on_windows_are_read(workspace):
    workspace.settings_path.write_bytes(b"\xef\xbb\xbf[intake]\r\nport = 1234\r\n")
    assert Workspace().settings.intake.port == 1234


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("[intake]\nprot = 1", "intake.prot: no such field"),
        ("[intake]\nport = -1", "intake.port"),
        ("[intake]\nport 1", "line 2"),
    ],
)
def test_a_bad_setting_is_named(workspace, cli, toml, expected):
    workspace.settings_path.write_text(toml)
    outcome = cli("status")
    assert outcome.code == 2
    assert expected in outcome.err
    assert "flywheel.toml" in outcome.err


def test_the_key_is_kept_apart_and_its_loss_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("FLYWHEEL_KEY_FILE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    key = Workspace(tmp_path / "one").key
    assert Workspace(tmp_path / "one").key == key
    assert Workspace(tmp_path / "two").key.pseudonym("user", "u") != key.pseudonym("user", "u")
    assert not any(key.secret in path.read_bytes() for path in (tmp_path / "one").rglob("*") if path.is_file())
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "config").rglob("*.key")} == {0o600}
    shutil.rmtree(tmp_path / "config")
    with pytest.raises(FlywheelError, match="Restore the key"):
        _ = Workspace(tmp_path / "one").key


def test_another_librarys_message_is_withheld():
    with pytest.raises(ValueError) as caught:
        int("Dana Whitfield")
    assert "ValueError at test_workspace.py" in describe_safely(caught.value)
    assert "Dana" not in describe_safely(caught.value)


def test_status_counts_and_says_what_is_next(workspace, cli):
    assert "flywheel ingest FILE" in cli("status").out
    write_steps(workspace.store, [step("one"), step("two")])
    counts = json.loads(cli("status", "--json").out)
    assert [counts[name] for name in ("steps", "prelabelled", "reviewed", "set_versions", "runs")] == [2, 0, 0, 0, 0]
    assert "flywheel label" in cli("status").out
