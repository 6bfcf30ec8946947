"""People's names in prose: a cheap screen picks the sentences, and the name model reads them."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from flywheel.privacy.kinds import PERSON, USER_ID, Span
from flywheel.privacy.name_model import NameModel, TokenScore
from flywheel.privacy.tokens import UNSPACED, WORD, fold
from flywheel.privacy.words import CALENDAR, GRAMMAR, ID_PREFIXES, PARTICLES, PLACEHOLDERS, TITLES

_LIKELY, _SURE = 0.1, 0.6
_SENTENCE = regex.compile(
    r"""[\p{L}\d@"](?:[^\n.!?|]|[.!?](?!\s)|(?<=\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St))\.){0,400}
        (?:[.!?]|(?![\p{L}\p{M}])|(?<=\S{40}))""",
    regex.VERBOSE,
)
_WHOLE_WORD = regex.compile(r"(?<![\w\\]|\w['’](?=\p{Ll}{1,2}\b))\p{L}[\p{L}\p{M}]{0,39}+(?!\w|['’]t\b)")
_HAS_CAPITALS = regex.compile(r"(?<=\w\W+)\b(?!I\b)\p{Lu}\p{Ll}")
_MAY_PRECEDE_A_NAME = regex.compile(r"(?i)\b(?:is|am|i'?m|it'?s|under|for|with|to|from|ask|tell|and|by|name:?) $")
_NAME_WORD = r"\p{L}[\p{L}\p{M}'’-]{0,30}+"
_INTRODUCTION = regex.compile(
    rf"""(?:\b(?i:(?:my|his|her|their|your|first|last|full|middle|maiden|family|given|(?:customer|passenger|patient
                |wife|husband|son|daughter|friend)(?:['’]s)?)\ (?:sur)?name(?:\ is|['’]s|\ was|\*{{0,2}}[:?])
            |surname(?:\ is|:)|named\ (?:him|her)|me\ llamo|mi\ nombre\ es|je\ m['’]appelle|mon\ nom\ est
            |ich\ hei(?:ß|ss)e|mein\ name\ ist|mi\ chiamo|meu\ nome\ é|me\ chamo|mijn\ naam\ is|nazywam\ się
            |меня\ зовут|tên\ tôi\ là|اسمي|मेरा\ नाम|제\ 이름은)
          |\b(?:[Mm]rs?|Ms|Mx|[Dd]r\.(?<!\d\ [\w\ ]{{1,30}}\.)|Prof|Herr|Frau|Mme|Señora?)\.?(?=\ )
        )[\ *"']{{1,4}}+(?P<name>{_NAME_WORD}(?:\.?\ {_NAME_WORD}){{0,4}})
      | (?:我叫|我的名字是|姓名[:：]\ ?|名前は)(?P<unspaced>[{UNSPACED}--\p{{Hiragana}}]{{2,4}})""",
    regex.VERBOSE | regex.VERSION1,
)
_HANDLE = regex.compile(r"(?<![\w.@]|^[ \t]+)@ ?(?P<handle>\p{L}\w{2,29}+)(?![(/@]|[.-]\w)", regex.MULTILINE)
_COMPOUND = regex.compile(r"(?<![\w.@/-])(\p{L}{2,20}+)([_.])(\p{L}{2,20}+)(?:\2?\d{1,8}+)?(?![\w@(]|\.\w)")
_BETWEEN_NAMES = regex.compile(rf"[-'’]| (?:\p{{Lu}}\.? |(?:{'|'.join(sorted(PARTICLES))}) ){{0,2}}")
_ENDINGS = ("s", "es", "ed", "d", "ing", "ly", "able")
_NEVER_NAMES = GRAMMAR - {"will", "may", "long", "an", "do", "he", "so", "can"} | TITLES | PLACEHOLDERS


@dataclass(frozen=True, slots=True)
class Sentence:
    start: int
    text: str  # as the model will see it, with capitals where a name may have lost them
    suspects: frozenset[str]  # the words that could be names, folded
    recased: frozenset[int]  # where words were given capitals


class NameFinder:
    def __init__(self, model: NameModel, *, screens: bool) -> None:
        self.model = model
        self.screens = screens and bool(model.words)

    def is_ordinary(self, word: str) -> bool:
        """Whether a folded word is in common use in lower case."""
        words = self.model.words
        if word in words or word in GRAMMAR:
            return True
        stems = (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))
        return word not in self.model.names and any(len(stem) > 3 and stem in words for stem in stems)

    def could_be_name(self, word: str) -> bool:
        return word not in _NEVER_NAMES and (word in self.model.names or not self.is_ordinary(word))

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
        names, suspects, recased = self.model.names, set(), []
        is_uncased = is_typed and self.screens and not _HAS_CAPITALS.search(text)
        words = [(match, fold(match[0])) for match in _WHOLE_WORD.finditer(text)]
        for number, (match, word) in enumerate(words):
            if len(word) < 2 or word in _NEVER_NAMES:
                continue
            if word in CALENDAR and any(map(str.isdigit, text[max(0, match.start() - 5) : match.end() + 3])):
                continue
            if match[0].islower():
                if not self.is_ordinary(word):
                    is_suspect = word in names or (is_uncased and word not in CALENDAR)
                else:
                    is_suspect = is_typed and word in names and self._is_half_a_name(text, words, number)
            elif match[0].isupper():
                is_suspect = word in names or (len(word) > 3 and not self.is_ordinary(word))
            else:
                is_suspect = self.could_be_name(word) or (is_typed and number > 0)
            if is_suspect:
                suspects.add(word)
                if match[0].islower() or match[0].isupper():
                    recased.append(match.span())
        return suspects, recased

    def _is_half_a_name(self, text: str, words: list[tuple[regex.Match[str], str]], number: int) -> bool:
        """Whether a name that is also a word, as in "for will baker", stands beside another likely name."""
        for first in (number - 1, number):
            if first >= 0 and first + 1 < len(words):
                (left, one), (right, two) = words[first : first + 2]
                if text[left.end() : right.start()] == " " and self.could_be_name(one) and self.could_be_name(two):
                    is_clear = one in self.model.names and not self.is_ordinary(one) and two not in ("will", "may")
                    if is_clear or _MAY_PRECEDE_A_NAME.search(text[max(0, left.start() - 8) : left.start()]):
                        return True
        return False

    def spans(self, sentence: Sentence, scores: list[TokenScore]) -> list[Span]:
        """The names in a sentence, from the model's score for each token."""
        text, scores = sentence.text, sorted(scores)
        starts = [start for start, _, _ in scores]
        runs: list[list[tuple[regex.Match[str], bool]]] = []
        for match in _WHOLE_WORD.finditer(text):
            word = fold(match[0])
            pieces = [p for _, _, p in scores[bisect_left(starts, match.start()) : bisect_left(starts, match.end())]]
            if len(word) < 2 or word in _NEVER_NAMES or not pieces:
                continue
            score = max(pieces[0], sum(pieces) / len(pieces))
            is_plain = not self.could_be_name(word)
            is_doubtful = is_plain or match.start() in sentence.recased or not match[0][0].isupper()
            is_doubtful |= len(match[0]) == len(text) and word not in self.model.names  # alone, with no context
            is_name = score > (_SURE if is_doubtful else _LIKELY) and not (is_plain and match[0].islower())
            # A capitalised word that could be a name is one when it stands beside a name.
            if is_name or (match[0][0].isupper() and word not in CALENDAR and (not is_plain or score > _LIKELY)):
                if not runs or not _BETWEEN_NAMES.fullmatch(text, runs[-1][-1][0].end(), match.start()):
                    runs.append([])
                runs[-1].append((match, is_name))
        return [
            Span(run[0][0].start(), run[-1][0].end(), PERSON, is_guess=True)
            for run in runs
            if any(is_name for _, is_name in run)
        ]

    def announced(self, text: str) -> Iterator[Span]:
        """Names that need no model: after an introduction or a title, in a handle, or joined into an id."""
        for match in _INTRODUCTION.finditer(text):
            if match["unspaced"]:
                yield Span(*match.span("unspaced"), PERSON)
            elif end := self._end_of_name(text, *match.span("name")):
                yield Span(match.start("name"), end, PERSON)
        if "@" in text:
            for match in _HANDLE.finditer(text):
                if self.could_be_name(fold(match["handle"])):
                    yield Span(*match.span("handle"), USER_ID, is_guess=True)
        for match in _COMPOUND.finditer(text):
            first, last = fold(match[1]), fold(match[3])
            is_numbered = match[0][-1].isdigit()
            is_known = first in self.model.names and not self.is_ordinary(first) and last in self.model.names
            if (is_known or is_numbered) and all(self.could_be_name(w) and w not in ID_PREFIXES for w in (first, last)):
                yield Span(*match.span(), USER_ID, is_guess=not is_known)

    def _end_of_name(self, text: str, start: int, limit: int) -> int | None:
        end, is_capitalised = None, text[start].isupper()
        for number, match in enumerate(WORD.finditer(text, start, limit)):
            word, gap = fold(match[0]), text[end or start : match.start()]
            if len(word) == 1 or word in TITLES or (word in PARTICLES and match[0].islower()):
                continue
            if is_capitalised:
                fits = match[0][0].isupper() and word not in _NEVER_NAMES
            else:
                fits = number < 3 and self.could_be_name(word) and not (end and word in GRAMMAR)
            if not fits or (end and not _BETWEEN_NAMES.fullmatch(gap)):
                break
            end = match.end()
        return end
