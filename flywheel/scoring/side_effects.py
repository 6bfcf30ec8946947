"""Which tools are scored as writes: all that are not known to be reads."""

from itertools import pairwise

from flywheel.core.messages import Tool
from flywheel.core.policy import READING_VERBS, WRITING_VERBS, ToolPolicy, annotation
from flywheel.core.text import name_words

_ALSO_NOUNS = frozenset("check count estimate list load preview query quote track view".split())


def may_write(policy: ToolPolicy, name: str, tool: Tool | None) -> bool:
    if policy.may_write(name, tool):
        return True
    is_stated = name in policy.tools and policy.tools[name].writes is False
    return not (is_stated or annotation(tool, "readOnlyHint") is True or _plainly_reads(name))


def _plainly_reads(name: str) -> bool:
    """Not so find_and_replace, check_in or answer_query, though the first verb in each is one that reads."""
    words = name_words(name.rpartition(".")[2].rpartition("__")[2])
    for word, following in pairwise(words):
        if word in ("and", "or", "then") and following in WRITING_VERBS:
            return False
        if word == "check" and following in ("in", "out"):
            return False
    return any(word in READING_VERBS and (place == 0 or word not in _ALSO_NOUNS) for place, word in enumerate(words))
