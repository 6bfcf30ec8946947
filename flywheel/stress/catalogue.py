"""The tools that cases can be made for, and what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flywheel.core.messages import Tool, parse_tools
from flywheel.core.policy import load_policy
from flywheel.core.text import name_words
from flywheel.labelling.embeddings import load_embedder
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.store.contents import read_contents
from flywheel.store.tool_usage import offered_tool_lists
from flywheel.stress.variants import needs_id
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class Offer:
    """Tools that are offered together."""

    tools: dict[str, Tool]
    # A list that only one person was offered may be about them, so what is made from it goes when they are erased.
    conversation_id: str | None = None


def _offer_of(tools: Sequence[Tool], conversation_id: str | None = None) -> Offer:
    return Offer({tool.name: tool for tool in tools}, conversation_id)


def in_words(tool: Tool) -> str:
    return f"{' '.join(name_words(tool.name))}. {tool.description.strip()}"


class ToolCatalogue:
    def __init__(self, workspace: Workspace, cases: Sequence[Case], given: list[Tool] | None) -> None:
        """Today's tools are the given ones, or else the cases' and, unless those were imported, the store's."""
        self._workspace = workspace
        self._vectors: dict[str, Any] = {}
        self.policy = load_policy(workspace.home)
        if given:
            offers = [_offer_of(given)]
        else:
            offers = [_offer_of(c.tools, c.conversation_id if c.provenance.step_id else None) for c in cases]
            if not cases or any(case.provenance.step_id for case in cases):
                offers += _stored_offers(workspace)
        self.offers = {name: offer for offer in offers for name in offer.tools}  # the newest wins

    def similarity(self, one: str, other: str) -> float:
        if new := [text for text in dict.fromkeys((one, other)) if text not in self._vectors]:
            self._vectors.update(zip(new, load_embedder(self._workspace).embed(new), strict=True))
        return float(self._vectors[one] @ self._vectors[other])

    def no_call(self, tools: Sequence[Tool]) -> Expectation:
        """Passing the user to a person is as right as telling them."""
        return Expectation([[], *([ExpectedCall(tool.name)] for tool in tools if self.hands_over(tool))])

    def hands_over(self, tool: Tool) -> bool:
        """Not a tool that escalates a given ticket, whose id would have to be made up."""
        return self.policy.hands_over(tool.name) and not needs_id(tool)


def _stored_offers(workspace: Workspace) -> list[Offer]:
    with workspace.store.reading() as connection:
        rows = offered_tool_lists(connection)
        lists = read_contents(connection, [number for number, _ in rows])
    return [_offer_of(parse_tools(lists[number]), owner) for number, owner in rows]
