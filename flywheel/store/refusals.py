"""Refusals of consent, and the stored steps that they cover."""

from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import NamedTuple

from flywheel.core.clock import now
from flywheel.store.database import Connection, insert_rows, rows_for, scalar, to_column


class Standing(IntEnum):
    """Each withholds what comes. They differ in what happens to stored steps."""

    DOUBTFUL = 1  # an answer that is not understood, or that may be somebody else's: they stay
    ANONYMOUS = 2  # anyone could have sent it: they stay until the owner says otherwise
    CONFIRMED = 3  # they are erased


class Subject(NamedTuple):
    """What is refused. The migration describes the fields."""

    kind: str
    pseudonym: str
    person: str = ""  # the pseudonym of the user who refused, if known

    def is_anothers(self, user: str | None) -> bool:
        """Whether somebody other than this user refused. That withholds the user's turns, and never erases them."""
        return bool(user) and self.person not in ("", user)


Refusals = dict[Subject, Standing]

# A step that names no user is the refusing person's only if its conversation has no other.
_COVERED = """
WITH chosen AS (FROM refusals WHERE standing = ?),
reached AS (
    SELECT step_id, conversation_id, user_id, kind, person,
           count(DISTINCT coalesce(user_id, nullif(person, ''))) OVER whole AS users,
           bool_or(user_id != person AND person != '') OVER whole AS has_others
    FROM steps JOIN chosen ON kind IN ('conversation', 'unnamed') AND conversation_id = pseudonym
    WINDOW whole AS (PARTITION BY conversation_id, person))
SELECT step_id, conversation_id FROM steps WHERE step_id IN (SELECT pseudonym FROM chosen WHERE kind = 'step')
UNION SELECT step_id, conversation_id FROM reached
WHERE (kind = 'conversation' AND person = '') OR user_id = person OR (users <= 1 AND has_others IS NOT true)
"""


def raise_to(refusals: Refusals, subject: Subject, standing: Standing) -> None:
    refusals[subject] = max(standing, refusals.get(subject, standing))


def read_refusals(connection: Connection, pseudonyms: Collection[str]) -> Refusals:
    query = "SELECT kind, pseudonym, person, max(standing) FROM refusals SEMI JOIN wanted USING (pseudonym)"
    rows = rows_for(connection, f"{query} GROUP BY ALL", pseudonym=pseudonyms)
    return {Subject(*subject): Standing(standing) for *subject, standing in rows}


def has_refusals(connection: Connection) -> bool:
    return bool(scalar(connection, "SELECT EXISTS (FROM refusals)"))


def first_refused(connection: Connection, pseudonyms: Collection[str]) -> dict[str, float]:
    """When the store first held a refusal of each, in seconds since 1970."""
    query = "SELECT pseudonym, epoch(min(refused_at)) FROM refusals SEMI JOIN wanted USING (pseudonym) GROUP BY 1"
    return dict(rows_for(connection, query, pseudonym=pseudonyms))


def add_refusals(connection: Connection, refusals: Mapping[Subject, Standing]) -> None:
    """Rows are only added, and a subject's highest standing counts."""
    known, time = read_refusals(connection, {subject.pseudonym for subject in refusals}), to_column(now())
    rows = [
        {**subject._asdict(), "standing": int(standing), "refused_at": time}
        for subject, standing in refusals.items()
        if standing > known.get(subject, 0)
    ]
    insert_rows(connection, "refusals", rows)


def confirm_anonymous(connection: Connection) -> None:
    connection.execute(f"UPDATE refusals SET standing = {Standing.CONFIRMED} WHERE standing = {Standing.ANONYMOUS}")


def refused_steps(connection: Connection, standing: Standing) -> dict[str, str]:
    """The stored steps that refusals of this standing cover, each with its conversation."""
    return dict(connection.execute(_COVERED, [int(standing)]).fetchall())
