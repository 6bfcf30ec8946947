"""Cases from datasets that name calls and define no tools."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flywheel.core.messages import Message, Tool
from flywheel.regression.cases import Case, Provenance
from flywheel.scoring.expectation import Expectation, ExpectedCall, literal

from .exported import PlainCall, calls_made
from .plain_tools import Catalogue, inferred


@dataclass(frozen=True)
class Draft:
    place: str
    id: str
    conversation_id: str
    messages: list[Message]
    answer: list[ExpectedCall]
    tools: list[Tool] | None = None


def expected(calls: list[PlainCall]) -> list[ExpectedCall]:
    return [ExpectedCall(name, {key: literal(value) for key, value in arguments.items()}) for name, arguments in calls]


def with_tools(path: Path, given: list[Tool], drafts: list[Draft], origin: str) -> Iterator[tuple[str, Case | str]]:
    """With no tools file, each case is offered every tool of the dataset, so that its own is no hint."""
    calls = [call for draft in drafts for call in draft.answer]
    calls += [call for draft in drafts for message in draft.messages for call in expected(calls_made(message))]
    tools = list(Catalogue(path, given, lambda name: inferred(name, calls)).shared.values())
    if not tools and any(draft.tools is None for draft in drafts):
        tools = [inferred(name, calls) for name in sorted({call.name for call in calls})]
        yield str(path), "it defines no tools, so they were inferred from its calls, with no descriptions. Give --tools"
    for draft in drafts:
        if len(draft.answer) > 1:
            yield draft.place, "its calls are all expected in one reply, which fails if one needs another's result"
        case = Case(
            id=draft.id,
            conversation_id=draft.conversation_id,
            provenance=Provenance(origin=origin, source_id=draft.id),
            expect=Expectation([draft.answer]),
            messages=draft.messages,
            tools=draft.tools or tools,
        )
        yield draft.place, case
