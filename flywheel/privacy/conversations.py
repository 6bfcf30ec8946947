"""Parses each distinct text of a batch once: its fields, its business values, and what is found in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from flywheel.privacy.business import BusinessValues
from flywheel.privacy.documents import Field, FieldReader, Treatment
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Location, SharedTexts, Source
from flywheel.privacy.settings import FieldRule
from flywheel.privacy.source_code import is_code_or_log
from flywheel.privacy.tokens import Index
from flywheel.records import Step

_MOST_TOOL_CHARACTERS = 8_000_000


@dataclass(eq=False)
class Document:
    """A text at one location. Conversations of one batch share it, so it holds nothing that is theirs alone."""

    fields: list[Field]  # those that may change
    values: set[str]
    fixed: set[str]
    is_code: bool = False


@dataclass
class Conversation:
    """The documents of one conversation, and the identifiers found in their fields."""

    parser: "BatchParser"
    tools_json: str
    documents: dict[tuple[str, Location], Document] = field(default_factory=dict)
    found: dict[Field, list[Span]] = field(default_factory=dict)
    explained: set[str] = field(default_factory=set)  # words that are known to be names, or known not to be

    def read(self, text: str, location: Location) -> str:
        """Take in a text. Returns it unchanged, so that a TextMapper can call this."""
        if (text, location) not in self.documents:
            tools_json = self.tools_json if location.source is Source.ARGUMENTS else "[]"
            self.documents[text, location] = self.parser.document(text, location, tools_json)
        return text

    def fields(self) -> Iterable[Field]:
        return (field for document in self.documents.values() for field in document.fields)

    @cached_property
    def business(self) -> BusinessValues:
        documents = self.documents.values()
        values = {value for document in documents for value in document.values}
        return BusinessValues(values, {value for document in documents for value in document.fixed})


class ToolListCache:
    """Tool definitions come again in every batch, so they are kept as read, up to a limit."""

    def __init__(self) -> None:
        self._documents: dict[str, Document] = {}
        self._characters = 0

    def document(self, text: str) -> Document:
        if (document := self._documents.get(text)) is None:
            if self._characters > _MOST_TOOL_CHARACTERS:
                self._documents, self._characters = {}, 0
            document = self._documents[text] = _document(FieldReader("[]", ()).fields(text, Location(Source.TOOLS)))
            self._characters += len(text)
        return document


class BatchParser:
    """Holds raw text, so it lives no longer than its batch."""

    def __init__(self, rules: Sequence[FieldRule], tool_lists: ToolListCache | None = None) -> None:
        reader_for = cache(lambda tools_json: FieldReader(tools_json, rules))

        def document(text: str, location: Location, tools_json: str) -> Document:
            if tool_lists and location.source is Source.TOOLS:
                return tool_lists.document(text)
            return _document(reader_for(tools_json).fields(text, location), is_code=is_code_or_log(text))

        self.shared = SharedTexts()
        self.index_of: Callable[[str], Index] = cache(Index)
        self.document: Callable[[str, Location, str], Document] = cache(document)

    def conversation(self, steps: Sequence[Step]) -> Conversation:
        lists = {id(step.tools): step.tools for step in steps if step.tools}
        tools = {tool.name: tool for tools in lists.values() for tool in tools}
        return Conversation(self, self.shared.json_of(list(tools.values())))


def _document(fields: list[Field], *, is_code: bool = False) -> Document:
    document = Document([], set(), set(), is_code)
    for item in fields:
        text, source = item.leaf.text, item.location.source
        if item.treatment in (Treatment.PROSE, Treatment.BUSINESS):
            document.fields.append(item)
        if item.treatment is Treatment.FIXED:
            document.fixed.add(text)
        if item.treatment in (Treatment.FIXED, Treatment.BUSINESS) and source is not Source.NAME:
            # An argument may be the user's word in lower case.
            document.values.update({text, text.title()} if source is Source.ARGUMENTS and text.islower() else {text})
    return document
