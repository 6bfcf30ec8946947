"""Which answers were pulled, scrubbed or imported already, and the corrections that went back to review."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from flywheel.store.database import Connection, delete_rows, dict_rows, from_column, given, insert_rows, to_column
from flywheel.store.labels import Role

_LATER_ATTEMPT = r"/\w{8}$"


class AnswerKey(NamedTuple):
    step_id: str
    author: str
    role: Role


def pulled_digests(connection: Connection) -> dict[AnswerKey, str]:
    rows = connection.execute("SELECT step_id, author, role, digest FROM pulled_answers").fetchall()
    return {AnswerKey(*key): digest for *key, digest in rows}


def replace_pulled_digests(connection: Connection, digests: Mapping[AnswerKey, str]) -> None:
    connection.execute("DELETE FROM pulled_answers")
    insert_rows(connection, "pulled_answers", [key._asdict() | {"digest": digest} for key, digest in digests.items()])


def authors_by_account(connection: Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT account, author FROM annotators").fetchall())


def set_annotators(connection: Connection, authors: Mapping[str, str]) -> None:
    delete_rows(connection, "annotators", "account", authors)
    insert_rows(connection, "annotators", [{"account": account, "author": name} for account, name in authors.items()])


def rename_authors(connection: Connection, authors: Mapping[tuple[str, str], str]) -> None:
    """Give imported answers to the person who gave them. The keys are a step id and the author stored there."""
    steps, formers = [key[0] for key in authors], [key[1] for key in authors]
    with given(connection, "renamed", step=steps, former=formers, named=list(authors.values())):
        # An answer that was pulled from the review tool is a namesake's.
        change = """SET author = named FROM renamed WHERE step_id = step AND author = former
                    AND (step, former) NOT IN (SELECT (p.step_id, p.author) FROM pulled_answers p)"""
        connection.execute(f"UPDATE labels {change} AND source = 'person' AND role = 'vote'")
        connection.execute(f"UPDATE imported_answers {change}")
        connection.execute(f"UPDATE returned_corrections {change}")


def scrubbed_digests(connection: Connection) -> set[tuple[str, str]]:
    return set(connection.execute("SELECT step_id, digest FROM scrubbed_answers").fetchall())


def replace_scrubbed_digests(
    connection: Connection, step_ids: Sequence[str], digests: Iterable[tuple[str, str]]
) -> None:
    delete_rows(connection, "scrubbed_answers", "step_id", step_ids)
    insert_rows(connection, "scrubbed_answers", [{"step_id": step_id, "digest": digest} for step_id, digest in digests])


def imported_times(connection: Connection) -> dict[tuple[str, str | None], datetime | None]:
    """When each imported answer was given, by step id and author."""
    rows = connection.execute("SELECT step_id, author, max(answered_at) FROM imported_answers GROUP BY ALL").fetchall()
    return {(step_id, author): from_column(time) for step_id, author, time in rows}


def set_imported_times(connection: Connection, times: Mapping[tuple[str, str | None], datetime]) -> None:
    with given(connection, "dated", step_id=[key[0] for key in times], author=[key[1] for key in times]):
        connection.execute(
            "DELETE FROM imported_answers WHERE (step_id, author) IN (SELECT (step_id, author) FROM dated)"
        )
    rows = [{"step_id": key[0], "author": key[1], "answered_at": to_column(time)} for key, time in times.items()]
    insert_rows(connection, "imported_answers", rows)


def returned_corrections(connection: Connection, step_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """By the key of their task."""
    with given(connection, "wanted", step_id=list(step_ids)):
        rows = dict_rows(connection, "FROM returned_corrections WHERE step_id IN (FROM wanted)")
    return {row["key"]: row for row in rows}


def attempt_key_of(key: str) -> str:
    """A mend that cannot be used either comes back under the first attempt's key, with "/" and a suffix."""
    return re.sub(_LATER_ATTEMPT, "", key)


def add_returned_corrections(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Keep the last attempt at each correction. A first attempt that comes again, in an edited answer, is not new."""
    held = {attempt_key_of(key): key for key in returned_corrections(connection, [row["step_id"] for row in rows])}
    new = {attempt_key_of(row["key"]): row for row in rows if row["key"] not in held}
    delete_rows(connection, "returned_corrections", "key", [held[key] for key in new if key in held])
    insert_rows(connection, "returned_corrections", list(new.values()))
