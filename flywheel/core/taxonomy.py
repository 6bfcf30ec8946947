"""The error classes: the shipped ones, and those that the workspace adds, rewords or replaces."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from flywheel.core.errors import FlywheelError
from flywheel.core.section import Section, validated
from flywheel.core.yaml_records import read_yaml

SHIPPED = Path(str(files("flywheel.taxonomy")))

ClassName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,49}$")]


class ErrorClass(Section):
    definition: str
    example: str
    severity: Literal["low", "medium", "high", "critical"]
    fault: Literal["model", "tool", "user"]
    lever: str
    replaces: tuple[ClassName, ...] = ()


class _File(Section):
    format: Literal["1"] = "1"
    version: str = Field(default="", pattern=r"^[\w.-]{0,20}$")
    classes: dict[ClassName, dict[str, str | list[str]]] = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Taxonomy:
    version: str
    classes: dict[str, ErrorClass]
    own_levers: frozenset[str] = frozenset()  # the classes whose lever the workspace wrote

    def current_name(self, name: str) -> str:
        """What an older label's class is called now. A class that nothing replaces keeps its name."""
        return next((current for current, entry in self.classes.items() if name in entry.replaces), name)

    def blames_model(self, name: str) -> bool:
        entry = self.classes.get(self.current_name(name))
        return entry is None or entry.fault == "model"


def load_taxonomy(home: Path) -> Taxonomy:
    shipped = read_yaml(_File, SHIPPED / "errors.yaml")
    path = home / "taxonomy.yaml"
    own = read_yaml(_File, path) if path.exists() else _File()
    classes = {
        name: validated(ErrorClass, shipped.classes.get(name, {}) | own.classes.get(name, {}), f"{path}, class {name}")
        for name in shipped.classes | own.classes
    }
    replaced = [old for entry in classes.values() for old in entry.replaces]
    for old in replaced:
        if replaced.count(old) > 1 or (old in classes and classes[old].replaces):
            raise FlywheelError(
                f"{path}: {old} is replaced twice, or is replaced and replaces too. "
                "List each old name once, under the class that is in use now."
            )
    classes = {name: entry for name, entry in classes.items() if name not in replaced}
    if not own.classes:
        return Taxonomy(shipped.version, classes)
    # The hash makes every edit a new version, even if its author forgets to say so.
    digest = hashlib.sha256(repr(sorted(classes.items())).encode()).hexdigest()[:6]
    own_levers = frozenset(name for name, fields in own.classes.items() if "lever" in fields)
    return Taxonomy("-".join(filter(None, [shipped.version, own.version, digest])), classes, own_levers)
