"""What became of every span and log record, and the warnings about those that were lost."""

import logging
import threading
import time

from flywheel.core.errors import describe_safely

logger = logging.getLogger("flywheel")

COUNTS_SPAN = "flywheel.counts"  # carries the totals when there is nothing else to send, and is not traffic

DROP_REASONS = {
    "dropped_memory_full": "the memory limit was reached; check the receiver, or raise max_memory_bytes",
    "dropped_rejected": "the receiver rejected them",
    "dropped_at_exit": "the receiver had not taken them by shutdown",
    "dropped_error": "they could not be processed",
}
_WARNINGS = {
    **{name: f"has dropped %d spans or log records: {reason}" for name, reason in DROP_REASONS.items()},
    "consent_not_understood": "has withheld %d spans or log records: their consent is neither True nor False",
}
_NAMES = ("sent", "sampled_out", "ignored", "decided_early", "refused", "refusals_sent", *_WARNINGS)
_WARN_EVERY_SECONDS = 60


class Counts:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._totals = dict.fromkeys(_NAMES, 0)
        self._details: dict[str, str] = {}
        self._warned: dict[str, tuple[int, float]] = {}

    def add(self, name: str, number: int = 1, detail: str = "") -> None:
        with self._lock:
            self._totals[name] += number
            if detail:
                self._details[name] = detail

    def add_error(self, error: Exception, number: int = 1) -> None:
        self.add("dropped_error", number, describe_safely(error))

    def totals(self) -> dict[str, int]:
        return self._totals.copy()

    def losses(self) -> dict[str, int]:
        """The totals that the receiver cannot know by itself, and shows in `flywheel status`."""
        return {name: total for name, total in self.totals().items() if name == "refused" or name in _WARNINGS}

    def dropped(self) -> int:
        return sum([self._totals[name] for name in DROP_REASONS])

    def warn(self, *, is_final: bool = False) -> None:
        """Log new drops. Never called where a span ends, since a log handler may block."""
        for name, warning in _WARNINGS.items():
            total, now = self._totals[name], time.monotonic()
            told, quiet_until = self._warned.get(name, (0, now))
            if total > told and (is_final or now >= quiet_until):
                self._warned[name] = total, now + _WARN_EVERY_SECONDS
                detail = f" ({self._details[name]})" if name in self._details else ""
                logger.warning("Flywheel %s%s", warning % total, detail)
