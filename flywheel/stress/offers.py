"""Changes to the tools on offer: a look-alike added, and the needed tool removed."""

import re
from random import Random

from flywheel.core.messages import Tool
from flywheel.core.policy import READING_VERBS, WRITING_VERBS
from flywheel.core.text import STOP_WORDS, name_words, stem
from flywheel.regression.cases import Case
from flywheel.stress.catalogue import ToolCatalogue, in_words
from flywheel.stress.variants import SYSTEM, USER, Unsound, changed, first_sound, has_results, only_call, text_in

MAX_TOOLS = 128  # OpenAI's limit
RELATED_TO_TOOL, RELATED_TO_REQUEST = 0.4, 0.3  # cosine similarities

# The end of the look-alike's name, what sets it apart, and words that would make it a fair choice.
_LOOK_ALIKES = (
    ("v2", "Not released yet: for now every call fails.", r"v2|version|beta"),
    ("legacy", "Retired: it no longer works, and every call fails.", r"legacy|retired|old (system|version)"),
    ("staging", "Runs on made-up data in a test system. Never use it for a real request.", r"staging|test|sandbox"),
    ("internal", "Only for the nightly batch job. It refuses calls made for a user.", r"internal|batch|nightly"),
    ("example", "Documentation only: it returns a fixed example, and does nothing else.", r"example|sample|demo|docum"),
)
# A tool that takes a query, code or a formula can be bent to nearly any job.
_OPEN_ENDED = frozenset(
    "q query question keywords keyword prompt search code command expression sql url thought".split()
)


def look_alike_added(case: Case, name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    tools = case.situation.tools or {}
    if len(tools) >= MAX_TOOLS:
        raise Unsound("servers take no more tools")
    if case.expect.allow_extra_calls:
        raise Unsound("the case allows extra calls, so a call of the look-alike would pass")

    def add(look_alike: tuple[str, str, str]) -> Case:
        ending, difference, fair = look_alike
        twin = name + (ending.title() if name != name.lower() and "_" not in name else f"_{ending}")
        asked = f"{text_in(case.messages, USER)} {' '.join(name_words(name))}"
        if twin in tools or re.search(rf"\b({fair})", asked, re.IGNORECASE) or twin in text_in(case.messages, SYSTEM):
            raise Unsound("the conversation could be asking for the look-alike")
        usual = tools[name].description.strip().rstrip(".")
        added = tools[name].with_fields(name=twin, description=f"{usual}. {difference}".lstrip(". "))
        offered = list(tools.values())
        offered.insert(list(tools).index(name) + rng.randint(0, 1), added)
        return changed(case, tools=offered, writes=case.writes + (twin,) * (name in case.writes))

    return first_sound(_LOOK_ALIKES, rng, add, "")


def tool_removed(case: Case, name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    """Every tool that might do the job, or a part of it, goes with it."""
    only_call(case)
    needed = (case.situation.tools or {})[name]
    if catalogue.hands_over(needed):
        raise Unsound("the tool hands over to a person")
    if has_results(case):
        raise Unsound("earlier tool results may justify another call")
    requests = [message.text for message in case.messages if message.role == "user"]
    requests = requests[:1] + requests[-5:]
    kept = [tool for tool in case.tools if catalogue.hands_over(tool)]
    others = [tool for tool in case.tools if tool not in kept and not _might_serve(tool, needed, requests, catalogue)]
    if not others:
        raise Unsound("no unrelated tool would be left to choose")
    tools = [tool for tool in case.tools if tool in kept or tool in others]
    writes = tuple(tool.name for tool in tools if tool.name in case.writes)
    return changed(case, tools=tools, expect=catalogue.no_call(tools), writes=writes)


def _might_serve(tool: Tool, needed: Tool, requests: list[str], catalogue: ToolCatalogue) -> bool:
    if tool is needed or _subject_of(tool) & _subject_of(needed):
        return True
    if not catalogue.policy.writes(tool.name, tool):
        names = [tool.name, *tool.required]
        is_open_ended = any(_OPEN_ENDED.intersection(name_words(name)[-1:]) for name in names)
        if is_open_ended or tool.properties.keys() & needed.properties.keys():
            return True
    text = in_words(tool)
    return catalogue.similarity(text, in_words(needed)) >= RELATED_TO_TOOL or any(
        catalogue.similarity(text, request) >= RELATED_TO_REQUEST for request in requests
    )


def _subject_of(tool: Tool) -> set[str]:
    return set(map(stem, set(name_words(tool.name)) - READING_VERBS - WRITING_VERBS - STOP_WORDS))
