"""People's names in prose: a cheap screen picks the sentences, and the name model reads them."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

import regex

from flywheel.models.name_model import NameModel, TokenScore
from flywheel.privacy.kinds import PERSON, USER_ID, Span
from flywheel.privacy.tokens import UNSPACED, WORD, fold
from flywheel.privacy.words import CALENDAR, GRAMMAR, ID_PREFIXES, NEVER_NAMES, PARTICLES, TITLES

Word = regex.Match[str]

_POSSIBLE, _LIKELY, _SURE = 0.01, 0.1, 0.6
_SENTENCE = regex.compile(
    r"""[\p{L}\d@"](?:[^\n.!?|]|[.!?](?!\s)|(?<=\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St))\.){0,400}
        (?:[.!?]|(?![\p{L}\p{M}])|(?<=\S{40}))""",
    regex.VERBOSE,
)
_WHOLE_WORD = regex.compile(
    r"""(?<![\w\\]|\w['’](?=\p{Ll}{1,2}\b))(?!\p{Ll}{3,}+\p{Lu})\p{L}[\p{L}\p{M}]{0,39}+
        (?!\w|['’]t\b|\.\w++[(:]|(?<=\.\w+)\()  # not camelCase, and not part of a call in a stack trace""",
    regex.VERBOSE,
)
_HAS_CAPITALS = regex.compile(r"(?<=\w\W+)\b(?!I\b)\p{Lu}\p{Ll}")
_MAY_PRECEDE_A_NAME = regex.compile(r"(?i)\b(?:is|am|i'?m|it'?s|under|for|with|to|from|ask|tell|and|by|name:?) $")
_NAME_WORD = r"\p{L}[\p{L}\p{M}'’-]{0,30}+"
_INTRODUCTION = regex.compile(
    rf"""(?:\b(?i:(?:my|his|her|their|your|first|last|full|middle|maiden|family|given|(?:customer|passenger|patient
                |wife|husband|son|daughter|friend)(?:['’]s)?)\ (?:sur)?name(?:\ is|['’]s|\ was|\*{{0,2}}[:?])
            |surname(?:\ is|:)|me\ llamo|mi\ nombre\ es|je\ m['’]appelle|mon\ nom\ est
            |ich\ hei(?:ß|ss)e|mein\ name\ ist|mi\ chiamo|meu\ nome\ é|me\ chamo|mijn\ naam\ is|nazywam\ się
            |меня\ зовут|tên\ tôi\ là|اسمي|मेरा\ नाम|제\ 이름은)
          |\b(?:[Mm]rs?|Ms|(?<!\d\ )ms\.|Mx|[Dd]r\.(?<!\d\ [\w\ ]{{1,30}}\.)|Prof|Herr|Frau|Mme|Señora?)\.?(?=\ )
        )[\ *"']{{1,4}}+(?P<name>{_NAME_WORD}(?:\.?\ {_NAME_WORD}){{0,4}})
      | (?:我叫|我的名字是|姓名[:：]\ ?|名前は)(?P<unspaced>[{UNSPACED}--\p{{Hiragana}}]{{2,4}})""",
    regex.VERBOSE | regex.VERSION1,
)
# What follows these is a name if it is no known word. The name model misses many such names, above all in lower case.
_HINT = regex.compile(
    rf"""\b(?i:(?:hi|hey|hello)(?:\ there)?[,!.]?\ (?:this\ is|it['’]?s|i['’]?m)|dr|doctor|attn:?|c/o
            |(?:thanks|cheers|regards),?(?=\s[\p{{L}}\ ]{{2,40}}+\W{{0,3}}$)
            |(?:my|our|his|her)\ (?:wife|husband|son|daughter|mother|mum|mom|father|dad|brother|sister|friend
                |colleague|neighbou?r|landlord),?
            |the\ (?:driver|courier|nurse|technician),
            |(?P<needs_two_words>i['’]?m|i\ am|(?:transfer|send|pay|wire)\ \p{{Sc}}?\d[\d.,]*+(?:\ \p{{L}}{{3,7}})?\ to)
        )\s(?P<name>{_NAME_WORD}(?:\ {_NAME_WORD})?)(?![\w@]|\.\w)
      | ^(?i:(?:hi|hey|hello),?\ )?(?P<name>{_NAME_WORD}(?:\ {_NAME_WORD})??)\ here[,.!]""",
    regex.VERBOSE,
)
_LIKE_AN_ADJECTIVE = regex.compile(r"...(?:ing|ed|ly|[^aeiou]y|[ai]ble|ous|ive|ful|less|ic|[ae]nt|ish|[ei]st)$")
# With a space after it, "@" usually means "at", so what follows must be spelled as only handles are.
_HANDLE = regex.compile(
    r"(?<![\w.@]|^[ \t]+)@(?: (?=\w*?(?:[\d_]|\p{Ll}\p{Lu})))?(?P<handle>\p{L}\w{2,29}+)(?![(/@]|[.-]\w)",
    regex.MULTILINE,
)
_COMPOUND = regex.compile(r"(?<![\w.@/-])(\p{L}{2,20}+)([_.])(\p{L}{2,20}+)(?:\2?\d{1,8}+)?(?![\w@(]|\.\w)")
_BETWEEN_NAMES = regex.compile(rf"[-'’]| (?:\p{{L}}\.? |(?:{'|'.join(sorted(PARTICLES))}) ){{0,2}}")
_HAS_VOWEL = regex.compile("[aeiouy]|[^a-z]")
_ENDINGS = ("s", "es", "ed", "d", "ing", "ly", "able")


@dataclass(frozen=True, slots=True)
class Sentence:
    start: int
    text: str  # as the model will see it, with capitals where a name may have lost them
    suspects: frozenset[str]  # the words that could be names, folded
    recased: frozenset[int]  # where words were given capitals


def _follows_cue(word: Word) -> bool:
    return bool(_MAY_PRECEDE_A_NAME.search(word.string[max(0, word.start() - 8) : word.start()]))


class NameRecognizer:
    def __init__(self, model: NameModel, language: str, *, screens: bool) -> None:
        self.model = model
        self._knows_words = language == "en" and bool(model.words)
        self.screens = screens and self._knows_words

    def is_ordinary(self, word: str) -> bool:
        """Whether a folded word is in common use in lower case."""
        words = self.model.words
        if word in words or word in GRAMMAR:
            return True
        stems = (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))
        return word not in self.model.names and any(len(stem) > 3 and stem in words for stem in stems)

    def could_be_name(self, word: str) -> bool:
        return word not in NEVER_NAMES and (word in self.model.names or not self.is_ordinary(word))

    def sentences(self, text: str, *, is_typed: bool) -> Iterator[Sentence]:
        """The sentences that pass the screen. Typed text may have names in lower case, and models' text does not."""
        for sentence in _SENTENCE.finditer(text):
            suspects, recased = self._suspects(sentence[0], is_typed)
            if suspects or not self.screens:
                shown = sentence[0]
                for start, end in recased:
                    if len(word := shown[start:end].title()) == end - start:
                        shown = shown[:start] + word + shown[end:]
                yield Sentence(sentence.start(), shown, frozenset(suspects), frozenset(start for start, _ in recased))

    def _suspects(self, text: str, is_typed: bool) -> tuple[set[str], list[tuple[int, int]]]:
        words = [match for match in _WHOLE_WORD.finditer(text) if len(match[0]) > 1]
        # An unknown word without a capital may be a name only where the writer uses none, and writes English.
        is_uncased = is_typed and self._knows_words and not _HAS_CAPITALS.search(text) and self._is_english(words)
        suspects, recased = set(), []
        for number, match in enumerate(words):
            word = fold(match[0])
            if word in NEVER_NAMES:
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
        if word not in self.model.names and not (is_uncased or match[0].isupper()):
            return number > 0 and is_typed and self.is_plainly_name(fold(words[number - 1][0]))
        for left, right in pairwise(words[max(0, number - 1) : number + 2]):
            pair = fold(left[0]), fold(right[0])
            is_pair = (
                _BETWEEN_NAMES.fullmatch(text, left.end(), right.start()) and left[0].isupper() == right[0].isupper()
            )
            if is_pair and all(map(self.could_be_name, pair)) and pair[1] not in GRAMMAR:
                if any(map(self.is_plainly_name, pair)) or not any(map(self.is_ordinary, pair)):
                    return True
                # Names that are also words, as in "for will hunt", need the word before them to suggest a name.
                if is_typed and self.model.names.issuperset(pair) and _follows_cue(left):
                    return True
        is_alone = len(words) == 1 or text[match.end() : match.end() + 2] in ("'s", "’s")
        return is_uncased and match[0].islower() and not self.is_ordinary(word) and (is_alone or _follows_cue(match))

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
            if len(word) < 2 or word in NEVER_NAMES or word.endswith(("error", "exception")) or not pieces:
                continue
            if self._knows_words and (match[0].islower() or match[0].isupper()):
                continue  # it would have been recased if it could be a name
            score, is_plain = max(pieces[0], sum(pieces) / len(pieces)), not self.could_be_name(word)
            is_doubtful = is_plain or match.start() in sentence.recased or not match[0][0].isupper()
            is_doubtful |= not has_context and word not in self.model.names
            # Two unfamiliar capitalised words in a row are a name on the slightest evidence.
            is_second = bool(runs) and match.start() not in sentence.recased
            is_second = is_second and self._is_unfamiliar_pair(runs[-1][-1][0], match)
            is_name = score > (_POSSIBLE if is_second else _SURE if is_doubtful else _LIKELY)
            # A capitalised word that could be a name is one when it stands beside a name.
            if is_name or (match[0][0].isupper() and word not in CALENDAR and (not is_plain or score > _LIKELY)):
                if not runs or not _BETWEEN_NAMES.fullmatch(text, runs[-1][-1][0].end(), match.start()):
                    runs.append([])
                runs[-1].append((match, is_name))
        # An English model takes the capital that opens a foreign sentence for a name's.
        if self._knows_words and runs and len(runs[0]) == 1 and (first := runs[0][0][0]) is words[0]:
            is_foreign = fold(first[0]) not in self.model.names and not self._is_english(words)
            runs = runs[1:] if is_foreign else runs
        return [
            Span(run[0][0].start(), run[-1][0].end(), PERSON, is_guess=True)
            for run in runs
            if any(is_name for _, is_name in run)
        ]

    def _is_unfamiliar_pair(self, left: Word, right: Word) -> bool:
        pair = fold(left[0]), fold(right[0])
        is_pair = _BETWEEN_NAMES.fullmatch(left.string, left.end(), right.start())
        return bool(is_pair) and not any(map(self.is_ordinary, pair)) and not self.model.proper_nouns.issuperset(pair)

    def announced(self, text: str) -> Iterator[Span]:
        """Names that need no model: after an introduction or a title, in a handle, or joined into an id."""
        for match in _INTRODUCTION.finditer(text):
            if match["unspaced"]:
                yield Span(*match.span("unspaced"), PERSON)
            elif end := self._end_of_name(text, *match.span("name")):
                yield Span(match.start("name"), end, PERSON)
        for match in _HINT.finditer(text) if self._knows_words else ():
            words = takewhile(lambda word: self.is_unfamiliar(fold(word[0])), WORD.finditer(text, *match.span("name")))
            name = list(words)
            if len(name) > bool(match["needs_two_words"]):
                yield Span(name[0].start(), name[-1].end(), PERSON, is_guess=True)
        if "@" in text:
            for match in _HANDLE.finditer(text):
                if self.could_be_name(fold(match["handle"])):
                    yield Span(*match.span("handle"), USER_ID, is_guess=True)
        for match in _COMPOUND.finditer(text):
            first, last = fold(match[1]), fold(match[3])
            is_numbered = match[0][-1].isdigit()
            is_known = self.is_plainly_name(first) and last in self.model.names
            if (is_known or is_numbered) and all(self.could_be_name(w) and w not in ID_PREFIXES for w in (first, last)):
                yield Span(*match.span(), USER_ID, is_guess=not is_known)

    def is_unfamiliar(self, word: str) -> bool:
        """Whether a folded word has no likelier reading than as a name."""
        if word in NEVER_NAMES or word in CALENDAR or self.is_ordinary(word) or len(word) < 4:
            return False
        is_other = word in self.model.proper_nouns or _LIKE_AN_ADJECTIVE.search(word) or not _HAS_VOWEL.search(word)
        return word in self.model.names or not is_other

    def _end_of_name(self, text: str, start: int, limit: int) -> int | None:
        end, is_capitalised = None, text[start].isupper()
        for number, match in enumerate(WORD.finditer(text, start, limit)):
            word, gap = fold(match[0]), text[end or start : match.start()]
            if len(word) == 1 or word in TITLES or (word in PARTICLES and match[0].islower()):
                continue
            if is_capitalised:
                fits = match[0][0].isupper() and word not in NEVER_NAMES
            else:
                fits = number < 3 and self.could_be_name(word) and not (end and word in GRAMMAR)
            if not fits or (end and not _BETWEEN_NAMES.fullmatch(gap)):
                break
            end = match.end()
        return end
