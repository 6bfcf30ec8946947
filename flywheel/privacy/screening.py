"""Sentences that the name model need not read, though they have a word that could be a name.

Places, products and headings come again in sentence after sentence, so it first reads each such phrase once, alone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set

import regex

from flywheel.models.name_model import NameModel
from flywheel.privacy.documents import Field
from flywheel.privacy.locations import Source
from flywheel.privacy.names import NameRecognizer, Sentence
from flywheel.privacy.tokens import WORD, fold

_WITH_CAPITAL = r"\p{Ll}*+\p{Lu}[\p{L}\p{M}]*+"
_PHRASE = regex.compile(rf"\b{_WITH_CAPITAL}(?:[ '’-]{_WITH_CAPITAL})*+")
# A phrase that the model doubts even as a speaker is hardly ever a name in its own sentence.
_AS_SPEAKER = "{} said"
_POSSIBLE = 0.02
_READINGS = 2


def doubtful_phrases(names: NameRecognizer, sentence: Sentence, explained: Set[str]) -> list[str]:
    """The phrases that hold its unexplained suspects, or none if the sentence must be read in any case."""
    suspects = sentence.suspects - explained
    if sentence.is_foreign or not names.screens or any(map(names.is_plainly_name, suspects)):
        return []
    held = {phrase: suspects.intersection(map(fold, WORD.findall(phrase))) for phrase in _PHRASE.findall(sentence.text)}
    return [phrase for phrase, words in held.items() if words] if suspects <= set().union(*held.values()) else []


def could_be_people(model: NameModel, phrases: Sequence[str], threads: int) -> Iterator[bool]:
    for scores in model.score(list(map(_AS_SPEAKER.format, phrases)), threads):
        yield any(probability > _POSSIBLE for _, _, probability in scores)


def only_in_streets(field: Field, sentence: Sentence, streets: set[int]) -> set[str]:
    """The words that a sentence has only within addresses, where they go whatever the model says."""
    if not streets:
        return set()
    words = list(WORD.finditer(field.leaf.text, sentence.start, sentence.start + len(sentence.text)))
    return {fold(word[0]) for word in words} - {fold(word[0]) for word in words if word.start() not in streets}


def without_repeats(pairs: Iterable[tuple[Field, Sentence]], known: Set[str]) -> Iterator[tuple[Field, Sentence]]:
    """An assistant repeats itself, and a name that is found once is replaced everywhere."""
    readings: Counter[str] = Counter()
    for field, sentence in pairs:
        if field.location.source is Source.ASSISTANT and not sentence.is_foreign:
            readings.update(words := sentence.suspects - known)
            if all(readings[word] > _READINGS for word in words):
                continue
        yield field, sentence
