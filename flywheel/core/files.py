"""Reading the JSON files that users bring, and writing ours so that a crash leaves no half file."""

import gzip
import io
import itertools
import json
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from flywheel.core.errors import FlywheelError

MAX_RECORD_CHARACTERS = 64 * 2**20
MAX_NESTING = 100

_LINES_SAMPLED = 100
_DECODER = json.JSONDecoder()
# A byte-order mark is left at the start of a line when files are joined.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")

Refuse = Callable[[str], None]


def stop_at_refusal(problem: str) -> None:
    raise FlywheelError(problem)


def open_bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")


def open_text(path: Path) -> IO[str]:
    # Bytes that are not UTF-8 become surrogates, so that one bad line does not take the others with it.
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="surrogateescape")


@contextmanager
def refusing_unreadable(path: Path, refuse: Refuse) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile):
        refuse(f"{path}: the gzip data is cut short or damaged. Copy the file again, or drop .gz from its name.")
    except OSError as error:
        refuse(f"{path}: {error.strerror}. Give the path of a readable file.")


def json_records(path: Path, refuse: Refuse = stop_at_refusal, limit: int | None = None) -> Iterator[tuple[str, Any]]:
    """Yield (place, value) from JSON lines, an array, or documents in any layout. Bad lines go to `refuse`."""
    with refusing_unreadable(path, refuse), open_text(path) as file:
        yield from _records(path, file, refuse, limit or MAX_RECORD_CHARACTERS)


def _records(path: Path, file: IO[str], refuse: Refuse, limit: int) -> Iterator[tuple[str, Any]]:
    lines = itertools.dropwhile(lambda numbered: not _NOT_SPACE.search(numbered[1]), _lines(file, limit))
    if (first := next(lines, None)) is None:
        return
    start, held = first[0], [first[1]]
    if "\0" in held[0]:
        refuse(f"{path}: not UTF-8 text. Save it as UTF-8, and end its name with .gz if it is gzipped.")
        return
    if _first_value_error(held[0]) == len(held[0]):
        # The first value goes on past its line: a document, or else a line that was cut short.
        size = len(held[0])
        while size <= limit and (following := next(lines, None)):
            held.append(following[1])
            size += len(held[-1])
        if _first_value_error(text := "".join(held)) is None or not _are_json_lines(held[1:_LINES_SAMPLED]):
            if size > limit:
                refuse(f"{path}: one document over the limit of {limit:,} characters. Use JSON lines.")
            else:
                yield from _parse(path, start, text, refuse)
            return
    for number, line in itertools.chain(enumerate(held, start), lines):
        if len(line) > limit:
            refuse(f"{path}, line {number}: over the limit of {limit:,} characters. Write one smaller record a line.")
        else:
            yield from _parse(path, number, line, refuse)


def _lines(file: IO[str], limit: int) -> Iterator[tuple[int, str]]:
    """Of a line over the limit, only its start."""
    for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), start=1):
        yield number, line
        while line and not line.endswith("\n"):
            line = file.readline(2**20)


def _first_value_error(text: str) -> int | None:
    """Where the decoder gives up on the first value in the text, or None if it reads that value."""
    start = _NOT_SPACE.search(text)
    try:
        _DECODER.raw_decode(text, start.start() if start else 0)
    except (ValueError, RecursionError) as error:
        return getattr(error, "pos", 0)
    return None


def _are_json_lines(lines: list[str]) -> bool:
    """Whether at least half are whole objects. A document's lines are parts of one, or end in a comma."""
    whole = [line.endswith("}") and _first_value_error(line) is None for line in filter(None, map(str.strip, lines))]
    return any(whole) and 2 * sum(whole) >= len(whole)


def _parse(path: Path, line: int, text: str, refuse: Refuse) -> Iterator[tuple[str, Any]]:
    """Values may follow one another, as `jq` prints them."""
    text, position = text.rstrip(), 0
    while start := _NOT_SPACE.search(text, position):
        line += text.count("\n", position, start.start())
        place = f"{path}, line {line}"
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            text[start.start() : position].encode()
            if position < len(text) and not isinstance(value, dict | list):
                raise json.JSONDecodeError("Extra data", text, position)
            if nesting_exceeds(value, MAX_NESTING):
                raise RecursionError
        except UnicodeEncodeError:
            refuse(f"{place}: not UTF-8 text. Save the file as UTF-8.")
        except json.JSONDecodeError as error:
            line += text.count("\n", start.start(), error.pos)
            place = f"{path}, line {line}, column {error.colno}"
            refuse(f"{place}: not valid JSON ({error.msg.lower()}). Mend or remove that line.")
        except ValueError:
            refuse(f"{place}: a number has too many digits. Write it as a string.")
        except RecursionError:
            refuse(f"{place}: nested deeper than the limit of {MAX_NESTING} levels. Flatten or remove that record.")
        else:
            if isinstance(value, list):
                yield from ((f"{place}, item {number}", item) for number, item in enumerate(value, start=1))
            else:
                yield place, value
            line += text.count("\n", start.start(), position)
            continue
        return


def nesting_exceeds(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            return False
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return bool(level)


def write_atomically(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file that only its owner can read, and sync it. With `replace=False` the first writer wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    part = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if replace:
            part.replace(path)
        else:
            path.hardlink_to(part)
    except FileExistsError:
        pass
    finally:
        part.unlink(missing_ok=True)
    sync_folder(path.parent)


def make_private(file: IO[str]) -> None:
    """Close an open file to other users, such as the one that a shell made for our output."""
    with suppress(io.UnsupportedOperation, PermissionError):
        if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode):
            os.fchmod(file.fileno(), mode & 0o700)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def cache_folder(name: str) -> Path:
    """Where to keep what can be rebuilt and holds no trace text, such as models. All workspaces share it."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flywheel")
    return Path(os.environ.get("FLYWHEEL_CACHE") or default, name)
