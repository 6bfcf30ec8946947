"""Presidio's analyzer, running our recognizers, some of its own, and the user's."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import regex

from flywheel.core.errors import FlywheelError
from flywheel.privacy import kinds
from flywheel.privacy.kinds import Span
from flywheel.privacy.patterns import PATTERN_GROUPS, PatternGroup
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.shapes import Shape


@contextmanager
def _without_torch() -> Iterator[None]:
    """Presidio and spaCy import torch and transformers if they can, for engines that we do not use, at a cost of
    several seconds. They are hidden from this thread for this one import, and can be imported as usual afterwards.
    """
    thread = threading.get_ident()

    class Hider:
        def find_spec(self, name: str, *_: Any) -> None:
            if name in ("torch", "transformers") and threading.get_ident() == thread and "torch" not in sys.modules:
                raise ModuleNotFoundError(name=name)

    hider: Any = Hider()
    if "transformers" not in sys.modules:
        sys.meta_path.insert(0, hider)
    try:
        yield
    finally:
        if hider in sys.meta_path:
            sys.meta_path.remove(hider)


with _without_torch():
    from presidio_analyzer import (
        AnalyzerEngine,
        ContextAwareEnhancer,
        EntityRecognizer,
        PatternRecognizer,
        RecognizerRegistry,
        RecognizerResult,
        predefined_recognizers,
    )
    from presidio_analyzer.nlp_engine import NoOpNlpEngine

_LANGUAGE = "en"  # Presidio files recognizers by language. Patterns apply to all, so they share one.
_ALWAYS = regex.compile("")
# Presidio's recognizers of numbers that prove themselves by a checksum or a distinctive form.
_PREDEFINED = {
    "UkNinoRecognizer": (kinds.GOVERNMENT_ID, r"\b[A-Z]{2}(?: ?\d\d){3} ?[A-D]\b"),
    "ItFiscalCodeRecognizer": (kinds.GOVERNMENT_ID, r"\b[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]\b"),
}


class _GroupRecognizer(EntityRecognizer):
    def __init__(self, group: PatternGroup) -> None:
        super().__init__([group.name], name=group.name, supported_language=_LANGUAGE)
        self._matchers = group.matchers

    def load(self) -> None:
        pass

    def analyze(self, text: str, entities: list[str], nlp_artifacts: Any = None) -> list[RecognizerResult]:
        return [
            RecognizerResult(
                span.kind, span.start, span.end, 1 - span.is_guess / 2, recognition_metadata={"span": span}
            )
            for find in self._matchers
            for span in find(text)
        ]


class _NoEnhancer(ContextAwareEnhancer):
    """Presidio's own enhancer takes quadratic time, and our recognizers read their context themselves."""

    def __init__(self) -> None:
        super().__init__(0, 0, 0, 0)

    def enhance_using_context(self, text: str, raw_results: list[RecognizerResult], *_: Any, **__: Any) -> Any:
        return raw_results


class Analyzer:
    def __init__(self, settings: PrivacySettings) -> None:
        custom = tuple(Shape(item.type, regex.compile(item.pattern)) for item in settings.recognizers)
        groups = [PatternGroup("yours", _ALWAYS, custom), *PATTERN_GROUPS] if custom else PATTERN_GROUPS
        gated: list[tuple[regex.Pattern[str], EntityRecognizer]] = [
            *((group.gate, _GroupRecognizer(group)) for group in groups),
            *((regex.compile(gate), _predefined(name)) for name, (_, gate) in _PREDEFINED.items()),
            *((_ALWAYS, _predefined(name)) for name in settings.presidio_recognizers),
        ]
        self._gates = [(gate.search, recognizer.supported_entities[0]) for gate, recognizer in gated]
        self._ranks = {recognizer.to_dict()["name"]: rank for rank, (_, recognizer) in enumerate(gated)}
        self._engine = AnalyzerEngine(
            registry=RecognizerRegistry([recognizer for _, recognizer in gated], supported_languages=[_LANGUAGE]),
            nlp_engine=NoOpNlpEngine([{"lang_code": _LANGUAGE, "model_name": ""}]),
            context_aware_enhancer=_NoEnhancer(),
        )
        self._artifacts = self._engine.nlp_engine.process_text("", _LANGUAGE)

    def find(self, text: str) -> list[Span]:
        """The identifiers that patterns find, in order. Of two that overlap, the first or longer one counts."""
        entities = [entity for is_open, entity in self._gates if is_open(text)]
        if not entities:
            return []
        try:
            results = self._engine.analyze(text, _LANGUAGE, entities, nlp_artifacts=self._artifacts)
        except TimeoutError:
            raise FlywheelError(
                "A recognizer took over a minute on one text, so nothing was stored. "
                "Look in privacy.recognizers for a pattern that backtracks."
            ) from None
        spans: list[Span] = []
        for *_, span in sorted(map(self._ranked, results)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
            elif span.kind == kinds.ADDRESS and span.end > spans[-1].end:
                spans.append(span._replace(start=spans[-1].end))  # it began with the end of a date or a number
        return spans

    def _ranked(self, result: RecognizerResult) -> tuple[int, int, bool, int, Span]:
        about = result.recognition_metadata or {}
        name = about[RecognizerResult.RECOGNIZER_NAME_KEY]
        kind = _PREDEFINED[name][0] if name in _PREDEFINED else result.entity_type
        span = about.get("span") or Span(result.start, result.end, kind, is_guess=result.score < 1)
        return span.start, -span.end, span.is_guess, self._ranks[name], span


def _predefined(name: str) -> EntityRecognizer:
    found = getattr(predefined_recognizers, name, None)
    if not (isinstance(found, type) and issubclass(found, PatternRecognizer)):
        raise FlywheelError(
            f"privacy.presidio_recognizers: Presidio has no pattern recognizer named {name}. "
            "Use a class name from presidio_analyzer.predefined_recognizers, such as UkNhsRecognizer."
        )
    recognizer: EntityRecognizer = found(supported_language=_LANGUAGE)  # type: ignore[call-arg]
    return recognizer
