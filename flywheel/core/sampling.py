"""Which traces are kept, and with what probability. The SDK and the receiver share this, so they always agree."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from flywheel.core.errors import FlywheelError


@dataclass(frozen=True, slots=True)
class Decision:
    keep: bool
    probability: float  # that a trace like this one is kept, whichever way the hash fell
    conversation_probability: float | None  # None unless the hash keeps every trace of the conversation


@dataclass(frozen=True, slots=True)
class SamplingPolicy:
    """Keeps a share of conversations, another share of the traces that use given tools, and every faulty trace."""

    rate: float = 1.0
    tool_rates: Mapping[str, float] = field(default_factory=dict)
    lowest_rate: float = field(init=False)

    def __post_init__(self) -> None:
        check_rate("the sample rate", self.rate)
        for name, rate in self.tool_rates.items():
            check_rate(f"the sample rate of the tool {name!r}", rate)
        object.__setattr__(self, "lowest_rate", float(min([self.rate, *self.tool_rates.values()])))

    def decide(self, key: str, *, tools: Iterable[str] = (), is_faulty: bool = False) -> Decision:
        """Decide on one trace. `key` is its raw conversation id, or else its trace id in lower-case hex.

        `tools` are the names it called: the highest of their rates applies. `is_faulty` says that it shows a tool
        error, an invalid call or negative feedback.
        """
        rate = max([self.tool_rates.get(name, self.rate) for name in tools] or [self.rate])
        probability = 1.0 if is_faulty else float(rate)
        place, lowest = position(key), self.lowest_rate
        # Later turns may call any tool, so only the lowest rate can promise a whole conversation.
        return Decision(place < probability, probability, lowest if place < lowest else None)


def position(key: str) -> float:
    """Where a key falls in [0, 1). Hashed even if it is a trace id, to be independent of upstream samplers."""
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def check_rate(what: str, rate: object) -> None:
    # Traffic that is never kept has no weight, and would vanish from the error rate.
    if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 < rate <= 1:
        raise FlywheelError(f"{what} is {rate!r}; give a number above 0 and at most 1, such as 0.1 for one in ten")
