"""The two ways in: files that a user brings, and the spool that the receiver fills."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from flywheel.core.errors import describe_safely
from flywheel.core.files import Refuse, json_records
from flywheel.core.progress import progress, say
from flywheel.core.rows import row_records
from flywheel.intake.accepting import accept
from flywheel.intake.chunks import Contents
from flywheel.intake.counts import IngestCounts
from flywheel.intake.drain import Drain
from flywheel.intake.protobuf_files import is_protobuf_file, protobuf_requests
from flywheel.intake.row_consent import Objection, answer_of_row
from flywheel.intake.row_store import RowStore
from flywheel.records import Step
from flywheel.spans.chat_rows import steps_of_row
from flywheel.spans.otlp_json import is_otlp, logs_from_json, spans_from_json
from flywheel.spans.rejects import Rejects
from flywheel.workspace import Workspace


def ingest_files(workspace: Workspace, sources: Iterable[object], on_refusal: Refuse = say) -> IngestCounts:
    """Scrub and store OTLP requests and chat rows, from paths or memory, unsampled. What is refused is told."""
    counts = IngestCounts()

    def refuse(problem: str) -> None:
        counts.refused += 1
        on_refusal(problem)

    records = (record for number, source in enumerate(sources, start=1) for record in _read(number, source, refuse))
    with workspace.open_spool() as spool:
        rows = RowStore(workspace, spool, counts, refuse)
        for place, record in progress("Reading", "records", records):
            if isinstance(record, Contents):
                # The spool joins spans across files without holding them in memory.
                receipt = accept(workspace, spool, record, from_file=True)
                counts.spans_without_consent += receipt.without_consent
                if receipt.rejected:
                    refuse(f"{place}: {receipt.problem}")
            elif isinstance(record, Objection):
                rows.add_objection(place, record)
            else:
                rows.add(place, *record)
        rows.flush()
        Drain(workspace, spool, counts).run(only_files=True)
    return counts


def drain_spool(workspace: Workspace, *, only_idle: bool, retry: bool = False) -> IngestCounts:
    """Scrub and store what waits in the spool, and with `retry` what was set aside."""
    counts = IngestCounts()
    with workspace.open_spool() as spool:
        if retry:
            with spool.transaction():
                spool.retry()
        Drain(workspace, spool, counts).run(only_idle=only_idle)
    return counts


def _read(
    number: int, source: object, refuse: Refuse
) -> Iterator[tuple[str, Contents | Objection | tuple[list[Step], bool]]]:
    if isinstance(source, str | PathLike):
        path = Path(source)
        if path.is_file() and not path.stat().st_size:
            say(f"{path} is empty.")
        if is_protobuf_file(path):
            yield from protobuf_requests(path, refuse)
            return
        records = json_records(path, refuse)
    else:
        records = row_records(number, source, refuse)
    for place, value in records:
        try:
            if is_otlp(value):
                rejects = Rejects()
                yield place, Contents(spans_from_json(value, rejects), logs_from_json(value, rejects))
                if rejects.count:
                    refuse(f"{place}: {rejects}")
            elif isinstance(answer := answer_of_row(value), Objection):
                yield place, answer
            else:
                yield place, (steps_of_row(value, place), answer)
        except Exception as error:  # a connector may be a third party's, and one record must not stop the rest
            problem = describe_safely(error)
            refuse(problem if problem.startswith(place) else f"{place}: {problem}")
