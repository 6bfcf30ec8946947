from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from flywheel.core.section import Section
from flywheel.models.llm import ModelSettings

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Candidate(ModelSettings):
    """A model, with a prompt and parameters, to replay sets against."""

    mode: Literal["native", "prompt"] = "native"
    """Native tool calls, or tools described in the prompt and calls written as JSON."""
    system_prompt: str | None = None
    """Replaces each case's system prompt. {{today}} and {{now}} become the case's clock."""
    system_prompt_file: str | None = None
    """The same from a file, relative to the workspace."""
    tool_descriptions: dict[str, str] = Field(default_factory=dict)
    """Other descriptions, by tool name."""
    input_price: float | None = Field(default=None, ge=0)
    """The price of a million input tokens."""
    output_price: float | None = Field(default=None, ge=0)
    """The price of a million output tokens."""
    max_cost: float | None = Field(default=None, gt=0)
    """A run stops before it would spend more."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("set both input_price and output_price, or neither")
        if self.max_cost is not None and self.input_price is None:
            raise ValueError("max_cost needs input_price and output_price")
        if self.system_prompt is not None and self.system_prompt_file is not None:
            raise ValueError("set system_prompt or system_prompt_file, not both")
        return self


class SetSettings(Section):
    """How labelled steps become cases."""

    cases_per_group: int = Field(default=100, ge=1)
    """The most cases for one pair of tool and error class, so that common traffic does not drown the rest."""
    min_cases_per_tool: int = Field(default=5, ge=1)
    """`set coverage` names the tools that have fewer cases."""
    smoke_size: int = Field(default=50, ge=1)
    """The size of the smoke subset. Critical cases come on top."""
    critical: list[str] = Field(default=[], examples=[["refund_*", "unsafe_write"]])
    """Tools, error classes or step ids whose cases must always pass."""
    training_share: Share = 0.0
    """The share of newly labelled conversations that promotion leaves for `set finetuning`."""


class GateSettings(Section):
    """When a candidate counts as worse than the baseline."""

    margin: Share = 0.02
    """The drop in pass rate that is tolerated, overall and for each tool and class: 0.02 is two points."""
    class_margins: dict[str, Share] = Field(default={"wrong_tool": 0.01})
    """Error classes with a margin of their own. A pass must show that each is within it."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=0.5)
    """How often an equal candidate may fail, over all tools and classes together."""
    smoke_max_broken: int = Field(default=5, ge=0)
    """A smoke run fails with more newly broken cases than this. Use 0 for a deterministic model."""


class RegressionSettings(Section):
    """Sets, candidates and the gate."""

    candidates: dict[Name, Candidate] = Field(
        default={},
        examples=[{"current": {"model": "my-model", "base_url": "http://127.0.0.1:8000/v1"}}],
    )
    """The models to replay sets against, by name. Each may also be a table, [regression.candidates.NAME]."""
    contract: str = "default"
    """How replies are scored: default, exact, bfcl, or a YAML file, relative to the workspace."""
    similarity_model: str = "Xenova/all-MiniLM-L6-v2"
    """Compares the free text of reads. On the hub or in a folder, with onnx/model.onnx and tokenizer.json."""
    repeats: int = Field(default=1, ge=1, le=100)
    """How often a run asks each case."""
    daily_sets: list[Name] = Field(default=[], examples=[["episodes", "code", "stress"]])
    """Further sets that the daily flow runs and gates, beside production. It also promotes episodes, if named."""
    sets: SetSettings = SetSettings()
    gate: GateSettings = GateSettings()
