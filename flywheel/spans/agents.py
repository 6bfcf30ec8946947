"""Which agent a span says is at work. The spans beneath it belong to that agent, until one names another."""

from typing import Any

from flywheel.core.attributes import AGENT
from flywheel.core.identity import first_id
from flywheel.core.json_text import parse
from flywheel.core.json_values import as_dict, as_name
from flywheel.spans.records import Attributes, Span

# In order of precedence.
AGENT_KEYS = (
    AGENT,
    "gen_ai.agent.name",
    "agent.name",
    "traceloop.association.properties.lc_agent_name",
    "ai.telemetry.functionId",
)


def agent_named_by(span: Span) -> str | None:
    attributes = span.attributes
    return first_id(attributes, AGENT_KEYS) or _in_graph(attributes) or _of_agent_span(span)


def only_marks_hand_off(span: Span) -> bool:
    """OpenInference gives the OpenAI Agents SDK's hand-off a tool's span, though no tool has that name."""
    return (
        span.name.partition(" ")[0] == "handoff"
        and "tool.name" not in span.attributes
        and "openinference" in span.scope
    )


def _of_agent_span(span: Span) -> str | None:
    """On a span of another kind, these attributes name a task, a tool or a chain."""
    attributes = span.attributes
    if attributes.get("openinference.span.kind") == "AGENT":
        return first_id(attributes, ("graph.node.name", "graph.node.id"))
    if attributes.get("traceloop.span.kind") == "agent":
        return first_id(attributes, ("traceloop.entity.name",))
    if attributes.get("langfuse.observation.type") == "agent":
        return span.name or None
    if attributes.get("gen_ai.operation.name") == "invoke_agent" or "logfire.msg" in attributes:
        return first_id(attributes, ("agent_name",))  # Pydantic AI's, from before the conventions had a name
    return None


def _in_graph(attributes: Attributes) -> str | None:
    """LangChain names the agents that it makes. In LangGraph, an agent is a graph that is a node of another."""
    text = attributes.get("metadata")
    metadata = as_dict(parse(text)) if isinstance(text, str) and ("lc_agent" in text or "langgraph" in text) else {}
    place = metadata.get("langgraph_checkpoint_ns") or attributes.get(
        "traceloop.association.properties.langgraph_checkpoint_ns"
    )
    return as_name(metadata.get("lc_agent_name")) or _enclosing_node(place)


def _enclosing_node(place: Any) -> str | None:
    """`billing` of `billing:ID|model:ID`. A graph that a tool runs lies in the node `tools`, which is no agent."""
    nodes = [node.partition(":")[0] for node in as_name(place).split("|")[:-1]]
    return next((node for node in reversed(nodes) if node != "tools" and not node.isdecimal()), None)
