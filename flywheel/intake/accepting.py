"""Taking one decoded request into the spool: consent, limits, and the counts that the SDK sends along."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from flywheel.errors import UnavailableError
from flywheel.intake.links import links_of_refused
from flywheel.intake.parcels import MAX_BYTES, Contents, Parcel, joint_consent, links_to, seal
from flywheel.intake.spool import Spool
from flywheel.keys import Key
from flywheel.sdk.counts import COUNTS_SPAN
from flywheel.spans.identity import identity_of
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
    sdk_counts: Mapping[tuple[str, str], int] | None = None,
) -> Receipt:
    """When this returns, the request is on disk. If it raises, none of it is."""
    key, settings = workspace.key, workspace.settings.intake
    request = Contents([span for span in request.spans if span.name != COUNTS_SPAN], request.logs)
    counts = Counter(spans_received=len(request.spans), logs_received=len(request.logs))
    parcels: list[tuple[Parcel, int]] = []
    for trace_id, contents in _by_trace(request):
        if not trace_id and not identity_of(contents.logs[0]).conversation_id:
            counts["logs_without_trace"] += len(contents.logs)
            continue
        if from_file:
            contents.unsampled.add(trace_id)
        parcel = _parcel(key, trace_id, contents)
        if parcel.consent is False:
            counts["spans_without_consent"] += len(contents.spans)
        parcels.append((parcel, len(contents.records)))

    with spool.transaction():
        # A file's sender cannot come back later, and the same command empties the spool of it again.
        if not from_file and not spool.make_room(settings.spool_megabytes * 2**20):
            raise UnavailableError("the spool is full. Run `flywheel ingest`, or raise intake.spool_megabytes.")
        for parcel, records in parcels:
            spans, size = spool.waiting_of_trace(parcel.trace) if parcel.trace else (0, 0)
            fits = spans + parcel.spans <= settings.max_spans_per_trace and size + parcel.size <= MAX_BYTES
            if fits or parcel.consent is False:
                spool.add(parcel, "waiting", from_file=from_file)
            else:
                counts["records_over_limit"] += records
        spool.count(counts)
        spool.note_sdk_counts(sdk_counts or {})

    rejected = counts["records_over_limit"]
    problem = (
        f"a trace is over the limit of {settings.max_spans_per_trace:,} spans or {MAX_BYTES // 2**20} MB. "
        "Start a new trace for each turn, or raise intake.max_spans_per_trace."
    )
    return Receipt(
        len(request.records) - rejected, rejected, counts["spans_without_consent"], problem if rejected else ""
    )


def _by_trace(request: Contents) -> list[tuple[str, Contents]]:
    """Logs outside any trace are parted by conversation, so that one person's can be erased alone."""
    parts: dict[tuple[str, str | None], Contents] = defaultdict(Contents)
    for span in request.spans:
        parts[span.trace_id, None].spans.append(span)
    for log in request.logs:
        parts[log.trace_id, None if log.trace_id else identity_of(log).conversation_id].logs.append(log)
    return [(trace_id, contents) for (trace_id, _), contents in parts.items()]


def _parcel(key: Key, trace_id: str, contents: Contents) -> Parcel:
    conversations, users, answers = zip(*map(identity_of, contents.records), strict=True)
    links = links_to(key, trace=[trace_id], conversation=conversations, user=users)
    consent = joint_consent(answers)
    if consent is False:
        # Only the links are kept, which stop the rest of the conversation, whether it came before or comes later.
        links |= links_of_refused(key, contents)
        if not any(conversations):
            links |= links_to(key, conversation=[trace_id])
        contents = Contents()
    return seal(key, contents, links, consent, trace_id and key.pseudonym("trace", trace_id))
