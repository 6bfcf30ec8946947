"""What stands in the spool for a span that may not be kept: its ids and its place in the trace, with no text."""

from dataclasses import replace

from flywheel.core.attributes import CONSENT, REFUSAL_SPAN, SAMPLED_BY_SDK
from flywheel.core.identity import as_consent, identity_of
from flywheel.spans.owners import ids_in
from flywheel.spans.records import LogRecord, Span
from flywheel.store.refusals import Standing

# No sender can set it, since every span that arrives under a stub's name is made anew.
_STANDING = "flywheel.refusal.standing"


def objection_in(record: Span | LogRecord, *, is_trusted: bool) -> Standing | None:
    """Of a record as it was sent."""
    value = record.attributes.get(CONSENT, record.resource.get(CONSENT))
    is_refusal = isinstance(record, Span) and is_stub(record)
    if not is_refusal and (value in (None, "") or as_consent(value)):
        return None
    if as_consent(value) is not False:
        return Standing.DOUBTFUL
    return Standing.CONFIRMED if is_trusted else Standing.ANONYMOUS


def place_of(record: Span | LogRecord) -> str:
    """A log record goes with its span, or outside any with its conversation."""
    return record.span_id or f"-{identity_of(record).conversation_id}"


def outline(record: Span | LogRecord) -> Span:
    return Span(
        trace_id=record.trace_id,
        span_id=place_of(record),
        parent_id=record.parent_id if isinstance(record, Span) else "unknown",
        attributes=ids_in(record.resource) | ids_in(record.attributes),
    )


def stub_of(record: Span | LogRecord, standing: Standing | None) -> Span:
    """With a standing if the record itself objects."""
    stub = replace(outline(record), name=REFUSAL_SPAN)
    if standing:
        stub.attributes[_STANDING] = int(standing)
    return stub


def awaiting_stub_of(span: Span) -> Span:
    stub = outline(span)
    stub.attributes[SAMPLED_BY_SDK] = True
    return stub


def is_stub(span: Span) -> bool:
    return span.name == REFUSAL_SPAN


def standing_of(span: Span) -> Standing | None:
    return Standing(span.attributes[_STANDING]) if is_stub(span) and _STANDING in span.attributes else None


def merge_with_stub(first: Span, second: Span) -> Span:
    """A refusal holds for every copy of its span."""
    stub = stub_of(first, max(filter(None, map(standing_of, (first, second))), default=None))
    stub.attributes = outline(second).attributes | stub.attributes
    stub.parent_id = second.parent_id if first.parent_id == "unknown" else first.parent_id
    return stub
