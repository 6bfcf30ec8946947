"""Gives each identifier found in a conversation a stand-in that no other value there has, in its vault."""

import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import phonenumbers
import regex
from jsonschema import Draft202012Validator

from flywheel.access.keys import Key
from flywheel.privacy import kinds
from flywheel.privacy.addresses import STREET_WORDS
from flywheel.privacy.conversations import Conversation
from flywheel.privacy.dates import dates_in
from flywheel.privacy.documents import Field, Treatment
from flywheel.privacy.json_scanner import Leaf
from flywheel.privacy.locations import NOTE, Location, Source
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.ordinary_words import OrdinaryWords
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.stand_ins import StandIns
from flywheel.privacy.tokens import WORD, bare, core, edited, fold, overlay, tokens_of
from flywheel.privacy.vault import Entry, Vault, form_of
from flywheel.privacy.words import MOSTLY_NOT_NAMES, NEVER_NAMES

Value = tuple[str, str]  # a kind, and a raw value
Whole = tuple[str, str, Entry]  # a raw value, the letters and digits that a piece may be cut from, and its entry

_MOST_ATTEMPTS = 100
_MOST_VALUES_SEARCHED = 200
_KNOWN_BY_LAST_FOUR = (kinds.CARD, kinds.IBAN, kinds.BANK_NUMBER, kinds.SSN, kinds.PHONE)
_LIMITS = ("minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class Pseudonymiser:
    def __init__(self, key: Key, names: NameRecognizer, conversation: Conversation, vault: Vault) -> None:
        self._names, self._conversation, self._vault = names, conversation, vault
        self._before = vault.copy()
        self._stand_ins = StandIns(key, self._name_of)
        self._found_forms: set[str] = set()
        self._joined: dict[str, tuple[str, int, str]] = {}  # a first name, how much of it, and a last name
        self._taken = {bare(entry.stand_in) for entry in vault.entries.values()}

    def assign_stand_ins(self, more: Iterable[Value] = ()) -> None:
        found, words = self._conversation.found, OrdinaryWords(self._names, self._conversation)
        for field, spans in found.items():
            found[field] = [span for span in spans if not words.is_wrong_guess(field, span)]
        overrule = self._conversation.business.overrule  # a row may be named after its order
        more = [
            (kind, value) for kind, value in more if kind != kinds.PHONE or not overrule(kind, value, is_guess=True)
        ]
        in_trace = [*self._values_in(field for field in found if field.location != NOTE), *more]
        in_notes = list(self._values_in(field for field in found if field.location == NOTE))
        values = [*in_trace, *in_notes]
        forms = {form_of(*value): value for value in reversed(values)}
        # Names come first, since ids are made of them. Then the longest, since a shorter value may be a piece of one.
        ordered = sorted(
            forms.items(),
            key=lambda item: (item[1][0] != kinds.PERSON, item[1][1] in self._joined, -len(item[0]), item[0]),
        )
        self._found_forms = set(forms)
        wholes: list[Whole] = []
        for form, (kind, value) in ordered:
            entry = self._vault.get(form) or self._add(kind, value, wholes)
            if (
                kind not in (kinds.PERSON, kinds.BIRTH_DATE, kinds.IP, kinds.COORDINATE)
                and len(wholes) < _MOST_VALUES_SEARCHED
            ):
                wholes.append((value, bare(value.partition("@")[0] if kind == kinds.EMAIL else value), entry))
        words.mark(self._vault, self._before, in_trace, in_notes)
        arguments = [field for field in self._conversation.fields() if field.location.source is Source.ARGUMENTS]
        for field in arguments if forms else ():
            self._fit_to_schema(field)
        self._add_last_fours(forms.values())
        self._add_parts(arguments, wholes)
        self._add_half_scrubbed(forms.values())

    def _name_of(self, word: str) -> str | None:
        entry = self._vault.get(form_of(kinds.PERSON, word))
        return entry.stand_in if entry else None

    def _replacer(self, vault: Vault) -> Replacer:
        return Replacer(vault, self._conversation.business, self._conversation.parser.index_of)

    def _values_in(self, fields: Iterable[Field]) -> Iterator[Value]:
        texts = {
            (
                span.kind,
                field.leaf.text[span.start : span.end],
                "+" in field.leaf.text[max(0, span.start - 2) : span.end],
            ): 1
            for field in fields
            for span in self._conversation.found[field]
        }
        for kind, text, has_plus in texts:
            if kind == kinds.BIRTH_DATE:
                yield from ((kind, date.value) for date in dates_in(text))
            elif kind == kinds.PHONE:
                yield kind, national_number(text, has_plus)
            elif kind == kinds.PERSON:
                yield from self._names_in([word for word in WORD.findall(text) if fold(word) not in NEVER_NAMES])
            elif len(bare(text)) > 1:
                yield kind, text[slice(*core(text))]
                yield from self._values_within(kind, text)

    def _names_in(self, words: list[str]) -> Iterator[Value]:
        words = [word for word in words if len(word) > 1]
        yield from ((kinds.PERSON, word) for word in words)
        for first, last in pairwise(words):  # as in the user names johnsmith and jsmith
            for length in (len(first), 1):
                joined = fold(first[:length] + last)
                if len(joined) > 4 and joined in self._tokens and not self._names.is_ordinary(joined):
                    self._joined[joined] = first, length, last
                    yield kinds.PERSON, joined

    def _values_within(self, kind: str, text: str) -> Iterator[Value]:
        if kind in (kinds.EMAIL, kinds.USER_ID):
            local = re.split("@|%40| at ", text)[0]
            words = [word for word in tokens_of(local) if word.isalpha() and word != "dot"]
            if len(words) < 4 and not re.search(r"\d[A-Za-z]+\d", local):
                likely = [word for word in words if self._names.could_be_name(word) and word not in MOSTLY_NOT_NAMES]
                is_full_name = len(likely) == len(words) > 1
                yield from self._names_in([word for word in likely if is_full_name or word in self._names.model.names])
        elif kind == kinds.ADDRESS:
            # Without its last word, "12 Main Street" is also found where it is written "12 Main St".
            words = text.split()
            if len(words) > 2 and words[0].isdigit() and bare(words[-1]) in STREET_WORDS:
                shorter = " ".join(words[:-1])
                yield kind, shorter[slice(*core(shorter))]

    @cached_property
    def _tokens(self) -> set[str]:
        """Every word and number of the conversation, and each field as a whole."""
        conversation = self._conversation
        texts = {field.leaf.text for field in conversation.fields()}
        texts.update(*(document.fixed for document in conversation.documents.values()))
        indexes = [conversation.parser.index_of(text) for text in texts]
        return {index.bare for index in indexes}.union(*(index.tokens for index in indexes))

    def _add(self, kind: str, value: str, wholes: list[Whole]) -> Entry:
        stand_in = None
        if kind == kinds.PERSON and value in self._joined:
            first, length, last = self._joined[value]
            start, end = self._name_of(first), self._name_of(last)
            stand_in = start and end and start[:length] + end
        elif kind not in (kinds.PERSON, kinds.EMAIL, kinds.BIRTH_DATE, kinds.IP, kinds.COORDINATE):
            stand_in = _as_piece(value, wholes)
        stand_in = stand_in or self._unused_stand_in(kind, value)
        self._taken.add(bare(stand_in))
        return self._vault.add(kind, value, stand_in)

    def _unused_stand_in(self, kind: str, value: str) -> str:
        for attempt in range(_MOST_ATTEMPTS):
            stand_in = self._stand_ins.make(kind, value, attempt)
            letters, form = bare(stand_in), form_of(kind, stand_in)
            is_used = letters in self._taken or letters in self._tokens or form in self._found_forms
            if not (is_used or self._vault.get(form) or (kind == kinds.PERSON and self._names.is_ordinary(letters))):
                return stand_in
        # Every value of so short a shape is in use. Sharing a stand-in is better than keeping the value.
        return stand_in if letters != bare(value) else self._stand_ins.make(kind, value, _MOST_ATTEMPTS)

    def _fit_to_schema(self, field: Field) -> None:
        """Where a stand-in would change what the schema says of an argument, change only the characters that may."""
        text = field.leaf.text
        if not any(keyword in schema for schema in field.schemas for keyword in ("pattern", *_LIMITS)):
            return
        replacer, found = self._replacer(self._vault), self._conversation.found.get(field, ())
        verdict = _violations(field, text)
        if _violations(field, replacer.rewritten_field(field, found)) == verdict:
            return
        for start, end, entry, date in replacer.matches(field, found):
            if date or entry.digest in self._before.entries:
                continue
            value = field.leaf.text[start:end]
            rng = self._stand_ins.rng(fold(value))
            for position in range(start, min(end, start + 200)):
                char = text[position]
                alphabets = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
                others = [other for alphabet in alphabets if char in alphabet for other in alphabet if other != char]
                if position == start:
                    others = [other for other in others if other != "0"]
                trials = (
                    text[:position] + other + text[position + 1 :]
                    for other in sorted(others, key=lambda _: rng.random())
                )
                text = next((trial for trial in trials if _violations(field, trial) == verdict), text)
            self._vault.add(entry.kind, value, fold(text[start:end]))

    def _add_last_fours(self, values: Iterable[Value]) -> None:
        """Added whether or not they occur yet, since a later turn cannot get them from the number's hash."""
        for kind, value in values:
            entry = self._vault.get(form_of(kind, value)) if kind in _KNOWN_BY_LAST_FOUR else None
            old = bare(value)[-4:]
            if entry and old.isdigit() and not self._vault.get(form_of(kinds.LAST_FOUR, old)):
                self._vault.add(kinds.LAST_FOUR, old, bare(entry.stand_in)[-4:])

    def _add_parts(self, arguments: list[Field], wholes: list[Whole]) -> None:
        """An argument that the context shows only as a piece of an identifier gets that piece of the stand-in."""
        if not wholes:
            return
        replacer, found = self._replacer(self._vault), self._conversation.found
        pieces = {
            field.leaf.text: piece
            for field in arguments
            if field.treatment is Treatment.PROSE and not field.leaf.is_key and len(field.leaf.text) > 2
            if (piece := _as_piece(field.leaf.text, wholes)) and not replacer.matches(field, found.get(field, ()))
        }
        if pieces:
            context = [
                f for f in self._conversation.fields() if f.location.source not in (Source.ARGUMENTS, Source.ASSISTANT)
            ]
            scrubbed = fold("\n".join(replacer.rewritten_field(field, found.get(field, ())) for field in context))
            for text, piece in pieces.items():
                if fold(text) not in scrubbed and not self._vault.get(form_of(kinds.PART, text)):
                    self._vault.add(kinds.PART, text, piece)

    def _add_half_scrubbed(self, values: Iterable[Value]) -> None:
        """Stored steps hold a newly found id with the names in it already replaced, so add that form too."""
        earlier = self._replacer(self._before)
        for kind, value in values if self._before.entries else ():
            entry = self._vault.get(form_of(kind, value))
            if entry and entry.digest not in self._before.entries and kind != kinds.BIRTH_DATE:
                half = earlier.rewritten_field(Field(Leaf(value, ()), Location(Source.USER), Treatment.PROSE))
                if not self._vault.get(form_of(kind, half)):
                    self._vault.add(kind, half, entry.stand_in)


def national_number(text: str, has_plus: bool) -> str:
    """A phone number's digits without the country code and trunk prefix, which are written in many ways."""
    digits = bare(text.partition("x")[0])
    if has_plus or digits.startswith("00"):
        with suppress(phonenumbers.NumberParseException):
            national = str(phonenumbers.parse("+" + digits.lstrip("0")).national_number)
            if digits.endswith(national) and len(national) > 5:
                return national
    national = digits[1:] if len(digits) == 11 and digits.startswith("1") else digits.removeprefix("0")
    return national if len(national) > 5 else digits


def _as_piece(text: str, wholes: list[Whole]) -> str | None:
    """The piece of a longer value's stand-in that corresponds to this piece of the value."""
    letters, as_domain = bare(text), "@" + fold(text)
    for value, whole, entry in wholes if len(letters) > 2 else ():
        if "." in text and entry.kind == kinds.EMAIL and fold(value).endswith(as_domain):
            return entry.stand_in.rpartition("@")[2]
        if (at := whole.find(letters)) < 0:
            continue
        is_number = entry.kind == kinds.PHONE and at in (0, len(whole) - len(letters))
        if is_number or f" {' '.join(tokens_of(text))} " in f" {' '.join(tokens_of(value))} ":
            piece = bare(entry.stand_in)[at : at + len(letters)]
            if piece != letters and len(piece) == len(letters) and (piece[0] != "0" or letters[0] == "0"):
                return fold(edited(text, overlay(text, 0, len(text), piece)))
    return None


def _violations(field: Field, text: str) -> list[Any]:
    """Which of the schema's limits a value breaks."""
    verdict: list[Any] = []
    for schema in field.schemas:
        # A broken or backtracking schema has no verdict, here or in labelling.
        with suppress(Exception):
            limits = Draft202012Validator({keyword: schema[keyword] for keyword in _LIMITS if keyword in schema})
            verdict += [error.validator for error in limits.iter_errors(int(text) if field.leaf.is_number else text)]
            if "pattern" in schema and not field.leaf.is_number:
                verdict.append(bool(regex.search(schema["pattern"], text, timeout=0.05)))
    return verdict
