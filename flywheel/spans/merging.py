"""Two copies of one span, as when Flywheel's SDK and another exporter both send it, made into one."""

from dataclasses import replace
from typing import Any

from flywheel.core.attributes import CONVERSATION_PROBABILITY, PROBABILITY, SAMPLED_BY_SDK
from flywheel.spans.folding import folded, pool_of, unfolded
from flywheel.spans.records import Attributes, LogRecord, Span

# Takes the place of the SDK's probability on a span that also came from an exporter which the SDK does not sample for.
LEAST_PROBABILITY = "flywheel.sampling.least_probability"


def awaits_sdk(span: Span) -> bool:
    """The SDK decides on this span, and has not sent it. It may have been sampled out, or lack consent."""
    return SAMPLED_BY_SDK in span.attributes and PROBABILITY not in span.attributes


def merge_spans(first: Span, second: Span) -> Span:
    """Nothing that either copy says is lost. Where they disagree the SDK's counts, and otherwise the first."""
    if first == second:
        return first
    if first.bulk != second.bulk:
        return folded(merge_spans(unfolded(first), unfolded(second)), pool_of(first, second))
    base, other = sorted((first, second), key=lambda copy: (awaits_sdk(copy), not _has_sdk_ids(copy)))
    attributes = other.attributes | base.attributes
    for key, value in other.attributes.items():
        if _is_cut_from(attributes[key], value):
            attributes[key] = value
    if not awaits_sdk(base):
        attributes.pop(SAMPLED_BY_SDK, None)
    if not awaits_sdk(other) and (PROBABILITY in base.attributes) != (PROBABILITY in other.attributes):
        attributes[LEAST_PROBABILITY] = attributes.pop(PROBABILITY)
        attributes.pop(CONVERSATION_PROBABILITY, None)
    return replace(
        base,
        attributes=attributes,
        events=max(base.events, other.events, key=len),
        trace_state=base.trace_state or other.trace_state,
        resource=other.resource | base.resource,
    )


def own_attributes(log: LogRecord) -> Attributes:
    """Without those that only the SDK's copy has."""
    return {key: value for key, value in log.attributes.items() if not key.startswith("flywheel.")}


def _has_sdk_ids(span: Span) -> bool:
    return PROBABILITY in span.attributes or LEAST_PROBABILITY in span.attributes


def _is_cut_from(value: Any, longer: Any) -> bool:
    return isinstance(value, str) and isinstance(longer, str) and longer.startswith(value)
