"""The records of an OTLP request that cannot be read. They cost the others nothing."""

from dataclasses import dataclass

from flywheel.core.errors import FlywheelError


@dataclass(slots=True)
class Rejects:
    count: int = 0
    first: str = ""

    def add(self, place: str, error: FlywheelError, *, may_refuse_consent: bool) -> None:
        """A record that refuses consent fails the request, or those that it covers would be stored."""
        if may_refuse_consent:
            raise FlywheelError(f"{place}: {error}. It may withhold consent, so nothing of the request is kept.")
        self.count += 1
        self.first = self.first or f"{place}: {error}."

    def check(self, *, has_others: bool) -> None:
        if self.first and not has_others:
            raise FlywheelError(self.first)

    def __str__(self) -> str:
        more = f" {self.count - 1:,} more could not be read." if self.count > 1 else ""
        return f"{self.first}{more} The other records are kept." if self.count else ""
