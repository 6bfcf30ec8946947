"""Finds the vault's values in a field, by their keyed hashes, and writes the stand-ins."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote

from flywheel.privacy import kinds
from flywheel.privacy.business import BusinessValues
from flywheel.privacy.dates import WrittenDate, dates_in
from flywheel.privacy.documents import Field, Treatment
from flywheel.privacy.json_scanner import FULL_WIDTH
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import ROW_ID, Source
from flywheel.privacy.spoken_numbers import in_words
from flywheel.privacy.tokens import Edit, Index, bare, edited, fold, overlay
from flywheel.privacy.vault import SHORTEST_LOOSE_VALUE, Entry, Vault, form_of
from flywheel.privacy.word_names import POLICY, STARTS_SENTENCE, means_the_person
from flywheel.privacy.words import CALENDAR, ID_PREFIXES, MOSTLY_NOT_NAMES

_BETWEEN_NAMES = re.compile(r"[ _.'’+-]?|, | [A-Za-z]\.? |%20")
_AMOUNT = re.compile(r"\d+\.\d+|\d+(?:,\d{3})+(?:\.\d+)?")
_BEFORE_A_FIGURE = re.compile(r"(?:[$€£¥A-Za-z]|\d[-.,:/])\Z")
_AFTER_A_FIGURE = re.compile(r"[%A-Za-z]|[-.,:/]\d")
# A number is part of a code where it is joined to a letter or another number, or follows "order" or "#".
_BEFORE_A_CODE = re.compile(
    r"(?:[A-Za-z\d][-_./]?|#|(?i:\b(?:order|invoice|ticket|item|sku)(?: id| no\.?| number)?:? ))\Z"
)
_BEFORE_A_USER = re.compile(rf"(?i)(?<![a-z])(?:{'|'.join(sorted(ID_PREFIXES))}|[uc]|employee)s?[ #_./-]{{0,2}}\Z")
_AFTER_A_CODE = re.compile(r"[A-Za-z]|[-_][A-Za-z]|[._/]\d|-(?!\d{4}\b)\d")
_MAY_HOLD_DATE = re.compile(r"19\d\d|20\d\d|\d[-/.]\d\d?[-/.]\d|\d[a-z]{0,2}[ -]?[A-Za-z]{3,9}[ ,'-]{0,2}\d\d")
_FOUR_DIGITS = re.compile(r"(?<!\d)\d{4}(?!\w|[.,]\d)")
_BEFORE_LAST_FOUR = re.compile(
    r"(?i)(?:\bend(?:s|ing)(?: in| with)?|last.?(?:4|four)[^\d.]{0,30}|[*x•]{2}|\.\.\.|…|card|visa|amex|account)"
    r"(?:_|[^\w$€£¥]){0,4}\Z"
)
_KEY_OF_LAST_FOUR = re.compile(r"(?i)last_?(?:4|four)|ending|suffix|digits|mask|(?:card|account)(?:_?(?:id|number))?$")
_PERCENT_ESCAPE = re.compile(r"(%(?:25)*)[\dA-Fa-f]{2}")
_FULL_WIDTH_LETTER = re.compile("[\uff10-\uff5a]")
_IN_ROW_IDS = (kinds.PHONE, kinds.EMAIL, kinds.SSN, kinds.GOVERNMENT_ID, kinds.CARD, kinds.IBAN)
_SHORT = 4
# Business keys under which a short number that is known as an identifier is that identifier.
_KEYS_THAT_HOLD = {
    kinds.USER_ID: re.compile(r"(?i)ids?\*?$"),
    kinds.POSTCODE: re.compile(r"(?i)(?:location|origin|destination|city|code)s?\*?$"),
}


class Match(NamedTuple):
    start: int
    end: int
    entry: Entry
    date: WrittenDate | None = None


class Replacer:
    def __init__(self, vault: Vault, business: BusinessValues, index_of: Callable[[str], Index]) -> None:
        self._vault, self._business, self._index_of = vault, business, index_of
        self._candidates: dict[str, list[Match]] = {}
        births = (entry for entry in vault.entries.values() if entry.kind == kinds.BIRTH_DATE)
        self._birth_years = {entry.stand_in[:2] for entry in births}
        self._entry_of = cache(vault.get)
        self._unused_heads: set[str] = set()  # with which no value of the vault begins

    def rewritten(self, text: str, fields: Sequence[Field], found: Mapping[Field, Sequence[Span]]) -> str:
        """A whole text, given its fields and what was found in each."""
        edits = []
        has_parts = kinds.PART in self._vault.kinds
        for field in fields:
            leaf = field.leaf
            if not (has_parts or self._candidates_in(leaf.text)):
                continue
            for start, end, new in self._edits(field, found.get(field, ())):
                first, last = leaf.offsets[start], leaf.offsets[end]
                is_as_read = text[first:last] == leaf.text[start:end]
                edits.append((first, last, new if is_as_read else _written_like(text[first:last], new)))
        return edited(text, sorted(edits))

    def rewritten_field(self, field: Field, found: Sequence[Span] = ()) -> str:
        return edited(field.leaf.text, self._edits(field, found))

    def _edits(self, field: Field, found: Sequence[Span]) -> Iterator[Edit]:
        for match in self.matches(field, found):
            for start, end, new in _edits_of(field.leaf.text, match):
                if field.leaf.is_number and new.startswith("0") and len(new) > 1:  # which JSON does not allow
                    is_part_of_date = match.date and field.leaf.text[start - 1] == "-"
                    new = new[1:] if is_part_of_date else f"1{new[1:]}" if start == 0 else new
                yield start, end, new

    def matches(self, field: Field, found: Sequence[Span] = ()) -> list[Match]:
        """The values to replace, in order. Within `found`, a value is replaced even if it could be a plain word."""
        if field.treatment not in (Treatment.PROSE, Treatment.BUSINESS):
            return []
        text = field.leaf.text
        candidates = self._candidates_in(text)
        if not candidates:
            return self._part(field)
        certain = {position for span in found for position in range(span.start, span.end)}
        names = [match for match in candidates if match.entry.kind == kinds.PERSON]
        in_full_name = {
            match.start
            for left, right in pairwise(names)
            if left.end <= right.start and _BETWEEN_NAMES.fullmatch(text, left.end, right.start)
            if self._are_one_name(field, left, right)
            for match in (left, right)
        }
        chosen: list[Match] = []
        for match in candidates:
            if chosen and match.start < chosen[-1].end:
                continue
            if field.location.source is Source.NAME:
                is_whole = match.entry.kind in _IN_ROW_IDS or len(bare(text)) == match.entry.length
                is_meant = field.location == ROW_ID and (is_whole or match.start in in_full_name)
            else:
                is_meant = match.start in in_full_name or self._is_meant(field, match)
            if is_meant or match.start in certain:
                chosen.append(match)
        return chosen or self._part(field)

    def _candidates_in(self, text: str) -> list[Match]:
        if (candidates := self._candidates.get(text)) is None:
            candidates = self._candidates[text] = list(self._find(text))
            candidates.sort(key=lambda match: (match.start, -match.end))
        return candidates

    def _mark_of(self, word: str) -> str | None:
        """What the vault says of a name that is also a word."""
        vault = self._vault
        return next((mark for mark in kinds.WORD_MARKS if mark in vault.kinds and vault.get(form_of(mark, word))), None)

    def _are_one_name(self, field: Field, left: Match, right: Match) -> bool:
        """Two names side by side are, unless they read as words, as in "the bill price"."""
        first, last = (field.leaf.text[match.start : match.end] for match in (left, right))
        marks = self._mark_of(first), self._mark_of(last)
        if (marks[0] and first.islower() and last.istitle()) or (marks[1] and last.islower() and first.istitle()):
            return right.start == left.end  # as in camel case
        are_words = all(marks) and last.islower()
        return not (are_words and (field.location.source in POLICY or kinds.WORD_IN_NOTE in marks))

    def _find(self, text: str) -> Iterator[Match]:
        vault, index = self._vault, self._index_of(text)
        for head in index.heads - self._unused_heads:
            if not (lengths := vault.lengths(head)):
                self._unused_heads.add(head)
            for length in lengths:
                for start, end, letters, is_inside_number in index.places(head, length):
                    entry = self._entry_of(f"={fold(text[start:end])}")
                    is_loose = length >= SHORTEST_LOOSE_VALUE and end - start <= 2 * length + 2
                    if not entry and is_loose and not _AMOUNT.fullmatch(text, start, end):
                        entry = self._entry_of(f"~{letters}")
                    if entry and (not is_inside_number or entry.kind == kinds.PHONE):
                        yield Match(start, end, entry)
        if self._birth_years and self._may_hold_birth_year(index) and _MAY_HOLD_DATE.search(text):
            for date in dates_in(text):
                if entry := vault.get(form_of(kinds.BIRTH_DATE, date.value)):
                    yield Match(*date.match.span(), entry, date)
        if kinds.LAST_FOUR in vault.kinds:
            for digits in _FOUR_DIGITS.finditer(text):
                if entry := vault.get(form_of(kinds.LAST_FOUR, digits[0])):
                    yield Match(*digits.span(), entry)

    def _may_hold_birth_year(self, index: Index) -> bool:
        """A stand-in keeps the last two digits of its year, and most dates are of other years."""
        return not index.bare.isascii() or any(year in index.bare for year in self._birth_years)

    def _part(self, field: Field) -> list[Match]:
        if kinds.PART not in self._vault.kinds or field.location.source is not Source.ARGUMENTS:
            return []
        entry = self._vault.get(form_of(kinds.PART, field.leaf.text)) if field.treatment is Treatment.PROSE else None
        return [Match(0, len(field.leaf.text), entry)] if entry and not field.leaf.is_key else []

    def _is_meant(self, field: Field, match: Match) -> bool:
        """Whether text that is spelled like an identifier is that identifier here."""
        text, (start, end, entry, _) = field.leaf.text, match
        word, before, after = text[start:end], text[max(0, start - 8) : start], text[end : end + 6]
        is_business = field.treatment is Treatment.BUSINESS
        if entry.kind == kinds.BIRTH_DATE:
            return not self._business.overrule(entry.kind, word, is_guess=False)
        if entry.kind == kinds.LAST_FOUR:
            is_keyed = word == text and _KEY_OF_LAST_FOUR.search("".join(field.leaf.keys[-1:]))
            return bool(is_keyed or _BEFORE_LAST_FOUR.search(text[max(0, start - 48) : start]))
        if word.isdigit() and (len(word) < SHORTEST_LOOSE_VALUE or entry.kind == kinds.POSTCODE):
            # Decided by the text alone, so that a code reads the same in a message and under any key of a call.
            if _BEFORE_A_CODE.search(text[max(0, start - 16) : start]) or _AFTER_A_CODE.match(after):
                return entry.kind == kinds.USER_ID and bool(_BEFORE_A_USER.search(text[max(0, start - 16) : start]))
            if field.leaf.is_number and field.location.source is Source.RESULT and entry.kind != kinds.USER_ID:
                return False  # a measure that happens to equal a postcode or a PIN
            is_figure = len(word) <= _SHORT and (_BEFORE_A_FIGURE.search(before) or _AFTER_A_FIGURE.match(after))
            if entry.kind in _KEYS_THAT_HOLD:
                key = "".join(field.leaf.keys)
                return not is_figure and (not is_business or bool(_KEYS_THAT_HOLD[entry.kind].search(key)))
            return not (is_business or is_figure or self._business.claim(text, start, end))
        if entry.kind != kinds.PERSON:
            return True
        if len(word) < _SHORT and (before[-1:].isalnum() or after[:1].isalnum()) and word.isascii():
            return False  # a few letters of some code
        if is_business or self._business.claim(text, start, end):
            return False
        if field.location.source is Source.TOOLS and self._business.name_a_tool(word):
            return False  # get_bill still describes a bill when the customer is Bill
        if (mark := self._mark_of(word)) and not means_the_person(field, start, end, mark):
            return False
        if fold(word) not in MOSTLY_NOT_NAMES:
            return True
        is_date = fold(word) in CALENDAR and any(map(str.isdigit, before[-6:] + after[:4]))
        return word.istitle() and not is_date and (word == text or not STARTS_SENTENCE.search(before))


def _edits_of(text: str, match: Match) -> Iterator[Edit]:
    start, end, entry, date = match
    old = text[start:end]
    if date:
        yield from date.rewritten(entry.stand_in)
    elif entry.kind in (kinds.EMAIL, kinds.IP, kinds.PART) and _layout(fold(old)) != _layout(entry.stand_in):
        yield start, end, entry.stand_in.upper() if old.isupper() else entry.stand_in
    elif bare(old) != bare(entry.stand_in):
        yield from overlay(text, start, end, bare(entry.stand_in))


def _written_like(old: str, new: str) -> str:
    """In the form that the text had before it was read: percent-encoded, in full width, or in words."""
    if escape := _PERCENT_ESCAPE.search(old):
        return quote(new, safe="").replace("%", escape[1])
    if _FULL_WIDTH_LETTER.match(old):
        return new.translate(FULL_WIDTH)
    return in_words(new, old) or new


def _layout(text: str) -> str:
    return re.sub(r"[^\W_]", "x", text)
