"""A contract: the versioned file that says how calls are compared, and what each kind of error costs."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

import yaml
from pydantic import Field

from flywheel.errors import FlywheelError
from flywheel.section import Section, validated

SHIPPED = ("default", "exact", "bfcl")

Outcome = Literal["pass", "partial", "fail"]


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

    format: Literal[1] = 1
    name: str
    version: int
    weights: Weights = Weights()
    order: Literal["steps", "strict", "ignored"] = "steps"
    strings: Literal["exact", "unicode", "caseless", "bfcl"] = "unicode"
    defaults_are_equal: bool = True
    extra_optional_argument: Outcome = "partial"
    partial_passes: bool = True
    free_text: FreeText = FreeText()
    bfcl_rules: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} v{self.version}"


def load_contract(name: str, folder: Path = Path()) -> Contract:
    """A shipped contract, or the file at `name`, relative to `folder`."""
    source = files("flywheel.taxonomy") / "contracts" / f"{name}.yaml" if name in SHIPPED else folder / name
    try:
        return validated(Contract, yaml.safe_load(source.read_bytes()), source)
    except OSError as error:
        raise FlywheelError(
            f"{source}: {error.strerror}. A contract is {', '.join(SHIPPED)}, or the path of a YAML file."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        raise FlywheelError(f"{place}: not valid YAML. Mend it, or start again from a shipped contract.") from None
