"""The tools on offer to one model call, wherever they were offered, and which of them each call means."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import Call, Tool, calls_of, function_of, with_calls, with_function
from flywheel.core.schemas import best_fitting
from flywheel.spans.messages import calls_made, provider_run
from flywheel.spans.tools import BRINGS_MORE, HOSTED, MARKS, NAMESPACE, marked_tools_from, unmarked


class Offer:
    """A tool keeps its own name, unless two namespaces have that name. Then each is `namespace.name`."""

    def __init__(self, listed: list[Json], added: Sequence[Any] = ()) -> None:
        """`listed` are the request's tools, with their marks. `added` are definitions from the history, as written."""
        self.tools = listed
        self._hosted: set[str] = set()
        self._meanings: dict[str, list[Json]] = defaultdict(list)  # by each name that a call may have
        self._is_open = False
        if not added and all(map(MARKS.isdisjoint, listed)):
            return
        found, is_readable = _read(added)
        own = {(tool.get(NAMESPACE), _name(tool)): tool for tool in (*listed, *found) if HOSTED not in tool}
        counts = Counter(name for _, name in own)
        self.tools = []
        for (namespace, name), tool in own.items():
            tool, qualified = unmarked(tool), f"{namespace}.{name}"
            if namespace and counts[name] > 1:
                tool = with_function(tool, function_of(tool) | {"name": qualified})
            self.tools.append(tool)
            if namespace:
                self._meanings[qualified].append(tool)
            if namespace or counts[name] > 1:
                self._meanings[name].append(tool)
        self._hosted = {_name(tool) for tool in (*listed, *found) if HOSTED in tool} - counts.keys()
        self._is_open = not is_readable or (not added and any(BRINGS_MORE in tool for tool in listed))

    @property
    def has_namespaces(self) -> bool:
        return bool(self._meanings)

    def named(self, message: Json) -> Json:
        """The message, with each call under its tool's name."""
        if not self._meanings or not (calls := calls_of(message)):
            return message
        named = list(map(self._named, calls))
        return message if named == calls else with_calls(message, named)

    def _named(self, call: Json) -> Json:
        function = function_of(call)
        name = function["name"]
        tools = self._meanings.get(f"{as_name(call.get('namespace'))}.{name}") or self._meanings.get(name)
        if not tools:
            return call
        # Many instrumentors leave the namespace out, and then the arguments tell.
        meant = best_fitting([Tool.from_json(tool) for tool in tools], Call.of(name, function["arguments"]))
        return with_function(call, function | {"name": meant.name})

    def split(self, reply: Json) -> tuple[list[Json], Json]:
        """The calls to the provider's tools, as messages of the history, and the reply without them."""
        hosted = [call for call in calls_made(reply) if call.name in self._hosted] if self._hosted else []
        if not hosted:
            return [], reply
        own = [call for call in calls_of(reply) if _name(call) not in self._hosted]
        rest = with_calls({key: value for key, value in reply.items() if key != "tool_calls"}, own)
        return [message for call in hosted for message in provider_run(*call, None)], rest

    def may_lack_tool_of(self, reply: Json) -> bool:
        """Whether the reply calls a tool that a search or a server may have brought, and that was not recorded."""
        return self._is_open and not {*map(_name, calls_of(reply))} <= {*map(_name, self.tools)}


def _read(definitions: Iterable[Any]) -> tuple[list[Json], bool]:
    tools, is_readable = [], True
    for definition in definitions:
        try:
            tools += marked_tools_from(definition)
        except FlywheelError:
            is_readable = False
    return tools, is_readable


def _name(entry: Json) -> str:
    return as_name(function_of(entry)["name"])
