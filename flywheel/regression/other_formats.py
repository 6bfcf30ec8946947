"""An exported set in other tools' formats. The files lie in the export, and are rewritten whenever its cases change."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from flywheel.core.files import write_atomically
from flywheel.core.json_values import Json
from flywheel.core.plugins import load_named, names_in
from flywheel.regression.cases import STEP, Case

_FOLDER = "formats"


class SetWriter(Protocol):
    """Registers under the entry point `flywheel.set_writers`, with the name that `set export --format` takes."""

    @property
    def suffix(self) -> str:
        """`.jsonl` for a case a line, or `.json` for an array."""

    def row(self, case: Case) -> tuple[Json, Iterable[str]]:
        """A step's case that has an answer, and what the row cannot hold of it."""


@dataclass
class Written:
    path: Path
    cases: int = 0
    left_out: Counter[str] = field(default_factory=Counter)  # cases, by reason
    losses: Counter[str] = field(default_factory=Counter)  # the cases written without each thing


def path_of(export: Path, name: str) -> Path:
    writer: SetWriter = load_named("set_writers", name)
    return export / _FOLDER / f"{name}{writer.suffix}"


def write_format(export: Path, name: str, cases: Sequence[Case]) -> Written:
    writer: SetWriter = load_named("set_writers", name)
    written, lines = Written(path_of(export, name)), []
    for case in cases:
        if case.kind != STEP:
            written.left_out["whole conversations and code cases need Flywheel's runner"] += 1
        elif not case.expect.answers:
            written.left_out["they say what is wrong and have no right answer"] += 1
        else:
            row, losses = writer.row(case)
            lines.append(json.dumps(row))  # in ASCII, since some loaders read in the locale's encoding
            written.losses.update(dict.fromkeys(losses, 1))
    written.cases = len(lines)
    text = "".join(f"{line}\n" for line in lines) if writer.suffix == ".jsonl" else "[\n" + ",\n".join(lines) + "\n]\n"
    write_atomically(written.path, text.encode())
    return written


def rewrite_formats(export: Path, cases: Sequence[Case]) -> None:
    """Those that were written before. A file of the user's own beside them stays."""
    for name in names_in("set_writers"):
        if path_of(export, name).exists():
            write_format(export, name, cases)
    for unfinished in (export / _FOLDER).glob(".*.part"):  # of a write that was killed; it may hold a case that is gone
        unfinished.unlink()
