"""Taking one decoded request into the spool: consent, limits, and the counts that the SDK sends along."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from flywheel.access.keys import Key
from flywheel.core.errors import UnavailableError
from flywheel.core.identity import identity_of
from flywheel.intake.chunks import MAX_BYTES, Contents, merge, seal
from flywheel.intake.consent import conversation_subject, surely_covered
from flywheel.intake.links import links_and_consent, refusals_of_steps
from flywheel.intake.stubs import is_stub, objection_in, outline, place_of, standing_of, stub_of
from flywheel.sdk.counts import COUNTS_SPAN
from flywheel.settings.intake import IntakeSettings
from flywheel.spans.owners import owners_of
from flywheel.store.refusals import Refusals, Standing, raise_to
from flywheel.store.spool import Chunk, Link, Spool
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Receipt:
    accepted: int  # spans and logs, with those that consent ruled out
    rejected: int
    without_consent: int
    problem: str  # why some were rejected


def accept(
    workspace: Workspace,
    spool: Spool,
    request: Contents,
    *,
    from_file: bool = False,
    is_trusted: bool = False,
    sdk_counts: Mapping[tuple[str, str], int] | None = None,
    unreadable: int = 0,
) -> Receipt:
    """When this returns, the request is on disk. If it raises, none of it is.

    Only the refusals of a file or of a trusted sender may erase what is stored.
    """
    key, settings = workspace.key, workspace.settings.intake
    request = Contents([span for span in request.spans if span.name != COUNTS_SPAN], request.logs)
    counts = Counter(spans_received=len(request.spans), logs_received=len(request.logs), records_unreadable=unreadable)
    chunks: list[tuple[Chunk, int, Refusals, Contents]] = []
    for trace_id, contents in _by_trace(request):
        if not trace_id and not identity_of(contents.logs[0]).conversation_id:
            counts["logs_without_trace"] += len(contents.logs)
            continue
        if from_file:
            contents.unsampled.add(trace_id)
        records, refusals = len(contents.records), _without_refused_text(key, contents, is_trusted or from_file, counts)
        chunks.append((_chunk(key, trace_id, contents, refusals), records, refusals, contents))

    with spool.transaction():
        # A file's sender cannot come back later, and the same command empties the spool of it again.
        if not from_file and not spool.make_room(settings.spool_megabytes * 2**20):
            raise UnavailableError("the spool is full. Run `flywheel ingest`, or raise intake.spool_megabytes.")
        for chunk, records, refusals, contents in chunks:
            spool.add_refusals(refusals)
            spans, size = spool.waiting_of_trace(chunk.trace) if chunk.trace else (0, 0)
            room = MAX_BYTES - size if spans + chunk.spans <= settings.max_spans_per_trace else 0
            if spool.add(chunk, "waiting", from_file=from_file, room=room):
                continue
            if stubs := list(filter(is_stub, contents.spans)):  # a refusal is never over the limit
                spool.add(_chunk(key, stubs[0].trace_id, Contents(stubs), refusals), "waiting", from_file=from_file)
            counts["records_over_limit"] += len(contents.records) - len(stubs) if stubs else records
        spool.count(counts)
        spool.note_over_limit(counts["records_over_limit"])
        spool.note_sdk_counts(sdk_counts or {})

    rejected = counts["records_over_limit"]
    problem = over_limit(settings)
    return Receipt(
        len(request.records) - rejected, rejected, counts["spans_without_consent"], problem if rejected else ""
    )


def over_limit(settings: IntakeSettings) -> str:
    return (
        f"a trace is over the limit of {settings.max_spans_per_trace:,} spans or {MAX_BYTES // 2**20} MB "
        "of distinct text. Start a new trace for each turn, or raise intake.max_spans_per_trace."
    )


def _by_trace(request: Contents) -> list[tuple[str, Contents]]:
    """Logs outside any trace are parted by conversation, so that one person's can be erased alone."""
    parts: dict[tuple[str, str | None], Contents] = defaultdict(Contents)
    for span in request.spans:
        parts[span.trace_id, None].spans.append(span)
    for log in request.logs:
        parts[log.trace_id, None if log.trace_id else identity_of(log).conversation_id].logs.append(log)
    return [(trace_id, contents) for (trace_id, _), contents in parts.items()]


def _without_refused_text(key: Key, contents: Contents, is_trusted: bool, counts: Counter[str]) -> Refusals:
    """Put stubs in the place of what a refusal surely covers. The drain rules on the rest, with the whole trace."""
    objections = [
        (record, standing) for record in contents.records if (standing := objection_in(record, is_trusted=is_trusted))
    ]
    if not objections:
        return {}
    stubs = [stub_of(record, standing) for record, standing in objections]
    outlines = merge([Contents([*stubs, *map(outline, contents.records)])]).spans
    covered, owners = surely_covered(outlines), owners_of(outlines)
    refusals: Refusals = {}
    for record, standing in objections:
        counts["consent_not_understood"] += standing is Standing.DOUBTFUL
        if conversation := identity_of(record).conversation_id:
            raise_to(refusals, conversation_subject(key, conversation, owners[place_of(record)].user), standing)
    for standing in set(covered.values()):
        spans = [span for span in contents.spans if covered.get(span.span_id) is standing and not is_stub(span)]
        counts["spans_without_consent"] += len(spans)
        for subject in refusals_of_steps(key, Contents(spans, contents.logs)):
            raise_to(refusals, subject, standing)
    contents.spans = [span for span in contents.spans if span.span_id not in covered]
    contents.spans += [stub_of(span, standing_of(span)) for span in outlines if span.span_id in covered]
    contents.logs = [log for log in contents.logs if place_of(log) not in covered]
    return refusals


def _chunk(key: Key, trace_id: str, contents: Contents, refusals: Refusals) -> Chunk:
    links, consent = links_and_consent(key, contents.records)
    links |= {Link(subject.kind, subject.pseudonym) for subject in refusals}
    return seal(key, contents, links, consent, trace_id and key.pseudonym("trace", trace_id))
