from typing import Self

from pydantic import Field, model_validator

from flywheel.models.llm import ModelSettings
from flywheel.settings.prices import check_prices


class JudgeSettings(ModelSettings):
    """An LLM of yours that reads conversations and marks faulty steps. Scrubbed text is sent to its server."""

    model: str = Field(default="", examples=["gpt-4.1"])
    """The model's name, or "module:function" for the python provider. With none, nothing is sent."""
    timeout_seconds: float = Field(default=600, gt=0)
    """For one request. A request that times out is asked again, and may be charged again."""
    daily_tokens: int = Field(default=1_000_000, ge=0)
    """The most tokens to spend in a UTC day, input and output together."""
    max_cost: float | None = Field(default=None, gt=0, examples=[5.0])
    """The most money to spend in a UTC day. It replaces daily_tokens, unless that is set too."""
    input_price: float | None = Field(default=None, ge=0, examples=[2.0])
    """The price of a million input tokens."""
    output_price: float | None = Field(default=None, ge=0, examples=[8.0])
    """The price of a million output tokens."""
    random_share: float = Field(default=0.5, gt=0, le=1)
    """The share of the budget for conversations picked at random. The rest goes to the most doubtful."""
    window_tokens: int = Field(default=50_000, ge=4000)
    """The most input tokens in one request. A longer conversation is read in several windows."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_prices(self.input_price, self.output_price, self.max_cost)
        return self
