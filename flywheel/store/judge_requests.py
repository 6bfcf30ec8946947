"""What the judge was asked, what that cost, and which conversations it has yet to read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from flywheel.core.clock import now
from flywheel.store.database import Connection, delete_rows, dict_rows, given, insert_rows, rows_for, scalar, to_column

# The version of a batch that was exported with no model in the settings starts with this.
UNNAMED = "batch/"
# Providers end a batch within a day. After this long its requests are taken to be lost, and a refused one is retried.
PENDING_TIME = timedelta(days=3)

# An unnamed batch may have been answered by any model, so it counts for each, and each counts for it.
_READ_STEPS = """
    SELECT unnest(step_ids) AS step_id FROM judge_requests
    WHERE (version = $version OR starts_with(version, $unnamed) OR starts_with($version, $unnamed))
      AND CASE WHEN state IN ('unreadable', 'cut') THEN NOT $again
               WHEN state IN ('exported', 'refused') THEN NOT $again AND asked_at > $since
               ELSE state = 'answered' END"""
_UNANSWERED = "FROM prelabels ANTI JOIN (FROM labels WHERE source = 'person') USING (step_id)"
_DOUBT = "p_error * (1 - p_error)"
_DRAWN = "SELECT conversation_id FROM judge_draws WHERE version = $version"


def _unread_steps(condition: str = "true") -> str:
    """Of the conversations that meet the condition."""
    return f"""SELECT step_id, conversation_id, time FROM (FROM steps WHERE {condition})
               ANTI JOIN ({_READ_STEPS} AND {condition}) USING (step_id) WHERE NOT list_has_any(gaps, $gaps)"""


def _pending_since() -> datetime | None:
    return to_column(now() - PENDING_TIME)


@dataclass(frozen=True, slots=True)
class Backlog:
    """The steps that one version of the judge has yet to read."""

    version: str
    blinding_gaps: Collection[str]  # a step with one of these is never judged
    again: bool  # only a readable answer counts as having read a step

    def size(self, connection: Connection) -> int:
        """In conversations."""
        query = f"SELECT count(DISTINCT conversation_id) FROM ({_unread_steps()})"
        return int(connection.execute(query, self._values()).fetchall()[0][0])

    def conversations(self, connection: Connection) -> list[str]:
        """This and the next three give the most doubtful first, then the newest."""
        return self._in_order(connection, "true")

    def undrawn(self, connection: Connection) -> list[str]:
        return self._in_order(connection, f"conversation_id NOT IN ({_DRAWN})")

    def picked(self, connection: Connection) -> list[str]:
        return self._in_order(connection, f"conversation_id IN ({_DRAWN} AND is_picked)")

    def passed_over(self, connection: Connection, depth: int) -> tuple[list[str], bool]:
        """Of those that their draw did not pick, the ones with any of the `depth` most doubtful steps. Is that all?"""
        condition = f"conversation_id IN ({_DRAWN} AND NOT is_picked)"
        query = f"""SELECT min(doubt), count(*) FROM (
                        SELECT {_DOUBT} AS doubt FROM ({_UNANSWERED}) ANTI JOIN ({_READ_STEPS}) USING (step_id)
                        ORDER BY doubt DESC LIMIT {depth})"""
        values = {name: value for name, value in self._values().items() if name != "gaps"}
        [(least, count)] = connection.execute(query, values).fetchall()
        if count < depth:
            return self._in_order(connection, condition), True
        doubtful = f"""SELECT conversation_id FROM steps SEMI JOIN (
                           FROM ({_UNANSWERED}) ANTI JOIN ({_READ_STEPS}) USING (step_id) WHERE {_DOUBT} >= $least
                       ) USING (step_id)"""
        condition += f" AND conversation_id IN ({doubtful})"
        return self._in_order(connection, condition, f"max({_DOUBT}) >= $least", least=least), False

    def _in_order(self, connection: Connection, condition: str, having: str = "true", **values: float) -> list[str]:
        query = f"""
            WITH chosen AS MATERIALIZED (SELECT DISTINCT conversation_id FROM steps WHERE {condition}),
            unread AS MATERIALIZED ({_unread_steps("conversation_id IN (FROM chosen)")})
            SELECT conversation_id FROM unread
            LEFT JOIN (FROM ({_UNANSWERED}) SEMI JOIN unread USING (step_id)) USING (step_id)
            GROUP BY 1 HAVING {having} ORDER BY max({_DOUBT}) DESC NULLS LAST, max(time) DESC, conversation_id"""
        return [name for (name,) in connection.execute(query, self._values() | values).fetchall()]

    def steps(self, connection: Connection, conversation_ids: Collection[str]) -> set[str]:
        query = f"SELECT step_id FROM ({_unread_steps('conversation_id IN (FROM wanted)')})"
        with given(connection, "wanted", conversation_id=list(conversation_ids)):
            return {step_id for (step_id,) in connection.execute(query, self._values()).fetchall()}

    def _values(self) -> dict[str, Any]:
        own = {"version": self.version, "gaps": list(map(str, self.blinding_gaps)), "again": self.again}
        return own | {"unnamed": UNNAMED, "since": _pending_since()}


def record_draw(connection: Connection, version: str, outcomes: Mapping[str, bool], probability: float) -> None:
    """`outcomes` says of each conversation whether it was picked. One that was erased meanwhile is left out."""
    query = """INSERT INTO judge_draws BY NAME SELECT *, ? AS version, ? AS probability
               FROM wanted SEMI JOIN steps USING (conversation_id)"""
    if outcomes:
        rows_for(connection, query, [version, probability], conversation_id=outcomes, is_picked=outcomes.values())


def revisions_of(connection: Connection, conversation_ids: Collection[str]) -> dict[str, int]:
    query = "SELECT conversation_id, max(revision) FROM steps SEMI JOIN wanted USING (conversation_id) GROUP BY 1"
    return dict(rows_for(connection, query, conversation_id=conversation_ids))


def add_requests(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """A request that is made again replaces its earlier row."""
    delete_rows(connection, "judge_requests", "request_id", [row["request_id"] for row in rows])
    insert_rows(connection, "judge_requests", [row | {"asked_at": to_column(now()), "dropped": 0} for row in rows])


def read_requests(connection: Connection, request_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    query = "SELECT request_id, r FROM judge_requests r SEMI JOIN wanted USING (request_id)"
    return dict(rows_for(connection, query, request_id=request_ids))


def settle_requests(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """Set each request's state, tokens and count of dropped findings."""
    query = """UPDATE judge_requests r SET state = w.state, input_tokens = w.input_tokens,
               output_tokens = w.output_tokens, dropped = w.dropped FROM wanted w WHERE r.request_id = w.request_id"""
    if rows:
        rows_for(connection, query, **{name: [row[name] for row in rows] for name in rows[0]})


def pending_requests(connection: Connection) -> set[str]:
    query = "SELECT request_id FROM judge_requests WHERE state = 'exported' AND asked_at > ?"
    return {request_id for (request_id,) in connection.execute(query, [_pending_since()]).fetchall()}


def usual_output_tokens(connection: Connection, version: str) -> int | None:
    """Nine in ten of this version's answers were no longer."""
    query = """SELECT quantile_disc(output_tokens, 0.9) FROM judge_requests
               WHERE version = ? AND state IN ('answered', 'unreadable', 'cut')"""
    tokens: int | None = scalar(connection, query, [version])
    return tokens


def has_answers(connection: Connection, version: str) -> bool:
    return usual_output_tokens(connection, version) is not None


def set_spending(connection: Connection, day: date, tokens: int, cost: float) -> None:
    connection.execute("DELETE FROM judge_spending WHERE day = ?", [day])
    connection.execute("INSERT INTO judge_spending VALUES (?, ?, ?)", [day, tokens, cost])


def spending_on(connection: Connection, day: date) -> tuple[int, float]:
    query = "SELECT coalesce(sum(tokens), 0), coalesce(sum(cost), 0) FROM judge_spending WHERE day = ?"
    [(tokens, cost)] = connection.execute(query, [day]).fetchall()
    return tokens, cost


def judge_counts(connection: Connection) -> dict[str, int]:
    query = """SELECT
        (SELECT count(DISTINCT conversation_id) FROM judgements) AS judged_conversations,
        count(*) FILTER (state = 'exported' AND asked_at > ?) AS judge_pending,
        count(*) FILTER (state = 'unreadable') AS judge_unreadable,
        count(*) FILTER (state = 'cut') AS judge_cut,
        count(*) FILTER (state IN ('failed', 'refused')) AS judge_failed,
        coalesce(sum(dropped), 0) AS judge_dropped_findings
        FROM judge_requests"""
    [counts] = dict_rows(connection, query, [_pending_since()])
    return counts | {"judge_tokens_today": spending_on(connection, now().date())[0]}
