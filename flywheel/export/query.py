"""`flywheel sql`: one query that can read the views and do nothing else."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.progress import say
from flywheel.export.views import opened_views
from flywheel.store.damage import damage_shown_by
from flywheel.store.views import VIEWS, run_select
from flywheel.workspace import Workspace

Row = tuple[Any, ...]

_NOT_THE_RATE = (
    "Review seeks out faults, so a share of the labelled steps is not the error rate. `flywheel report` gives that."
)


@contextmanager
def querying(workspace: Workspace, query: str) -> Iterator[tuple[list[str], Iterator[Row]]]:
    """The columns' names, and the rows as they come."""
    with opened_views(workspace) as connection:
        try:
            cursor = run_select(connection, query)
            if re.search(r"\bverdict\b", query, re.I) and re.search(r"\b(avg|mean|sum|count\w*)\s*\(", query, re.I):
                say(_NOT_THE_RATE)
            batches = iter(lambda: cursor.fetchmany(2048), [])
            yield [column[0] for column in cursor.description], (row for batch in batches for row in batch)
        except duckdb.PermissionException:
            raise FlywheelError("a query can read only the views, and no file. See `flywheel sql --help`.") from None
        except duckdb.Error as error:
            if damage_shown_by(error):
                raise
            # It can quote only the query and what the query may read, which is scrubbed but still untrusted.
            words = "\n".join(printable(line[:300]) for line in str(error).splitlines()[:12])
            hint = f"\nThe views are {', '.join(VIEWS)}." if isinstance(error, duckdb.CatalogException) else ""
            raise FlywheelError(words + hint) from None
