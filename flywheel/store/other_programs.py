"""Waiting for a DuckDB client that has opened the store's file itself."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import duckdb

from flywheel.core.activity import waiting_for
from flywheel.core.errors import UnavailableError
from flywheel.core.escaping import printable

Opened = TypeVar("Opened")

_POLL_SECONDS = 0.2
_OTHER_WAYS = "`flywheel sql`, `flywheel export parquet` and flywheel.to_arrow() read it without holding anyone up"


@contextmanager
def once_free(store: Path, opening: Callable[[], AbstractContextManager[Opened]]) -> Iterator[Opened]:
    """Between tries, every lock that `opening` takes is free, so those whom the client lets in carry on."""
    with ExitStack() as held:
        with ExitStack() as wait:
            client = ""
            while True:
                try:
                    opened = held.enter_context(opening())
                    break
                except duckdb.ConnectionException:
                    raise UnavailableError(
                        f"this program has opened {store} with DuckDB itself. Close that connection. {_OTHER_WAYS}."
                    ) from None
                except duckdb.IOException as error:
                    if "Conflicting lock" not in str(error):
                        raise
                    if not client:
                        client = _client_in(str(error))
                        wait.enter_context(waiting_for(partial(_describe_wait, client, store)))
                time.sleep(_POLL_SECONDS)
        yield opened


def _describe_wait(client: str, store: Path) -> str:
    return f"{client} to close {store}. {_OTHER_WAYS}"


def _client_in(message: str) -> str:
    """DuckDB cannot name one in another container."""
    found = re.search(r"held in (?:(.*?) \()?PID ([1-9]\d*)", message)
    if not found:
        return "another program"
    return f"{printable(Path(found[1]).name) if found[1] else 'another program'} (process {found[2]})"
