import re

import pytest

from flywheel.cli import build_parser
from flywheel.settings.file import read_settings
from tests.docs.pages import PAGES, README, commands_in, examples

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@each_page
def test_commands_and_settings_exist(page, tmp_path):
    assert all(build_parser().parse_args(command).handler for command in commands_in(page))
    for settings in examples(page, "toml"):
        (tmp_path / "flywheel.toml").write_text(settings)
        assert read_settings(tmp_path / "flywheel.toml").model_fields_set


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in README.read_text()] == []
