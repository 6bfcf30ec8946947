"""The ways in: files that a user brings, another tool's server, and the spool that the receiver fills."""

import re
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from flywheel.core.errors import describe_safely
from flywheel.core.files import Refuse, json_records
from flywheel.core.plugins import load_named
from flywheel.core.progress import progress, say
from flywheel.core.rows import row_records
from flywheel.core.table_files import is_table, table_records
from flywheel.intake.accepting import accept
from flywheel.intake.bookmarks import Bookmark
from flywheel.intake.chunks import Contents
from flywheel.intake.counts import IngestCounts
from flywheel.intake.drain import Drain
from flywheel.intake.history import History
from flywheel.intake.protobuf_files import is_protobuf_file, protobuf_requests
from flywheel.intake.row_consent import Objection, answer_of_row
from flywheel.intake.row_store import RowStore
from flywheel.records import Step
from flywheel.spans.chat_rows import steps_of_row
from flywheel.spans.history import HistoryServer
from flywheel.spans.otlp_json import is_otlp, logs_from_json, spans_from_json
from flywheel.spans.rejects import Rejects
from flywheel.store.spool import Spool
from flywheel.workspace import Workspace

_SPANS_PER_ROUND = 5000  # of a server's, between two bookmarks
_DATA_FILE = re.compile(r"[^._].*\.(jsonl?|ndjson|csv|tsv|parquet|pb)(\.gz)?", re.IGNORECASE)
_COLUMNS = ("id", "run_id", "span_id", "context.span_id", "messages")


def ingest_files(
    workspace: Workspace,
    sources: Iterable[object],
    on_refusal: Refuse = say,
    *,
    feedback: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> IngestCounts:
    """Scrub and store OTLP requests, chat rows and other tools' exports, from paths or memory, unsampled."""
    with workspace.open_spool() as spool:
        intake = _Intake(workspace, spool, on_refusal, feedback, labels)
        records = (
            record for number, source in enumerate(sources, start=1) for record in _read(number, source, intake.refuse)
        )
        for place, record in progress("Reading", "records", records):
            intake.add(place, record)
        intake.store()
    intake.history.tell_of_annotations()
    return intake.counts


def ingest_server(
    workspace: Workspace,
    name: str,
    url: str,
    project: str | None = None,
    *,
    again: bool = False,
    on_refusal: Refuse = say,
    feedback: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> IngestCounts:
    """The same from another tool's server, going on after what was stored from it before."""
    read_pages: HistoryServer = load_named("history_servers", name)
    # A read that asks for other annotations has not been done before.
    bookmark = Bookmark(workspace, name, url.rstrip("/"), project, str(sorted(feedback)), str(sorted(labels)))
    pages = read_pages(url, project, None if again else bookmark.read())
    with workspace.open_spool() as spool, progress("Reading", "records") as bar:
        intake = _Intake(workspace, spool, on_refusal, feedback, labels)
        while True:
            count, reached = 0, None
            for page in pages:
                for number, record in enumerate(page.records, start=bar.n + 1):
                    intake.add(f"{name}, record {number}", record)
                bar.update(len(page.records))
                count, reached = count + len(page.records), page.bookmark
                if count >= _SPANS_PER_ROUND:
                    break
            if reached is None:
                break
            intake.store()
            bookmark.write(reached)
    if bar.n:
        intake.history.tell_of_annotations()
    return intake.counts


def drain_spool(workspace: Workspace, *, only_idle: bool, retry: bool = False) -> IngestCounts:
    """Scrub and store what waits in the spool, and with `retry` what was set aside."""
    counts = IngestCounts()
    with workspace.open_spool() as spool:
        if retry:
            with spool.transaction():
                spool.retry()
        Drain(workspace, spool, counts).run(only_idle=only_idle)
    return counts


class _Intake:
    def __init__(
        self, workspace: Workspace, spool: Spool, on_refusal: Refuse, feedback: Sequence[str], labels: Sequence[str]
    ) -> None:
        self._workspace, self._spool, self._on_refusal = workspace, spool, on_refusal
        self.counts = IngestCounts()
        self.history = History(self._accept, self.counts, self.refuse, feedback, labels)
        self._rows = RowStore(workspace, spool, self.counts, self.refuse)

    def refuse(self, problem: str) -> None:
        self.counts.refused += 1
        self._on_refusal(problem)

    def add(self, place: str, value: Any) -> None:
        if not isinstance(value, Contents) and not is_otlp(value) and self.history.add(place, value):
            return
        record = value if isinstance(value, Contents) else _decoded(place, value, self.refuse)
        if isinstance(record, Contents):
            self._accept(place, record)
        elif isinstance(record, Objection):
            self._rows.add_objection(place, record)
        elif record:
            self._rows.add(place, *record)

    def _accept(self, place: str, contents: Contents) -> None:
        # The spool joins spans across files without holding them in memory.
        receipt = accept(self._workspace, self._spool, contents, from_file=True)
        self.counts.spans_without_consent += receipt.without_consent
        if receipt.rejected:
            self.refuse(f"{place}: {receipt.problem}")

    def store(self) -> None:
        self.history.finish_spans()
        self._rows.flush()
        Drain(self._workspace, self._spool, self.counts).run(only_files=True)
        self.history.finish_labels(self._workspace)


def _read(number: int, source: object, refuse: Refuse) -> Iterator[tuple[str, Any]]:
    if not isinstance(source, str | PathLike):
        yield from row_records(number, source, refuse)
        return
    paths = _files_below(Path(source)) if Path(source).is_dir() else [Path(source)]
    if not paths:
        refuse(f"{source}: holds no JSON, CSV, Parquet or .pb file. Check the path.")
    for path in paths:
        if path.is_file() and not path.stat().st_size:
            say(f"{path} is empty.")
        elif is_table(path):
            yield from table_records(path, refuse, *_COLUMNS)
        else:
            yield from (protobuf_requests if is_protobuf_file(path) else json_records)(path, refuse)


def _files_below(folder: Path) -> list[Path]:
    """Without what is hidden, such as a workspace, and the manifests in which Langfuse lists the others."""
    found = (path for path in folder.rglob("*") if path.is_file() and _DATA_FILE.fullmatch(path.name))
    visible = (path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return sorted(path for path in visible if path.parent.name != "manifests")


def _decoded(place: str, value: Any, refuse: Refuse) -> Contents | Objection | tuple[list[Step], bool] | None:
    try:
        if is_otlp(value):
            rejects = Rejects()
            contents = Contents(spans_from_json(value, rejects), logs_from_json(value, rejects))
            if rejects.count:
                refuse(f"{place}: {rejects}")
            return contents
        answer = answer_of_row(value)
        return answer if isinstance(answer, Objection) else (steps_of_row(value, place), answer)
    except Exception as error:  # a connector may be a third party's, and one record must not stop the rest
        problem = describe_safely(error)
        refuse(problem if problem.startswith(place) else f"{place}: {problem}")
        return None
