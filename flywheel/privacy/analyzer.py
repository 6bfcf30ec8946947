"""Runs the recognizers on a text: ours, those of Presidio's that the text calls for, and the user's."""

from collections.abc import Iterator
from functools import cache
from math import inf
from typing import TYPE_CHECKING

import regex

from flywheel.core.errors import FlywheelError
from flywheel.privacy import kinds
from flywheel.privacy.cued_numbers import find_cued_numbers, is_number_of_a_thing
from flywheel.privacy.foreign_addresses import find_foreign_addresses
from flywheel.privacy.kinds import Span
from flywheel.privacy.patterns import PATTERN_GROUPS
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.shapes import Matcher, Shape

if TYPE_CHECKING:
    from flywheel.privacy.presidio_registry import Registry

_MAY_HOLD_DOCUMENT_NUMBER = regex.compile(r"\d{4}|\d\d ?[A-Z\d]")
# Presidio's recognizers of identity documents, each group behind a test that spares most traffic from loading it.
# These are known by their form.
_BY_FORM = {
    "UkNinoRecognizer": regex.compile(r"\b[A-Z]{2}(?: ?\d\d){3} ?[A-D]\b"),
    "ItFiscalCodeRecognizer": regex.compile(r"\b[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]\b"),
}
# These count only beside one of their context words.
_BY_CONTEXT = {
    "DeIdCardRecognizer DePassportRecognizer DeFuehrerscheinRecognizer DeHealthInsuranceRecognizer "
    "DeSocialSecurityRecognizer DeTaxIdRecognizer DeTaxNumberRecognizer": (
        *("ausweis", "reisepass", "passnummer", "führerschein", "versicher", "krankenkasse", "steuer"),
    ),
    "EsPassportRecognizer": ("pasaporte",),
    "ItDriverLicenseRecognizer ItIdentityCardRecognizer ItPassportRecognizer": ("patente ", "identità", "passaporto"),
    "KrDriverLicenseRecognizer KrPassportRecognizer": ("면허", "여권"),
    "TrLicensePlateRecognizer": ("plaka",),
}


@cache
def _predefined(names: str) -> "Registry":
    from flywheel.privacy.presidio_registry import Registry, predefined

    return Registry(map(predefined, names.split()), 0 if names in _BY_FORM else inf)


def _find_documents(text: str) -> Iterator[Span]:
    if _MAY_HOLD_DOCUMENT_NUMBER.search(text):
        lowered = text.lower()
        wanted = [name for name, form in _BY_FORM.items() if form.search(text)]
        wanted += [names for names, words in _BY_CONTEXT.items() if any(word in lowered for word in words)]
        yield from (span._replace(kind=kinds.GOVERNMENT_ID) for one in wanted for span in _predefined(one).find(text))


def _is_mistaken_phone(text: str, span: Span) -> bool:
    return span.kind == kinds.PHONE and span.is_guess and is_number_of_a_thing(text, span.start)


class Analyzer:
    def __init__(self, settings: PrivacySettings) -> None:
        self._shapes = [Shape(item.type, regex.compile(item.pattern)) for item in settings.recognizers]
        self._registry: Registry | None = None
        if settings.presidio_recognizers:
            from flywheel.privacy import presidio_registry

            found = map(presidio_registry.users_recognizers, settings.presidio_recognizers)
            self._registry = presidio_registry.Registry(recognizer for some in found for recognizer in some)
        self.reads_keys = self._registry is not None

    def find(self, text: str, key: str = "") -> list[Span]:
        """The identifiers that patterns find, in order. Of two that overlap, the first or longer one counts."""
        matchers: list[Matcher] = [
            *self._shapes,
            *(matcher for group in PATTERN_GROUPS if group.gate(text) for matcher in group.matchers),
            find_cued_numbers,
            find_foreign_addresses,
            _find_documents,
        ]
        try:
            found = [span for find in matchers for span in find(text)]
        except TimeoutError:
            raise FlywheelError(
                "A recognizer took over a minute on one text, so nothing was stored. "
                "Look in privacy.recognizers for a pattern that backtracks."
            ) from None
        found = [span for span in found if not _is_mistaken_phone(text, span)]
        if self._registry:
            found = [*self._registry.find(text, key), *found]
        spans: list[Span] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end, span.is_guess)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
            elif span.kind == kinds.ADDRESS and span.end > spans[-1].end:
                spans.append(span._replace(start=spans[-1].end))  # it began with the end of a date or a number
        return spans
