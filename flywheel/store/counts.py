"""How much the store holds."""

from flywheel.store.database import Connection, dict_rows
from flywheel.store.erasures import anonymous_refusal_count, pending_count

_STORE_COUNTS = """SELECT
    (SELECT max(version) FROM migrations) AS format_version,
    (SELECT count(DISTINCT conversation_id) FROM steps) AS conversations,
    (SELECT count(*) FROM steps) AS steps,
    (SELECT count(*) FROM prelabels) AS prelabelled,
    (SELECT count(*) FROM picks) AS drawn"""


def read_counts(connection: Connection) -> dict[str, int]:
    [counts] = dict_rows(connection, _STORE_COUNTS)
    return counts | {
        "erasures_pending": pending_count(connection),
        "anonymous_refusals": anonymous_refusal_count(connection),
    }
