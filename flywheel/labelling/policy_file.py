"""Adding business rules to policy.yaml as text, so that the user's comments and layout stay as they are."""

import codecs
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from flywheel.core.business_rules import BusinessRule
from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.core.policy import ToolPolicy, load_policy


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """CEL is full of single quotes, which YAML's single-quoted style would double."""
        style: str = super().choose_scalar_style()
        return '"' if style == "'" else style


_Dumper.add_representer(tuple, lambda dumper, names: dumper.represent_sequence("tag:yaml.org,2002:seq", names, True))


def rules_text(rules: Mapping[str, BusinessRule]) -> str:
    """The entries that stand under `rules:`, not indented."""
    entries = {rule_id: rule.model_dump(exclude_defaults=True) for rule_id, rule in rules.items()}
    return yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def add_rules(home: Path, rules: Mapping[str, BusinessRule]) -> None:
    path, policy = (home / "policy.yaml").resolve(), load_policy(home)
    if taken := [rule_id for rule_id, rule in rules.items() if policy.rules.get(rule_id, rule) != rule]:
        raise FlywheelError(f"{path}: it has another rule named {taken[0]}. Rename that one, and accept again.")
    if not (new := {rule_id: rule for rule_id, rule in rules.items() if rule_id not in policy.rules}):
        return
    old, mode = (path.read_bytes(), path.stat().st_mode) if path.exists() else (b"", 0o644)
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(old[:2], "utf-8")
    data = _with_entries(old.decode(encoding), rules_text(new)).encode(encoding)
    read_back = _read(data)
    if read_back is None or (read_back.tools, read_back.rules) != (policy.tools, policy.rules | new):
        raise FlywheelError(
            f"{path}: its layout has no safe place for a rule, so it is left as it is. Write it in YAML's indented "
            "style, or paste in the rule that `flywheel policy test ID` prints."
        )
    write_atomically(path, data)
    path.chmod(mode)


def _with_entries(text: str, entries: str) -> str:
    """Put them after the last rule, and before the comments that lead up to the next section."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.removesuffix(newline).split(newline) if text else []
    root = yaml.compose(text, yaml.BaseLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    margin = pairs[0][0].start_mark.column if pairs else 0
    index = next((index for index, (key, _) in enumerate(pairs) if key.value == "rules"), None)
    end, indent, heading = len(lines) - (lines[-1:] == ["..."]), margin + 2, []
    if index is None:
        heading = [" " * margin + "rules:"]
    else:
        key, value = pairs[index]
        if isinstance(value, yaml.MappingNode) and value.value:
            indent = value.value[0][0].start_mark.column
        else:
            lines[key.start_mark.line] = re.sub(r" *\{ *\}", "", lines[key.start_mark.line], count=1)
        if index + 1 < len(pairs):
            end = pairs[index + 1][0].start_mark.line
            while not lines[end - 1].strip() or lines[end - 1].startswith("#", margin):
                end -= 1
    lines[end:end] = heading + textwrap.indent(entries, " " * indent).splitlines()
    return newline.join(lines) + newline


def _read(data: bytes) -> ToolPolicy | None:
    with TemporaryDirectory() as folder:
        (Path(folder) / "policy.yaml").write_bytes(data)
        try:
            return load_policy(Path(folder))
        except FlywheelError:
            return None
