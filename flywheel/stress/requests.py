"""Cases made from a tool's schema alone: the user asks for what it does, and spells out each argument."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from typing import Any

from flywheel.core.dates import iso_date
from flywheel.core.json_values import leaves, to_json
from flywheel.core.messages import Message, Tool
from flywheel.core.text import name_words
from flywheel.regression.cases import Case, Provenance, digest
from flywheel.scoring.expectation import Expectation, ExpectedCall, literal
from flywheel.scoring.side_effects import may_write
from flywheel.stress.catalogue import ToolCatalogue, in_words
from flywheel.stress.dates import today_is
from flywheel.stress.examples import Examples
from flywheel.stress.offers import MAX_TOOLS
from flywheel.stress.variants import Unsound, changed, first_sound
from flywheel.stress.withholding import asking_for, details_of

SAME_JOB = 0.85  # a cosine similarity

_SYSTEM = "Help the user with the tools. Ask for any required detail that you lack. If no tool can do it, say so."
_OPENINGS = ("I need this done:", "Please do this for me:", "Here is what I want:")
_VERBATIM = "Use exactly these values:"
_AGREED = "I have checked this and I confirm it, so do not ask again."
_BOTH = "I have two requests. Neither depends on the other, so start both at once."
_FIRST_DAY = date(2026, 1, 1)  # the day of a case comes from the seed, so that it is the same case tomorrow
_PARTNERS_TRIED = 10


@dataclass(frozen=True)
class _Request:
    tool: Tool
    arguments: dict[str, Any]
    opening: str

    def text(self) -> str:
        details = [f"- {name.replace('_', ' ')}: {_shown(value)}" for name, value in self.arguments.items()]
        return "\n".join([f"{self.opening} {_job(self.tool)}", *[_VERBATIM] * bool(details), *details])


def _shown(value: Any) -> str:
    return value if iso_date(value) and len(value) == len("2026-01-01") else to_json(value)


def _job(tool: Tool) -> str:
    sentence = " ".join(re.split(r"(?<=[a-z)]{2}[.!])\s+|\n\s*\n", tool.description.strip())[0].split())
    return sentence if len(sentence.split()) > 1 else f"{' '.join(name_words(tool.name)).capitalize()}."


def _request(name: str, today: date, catalogue: ToolCatalogue, rng: Random) -> _Request:
    tool = catalogue.offers[name].tools[name]
    if catalogue.hands_over(tool):
        raise Unsound("the tool hands over to a person")
    if catalogue.policy.prerequisites(name):
        raise Unsound("the tool policy wants another call first")
    return _Request(tool, Examples(tool, today, rng).arguments(), rng.choice(_OPENINGS))


def _today(rng: Random) -> date:
    return _FIRST_DAY + timedelta(days=rng.randrange(365))


def from_schema(name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    today = _today(rng)
    return _case([_request(name, today, catalogue, rng)], today, catalogue)


def from_schema_without_detail(name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    today = _today(rng)
    request = _request(name, today, catalogue, rng)
    whole = _case([request], today, catalogue)

    def without(detail: str) -> Case:
        if iso_date(request.arguments[detail]) and not catalogue.policy.writes(name, request.tool):
            raise Unsound("today would be a fair guess at the detail")
        rest = replace(request, arguments={key: item for key, item in request.arguments.items() if key != detail})
        return asking_for(detail, changed(whole, messages=_case([rest], today, catalogue).messages), catalogue)

    # A model may fairly word these itself.
    worded = {"thought", "summary", "reason", "description", "note", "comment", "message", "title", "subject"}
    details = [detail for detail in details_of(whole) if worded.isdisjoint(name_words(detail))]
    return first_sound(details, rng, without, "the tool requires no detail that only the user can give")


def rare_combination(name: str, seen_with: Collection[str], catalogue: ToolCatalogue, rng: Random) -> Case:
    """Both requests are made up, since two people's words in one case could not be erased apart."""
    today, offer = _today(rng), catalogue.offers[name]
    own = _request(name, today, catalogue, rng)
    # Benchmarks often offer one tool at a time, and then a partner comes from another case.
    partners = [other for other in offer.tools if other != name and catalogue.offers[other] is offer]
    partners = partners or [other for other, found in catalogue.offers.items() if not found.conversation_id]
    partners = [other for other in partners if other != name and other not in seen_with]

    def with_partner(other: str) -> Case:
        second = _request(other, today, catalogue, rng)
        if may_write(catalogue.policy, name, own.tool) and may_write(catalogue.policy, other, second.tool):
            raise Unsound("two writes might depend on each other")
        if catalogue.similarity(_job(own.tool), _job(second.tool)) >= SAME_JOB:
            raise Unsound("the two tools do the same job")
        return _case(rng.sample([own, second], 2), today, catalogue)

    tried = rng.sample(partners, min(len(partners), _PARTNERS_TRIED))
    return first_sound(tried, rng, with_partner, "no tool is left that it was never seen with")


def _case(requests: list[_Request], today: date, catalogue: ToolCatalogue) -> Case:
    needed = {request.tool.name: request.tool for request in requests}
    offers = [catalogue.offers[name] for name in needed]
    offered = {name: tool for offer in offers for name, tool in offer.tools.items()} | needed
    others = [name for name in offered if name not in needed]
    others = [name for name in others if not any(_could_do(offered[name], request, catalogue) for request in requests)]
    kept = {*needed, *others[: MAX_TOOLS - 1 - len(needed)]}  # with room for a look-alike
    tools = [tool for name, tool in offered.items() if name in kept]
    parts = [_BOTH] * (len(requests) > 1) + [request.text() for request in requests]
    if any(iso_date(value) for request in requests for _, value in leaves(request.arguments)):
        parts.insert(0, today_is(today))
    if any(catalogue.policy.may_write(name, tool) for name, tool in needed.items()):
        parts.append(_AGREED)
    answer = [ExpectedCall(r.tool.name, {k: literal(v) for k, v in r.arguments.items()}) for r in requests]
    owner = next((offer.conversation_id for offer in offers if offer.conversation_id), None)
    return Case(
        id="",
        conversation_id=owner or f"schema-{digest(sorted(needed))[:12]}",
        provenance=Provenance(origin="schema"),
        clock=datetime.combine(today, time(12), UTC),
        expect=Expectation([answer]),
        messages=[Message.of("system", _SYSTEM), Message.of("user", "\n\n".join(parts))],
        tools=tools,
        writes=tuple(tool.name for tool in tools if catalogue.policy.writes(tool.name, tool)),
    )


def _could_do(other: Tool, request: _Request, catalogue: ToolCatalogue) -> bool:
    """Such a tool is not offered, since the request would not say which of the two is meant."""
    if _job(other).casefold() == _job(request.tool).casefold():
        return True
    takes_the_same = set(other.required) <= request.arguments.keys() <= other.properties.keys()
    return takes_the_same and catalogue.similarity(in_words(other), in_words(request.tool)) >= SAME_JOB
