import json
import re
import shlex
from pathlib import Path

import pytest

from flywheel.cli import build_parser
from flywheel.review.reviewer import open_reviewer
from tests.argilla_server import argilla  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    lines = re.findall(r"^(?:\$ )?flywheel ([^>|&\n]*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert all(build_parser().parse_args(command).handler for command in commands_in(page))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.usefixtures("argilla")
def test_the_readmes_stages_run_on_the_sample(workspace, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = commands_in(PAGES[0])
    assert [(command[0], cli(*command).code) for command in commands] == [(command[0], 0) for command in commands]
    status = json.loads(cli("status", "--json").out)
    assert status["steps"] == status["prelabelled"] > 30
    assert len(open_reviewer(workspace).records()) == status["drawn"] > 0
