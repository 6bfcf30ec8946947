"""The user's own rules: each file rules/NAME.py in the workspace defines check(step)."""

import hashlib
import runpy
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.detector import Conversations, Detection, Detector
from flywheel.records import Finding, Gap, Step

_VERSION = 1  # raise this when a rule is given other steps, or its answers are read differently
_MAX_EVIDENCE = 500
_BLINDING_GAPS = (Gap.HISTORY, Gap.OUTPUT, Gap.ARGUMENTS)

Check = Callable[[Step], Iterable[tuple[str, str]] | None]


@dataclass(frozen=True)
class UserRule(Detector):
    """Its file is run only when there is a step to check."""

    path: Path
    taxonomy: Taxonomy

    @property
    def name(self) -> str:
        return f"rules/{self.path.name}"

    @cached_property
    def version(self) -> str:
        return f"{_VERSION}-{hashlib.sha256(self.path.read_bytes()).hexdigest()[:16]}-{self.taxonomy.version}"

    def detect(self, conversations: Conversations) -> dict[str, Detection]:
        check = self._check
        return {
            step.id: Detection(self._findings(check, step))
            for conversation in conversations
            for step in conversation
            if not any(gap in step.gaps for gap in _BLINDING_GAPS)
        }

    @cached_property
    def _check(self) -> Check:
        path = self.path
        try:
            check: Check | None = runpy.run_path(str(path)).get("check")
        except Exception as error:
            raise FlywheelError(f"{_place(path, error)}: {type(error).__name__}: {error}. Mend that line.") from error
        if not callable(check):
            raise FlywheelError(f"{path}: it defines no check(step). Add one, or start the file's name with _.")
        return check

    def _findings(self, check: Check, step: Step) -> list[Finding]:
        try:
            found = [(str(name), str(evidence)) for name, evidence in check(step) or ()]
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
        return [Finding(name, evidence[:_MAX_EVIDENCE], self.name, subject) for name, evidence in found]


def user_rules(folder: Path, taxonomy: Taxonomy) -> list[UserRule]:
    return [UserRule(path, taxonomy) for path in sorted(folder.glob("[!_.]*.py"))]


def _place(path: Path, error: Exception) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}, line {lines[-1]}" if lines else str(path)
