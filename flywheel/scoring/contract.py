"""A contract: the versioned file that says how calls are compared, and what each kind of error costs."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from flywheel.core.errors import FlywheelError
from flywheel.core.section import Section
from flywheel.core.taxonomy import SHIPPED as TAXONOMY_FOLDER
from flywheel.core.yaml_records import read_yaml

SHIPPED = ("default", "exact", "bfcl")


class Weights(Section):
    selection: float = Field(default=0.35, ge=0)
    arguments: float = Field(default=0.35, ge=0)
    order: float = Field(default=0.1, ge=0)
    safety: float = Field(default=0.2, ge=0)


class FreeText(Section):
    by_meaning: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    min_similarity: float = Field(default=0.8, gt=0, le=1)


class Contract(Section):
    """taxonomy/contracts/ explains each field."""

    format: int = Field(default=1, ge=1, le=1)
    name: str
    version: int
    weights: Weights = Weights()
    order: Literal["steps", "strict", "ignored"] = "steps"
    strings: Literal["exact", "unicode", "caseless", "bfcl"] = "unicode"
    defaults_are_equal: bool = True
    extra_optional_argument: Literal["pass", "partial", "fail"] = "partial"
    partial_passes: bool = True
    free_text: FreeText = FreeText()
    bfcl_rules: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} v{self.version}"


def load_contract(name: str, folder: Path = Path()) -> Contract:
    """A shipped contract, or the file at `name`, relative to `folder`."""
    path = TAXONOMY_FOLDER / "contracts" / f"{name}.yaml" if name in SHIPPED else folder / name
    if not path.is_file():
        raise FlywheelError(f"{path}: no such file. A contract is {', '.join(SHIPPED)}, or the path of a YAML file.")
    return read_yaml(Contract, path)
