"""Which prompt versions and models served some traffic, and whether they still serve."""

from datetime import timedelta

from flywheel.store.database import Connection, scalar
from flywheel.store.selection import Selection, named
from flywheel.store.summaries import NONE, Dimension

_DAY = timedelta(days=1)
_BY_CHANCE = 0.001


def versions_in(connection: Connection, selection: Selection, dimension: Dimension) -> list[tuple[str, str]]:
    """Pairs of a service and a version."""
    return selection.rows(connection, f"SELECT DISTINCT {named('service')}, {named(dimension)} FROM selected")


def has_gone(connection: Connection, dimension: Dimension, service: str, version: str) -> bool:
    """Whether a day of traffic has passed without it, or more conversations than it could have missed by chance."""
    in_service, is_own = f"{named('service')} = $service", f"{dimension} = $version"
    names = {"service": service, "version": version}
    [(last,)] = connection.execute(f"SELECT max(time) FROM steps WHERE {in_service} AND {is_own}", names).fetchall()
    newest = scalar(connection, "SELECT coalesce(max(time) FILTER (NOT has_wrong_clock), max(time)) FROM steps")
    if last is None or last <= newest - _DAY:
        return True
    query = f"""
        SELECT avg(is_own::INTEGER) FILTER (started <= $last), count(*) FILTER (started > $last) FROM (
            SELECT min(time) AS started, bool_or({is_own}) AS is_own FROM steps
            WHERE {in_service} AND {named(dimension)} != '{NONE}' AND time > $since GROUP BY conversation_id
        )"""
    [(share, later)] = connection.execute(query, names | {"last": last, "since": last - _DAY}).fetchall()
    # Even a version that served nearly all is not gone after one or two others.
    return bool((1 - min(share, 0.5)) ** later < _BY_CHANCE)
