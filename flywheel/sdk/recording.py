"""Standard GenAI spans, for agents that have no instrumentation of their own."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from opentelemetry import trace

from flywheel.core.errors import describe_safely
from flywheel.core.json_values import decoded
from flywheel.sdk import replay
from flywheel.sdk.content import Content, consents, content_of_span, is_capture_on
from flywheel.sdk.counts import logger
from flywheel.sdk.lifecycle import running
from flywheel.sdk.messages import plain, to_definition, to_json, to_message, to_text
from flywheel.sdk.scope import Scope, current_scope

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(slots=True)
class _Request:
    """The calls that the last reply asked for and no tool has taken up yet."""

    span: trace.SpanContext
    scope: Scope
    calls: list[dict[str, Any]]


_last_request: ContextVar[_Request | None] = ContextVar("flywheel_request", default=None)
_warned: set[str] = set()
_FAILED = trace.Status(trace.StatusCode.ERROR)


class ModelCall:
    """A model call in progress. Give it the reply with `record`."""

    def __init__(self, span: trace.Span, content: Content) -> None:
        self._span = span
        self._content = content

    def record(self, reply: Any, *, input_tokens: int | None = None, output_tokens: int | None = None) -> None:
        """Record a whole chat completion, or its assistant message, or its text; as a dict or a client's object."""
        if not self._span.is_recording():
            return
        with _never_raising("a model's reply"):
            reply = {"content": reply} if isinstance(reply, str) else plain(reply)
            completion, choice = (reply, reply["choices"][0]) if "choices" in reply else ({}, {"message": reply})
            message, usage = to_message(choice["message"]), reply.get("usage") or {}
            calls = [part for part in message["parts"] if part["type"] == "tool_call"]
            reason = choice.get("finish_reason") or ("tool_calls" if calls else "stop")
            message["finish_reason"] = "tool_call" if reason == "tool_calls" else reason
            self._content.attributes["gen_ai.output.messages"] = to_json([message])
            input_tokens = usage.get("prompt_tokens") if input_tokens is None else input_tokens
            output_tokens = usage.get("completion_tokens") if output_tokens is None else output_tokens
            values = {
                "gen_ai.response.finish_reasons": [reason],
                "gen_ai.response.id": completion.get("id"),
                "gen_ai.response.model": completion.get("model"),
                "gen_ai.usage.input_tokens": input_tokens,
                "gen_ai.usage.output_tokens": output_tokens,
            }
            self._span.set_attributes({key: value for key, value in values.items() if value is not None})
            _last_request.set(_Request(self._span.get_span_context(), current_scope.get(), calls))


@contextmanager
def model_call(
    model: str, messages: Sequence[Any], tools: Sequence[Any] | None = None, *, provider: str = "openai"
) -> Iterator[ModelCall]:
    """Record one call to a model, with its messages and tools in OpenAI's chat format.

    with flywheel.model_call(model, messages, tools) as call:
        call.record(client.chat.completions.create(model=model, messages=messages, tools=tools))
    """
    values = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": str(model)}
    content = Content()
    with _span(f"chat {model}", trace.SpanKind.CLIENT, values, content) as span:
        if span.is_recording():
            # An iterator is left alone: reading it would leave nothing for the model.
            with _never_raising("a model's messages"):
                content.attributes["gen_ai.input.messages"] = to_json([to_message(one) for one in messages[:]])
            if tools is not None:
                with _never_raising("a model's tools"):
                    content.attributes["gen_ai.tool.definitions"] = to_json([to_definition(one) for one in tools[:]])
        yield ModelCall(span, content)


@overload
def tool(function: Function, /, *, name: str | None = None) -> Function: ...
@overload
def tool(*, name: str | None = None) -> Callable[[Function], Function]: ...
def tool(function: Function | None = None, /, *, name: str | None = None) -> Any:
    """Record each run of a tool, sync or async: its arguments, and its result or the exception that it raises."""
    if function is None:
        return functools.partial(tool, name=name)
    tool_name = name or getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        signature = None
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    if replay.IS_ON:
        function = replay.stand_in(function, tool_name, functools.partial(_arguments, signature), is_async)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with _tool_span(tool_name, _arguments(signature, args, kwargs)) as content:
            return _with_result(content, function(*args, **kwargs))

    @functools.wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        with _tool_span(tool_name, _arguments(signature, args, kwargs)) as content:
            return _with_result(content, await function(*args, **kwargs))

    return run_async if is_async else run


def _arguments(signature: inspect.Signature | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    # Not `bind`, which would fail on just the calls that matter most: those with wrong arguments.
    parameters = signature.parameters.values() if signature else ()
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return {name: value for name, value in zip(names, args, strict=False) if name not in ("self", "cls")} | kwargs


@contextmanager
def _tool_span(name: str, arguments: dict[str, Any]) -> Iterator[Content | None]:
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    content, parent = Content(), None
    with _never_raising("a tool's arguments"):
        content.attributes["gen_ai.tool.call.arguments"] = to_json(arguments)
        request = _last_request.get()
        if request and (call := _claim(request, name, arguments)):
            if call["id"]:
                values["gen_ai.tool.call.id"] = str(call["id"])
            if not trace.get_current_span().get_span_context().is_valid:  # stay in the trace of the call
                parent = trace.set_span_in_context(trace.NonRecordingSpan(request.span))
    with _span(f"execute_tool {name}", trace.SpanKind.INTERNAL, values, content, parent) as span:
        yield content if span.is_recording() else None


def _claim(request: _Request, name: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """The model's call that this run answers, so that the application need not pass its id around."""
    if request.scope[:2] != current_scope.get()[:2]:
        return None
    named = [call for call in request.calls if call["name"] == name]
    call = next((call for call in named if decoded(call["arguments"]) == arguments), named[0] if named else None)
    if call:
        request.calls.remove(call)
    return call


def _with_result(content: Content | None, result: Any) -> Any:
    if content:
        with _never_raising("a tool's result"):
            content.attributes["gen_ai.tool.call.result"] = to_text(result)
    return result


@contextmanager
def _span(
    name: str, kind: trace.SpanKind, values: dict[str, str], content: Content, parent: Any = None
) -> Iterator[trace.Span]:
    scope, span_id = current_scope.get(), 0
    latest = running[-1:]  # the provider that was instrumented last, or else the global one
    tracer = latest[0]._tracer if latest else trace.get_tracer("flywheel")
    try:
        # An exception's message is text too, so OpenTelemetry must not record it.
        with tracer.start_as_current_span(
            name, parent, kind, values, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                span.set_attribute("error.type", type(error).__qualname__)
                with _never_raising("an exception"):
                    content.add_exception(error)
                content.status = content.status or _FAILED
                raise
            finally:
                if span.is_recording():
                    span_id = span.get_span_context().span_id
                    content_of_span[span_id] = content
                    _show_to_other_exporters(span, content, scope)
    finally:
        content_of_span.pop(span_id, None)


def _show_to_other_exporters(span: trace.Span, content: Content, scope: Scope) -> None:
    is_allowed = False
    if is_capture_on():
        with _never_raising("text for other exporters"):
            require_consent = any(each._options.rules.require_consent for each in running)
            if is_allowed := consents.allow(span, scope, require_consent=require_consent):
                content.write_to(span)
    if content.status:
        span.set_status(content.status if is_allowed else _FAILED)


@contextmanager
def _never_raising(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if what not in _warned:
            _warned.add(what)
            logger.warning("Flywheel could not record %s, and will say so only once: %s", what, describe_safely(error))
