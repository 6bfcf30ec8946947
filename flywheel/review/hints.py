"""What stands beside a suspected step: the evidence, each value's source, and the instructions that bear on it."""

import math
import re
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from flywheel.core.json_values import leaves
from flywheel.core.messages import Call, Message
from flywheel.core.text import content_words, name_words, sentences, stem
from flywheel.records import Prelabel, Step

_MAX_VALUES = 30
_VALUE_LENGTHS = range(2, 81)  # a shorter value is found anywhere, and a longer one is prose
_MAX_SENTENCES = 2
_MIN_SHARE_OF_BEST = 0.7
_MIN_SHARED_WORDS = 2
_MIN_SENTENCE_WORDS = 5
_QUOTE_CHARACTERS = 40


class Hint(NamedTuple):
    title: str
    text: str


def hints_for(step: Step, prelabel: Prelabel) -> list[Hint]:
    """Never for an audit, since even their presence gives the pre-labeller's opinion away."""
    evidence = [Hint(finding.error_class.replace("_", " "), finding.evidence) for finding in prelabel.findings]
    chance = Hint("chance of an error", f"{prelabel.p_error:.0%}, by the pre-labeller")
    rules = _relevant_sentences(step, " ".join(hint.text for hint in evidence))
    return [*evidence, chance, *(Hint("related instruction", f"“{rule}”") for rule in rules), *_value_sources(step)]


def _value_sources(step: Step) -> list[Hint]:
    """The user's word counts before a tool's, and the agent's own last. Of each, the first mention."""
    calls = {call.id: call for message in step.messages for call in message.calls}
    messages = sorted(step.messages, key=lambda message: (message.role == "assistant", message.role != "user"))
    names = {
        str(value): next((key for key in reversed(path) if isinstance(key, str)), "")
        for call in step.calls
        for path, value in islice(leaves(call.parsed_arguments()), _MAX_VALUES)
        if isinstance(value, str | int | float) and not isinstance(value, bool) and len(str(value)) in _VALUE_LENGTHS
    }
    by_origin = defaultdict(list)
    for value, name in islice(names.items(), _MAX_VALUES):
        # A code such as OR is not the word "or".
        pattern = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)", 0 if value.isupper() else re.IGNORECASE)
        source = next((message for message in messages if pattern.search(message.text)), None)
        by_origin[_origin(source, calls)].append(f"{name}: {value}")
    return [Hint(origin, ", ".join(values)) for origin, values in by_origin.items()]


def _origin(message: Message | None, calls: dict[str, Call]) -> str:
    if message is None:
        return "not found word for word"
    if message.is_instruction:
        return "from the instructions"
    if message.role == "tool":
        call = calls.get(message.call_id)
        values = [str(value) for _, value in islice(leaves(call.parsed_arguments() or {}), 3) if value] if call else []
        return f"from {call.name}({', '.join(values)})" if call else "from a tool"
    return "from the user" if message.role == "user" else "only in the agent's own words"


def _relevant_sentences(step: Step, evidence: str) -> list[str]:
    """Those that share the rarest words with the step. None if the evidence quotes one, which is a better guide."""
    indexed = _indexed("\n".join(message.text for message in step.messages if message.is_instruction))
    if any(len(sentence) > _QUOTE_CHARACTERS and sentence[:_QUOTE_CHARACTERS] in evidence for sentence in indexed):
        return []
    names = [word for call in step.calls for word in name_words(call.name)]
    parameters = [word for call in step.calls for name in call.parsed_arguments() or () for word in name_words(name)]
    weights = dict.fromkeys(_stems(" ".join(parameters) if step.calls else step.text or ""), 1)
    weights |= dict.fromkeys(_stems(" ".join(names)), 3)
    counts = Counter(word for stems in indexed.values() for word in stems)
    scores = {
        sentence: sum(weights[word] * math.log(1 + len(indexed) / counts[word]) for word in shared) / len(stems) ** 0.25
        for sentence, stems in indexed.items()
        if len(shared := sorted(stems & weights.keys())) >= _MIN_SHARED_WORDS
    }
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_SENTENCES]
    return [sentence for sentence in best if scores[sentence] >= _MIN_SHARE_OF_BEST * scores[best[0]]]


@lru_cache(maxsize=16)
def _indexed(instructions: str) -> dict[str, set[str]]:
    """The words of each sentence that is no heading or fragment."""
    return {
        line.lstrip("-*• "): _stems(line)
        for line in sentences(instructions)
        if len(line.split()) >= _MIN_SENTENCE_WORDS and not line.startswith("#")
    }


def _stems(text: str) -> set[str]:
    return set(map(stem, content_words(text)))
