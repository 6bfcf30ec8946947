"""The time."""

from datetime import UTC, datetime, timedelta

# A clock that was never set starts in 1970, 1980 or 2000, all long before any agent ran.
_EARLIEST = datetime(2015, 1, 1, tzinfo=UTC)
_DRIFT = timedelta(hours=1)


def now() -> datetime:
    return datetime.now(UTC)


def is_plausible(time: datetime) -> bool:
    """Whether an agent can have done something at this time."""
    return _EARLIEST <= time <= now() + _DRIFT
