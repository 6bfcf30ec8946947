"""Finding the sentence of the system prompt, or of a tool's or parameter's description, that a quote is from."""

import re
from collections.abc import Iterator
from functools import lru_cache

from flywheel.core.json_values import leaves
from flywheel.core.messages import INSTRUCTION_ROLES
from flywheel.core.text import squeezed
from flywheel.records import Step

_BETWEEN_SENTENCES = re.compile(r"\n|(?<=[.!?])\s(?![a-z])|(?<=。)")
_MIN_LETTERS = 12  # a shorter quote may be found by chance


def policy_sentence(step: Step, quote: str) -> str | None:
    """The sentence that holds most of the quote, whatever its case, spacing and punctuation."""
    wanted = squeezed(quote)
    if len(wanted) < _MIN_LETTERS:
        return None
    for prompt in _instructions(step):
        letters, sentences = _read(prompt)
        if (start := letters.find(wanted)) >= 0:
            end = start + len(wanted)
            return max(sentences, key=lambda sentence: min(end, sentence[1]) - max(start, sentence[0]))[2]
    return None


def _instructions(step: Step) -> Iterator[str]:
    yield from (message.text for message in step.messages if message.role in INSTRUCTION_ROLES)
    for tool in step.tools or ():
        described = (value for path, value in leaves(tool.definition) if path[-1:] == ("description",))
        yield from (value for value in described if isinstance(value, str))


@lru_cache(maxsize=256)
def _read(prompt: str) -> tuple[str, list[tuple[int, int, str]]]:
    """The prompt's letters and digits, and each sentence with its start and end among them."""
    letters, sentences, start = [], [], 0
    for sentence in _BETWEEN_SENTENCES.split(prompt):
        letters.append(squeezed(sentence))
        sentences.append((start, start := start + len(letters[-1]), sentence.strip().lstrip("-*•# ")))
    return "".join(letters), sentences
