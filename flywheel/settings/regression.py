from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from flywheel.core.section import Section
from flywheel.models.llm import ModelSettings
from flywheel.settings.prices import check_prices

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Share = Annotated[float, Field(ge=0, lt=1)]

_APPLICATIONS = ("command", "http")


class Edit(Section):
    """A change to each case's system prompt, or to a tool's description. With no `old`, `new` is added at the end."""

    tool: str | None = None
    old: str = ""
    new: str = ""


class Candidate(ModelSettings):
    """A model with a prompt and parameters, or an application, to replay sets against."""

    provider: str = "openai"
    """openai (any compatible server), openai_responses, anthropic, python, command, http, or an installed connector."""
    mode: Literal["native", "prompt"] = "native"
    """Native tool calls, or tools described in the prompt and calls written as JSON."""
    system_prompt: str | None = None
    """Replaces each case's system prompt. {{today}} and {{now}} become the case's clock."""
    system_prompt_file: str | None = None
    """The same from a file, relative to the workspace."""
    system_prompt_replaces: str | None = Field(default=None, min_length=1)
    """Replace only the system prompts that hold this text, such as one sub-agent's."""
    tool_descriptions: dict[str, str] = Field(default_factory=dict)
    """Other descriptions, by tool name."""
    edits: list[Edit] = Field(default_factory=list)
    """Small changes to the prompt or the descriptions, as `flywheel fix` writes them."""
    renamed_tools: dict[str, str] = Field(default_factory=dict)
    """The candidate's name for a tool, by the cases' name."""
    renamed_parameters: dict[str, dict[str, str]] = Field(default_factory=dict)
    """The same for parameters, under the cases' name for their tool."""
    command: list[str] = Field(default_factory=list)
    """For the command provider: the application's program and its arguments."""
    sources: list[str] = Field(default_factory=list)
    """Patterns for an application's files, beside those that the SDK sees it load."""
    prompts: dict[str, str] = Field(default_factory=dict)
    """What `flywheel.prompt` gives an application, by name."""
    prompt_files: dict[str, str] = Field(default_factory=dict)
    """The same from files, relative to the workspace."""
    mcp_tools: list[str] = Field(default_factory=list)
    """Patterns for the tools that an application gets from Flywheel's MCP server."""
    internal_tools: list[str] = Field(default_factory=list)
    """Patterns for harmless tools that an application answers by itself, such as hand-overs."""
    input_price: float | None = Field(default=None, ge=0)
    """The price of a million input tokens."""
    output_price: float | None = Field(default=None, ge=0)
    """The price of a million output tokens."""
    max_cost: float | None = Field(default=None, gt=0)
    """A run stops before it would spend more."""

    @property
    def is_application(self) -> bool:
        return self.provider in _APPLICATIONS

    @model_validator(mode="before")
    @classmethod
    def _with_application_defaults(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("provider") not in _APPLICATIONS:
            return fields
        return {"model": "application", "concurrency": 1 if fields["provider"] == "http" else 4} | fields

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        if (self.provider == "command") != bool(self.command):
            raise ValueError('set both provider = "command" and command, or neither')
        if self.provider == "http" and (not self.base_url or self.concurrency != 1):
            raise ValueError("the http provider needs base_url, and a concurrency of 1")
        for name in ("sources", "prompts", "prompt_files", "mcp_tools", "internal_tools"):
            if getattr(self, name) and not self.is_application:
                raise ValueError(f"{name} is for the command and http providers, so remove it")
        if self.edits and self.is_application:
            raise ValueError("an application has its own prompts, so use prompts instead of edits")
        if any(not pattern or pattern.startswith("/") for pattern in self.sources):
            raise ValueError("write sources relative to the current folder")
        if self.prompts.keys() & self.prompt_files.keys():
            raise ValueError("name a prompt in prompts or in prompt_files, not both")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_prices(self.input_price, self.output_price, self.max_cost)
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
    training_share: Share | None = Field(default=None, examples=[0.5])
    """The share of new conversations that promotion leaves for `set finetuning`. Unset, that takes half of the set."""


class GateSettings(Section):
    """When a candidate counts as worse than the baseline."""

    margin: Share = 0.02
    """A significant drop past this fails, overall and for each tool and class: 0.02 is two points."""
    pass_margin: Share = 0.05
    """A pass must rule out an overall drop past this. If you set only margin, that takes its place."""
    class_margins: dict[str, Share] = Field(default={"wrong_tool": 0.01})
    """Error classes with a margin of their own. If you set this, a pass must also show that each is within it."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=0.5)
    """How often an equal candidate may fail, over all tools and classes together."""
    smoke_max_broken: int = Field(default=5, ge=0)
    """A smoke run fails with more newly broken cases than this. Use 0 for a deterministic model."""

    @property
    def drop_to_rule_out(self) -> float:
        return self.margin if self.model_fields_set & {"margin", "pass_margin"} == {"margin"} else self.pass_margin

    @property
    def classes_to_bound(self) -> dict[str, float]:
        return self.class_margins if "class_margins" in self.model_fields_set else {}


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
