"""An application under replay: its turns, prompts and tool results come from `flywheel run`, on this machine.

Only the environment that the process started with turns this on, and it names a port, never a host.
"""

import asyncio
import functools
import http.client
import json
import os
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, decoded
from flywheel.sdk.encoding import Kind
from flywheel.sdk.lifecycle import Instrumentation, running
from flywheel.sdk.messages import to_json
from flywheel.sdk.transport import Reply, Transport

Function = TypeVar("Function", bound=Callable[..., Any])

PORT_VARIABLE, TOKEN_VARIABLE = "FLYWHEEL_REPLAY_PORT", "FLYWHEEL_REPLAY_TOKEN"

_PORT, _TOKEN = os.environ.get(PORT_VARIABLE, ""), os.environ.get(TOKEN_VARIABLE, "")
IS_ON = bool(_PORT)

_started_at = time.time()
_tools: set[str] = set()
_read: set[str] = set()
_written: set[str] = set()


class ToolError(Exception):
    """What a tool raises under replay, if it failed in the case or is refused."""


@dataclass(slots=True)
class Turn:
    """What the application is to answer. Set `reply` if the user sees another text than the last model call's."""

    conversation_id: str
    messages: list[Json]  # the whole conversation in OpenAI's chat format, without the system prompt
    tools: list[str]  # those that the case offers, which tell whose step it is
    parameters: Json
    clock: str | None
    reply: str | None = None


def turns() -> Iterator[Turn]:
    """Each turn of the case that `flywheel run` is replaying. Raises FlywheelError in any other process."""
    if not IS_ON:
        raise FlywheelError(f"this process was not started for replay, with {PORT_VARIABLE}, so it has no turns")
    fields = _post("start", {"tools": sorted(_tools)})
    while fields:
        yield (turn := Turn(**fields))
        _flush_own_exporters()
        fields = _post("next", {"reply": turn.reply})


def prompt(name: str, default: str) -> str:
    """`default`, unless the candidate under replay has another prompt of this name."""
    if IS_ON:
        with suppress(ConnectionRefusedError):  # a server starts before the run does
            replaced = _post("prompt", {"name": name})
            return default if replaced is None else str(replaced)
    return default


def stand_in(function: Function, name: str, arguments_of: Callable[..., Json], is_async: bool) -> Function:
    """Takes the place of a tool's function, and never calls it."""
    _tools.add(name)

    @functools.wraps(function)
    def ask(*args: Any, **kwargs: Any) -> Any:
        _flush_own_exporters()
        try:
            answer = _post("call", {"name": name, "arguments": arguments_of(args, kwargs)})
        except (OSError, ValueError, http.client.HTTPException, FlywheelError) as error:
            raise ToolError(f"{name} was not run: this process is under replay, and no run answers it.") from error
        return _as_returned(function, answer["content"], answer["is_error"])

    @functools.wraps(function)
    async def ask_async(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(ask, *args, **kwargs)

    return cast(Function, ask_async if is_async else ask)


def _as_returned(function: Callable[..., Any], content: str, is_error: bool) -> Any:
    value, kind = decoded(content), None
    if is_error and not isinstance(value, dict):  # {"error": ...} was returned, not raised
        raise ToolError(content)
    with suppress(NameError, TypeError):
        kind = get_type_hints(function).get("return")
    if kind is str:
        return content
    return kind.model_validate(value) if kind and hasattr(kind, "model_validate") and not is_error else value


class ReplayTransport(Transport):
    def __init__(self) -> None:
        super().__init__(f"http://127.0.0.1:{_PORT}", _TOKEN, allow_plain_http=False)

    def post(self, body: bytes, count: int, kind: Kind) -> Reply:
        """Spans that end between two cases belong to neither, and must not hold up the next one's."""
        return replace(super().post(body, count, kind), should_retry=False)


class SendEachSpan(SpanProcessor):
    """So that a model's call arrives before the tool that it names is asked for, also through MCP."""

    def __init__(self, owner: Instrumentation) -> None:
        self._owner = owner

    def on_end(self, span: ReadableSpan) -> None:
        self._owner.flush()


def _flush_own_exporters() -> None:
    if not running and hasattr(provider := trace.get_tracer_provider(), "force_flush"):
        provider.force_flush()


def _post(path: str, body: Json) -> Any:
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.copy().values())
    files = _read.copy().union(file for file in modules if isinstance(file, str)) - _written
    library = sysconfig.get_path("stdlib")
    own = [str(Path(file).absolute()) for file in files if "site-packages" not in file and not file.startswith(library)]
    request = to_json(body | {"files": own, "started_at": _started_at}).encode()
    with closing(http.client.HTTPConnection("127.0.0.1", int(_PORT))) as connection:
        connection.request("POST", f"/{path}", request, {"Authorization": f"Bearer {_TOKEN}"})
        response = connection.getresponse()
        if response.status != 200:
            raise FlywheelError(f"`flywheel run` answered {response.status}; give it the same {TOKEN_VARIABLE}")
        return json.loads(response.read())


def _note_file(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        (_written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else _read).add(os.fsdecode(arguments[0]))


if IS_ON:
    sys.addaudithook(_note_file)
