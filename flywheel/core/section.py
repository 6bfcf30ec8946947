"""The base of each section of flywheel.toml, and clear errors for any file that pydantic checks."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from flywheel.core.errors import FlywheelError

Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
    """The docstring under each field becomes its comment in flywheel.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def validated(model: type[Model], data: Any, place: object) -> Model:
    """Check `data`, naming each bad field but never its value."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'the whole record'}: "
            + ("no such field, so check its spelling" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors(include_input=False)[:5]
        ]
        raise FlywheelError(f"{place}: {'; '.join(problems)}.") from None


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank, so fill it in")
    return text
