"""The second screen: the name model reads a sentence's capitalised phrases alone, before it reads the sentence.

Places, products and headings come again in sentence after sentence, so each phrase is read once for all of them.
"""

from collections.abc import Iterator, Sequence, Set

import regex

from flywheel.models.name_model import NameModel
from flywheel.privacy.names import NameRecognizer, Sentence
from flywheel.privacy.tokens import WORD, fold

_WITH_CAPITAL = r"\p{Ll}*+\p{Lu}[\p{L}\p{M}]*+"
_PHRASE = regex.compile(rf"\b{_WITH_CAPITAL}(?:[ '’-]{_WITH_CAPITAL})*+")
# A phrase that the model doubts even as a speaker is hardly ever a name in its own sentence.
_AS_SPEAKER = "{} said"
_POSSIBLE = 0.02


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
