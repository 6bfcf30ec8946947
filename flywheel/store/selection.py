"""The steps that a page's filters select, for queries that go to the steps themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flywheel.store.database import Connection, to_column
from flywheel.store.summaries import DIMENSIONS, NONE


@dataclass(frozen=True, slots=True)
class Selection:
    since: datetime
    until: datetime
    names: Mapping[str, str | None]  # of a tool, and of each of DIMENSIONS

    def rows(self, connection: Connection, query: str, **parameters: Any) -> list[Any]:
        """The rows of a query that reads these steps as the table `selected`."""
        conditions = ["time BETWEEN $since AND $until"]
        parameters |= {"since": to_column(self.since), "until": to_column(self.until)}
        for column in DIMENSIONS:
            if name := self.names.get(column):
                conditions.append(f"{named(column)} = ${column}")
                parameters[column] = name
        if tool := self.names.get("tool"):
            conditions.append(f"list_contains(if(tool_names = [], ['{NONE}'], tool_names), $tool)")
            parameters["tool"] = tool
        selected = f"WITH selected AS NOT MATERIALIZED (FROM steps WHERE {' AND '.join(conditions)})"
        return connection.execute(f"{selected} FROM ({query})", parameters).fetchall()


def named(column: str) -> str:
    """SQL for a dimension's value as the pages name it."""
    return f"coalesce(nullif({column}, ''), '{NONE}')"
