"""Which tools are scored as writes: all that are not known to be reads."""

from flywheel.core.messages import Tool
from flywheel.core.policy import READING_VERBS, WRITING_VERBS, ToolPolicy, annotation, is_hand_off
from flywheel.core.text import name_words

_ALSO_NOUNS = frozenset("check count estimate list load preview query quote read show track view".split())
# After such a verb, or before such a noun, a writing verb is a noun: get_refund, check_return_status.
_FETCHING_VERBS = frozenset("describe fetch get list retrieve".split())
_FACTS = frozenset("details eligibility history info options policy status".split())
_WRITING_VERBS = WRITING_VERBS | {"notify", "reply", "forward", "share"}


def may_write(policy: ToolPolicy, name: str, tool: Tool | None) -> bool:
    if policy.may_write(name, tool):
        return True
    is_stated = name in policy.tools and policy.tools[name].writes is False
    if tool and is_hand_off(name, tool.properties):
        return False
    return not (is_stated or annotation(tool, "readOnlyHint") is True or _plainly_reads(name))


def _plainly_reads(name: str) -> bool:
    """True for search_orders and web_search, but not for lookup_and_email, search_replace or email_search_results."""
    words = name_words(name.rpartition(".")[2].rpartition("__")[2])
    if not words or {"and", "or", "then"}.intersection(words) or words[:2] in (("check", "in"), ("check", "out")):
        return False
    if words[0] in _FETCHING_VERBS or (words[0] in READING_VERBS and words[-1] in _FACTS):
        return True
    has_reading_verb = words[0] in READING_VERBS or words[-1] in READING_VERBS - _ALSO_NOUNS or "get" in words
    return has_reading_verb and _WRITING_VERBS.isdisjoint(words)
