"""One attempt of an application, made to look like a model: each reply is the next decision that its spans show.

The application waits in a tool until the runner has had that decision, and its `World` has answered the calls.
"""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.json_values import Json, as_dict, as_list
from flywheel.core.messages import Call, Tool, ToolResult, parse_messages, parse_tools
from flywheel.models.llm import ProviderError, Reply, Request
from flywheel.records import Gap, Step, Usage
from flywheel.regression.replay_server import answer_mcp
from flywheel.settings.regression import Candidate
from flywheel.spans.assemble import assemble, failed_calls, former_step_ids
from flywheel.spans.merging import awaits_sdk
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from flywheel.spans.otlp_protobuf import logs_from_protobuf, spans_from_protobuf
from flywheel.spans.records import LogRecord, Span

_REFUSED = ToolResult("Error: the call was not run, since the case has no answer for it.", is_error=True)
_POLL_SECONDS = 0.05


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Session:
    """`route` runs in the server's threads, and the rest in the attempt's."""

    def __init__(self, candidate: Candidate, name: str, writes: Collection[str], *, is_step: bool) -> None:
        self._candidate, self._name, self._writes, self._is_step = candidate, name, writes, is_step
        self.results: list[ToolResult] = []  # of the last reply's calls, as the world gives them
        self.files: dict[str, float] = {}  # that the application loaded, with when it started
        self.prompts: set[str] = set()  # that it asked for
        self._changed = threading.Condition()
        self._began_ns = time.time_ns()
        self._spans: list[Span] = []
        self._logs: list[LogRecord] = []
        self._tools: list[Tool] = []
        self._decorated: list[str] | None = None
        self._idle: Future[Json | None] | None = None  # the application's wait for a turn
        self._said: str | None = None
        self._is_in_turn = self._is_over = False
        self._waiting: list[tuple[Call, Future[ToolResult]]] = []
        self._last_calls: tuple[Call, ...] = ()
        self._answered: list[Call] = []  # by the world, and not yet asked for by a tool
        self._unseen: list[Call] = []  # asked for by a tool, and in no span so far
        self._seen: set[str] = set()
        self._last_step: Step | None = None
        self._usages: list[Usage] = []

    @property
    def has_started(self) -> bool:
        return self._decorated is not None

    def route(self, path: str, body: bytes, is_json: bool) -> Any:
        if path == "/v1/traces":
            spans = spans_from_json(json.loads(body)) if is_json else spans_from_protobuf(body)
            self._spans.extend([span for span in spans if span.start_ns >= self._began_ns and not awaits_sdk(span)])
            return {}
        if path == "/v1/logs":
            self._logs.extend(logs_from_json(json.loads(body)) if is_json else logs_from_protobuf(body))
            return {}
        fields = as_dict(json.loads(body or b"{}"))
        started_at = float(fields.get("started_at", 0))
        with self._changed:
            self.files = dict.fromkeys(map(str, as_list(fields.get("files"))), started_at) | self.files
        if path == "/mcp":
            offered = [tool for tool in self._tools if is_among(tool.name, self._candidate.mcp_tools)]
            return answer_mcp(fields, offered, self._result_of)
        if path == "/call":
            result = self._result_of(Call.of(str(fields["name"]), fields.get("arguments")))
            return {"content": result.content, "is_error": result.is_error}
        if path == "/prompt":
            self.prompts.add(fields["name"])
            return self._candidate.prompts.get(fields["name"])
        if path not in ("/start", "/next"):
            raise LookupError
        return self._next_turn(fields, is_first=path == "/start")

    def _result_of(self, call: Call) -> ToolResult:
        with self._changed:
            if self._is_over or not self._is_in_turn:
                return _REFUSED
            result: Future[ToolResult] = Future()
            self._waiting.append((call, result))
            self._changed.notify()
        return result.result()

    def _next_turn(self, fields: Json, *, is_first: bool) -> Json | None:
        with self._changed:
            if self._is_over or self._idle or is_first == self.has_started:
                return None
            if is_first:
                self._decorated = as_list(fields.get("tools"))
            self._said = None if fields.get("reply") is None else str(fields["reply"])
            turn = self._idle = Future()
            self._changed.notify()
        return turn.result()

    def offer(self, request: Request) -> None:
        self._tools = parse_tools(request.tools)

    def reply_to(self, request: Request, check_alive: Callable[[], None]) -> Reply:
        deadline = time.monotonic() + self._candidate.timeout_seconds
        with self._changed:
            self._answered += [replace(c, result=r) for c, r in zip(self._last_calls, self.results, strict=True)]
            self.results.clear()
            while not (reply := self._advance(request)):
                if time.monotonic() > deadline:
                    raise ProviderError("a timeout")
                if reply := self._cause_of_crash(check_alive):
                    break
                self._changed.wait(_POLL_SECONDS)
            self._last_calls, usages, self._usages = reply.calls, self._usages, []
        usage = Usage(sum(u.input_tokens or 0 for u in usages), sum(u.output_tokens or 0 for u in usages))
        return replace(reply, usage=usage if usages else None)

    def _cause_of_crash(self, check_alive: Callable[[], None]) -> Reply | None:
        """Frameworks raise at an unknown tool or broken JSON. In a step, that is the model's fault and no outage."""
        try:
            check_alive()
        except ProviderError:
            reply, offered = self._next_decision() if self._is_step else None, {tool.name for tool in self._tools}
            if reply and any(call.name not in offered or call.parsed_arguments() is None for call in reply.calls):
                return reply
            # A hand-over waits in no tool, so the next agent ran on, in what is no longer this step.
            if reply and all(is_among(call.name, self._candidate.internal_tools) for call in reply.calls):
                return reply
            raise
        return None

    def close(self) -> None:
        with self._changed:
            self._is_over = True
            while self._waiting:
                self._waiting.pop()[1].set_result(_REFUSED)
            if idle := self._idle:
                self._idle = None
                idle.set_result(None)

    def _advance(self, request: Request) -> Reply | None:
        if self._idle and not self._is_in_turn:
            self._begin_turn(self._idle, request)
        self._hand_out(_has_same_arguments)
        if not (self._waiting or self._idle):
            return None
        if reply := self._next_decision():
            return reply
        self._hand_out(lambda *_: True)  # the framework may have converted the arguments
        for call, result in self._waiting.copy():
            # No model made this call. A step has no answer for it, but a write is never left unscored.
            if not self._is_step or call.name in self._writes:
                self._unseen.append(call)
                return Reply(calls=(call,))
            self._waiting.remove((call, result))
            result.set_result(_REFUSED)
        return self._end_turn() if self._idle else None

    def _begin_turn(self, idle: Future[Json | None], request: Request) -> None:
        undecorated = set(self._writes).difference(self._decorated or ())
        if real := [name for name in undecorated if not is_among(name, self._candidate.mcp_tools)]:
            raise FlywheelError(
                f"The application was given no case, since {printable(min(real))} writes and could run for real. "
                "Decorate it with @flywheel.tool before flywheel.turns(), or name it in the candidate's mcp_tools or "
                "renamed_tools. If the application has no such tool, or it is harmless, name it in internal_tools."
            )
        self._idle, self._is_in_turn, self._last_step = None, True, None
        turn = {
            "conversation_id": self._name,
            "messages": [message.json for message in parse_messages(request.messages) if not message.is_instruction],
            "tools": [tool.name for tool in self._tools],
            "parameters": request.parameters,
            "clock": request.clock and request.clock.isoformat(),
        }
        idle.set_result(turn)

    def _hand_out(self, fits: Callable[[Call, Call], bool]) -> None:
        for asked, result in self._waiting.copy():
            made = next((c for c in self._answered if c.name == asked.name and fits(c, asked)), None)
            if made and made.result:
                self._answered.remove(made)
                self._waiting.remove((asked, result))
                result.set_result(made.result)

    def _next_decision(self) -> Reply | None:
        """The next model call that called tools. One that only wrote text may be a router's, or a guardrail's."""
        spans, logs, offered = self._spans.copy(), self._logs.copy(), {tool.name for tool in self._tools}
        former = former_step_ids(spans, logs)
        steps = [step for conversation in assemble(spans, logs) for step in conversation]
        for step in sorted(steps, key=lambda step: step.started_at.timestamp() if step.started_at else 0):
            if not self._seen.isdisjoint({step.id, *former.get(step.id, ())}):
                continue
            self._seen.add(step.id)
            if {Gap.OUTPUT, Gap.ARGUMENTS} & set(step.gaps):
                raise ProviderError("a span lacks the model's output, so turn on the capture of message content")
            self._last_step = step
            self._usages += [step.usage] if step.usage else []
            calls = [c for c in step.calls if c.name in offered or not is_among(c.name, self._candidate.internal_tools)]
            if calls := [Call(call.name, call.arguments) for call in calls if not self._was_played(call)]:
                # What was turned down for its form never reaches a tool, and must not answer the next try.
                self._answered = [c for c in self._answered if c.result and not c.result.is_error]
                return Reply(step.text, tuple(calls), model=step.model, finish_reason=_finish_reason(step))
        return None

    def _was_played(self, call: Call) -> bool:
        """A tool may start while its model call's span is still open."""
        asked = next((c for c in self._unseen if c.name == call.name and _has_same_arguments(call, c)), None)
        if asked:
            self._unseen.remove(asked)
        return asked is not None

    def _end_turn(self) -> Reply:
        step, failed = self._last_step, failed_calls(self._spans.copy(), self._logs.copy())
        since = step.started_at.timestamp() if step and step.started_at else 0
        if any(span.start_ns / 1e9 > since for span in failed):  # and the application hid that
            raise ProviderError("the application's last model call failed")
        if step is None:
            raise ProviderError("the application sent no span of a model call, so check its instrumentation")
        if any(call.name in self._writes and call.result and not call.result.is_error for call in self._answered):
            raise ProviderError("the application did not ask Flywheel for a write that its model called")
        self._is_in_turn, self._answered, self._unseen = False, [], []
        text = self._said if self._said is not None else None if step.calls else step.text
        return Reply(text, model=step.model, finish_reason=_finish_reason(step))


def _finish_reason(step: Step) -> str | None:
    return step.metadata.get("finish_reason")


def _has_same_arguments(made: Call, asked: Call) -> bool:
    """A tool may get more than the model gave, such as defaults and a context."""
    given, received = made.parsed_arguments(), asked.parsed_arguments() or {}
    return given is not None and all(received.get(name) == value for name, value in given.items())
