"""The fictional shop's tools: their schemas, how customers ask for them, and what they return."""

import random
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from flywheel.core.messages import Tool
from flywheel.core.schemas import violations

_CATALOGUE = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_OUTAGE_RATE = 0.02

PARAMETERS: dict[str, dict[str, Any]] = _CATALOGUE["parameters"]


@dataclass(frozen=True)
class ShopTool:
    name: str
    writes: bool
    does: str
    like: str
    requests: list[str]
    after: str | None = None
    often: int = 1

    @cached_property
    def parameters(self) -> list[str]:
        return _PLACEHOLDER.findall(self.requests[0])

    @cached_property
    def definition(self) -> Tool:
        shown = ("type", "description", "enum")
        properties = {name: {k: v for k, v in PARAMETERS[name].items() if k in shown} for name in self.parameters}
        schema = {"type": "object", "properties": properties, "required": self.parameters}
        return Tool.of(name=self.name, description=self.does, parameters=schema)

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        """The requests as patterns, which find the values again whatever scrubbing has put in their place."""
        return [re.compile(re.sub(r"\\\{(\w+)\\\}", _slot, re.escape(request)) + "$") for request in self.requests]


def _slot(match: re.Match[str]) -> str:
    name = match[1]
    value = r"tomorrow|in \d+ days|on \S+" if name == "date" else ".+?"
    if "prefix" in PARAMETERS[name]:
        value = r"[A-Z]+-\d+"
    return f"(?P<{name}>{value})"


TOOLS = {
    name: ShopTool(name, kind == "writes", **fields)
    for kind in ("reads", "writes")
    for name, fields in _CATALOGUE[kind].items()
}
HAND_OVER = TOOLS["transfer_to_human"]
DEFINITIONS = [tool.definition.json for tool in TOOLS.values()]


class ShopError(Exception):
    pass


def run_tool(name: str, arguments: dict[str, Any], known_ids: set[str], rng: random.Random) -> dict[str, Any]:
    """What the shop's backend answers. Like a real one, it rejects some wrong calls and carries out the others."""
    if name not in TOOLS:
        raise ShopError("no such tool")
    if problems := violations(TOOLS[name].definition, arguments):
        raise ShopError(f"invalid request: {problems[0].reason}")
    for parameter, value in arguments.items():
        if "prefix" in PARAMETERS[parameter] and value not in known_ids:
            raise ShopError(f"{parameter} {value} not found")
    if rng.random() < _OUTAGE_RATE:
        raise ShopError("503 service unavailable")
    if TOOLS[name].writes:
        return {**arguments, "status": "done", "reference": f"REF-{rng.randrange(1000, 9999)}"}
    return {**arguments, "status": rng.choice(["available", "in progress", "up to date"])}
