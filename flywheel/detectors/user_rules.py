"""The user's own rules: each file rules/NAME.py in the workspace defines check(step)."""

import runpy
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.context import Flag, Scene
from flywheel.records import Gap, Step
from flywheel.workspace import Workspace

_MAX_EVIDENCE = 500
_BLINDING_GAPS = (Gap.HISTORY, Gap.OUTPUT, Gap.ARGUMENTS)


@dataclass(frozen=True)
class OwnRule:
    path: Path
    check: Callable[[Step], Iterable[tuple[str, str]] | None]
    taxonomy: Taxonomy

    def __call__(self, scene: Scene) -> list[Flag]:
        step = scene.step
        if any(gap in step.gaps for gap in _BLINDING_GAPS):
            return []
        try:
            found = [(str(name), str(evidence)) for name, evidence in self.check(step) or ()]
        except Exception as error:
            raise FlywheelError(
                f"{_place(self.path, error)}: {type(error).__name__} on step {step.id}. Mend check(step), "
                "which should yield pairs of a class and its evidence. FLYWHEEL_DEBUG=1 shows the traceback."
            ) from error
        if any(self.taxonomy.current_name(name) not in self.taxonomy.classes for name, _ in found):
            raise FlywheelError(
                f"{self.path}: step {step.id} was given a class that the taxonomy lacks. "
                "Use one that `flywheel taxonomy` lists, or add yours to taxonomy.yaml."
            )
        subject = step.calls[0].name if step.calls else ""
        return [Flag(f"rules/{self.path.name}", name, evidence[:_MAX_EVIDENCE], subject) for name, evidence in found]


def rule_files(workspace: Workspace) -> list[Path]:
    return sorted((workspace.home / "rules").glob("[!_.]*.py"))


def load_own_rules(workspace: Workspace, taxonomy: Taxonomy) -> list[OwnRule]:
    rules = []
    for path in rule_files(workspace):
        try:
            check = runpy.run_path(str(path)).get("check")
        except Exception as error:
            raise FlywheelError(f"{_place(path, error)}: {type(error).__name__}: {error}. Mend that line.") from error
        if not callable(check):
            raise FlywheelError(f"{path}: it defines no check(step). Add one, or start the file's name with _.")
        rules.append(OwnRule(path, check, taxonomy))
    return rules


def _place(path: Path, error: Exception) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}, line {lines[-1]}" if lines else str(path)
