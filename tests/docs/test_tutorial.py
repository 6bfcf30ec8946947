"""The tutorial, run as it stands."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

from tests.dashboard.owner import owners_client
from tests.docs.pages import ROOT, examples


def test_the_tutorial_goes_from_traces_to_a_proven_fix(workspace, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "tutorial", tmp_path / "tutorial"))
    page = (ROOT / "docs" / "tutorial.md").read_text()
    cluster, settings, printed = "", "", {}
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "toml":
            workspace.settings_path.write_text(settings := settings + block)
            continue
        for line in block.replace("CLUSTER", cluster).splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "python":
                monkeypatch.setattr(sys, "argv", words[:2])
                runpy.run_path(words[0], run_name="__main__")
                Path(words[-1]).write_text(capsys.readouterr().out)
                continue
            done = cli(*words)
            assert done.code == 0, (line, done.out, done.err)
            printed[words[0]] = done.out
            if words == ["clusters"]:
                cluster = json.loads(cli("clusters", "--json").out)[0]["id"]
    assert examples("tutorial", "diff")[0] in printed["fix"] and "Proven." in printed["fix"]
    assert "32 mended, 0 broken" in printed["gate"]
    shown = re.sub(r"\s*(<[^>]*>\s*)+", " ", owners_client(workspace).get(f"/cluster?id={cluster}").text)
    assert re.search(r"v1 simulated 66.7% 32 48 v2 simulated 0\S*% Falling 0 48", shown), shown
