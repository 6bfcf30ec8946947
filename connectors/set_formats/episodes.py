"""Episodes as people write them, in YAML or JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import as_text
from flywheel.core.messages import Message, Tool
from flywheel.core.outcomes import reports_failure
from flywheel.core.policy import ToolPolicy
from flywheel.core.section import validated
from flywheel.core.yaml_records import resolved, unresolved_records
from flywheel.episodes.script import EPISODE, CallPattern, Checks, Mock, Script, UserTurn, as_json, changes_state
from flywheel.episodes.written import Episode, Suite, WrittenCall, WrittenExpect, WrittenMock, merged
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.written_tools import by_name, read_tools, tools_in
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.scoring.same_calls import compared

from .rows import GivenTools, has_fields


class Episodes(GivenTools):
    title = "episodes"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "episodes")

    def read(self, path: Path) -> Iterator[tuple[str, Case]]:
        for document, record in unresolved_records(path):
            suite = validated(Suite, record, document)
            shared_tools = _tools(suite.tools, path, document) or self.given_tools
            for number, written in enumerate(suite.episodes, start=1):
                place = f"{document}, episode {number}"
                own = validated(Episode, written, place)
                if not (offered := _tools(own.tools, path, place) or shared_tools):
                    raise FlywheelError(f"{place}: tools: there are none. List them, or name a file of them.")
                yield place, _case(merged(suite, own), _Offered(offered, place), place)


def _tools(written: Any, path: Path, place: str) -> list[Tool] | None:
    if isinstance(written, str):
        if not (file := path.parent / written).is_file():
            raise FlywheelError(f"{place}: tools: there is no file {file}. Name it relative to this file.")
        return read_tools(file)
    return None if written is None else tools_in(written, f"{place}: tools")


class _Offered:
    """A misspelt tool would make a check that can never fail, so every name is looked up."""

    def __init__(self, tools: list[Tool], place: str) -> None:
        self.tools, self._place = by_name(tools, place), place

    def name(self, name: str, field: str) -> str:
        if name not in self.tools:
            raise FlywheelError(f"{self._place}: {field}: {name!r} is not among the tools. Check its spelling.")
        return name

    def names(self, names: list[str], field: str) -> list[str]:
        return [self.name(name, field) for name in names]

    def call(self, call: WrittenCall, field: str) -> ExpectedCall:
        schema = self.tools[self.name(call.tool, field)].parameters
        fields = {"tool": call.tool, "arguments": call.arguments and compared(resolved(call.arguments, schema))}
        return ExpectedCall(call.tool, validated(CallPattern, fields, f"{self._place}: {field}").arguments)

    def place(self, text: str, field: str) -> tuple[str, str]:
        """A tool's name may itself have dots."""
        tool = max((name for name in self.tools if f"{text}.".startswith(f"{name}.")), key=len, default=text)
        return self.name(tool, field), text[len(tool) + 1 :]

    def argument(self, text: str, field: str) -> tuple[str, str]:
        tool, path = self.place(text, field)
        if path.partition(".")[0] not in self.tools[tool].parameters.get("properties", ()):
            raise FlywheelError(f"{self._place}: {field}: {text!r} names no parameter. Write TOOL.PARAMETER.")
        return tool, path


def _case(episode: Episode, offered: _Offered, place: str) -> Case:
    expect = episode.expect
    if expect.writes is None:
        raise FlywheelError(f"{place}: expect.writes is missing. List the writes that are due, or write [] for none.")
    answers = [[offered.call(call, "expect.writes") for call in calls] for calls in [expect.writes, *expect.or_writes]]
    guessed = [name for name, tool in offered.tools.items() if changes_state(ToolPolicy(), name, tool)]
    writes = guessed if episode.writing_tools is None else offered.names(episode.writing_tools, "writing_tools")
    if reads := [call.name for answer in answers for call in answer if call.name not in writes]:
        raise FlywheelError(
            f"{place}: expect.writes: {reads[0]!r} is taken for a read. Move it to expect.calls, or list the tools "
            "that write under writing_tools."
        )
    opening, *turns = (
        validated(UserTurn, turn if isinstance(turn, dict) else {"says": turn}, f"{place}: user turn {number}")
        for number, turn in enumerate(episode.user, start=1)
    )
    offered.names([fault.tool for fault in episode.faults], "faults")
    limits = {"turn_limit": episode.turn_limit, "call_limit": episode.call_limit}
    mocks = [_mock(mock, offered, place) for mock in episode.mocks]
    system = [Message.of("system", episode.system)] if episode.system else []
    return Case(
        id=episode.id,
        kind=EPISODE,
        conversation_id=episode.id,
        provenance=Provenance(origin="written", source_id=episode.id),
        critical=episode.critical,
        clock=episode.clock,
        expect=Expectation(answers),
        messages=[*system, Message.of("user", opening.says)],
        tools=list(offered.tools.values()),
        writes=tuple(writes),
        task=as_json(validated(Script, {"user": turns, "mocks": mocks, "faults": episode.faults} | limits, place)),
        checks=as_json(_checks(expect, offered, place)),
    )


def _mock(mock: WrittenMock, offered: _Offered, place: str) -> Mock:
    if ("result" in mock.model_fields_set) == (mock.error is not None):
        raise FlywheelError(f"{place}: mocks: one for {mock.tool!r} needs either a result or an error. Give it one.")
    result = as_text(resolved(mock.result)) if mock.error is None else f"Error: {mock.error}"
    return Mock(
        tool=mock.tool,
        arguments=offered.call(mock, "mocks").arguments,
        result=result,
        is_error=reports_failure(result),
        after=offered.names(mock.after, "mocks"),
        times=mock.times,
    )


def _checks(expect: WrittenExpect, offered: _Offered, place: str) -> Checks:
    keys = "from_tool", "from_path", "to_tool", "to_path"
    carried = [offered.place(c.source, "expect.carry") + offered.argument(c.to, "expect.carry") for c in expect.carry]
    fields = expect.model_dump(exclude={"writes", "or_writes", "calls", "carry"}) | {
        "calls": [offered.call(call, "expect.calls") for call in expect.calls],
        "order": [offered.names(chain, "expect.order") for chain in expect.order],
        "confirm": offered.names(expect.confirm, "expect.confirm"),
        "carry": [dict(zip(keys, rule, strict=True)) for rule in carried],
    }
    return validated(Checks, fields, f"{place}: expect")
