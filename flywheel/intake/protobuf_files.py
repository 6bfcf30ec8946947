"""OTLP files in protobuf: one request's body, or the length-prefixed requests of the Collector's file exporter."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_RECORD_CHARACTERS, Refuse, open_bytes, refusing_unreadable
from flywheel.intake.chunks import Contents
from flywheel.spans.otlp_protobuf import logs_from_protobuf, spans_from_protobuf
from flywheel.spans.rejects import Rejects

_SUFFIXES = (".pb", ".binpb", ".protobuf", ".proto", ".bin")
_FIRST_FIELD = b"\n"  # starts every request, and as the first byte of a length it would be over the limit


def is_protobuf_file(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def protobuf_requests(path: Path, refuse: Refuse) -> Iterator[tuple[str, Contents]]:
    for place, body in _bodies(path, refuse):
        try:
            contents, rejects = _decode(body)
            yield place, contents
            if rejects.count:
                refuse(f"{place}: {rejects}")
        except FlywheelError as error:
            refuse(f"{place}: {error}")


def _bodies(path: Path, refuse: Refuse) -> Iterator[tuple[str, bytes]]:
    too_large = f"not OTLP protobuf, or over the limit of {MAX_RECORD_CHARACTERS:,} bytes. Write smaller requests."
    with refusing_unreadable(path, refuse), open_bytes(path) as file:
        head = file.read(4)
        if head.startswith(_FIRST_FIELD):
            body = head + file.read(MAX_RECORD_CHARACTERS)
            if len(body) > MAX_RECORD_CHARACTERS:
                refuse(f"{path}: {too_large}")
            else:
                yield str(path), body
            return
        for number in itertools.count(1):
            place, length = f"{path}, request {number}", int.from_bytes(head)
            if not head:
                return
            if not 0 < length <= MAX_RECORD_CHARACTERS:
                refuse(f"{place}: {too_large}")
                return
            if len(body := file.read(length)) < length:
                refuse(f"{place}: the file is cut short. Copy it again.")
                return
            yield place, body
            head = file.read(4)


def _decode(body: bytes) -> tuple[Contents, Rejects]:
    """A body does not name its signal, but no log record is a valid span."""
    try:
        return Contents(spans=spans_from_protobuf(body, rejects := Rejects())), rejects
    except FlywheelError as not_spans:
        try:
            logs = logs_from_protobuf(body, rejects := Rejects())
        except FlywheelError:
            raise not_spans from None
        if not any(log.time_ns or log.trace_id for log in logs):
            raise
        return Contents(logs=logs), rejects
