"""Entity detection in a batch of conversations: by keys, by patterns, and last by the name model (NER)."""

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from flywheel.models.conversion import converted_model
from flywheel.models.name_model import NameModel, load_name_model
from flywheel.models.sources import model_source
from flywheel.privacy import kinds
from flywheel.privacy.analyzer import Analyzer
from flywheel.privacy.announced_names import announced_names
from flywheel.privacy.answers import find_answers
from flywheel.privacy.conversations import Conversation, Document
from flywheel.privacy.documents import Field, Treatment
from flywheel.privacy.fields import MAYBE_PERSON, value_in_field
from flywheel.privacy.foreign_names import foreign_names
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Source
from flywheel.privacy.names import NameRecognizer, Sentence
from flywheel.privacy.replacing import Match
from flywheel.privacy.screening import could_be_people, doubtful_phrases, only_in_streets, without_repeats
from flywheel.privacy.settings import ENGLISH_MODEL, PrivacySettings
from flywheel.privacy.source_code import is_code_or_log
from flywheel.privacy.tokens import WORD, core, fold, tokens_of

Result = TypeVar("Result")
_Wanted = list[tuple[Conversation, list[tuple[Field, Sentence]]]]

# The model reads what others said first. An assistant mostly repeats the names found there.
_ROUNDS = (
    (Source.USER, Source.INSTRUCTIONS, Source.RESULT, Source.METADATA),
    (Source.ASSISTANT, Source.ARGUMENTS, Source.TOOLS),
)
_MOST_RESULTS = 50_000
_SECTION_CHARACTERS = 1000
_ALSO_SOFTWARE = re.compile(r"(?i)client|driver|manager|profile|tenant|owner")
_LEAD_IN = re.compile(r"(?i)(?:(?:sure|yes|yeah|yep|ok|okay|so|um|it['’]?s|it|this|that|is|i['’]?m|i am)[ ,.!]+)+")


class _ResultCache(Generic[Result]):
    """Results that outlive their batch. They are filed by hash and hold offsets, so no raw text is kept."""

    def __init__(self) -> None:
        self._results: dict[bytes, Result] = {}
        self._lock = threading.Lock()

    def for_all(self, texts: Iterable[str], compute: Callable[[list[str]], Iterable[Result]]) -> dict[str, Result]:
        digests = {
            text: hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest() for text in texts
        }
        with self._lock:
            known = {text: self._results.pop(digest) for text, digest in digests.items() if digest in self._results}
            missing = [text for text in digests if text not in known]
            known.update(zip(missing, compute(missing), strict=True))
            self._results.update({digests[text]: result for text, result in known.items()})
            if len(self._results) > _MOST_RESULTS:
                self._results = dict(list(self._results.items())[-_MOST_RESULTS // 2 :])
        return known


@dataclass(frozen=True)
class _Analysis:
    """What can be known of a document without its conversation."""

    found: dict[Field, list[Span]]
    sentences: list[tuple[Field, Sentence]]
    vocabulary: set[str]  # words that are shown not to be names


class EntityDetector:
    def __init__(self, settings: PrivacySettings, name_model: NameModel, *, screens: bool = True) -> None:
        language = "en" if settings.name_model == ENGLISH_MODEL else settings.language
        self.names = NameRecognizer(name_model, language, screens=screens)
        self._multilingual_setting = settings.multilingual_model
        self._analyzer = Analyzer(settings)
        self._threads = settings.threads
        self._in_texts: _ResultCache[tuple[Span, ...]] = _ResultCache()
        self._analyses: WeakKeyDictionary[Document, _Analysis] = WeakKeyDictionary()
        self._in_sentences: _ResultCache[tuple[Span, ...]] = _ResultCache()
        self._phrases: _ResultCache[bool] = _ResultCache()

    def find(self, conversations: Sequence[Conversation]) -> None:
        """Fill in each conversation's `found`. What is found in one never depends on the others."""
        documents = {document for conversation in conversations for document in conversation.documents.values()}
        analyses = self._analyses
        new = [document for document in documents if document not in analyses]
        texts = {self._with_key(field) for document in new for field in document.fields}
        by_pattern = self._in_texts.for_all(texts, lambda missing: map(self._by_pattern, missing))

        @cache
        def sentences_of(text: str, is_typed: bool, is_code: bool) -> list[Sentence]:
            return list(self.names.sentences(text, is_typed=is_typed, is_code=is_code or is_code_or_log(text)))

        analyses.update({document: self._analyse(document, by_pattern, sentences_of) for document in new})
        for conversation in conversations:
            for document in conversation.documents.values():
                for field, spans in analyses[document].found.items():
                    _record(conversation, field, spans)
        for sources in _ROUNDS:
            wanted = self._worth_reading([(item, self._unexplained(item, sources)) for item in conversations])
            names = self._by_model(sentence for _, pairs in wanted for _, sentence in pairs)
            for conversation, pairs in wanted:
                _record_names(conversation, [(field, sentence, names[_as_read(sentence)]) for field, sentence in pairs])

    def _with_key(self, field: Field) -> str:
        """All that the patterns read of a field. Only the user's recognizers take its key for context."""
        key = " ".join(field.leaf.path[-2:]).replace("\0", "") if self._analyzer.reads_keys else ""
        return f"{key}\0{field.leaf.text}"

    def _by_pattern(self, text_with_key: str) -> tuple[Span, ...]:
        key, _, text = text_with_key.partition("\0")
        spans = self._analyzer.find(text, key)
        if not (announced := list(announced_names(self.names, text))):
            return tuple(spans)
        names = words_outside(text, spans, (span for span in announced if span.kind == kinds.PERSON))
        return (*spans, *names, *_outside(spans, (span for span in announced if span.kind != kinds.PERSON)))

    def _analyse(
        self,
        document: Document,
        by_pattern: dict[str, tuple[Span, ...]],
        sentences_of: Callable[[str, bool, bool], list[Sentence]],
    ) -> _Analysis:
        analysis = _Analysis({}, [], set(map(str.lower, WORD.findall(" ".join(document.values)))))
        for field in document.fields:
            text, source = field.leaf.text, field.location.source
            patterns = by_pattern[self._with_key(field)]
            whole = self._by_key(field, patterns) if field.kind else None
            spans = [whole] if whole else []
            if patterns:
                spans += _outside(spans, (span for span in patterns if _counts_in(field, span)))
            if field.location.question and not field.leaf.path:
                spans += _outside(spans, find_answers(text, field.location.question, self.names))
            if spans:
                analysis.found[field] = spans
            if (
                field.treatment is Treatment.PROSE
                and not field.leaf.is_number
                and not (whole and whole.end == len(text))
            ):
                sentences = sentences_of(text, source is Source.USER and not field.leaf.is_key, document.is_code)
                if sentences:
                    analysis.sentences.extend((field, one) for one in sentences if not self._is_heading(field, one))
            if source is Source.TOOLS:
                analysis.vocabulary.update(word for word in WORD.findall(text) if word.islower())
        analysis.vocabulary.difference_update(analysis.vocabulary & self.names.model.names)
        return analysis

    def _is_heading(self, field: Field, sentence: Sentence) -> bool:
        """A common word on a line of its own, such as "Bill", in instructions that go on to use it in lower case."""
        word = sentence.text.lower()
        return (
            field.location.source is Source.INSTRUCTIONS
            and self.names.is_ordinary(word)
            and word in WORD.findall(field.leaf.text, sentence.start, sentence.start + _SECTION_CHARACTERS)
        )

    def _by_key(self, field: Field, by_pattern: Sequence[Span]) -> Span | None:
        text, kind = field.leaf.text, str(field.kind)
        if kind == kinds.CHOSEN_FIELD:
            start, end = core(text)
            is_known = any(span.start <= start and span.end >= end and not span.is_guess for span in by_pattern)
            return Span(start, end, kind) if end - start > 1 and not is_known else None
        is_answer = bool(field.location.question) and not field.leaf.path
        lead_in = _LEAD_IN.match(text) if is_answer else None
        skipped = lead_in.end() if lead_in else 0
        span = self._implied(field, text[skipped:], is_answer=is_answer, has_patterns=bool(by_pattern))
        return span and span._replace(start=span.start + skipped, end=span.end + skipped)

    def _implied(self, field: Field, text: str, *, is_answer: bool, has_patterns: bool) -> Span | None:
        kind = str(field.kind)
        span = value_in_field(MAYBE_PERSON if is_answer and kind == kinds.PERSON else kind, text)
        if span and span.kind == MAYBE_PERSON:
            words = [word for word in tokens_of(text) if len(word) > 1]
            likely = [self.names.could_be_name(word) for word in words]
            is_name = all(likely) or (any(likely) and text.istitle() and not is_answer)
            if len(words) == 1 and not text.istitle():
                may_be_software = _ALSO_SOFTWARE.search("".join(field.leaf.path[-2:]))
                is_name = self.names.is_plainly_name(words[0]) or (
                    not may_be_software and self.names.is_unfamiliar(words[0])
                )
            return span._replace(kind=kinds.PERSON) if is_name and 0 < len(words) < 6 else None
        if span and is_answer and kind in (kinds.SECRET, kinds.USER_ID, kinds.ADDRESS):
            is_value = len(text.split()) == 1 and any(map(str.isdigit, text))
            return span if is_value and not has_patterns else None
        if span and span.kind == kinds.ADDRESS and self.names.is_ordinary(text.lower()) and text.isalpha():
            return None  # a street called "Main" would take the word out of the whole conversation
        if span and span.kind == kinds.PERSON and len(words := tokens_of(text)) > 2:
            plain = [word for word in words if len(word) > 3 and not self.names.could_be_name(word)]
            if len(text.split()) > 6 or 2 * len(plain) > len(words):
                return None  # a remark or the name of a thing, which is left to the name model
        return span

    def _unexplained(self, conversation: Conversation, sources: Sequence[Source]) -> list[tuple[Field, Sentence]]:
        """The sentences with a word that could be a name, and is not yet known as one or as anything else."""
        own = [(location, self._analyses[document]) for (_, location), document in conversation.documents.items()]
        pairs = [pair for location, analysis in own if location.source in sources for pair in analysis.sentences]
        if not pairs or not self.names.screens:
            return pairs
        known = conversation.explained
        known.update(*(analysis.vocabulary for _, analysis in own))
        streets: dict[Field, set[int]] = {}
        for field, spans in conversation.found.items():
            for span in spans:
                if span.kind == kinds.PERSON:
                    known.update(tokens_of(field.leaf.text[span.start : span.end]))
                elif span.kind == kinds.ADDRESS:
                    streets.setdefault(field, set()).update(range(span.start, span.end))
                    known.update(set(tokens_of(field.leaf.text[span.start : span.end])) - self.names.model.names)
        unexplained = (
            (field, sentence)
            for field, sentence in pairs
            if not sentence.suspects <= known
            and not sentence.suspects - known <= only_in_streets(field, sentence, streets.get(field, set()))
            and (field.location.source is not Source.TOOLS or not sentence.suspects.isdisjoint(self.names.model.names))
        )
        return list(without_repeats(unexplained, known))

    def _worth_reading(self, wanted: _Wanted) -> _Wanted:
        """Without the sentences whose phrases the model rules out by themselves."""
        phrases = [[doubtful_phrases(self.names, one, item.explained) for _, one in pairs] for item, pairs in wanted]
        may_be_person = self._phrases.for_all(
            (phrase for of_conversation in phrases for of_sentence in of_conversation for phrase in of_sentence),
            lambda missing: could_be_people(self.names.model, missing, self._threads),
        )
        return [
            (item, [pair for pair, own in zip(pairs, held, strict=True) if not own or any(map(may_be_person.get, own))])
            for (item, pairs), held in zip(wanted, phrases, strict=True)
        ]

    def _by_model(self, sentences: Iterable[Sentence]) -> dict[str, tuple[Span, ...]]:
        distinct = {_as_read(sentence): sentence for sentence in sentences}

        def run(missing: list[str]) -> Iterable[tuple[Span, ...]]:
            chosen = [distinct[name] for name in missing]
            found: dict[Sentence, list[Span]] = {}
            if own := [sentence for sentence in chosen if not sentence.is_foreign]:
                scores = self.names.model.score([sentence.text for sentence in own], self._threads)
                found.update(zip(own, map(self.names.spans, own, scores), strict=True))
            if foreign := [sentence for sentence in chosen if sentence.is_foreign]:
                texts = [sentence.text for sentence in foreign]
                found.update(zip(foreign, foreign_names(self._multilingual_model, texts, self._threads), strict=True))
            return (tuple(found[sentence]) for sentence in chosen)

        return self._in_sentences.for_all(distinct, run)

    @cached_property
    def _multilingual_model(self) -> NameModel:
        return load_name_model(converted_model("multilingual", model_source(self._multilingual_setting, Path.cwd())))


def _as_read(sentence: Sentence) -> str:
    return f"{sentence.is_foreign}{sorted(sentence.recased)}{sentence.text}"


def _counts_in(field: Field, span: Span) -> bool:
    if field.location.source is Source.NAME:
        return span.kind not in (kinds.IP, kinds.ADDRESS, kinds.PERSON, kinds.USER_ID) and not (
            span.is_guess and span.kind != kinds.CARD
        )
    if field.leaf.is_number:
        return span.kind not in (kinds.CARD, kinds.PHONE, kinds.GOVERNMENT_ID)  # one number in ten passes a checksum
    return field.treatment is Treatment.PROSE or not span.is_guess


def _outside(taken: Sequence[Span], spans: Iterable[Span]) -> list[Span]:
    positions = {position for span in taken for position in range(span.start, span.end)}
    return [span for span in spans if positions.isdisjoint(range(span.start, span.end))]


def words_outside(text: str, taken: Sequence[Span | Match], names: Iterable[Span]) -> Iterator[Span]:
    """Each name, or if it runs into something else, those of its words that do not."""
    positions = {position for span in taken for position in range(span.start, span.end)}
    for name in names:
        if positions.isdisjoint(range(name.start, name.end)):
            yield name
        else:
            words = (word for word in WORD.finditer(text, name.start, name.end) if word.start() not in positions)
            yield from (name._replace(start=word.start(), end=word.end()) for word in words)


def _record(conversation: Conversation, field: Field, spans: Iterable[Span]) -> None:
    text, overrule = field.leaf.text, conversation.business.overrule
    kept = [span for span in spans if not overrule(span.kind, text[span.start : span.end], is_guess=span.is_guess)]
    if kept:
        conversation.found.setdefault(field, []).extend(kept)


def _record_names(conversation: Conversation, results: Iterable[tuple[Field, Sentence, Sequence[Span]]]) -> None:
    by_field: dict[Field, list[Span]] = {}
    for field, sentence, spans in results:
        for span in spans:
            span = span._replace(start=span.start + sentence.start, end=span.end + sentence.start)
            # In a tool's description, a lone name is nearly always that of a unit, a law or a product.
            if field.location.source is not Source.TOOLS or " " in fold(field.leaf.text[span.start : span.end]):
                by_field.setdefault(field, []).append(span)
    for field, spans in by_field.items():
        others = [span for span in conversation.found.get(field, ()) if span.kind != kinds.PERSON]
        _record(conversation, field, words_outside(field.leaf.text, others, spans))
