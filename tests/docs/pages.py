"""The manual's pages, and the examples on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    """`page` is a path, or the name of a page under docs/."""
    text = (ROOT / "docs" / f"{page}.md" if isinstance(page, str) else page).read_text()
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands_in(page):
    script = "".join(examples(page, "sh|console")).replace("\\\n", "")
    commands = []
    for line in re.findall(r"^(?:\$ )?flywheel (.*)", script, re.MULTILINE):
        words = shlex.split(line, comments=True)
        commands.append(words[: next((at for at, word in enumerate(words) if word in (">", "|", "&", "&&")), None)])
    return commands
