"""Presidio's recognizers, filed by language: some of its own, and the user's. Importing this takes over a second."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

import regex
import yaml

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.privacy.kinds import Span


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
    from presidio_analyzer.recognizer_registry.recognizers_loader_utils import RecognizerListLoader

_SETTING = "privacy.presidio_recognizers"
_WEAK = 0.4  # under this score, a recognizer that has context words needs one of them
_BEFORE, _AFTER = 80, 30  # how many characters away a context word may be


class _ContextWords(ContextAwareEnhancer):
    """Drops the matches that lack a context word. Presidio's own enhancer needs lemmas, and takes quadratic time."""

    def __init__(self, needed_under: float) -> None:
        super().__init__(0, 0, 0, 0)
        self._needed_under = needed_under

    def enhance_using_context(
        self, text: str, raw_results: list[RecognizerResult], nlp_artifacts: Any, recognizers: Any, context: Any = None
    ) -> list[RecognizerResult]:
        words = {recognizer.id: recognizer.context for recognizer in recognizers}

        def counts(result: RecognizerResult) -> bool:
            cues = words.get((result.recognition_metadata or {}).get(RecognizerResult.RECOGNIZER_IDENTIFIER_KEY))
            if not cues or result.score >= self._needed_under:
                return True
            near = " ".join([*(context or ()), text[max(0, result.start - _BEFORE) : result.end + _AFTER]]).lower()
            return any(regex.search(rf"(?<!\p{{Latin}}){regex.escape(cue.lower())}", near) for cue in cues)

        return list(filter(counts, raw_results))


class Registry:
    """One conversation may mix languages, so the recognizers of each language read all text."""

    def __init__(self, recognizers: Iterable[EntityRecognizer], context_needed_under: float = _WEAK) -> None:
        recognizers = list(recognizers)
        self._languages = sorted({recognizer.supported_language for recognizer in recognizers})
        self._engine = AnalyzerEngine(
            registry=RecognizerRegistry(recognizers, supported_languages=self._languages),
            nlp_engine=NoOpNlpEngine([{"lang_code": language, "model_name": ""} for language in self._languages]),
            context_aware_enhancer=_ContextWords(context_needed_under),
            supported_languages=self._languages,
        )

    def find(self, text: str, key: str = "") -> Iterator[Span]:
        """`key` is the name of the text's field, whose words count as context."""
        for language in self._languages:
            try:
                results = self._engine.analyze(text, language, context=[key.replace("_", " "), key])
            except Exception as error:
                raise FlywheelError(
                    f"A Presidio recognizer failed ({describe_safely(error)}), so nothing was stored. "
                    f"Mend it, or take it out of {_SETTING}."
                ) from None
            yield from (Span(item.start, item.end, item.entity_type, is_guess=item.score < 1) for item in results)


def predefined(name: str) -> EntityRecognizer:
    found = getattr(predefined_recognizers, name, None)
    if not (isinstance(found, type) and issubclass(found, PatternRecognizer)):
        raise FlywheelError(
            f"{_SETTING}: Presidio has no pattern recognizer named {name}. Use a class name from "
            "presidio_analyzer.predefined_recognizers, such as UkNhsRecognizer, or module:name, or a YAML file."
        )
    recognizer: EntityRecognizer = found()  # type: ignore[call-arg]
    return recognizer


def users_recognizers(entry: str) -> list[EntityRecognizer]:
    """What an entry of the setting names: a YAML file, `module:name`, or one of Presidio's classes."""
    is_file = entry.endswith((".yaml", ".yml"))
    if not is_file and ":" not in entry:
        recognizer = predefined(entry)
        recognizer.context = []  # every match counts
        return [recognizer]
    try:
        found = _from_yaml(Path(entry)) if is_file else _from_module(entry)
    except Exception as error:
        raise FlywheelError(f"{_SETTING}: {entry} cannot be loaded ({type(error).__name__}: {error}).") from None
    if not found or not all(isinstance(item, EntityRecognizer) for item in found):
        raise FlywheelError(f"{_SETTING}: {entry} holds no Presidio recognizer. Name an EntityRecognizer or a list.")
    return found


def _from_yaml(path: Path) -> list[Any]:
    """In the format of Presidio's recognizer registry."""
    listed = yaml.safe_load(path.read_bytes())
    languages = set(listed.get("supported_languages") or ["en"])
    for item in (item for item in listed["recognizers"] if isinstance(item, dict)):
        own = [item["supported_language"]] if "supported_language" in item else item.get("supported_languages") or []
        languages.update(one["language"] if isinstance(one, dict) else one for one in own)
    flags = listed.get("global_regex_flags", regex.DOTALL | regex.MULTILINE | regex.IGNORECASE)
    return list(RecognizerListLoader.get(listed["recognizers"], sorted(languages), flags))


def _from_module(entry: str) -> list[Any]:
    found = EntryPoint("recognizer", entry, "flywheel").load()
    found = found() if callable(found) else found
    return list(found) if isinstance(found, list | tuple) else [found]
