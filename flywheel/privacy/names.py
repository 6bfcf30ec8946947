"""People's names in prose: a cheap screen picks the sentences, and the name model reads them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import regex

from flywheel.models.name_model import NameModel, TokenScore
from flywheel.privacy.foreign_names import foreign_suspects
from flywheel.privacy.kinds import PERSON, Span
from flywheel.privacy.languages import OTHER_SCRIPT, is_english
from flywheel.privacy.source_code import is_technical, lines_worth_reading
from flywheel.privacy.tokens import fold
from flywheel.privacy.words import (
    CALENDAR,
    FOREIGN_OPENERS,
    GRAMMAR,
    MOSTLY_NOT_NAMES,
    NEVER_NAMES,
    PARTICLES,
    REQUESTS,
)

Word = regex.Match[str]

_POSSIBLE, _LIKELY, _SURE = 0.01, 0.1, 0.6
_SENTENCE = regex.compile(
    r"""[\p{L}\d@"](?:[^\n.!?|。！？]|[.!?](?!\s)|(?<=\b(?:\p{Lu}|Mrs?|Ms|Dra?|Prof|St|Sra))\.){0,400}
        (?:[.!?。！？]|(?![\p{L}\p{M}])|(?<=\S{40}))""",
    regex.VERBOSE,
)
_WHOLE_WORD = regex.compile(
    r"""(?<![\w\\]|\w['’](?=\p{Ll}{1,2}\b))(?!\p{Ll}{3,}+\p{Lu})\p{L}[\p{L}\p{M}]{0,39}+
        (?!\w|['’]t\b|\.\w++[(:]|(?<=\.\w+)\()  # not camelCase, and not part of a call in a stack trace""",
    regex.VERBOSE,
)
_HAS_CAPITALS = regex.compile(r"(?<=\w\W+)\b(?!I\b)\p{Lu}\p{Ll}")
_MAY_PRECEDE_A_NAME = regex.compile(
    r"(?i)\b(?:is|am|i'?m|it'?s|under|for|with|to|from|ask|tell|and|by|name[:d]?|called|said|dear) $"
)
_MAY_FOLLOW_A_NAME = regex.compile(
    r"""(?i): ?["“']| (?:is from|was born|lives|lived|said|says|told|asked|wrote|and i)\b"""
)
_LIKE_AN_ADJECTIVE = regex.compile(r"...(?:ing|ed|ly|[^aeiou]y|[ai]ble|ous|ive|ful|less|ic|[ae]nt|ish|[ei]st)$")
BETWEEN_NAMES = regex.compile(rf"[-'’]| (?:\p{{L}}\.? |(?:{'|'.join(sorted(PARTICLES))}) ){{0,2}}")
_OBJECT = regex.compile(r" (?:the|an?|my|your|our|them|me|us) (?=\p{Ll})")
_TWO_LETTERS = regex.compile(r"(?<![A-Za-z\d_])[A-Za-z]{2,}+(?![\d_])")
_HAS_VOWEL = regex.compile("[aeiouy]|[^a-z]")
_ENDINGS = ("s", "es", "ed", "d", "ing", "ly", "able")


@dataclass(frozen=True, slots=True)
class Sentence:
    start: int
    text: str  # as the model will see it, with capitals where a name may have lost them
    suspects: frozenset[str]  # the words that could be names, folded
    recased: frozenset[int] = frozenset()  # where words were given capitals
    is_foreign: bool = False  # and so for the multilingual model


def _follows_cue(word: Word) -> bool:
    return bool(_MAY_PRECEDE_A_NAME.search(word.string[max(0, word.start() - 8) : word.start()]))


def _has_other_script(text: str) -> bool:
    return not text.isascii() and bool(OTHER_SCRIPT.search(text))


class NameRecognizer:
    def __init__(self, model: NameModel, language: str, *, screens: bool) -> None:
        self.model = model
        self.knows_words = language == "en" and bool(model.words)
        self._is_english_model = language == "en"
        self.screens = screens and self.knows_words
        self._only_words = model.words - model.names

    def is_ordinary(self, word: str) -> bool:
        """Whether a folded word is in common use in lower case."""
        words = self.model.words
        if word in words or word in GRAMMAR:
            return True
        stems = (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))
        return word not in self.model.names and any(len(stem) > 3 and stem in words for stem in stems)

    def could_be_name(self, word: str) -> bool:
        return word not in NEVER_NAMES and (word in self.model.names or not self.is_ordinary(word))

    def sentences(self, text: str, *, is_typed: bool, is_code: bool = False) -> Iterator[Sentence]:
        """The sentences that pass the screen. Typed text may have names in lower case, and models' text does not."""
        parts: Iterable[tuple[int, int]] = [(0, len(text))]
        if is_code and self.screens:
            parts = lines_worth_reading(text, self._is_name_in_code, self._may_be_name_in_code, has_prose=is_typed)
        elif self.screens and text.isascii() and (text in self._only_words or not _TWO_LETTERS.search(text)):
            return  # as most values of a record are
        found = [sentence for part in parts for sentence in _SENTENCE.finditer(text, *part)]
        words_of = [[match for match in _WHOLE_WORD.finditer(one[0]) if len(match[0]) > 1] for one in found]
        verdicts = [self._is_in_own_language(*pair, is_code) for pair in zip(found, words_of, strict=True)]
        # A line as short as "Nombre: Marta" is in the language of the lines around it.
        is_mostly_own = is_code or verdicts.count(True) >= verdicts.count(False)
        for sentence, words, verdict in zip(found, words_of, verdicts, strict=True):
            is_own, has_other_script = is_mostly_own if verdict is None else verdict, _has_other_script(sentence[0])
            is_foreign = self._is_english_model and (not is_own or has_other_script)
            if is_foreign and (suspects := foreign_suspects(sentence[0], is_typed=is_typed)):
                yield Sentence(sentence.start(), sentence[0], frozenset(suspects), is_foreign=True)
            if not is_own:
                continue
            if is_foreign:
                words = [match for match in words if not _has_other_script(match[0])]
            suspects, recased = self._suspects(sentence[0], words, is_typed)
            if suspects or not self.screens:
                shown = sentence[0]
                for start, end in recased:
                    if len(word := shown[start:end].title()) == end - start:
                        shown = shown[:start] + word + shown[end:]
                yield Sentence(sentence.start(), shown, frozenset(suspects), frozenset(start for start, _ in recased))

    def _is_in_own_language(self, sentence: Word, words: list[Word], is_code: bool) -> bool | None:
        text = sentence[0]
        if not self._is_english_model:
            return True
        if _has_other_script(text):
            latin = [match[0] for match in words if not _has_other_script(match[0])]
            return 2 * len(latin) > len(words) and bool(is_english(latin, self.is_ordinary))
        plain = [match[0] for match in words]
        return is_english(plain, self.is_ordinary, is_technical=lambda: is_code or is_technical(text))

    def _is_name_in_code(self, word: str) -> bool:
        return self.is_plainly_name(fold(word))

    def _may_be_name_in_code(self, word: str) -> bool:
        word = fold(word)
        return self.is_unfamiliar(word) or (word in self.model.names and word not in MOSTLY_NOT_NAMES)

    def _suspects(self, text: str, words: list[Word], is_typed: bool) -> tuple[set[str], list[tuple[int, int]]]:
        # An unknown word without a capital may be a name only where the writer uses none, and writes English.
        is_uncased = is_typed and self.knows_words and not _HAS_CAPITALS.search(text) and self._is_english(words)
        suspects, recased = set(), []
        for number, match in enumerate(words):
            if match[0] in self._only_words or (word := fold(match[0])) in NEVER_NAMES:
                continue
            if word in CALENDAR and any(map(str.isdigit, text[max(0, match.start() - 5) : match.end() + 3])):
                continue
            if not (match[0].islower() or match[0].isupper()):
                if self.could_be_name(word) or (is_typed and number > 0):
                    suspects.add(word)
            elif self._has_lost_its_capital(word, words, number, is_typed, is_uncased):
                suspects.add(word)
                recased.append(match.span())
        return suspects, recased

    def _is_english(self, words: list[Word]) -> bool:
        folded = [fold(match[0]) for match in words if match is words[0] or not match[0].istitle()]
        known = [
            len(word) > 2 or word in GRAMMAR for word in folded if self.is_ordinary(word) and word not in PARTICLES
        ]
        return len(folded) < 4 or 2 * sum(known) >= len(folded)

    def _has_lost_its_capital(
        self, word: str, words: list[Word], number: int, is_typed: bool, is_uncased: bool
    ) -> bool:
        """Whether a word all in one case could be a name. The name model misses those unless they are recased."""
        if self.is_plainly_name(word):
            return True
        if not self.could_be_name(word) or word in CALENDAR or not _HAS_VOWEL.search(word):
            return False
        match, text = words[number], words[number].string
        if is_typed and not self.is_ordinary(word) and self._follows_first_name(words, number):
            return True
        if word not in self.model.names and not (is_uncased or match[0].isupper()):
            return False
        for left, right in pairwise(words[max(0, number - 1) : number + 2]):
            pair = fold(left[0]), fold(right[0])
            is_pair = (
                BETWEEN_NAMES.fullmatch(text, left.end(), right.start()) and left[0].isupper() == right[0].isupper()
            )
            if is_pair and all(map(self.could_be_name, pair)) and pair[1] not in GRAMMAR:
                if any(map(self.is_plainly_name, pair)) or not any(map(self.is_ordinary, pair)):
                    return True
                # Names that are also words, as in "for will hunt", need the word before them to suggest a name.
                if is_typed and self.model.names.issuperset(pair) and _follows_cue(left):
                    return True
        is_alone = len(words) == 1 or text[match.end() : match.end() + 2] in ("'s", "’s")
        is_subject = self.is_unfamiliar(word) and _MAY_FOLLOW_A_NAME.match(text, match.end())
        is_cued = bool(is_alone or is_subject or _follows_cue(match))
        if match[0].isupper():  # or else it is an acronym
            return is_typed and is_cued and text.isupper() and len(words) > 2 and self.is_unfamiliar(word)
        return is_uncased and not self.is_ordinary(word) and is_cued

    def _follows_first_name(self, words: list[Word], number: int) -> bool:
        before = [match for match in words[max(0, number - 3) : number] if match[0] not in PARTICLES][-1:]
        return any(
            self.is_plainly_name(first := fold(match[0]))
            or (match is not words[number - 1] and self.is_unfamiliar(first))  # as in "jasmijn de roos"
            for match in before
        )

    def is_plainly_name(self, word: str) -> bool:
        return word in self.model.names and not self.is_ordinary(word)

    def spans(self, sentence: Sentence, scores: list[TokenScore]) -> list[Span]:
        """The names in a sentence, from the model's score for each token."""
        text, scores = sentence.text, sorted(scores)
        starts = [start for start, _, _ in scores]
        words = list(_WHOLE_WORD.finditer(text))
        has_context = any(match[0].islower() for match in words)
        runs: list[list[tuple[Word, bool]]] = []
        for match in words:
            word = fold(match[0])
            pieces = [p for _, _, p in scores[bisect_left(starts, match.start()) : bisect_left(starts, match.end())]]
            if match is words[0] and self._opens_a_request(word, words):
                continue
            if len(word) < 2 or word in NEVER_NAMES or word.endswith(("error", "exception")) or not pieces:
                continue
            if self.knows_words and (match[0].islower() or match[0].isupper() or _has_other_script(match[0])):
                continue  # it would have been recased if it could be a name
            score, is_plain = max(pieces[0], sum(pieces) / len(pieces)), not self.could_be_name(word)
            is_doubtful = is_plain or match.start() in sentence.recased or not match[0][0].isupper()
            is_doubtful |= not has_context and word not in self.model.names
            # Two unfamiliar capitalised words in a row are a name on the slightest evidence.
            is_second = bool(runs) and match.start() not in sentence.recased
            is_second = is_second and self._is_unfamiliar_pair(runs[-1][-1][0], match)
            # So is an unfamiliar word in a sentence that has shown a name.
            is_second |= bool(runs) and runs[-1][-1][1] and not is_doubtful and self.is_unfamiliar(word)
            is_name = score > (_POSSIBLE if is_second else _SURE if is_doubtful else _LIKELY)
            # A capitalised word that could be a name is one when it stands beside a name.
            if is_name or (match[0][0].isupper() and word not in CALENDAR and (not is_plain or score > _LIKELY)):
                if not runs or not BETWEEN_NAMES.fullmatch(text, runs[-1][-1][0].end(), match.start()):
                    runs.append([])
                runs[-1].append((match, is_name))
        # An English model takes the capital that opens a foreign sentence for a name's.
        if self.knows_words and runs and len(runs[0]) == 1 and (first := runs[0][0][0]) is words[0]:
            is_foreign = fold(first[0]) not in self.model.names and not self._is_english(words)
            runs = runs[1:] if is_foreign else runs
        return [
            Span(run[0][0].start(), run[-1][0].end(), PERSON, is_guess=True)
            for run in runs
            if any(is_name for _, is_name in run)
        ]

    def _opens_a_request(self, word: str, words: list[Word]) -> bool:
        """As in "Ask Peter Jones": a verb that is known, or a common word before an object or a whole name."""
        rest = [match[0] for match in words[1:3]]
        is_before_name = len(rest) == 2 and all(map(str.istitle, rest)) and self.is_plainly_name(fold(rest[0]))
        is_verb = not self.could_be_name(word) or (len(word) > 6 and word.endswith(("ate", "ify", "ize", "ect", "ign")))
        has_object = self.is_ordinary(word) and bool(_OBJECT.match(words[0].string, words[0].end()))
        return word in REQUESTS or word in FOREIGN_OPENERS or has_object or (is_before_name and is_verb)

    def _is_unfamiliar_pair(self, left: Word, right: Word) -> bool:
        pair = fold(left[0]), fold(right[0])
        is_pair = BETWEEN_NAMES.fullmatch(left.string, left.end(), right.start())
        return bool(is_pair) and not any(map(self.is_ordinary, pair)) and not self.model.proper_nouns.issuperset(pair)

    def is_unfamiliar(self, word: str) -> bool:
        """Whether a folded word has no likelier reading than as a name."""
        if word in NEVER_NAMES or word in CALENDAR or self.is_ordinary(word) or len(word) < 3:
            return False
        if len(word) == 3:
            return word in self.model.names
        is_other = word in self.model.proper_nouns or _LIKE_AN_ADJECTIVE.search(word) or not _HAS_VOWEL.search(word)
        return word in self.model.names or not is_other
