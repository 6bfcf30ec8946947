"""The parts that a message's content is made of, as each provider and framework writes them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_list, as_name, as_text, first, to_json
from flywheel.core.markers import SUMMARY
from flywheel.core.messages import function_of
from flywheel.spans.messages import note, provider_run, tool_call, tool_message

from . import provider_runs


@dataclass(slots=True)
class Content:
    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    before: list[Json] = field(default_factory=list)  # notes, a summary, and what the provider ran
    _answers: dict[str, Json] = field(default_factory=dict)  # to the provider's calls, by id

    def add_provider_call(self, kind: str, part: Json) -> None:
        call_id = provider_runs.id_of(part)
        result = provider_runs.result_of(kind, part) if kind in provider_runs.ITEMS else None
        self.before += provider_run(
            call_id, provider_runs.name_of(kind, part), provider_runs.arguments_of(part), result
        )
        self._answers[call_id] = self.before[-1]

    def add_provider_result(self, kind: str, part: Json) -> None:
        if provider_runs.id_of(part) not in self._answers:  # the call was in an earlier message
            self.add_provider_call(kind, part)
        answer = self._answers[provider_runs.id_of(part)]
        answer["content"] = provider_runs.result_of(kind, part) or answer["content"]

    def has_provider_call(self, call_id: str) -> bool:
        return bool(call_id) and call_id in self._answers


def read_parts(parts: list[Any]) -> Content:
    content = Content()
    for part in parts:
        if isinstance(part, str):
            content.texts.append(part)
            continue
        if not isinstance(part, dict):
            raise FlywheelError("each part of the content must be text or an object")
        kind, part = _kind_of(part)
        if kind in _TEXTS:
            text = first(part, "text", "content", "refusal")
            content.texts += [] if text is None else [as_text(text)]
        elif kind in _PROVIDERS_CALLS or (kind in _CALLS and provider_runs.is_marked(part)):
            content.add_provider_call(kind, part)
        elif kind in _CALLS:
            content.calls.append(read_call(part))
        elif _is_providers_result(kind, part, content):
            content.add_provider_result(kind, part)
        elif kind in _RESULTS:
            content.results.append(_RESULTS[kind](part))
        elif kind in _MEDIA:
            content.texts.append(f"[{_MEDIA[kind]}]")
        elif kind in _WRAPPED_TEXTS:
            content.texts.append(_wrapped_text(part))
        elif kind == "compaction":
            content.before += compacted(part)
        elif kind == "tool_addition":
            content.before += _added_tools([part])
        elif found := _OTHER_MEDIA.search(kind):
            content.texts.append(f"[{_MEDIA.get(found[0].lower(), 'file')}]")
        # What remains is reasoning and cache marks: no part of the decision.
    return content


def _wrapped_text(part: Json) -> str:
    """What holds no text holds a picture or a file."""
    inner = first(part, "content", "resource", "text") or ""
    if isinstance(inner, dict):
        return as_text(inner.get("text") or "[file]")
    return result_text(inner) if inner or "image" not in part else "[image]"


def _is_providers_result(kind: str, part: Json, content: Content) -> bool:
    if kind in _RESULTS:
        return part.get("builtin") is True or content.has_provider_call(provider_runs.id_of(part))
    return kind in provider_runs.RESULTS or kind.endswith("_tool_result")


def compacted(part: Json) -> list[Json]:
    """What took the place of earlier messages: a summary, or something that only the provider can read."""
    summary = part.get("content")
    if summary and isinstance(summary, str):
        return [{"role": "user", "content": f"{SUMMARY}\n{summary}"}, *_added_tools(as_list(part.get("tool_changes")))]
    return [note(lacks_history=True)]


def _added_tools(changes: list[Any]) -> list[Json]:
    added = [as_dict(as_dict(change).get("tool")).get("definition") for change in changes]
    return [note(tools=[definition for definition in added if definition])]


def results_in(parts: list[Any]) -> list[Json]:
    kinds = (_kind_of(as_dict(part)) for part in parts)
    return [_RESULTS[kind](fields) for kind, fields in kinds if kind in _RESULTS]


def _kind_of(part: Json) -> tuple[str, Json]:
    if part.get("type") or part.get("thought"):
        return as_name(part.get("type")), part
    # Bedrock and Gemini name a part's kind by its key.
    for key, value in part.items():
        if value is not None and (key in _TEXTS or key in _MEDIA):
            return key, part
        if value is not None and key in _KEYS_OF_OBJECTS:
            return key, as_dict(value)
    return "", part


def result_text(value: Any) -> str:
    """A tool's result as text. A list of content blocks gives its text, and other data its JSON."""
    if isinstance(value, list) and value and all(map(_is_block, value)):
        return "\n".join(map(_block_text, value))
    return as_text(value)


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = as_name(value.get("type"))
    if kind in _TEXTS:
        return value.keys() <= {"type", "text", "content", "annotations", "citations", "cache_control", "id", "_meta"}
    if kind in _MEDIA:
        return any(key in value for key in ("source", "data", "image_url", "file_data"))
    return value.keys() in ({"text"}, {"json"}, {"image"}, {"document"})


def _block_text(block: Json) -> str:
    return to_json(block["json"]) if "json" in block else "\n".join(read_parts([block]).texts)


def _result(part: Json, *keys: str) -> str | None:
    """None only if the producer left the result out. A tool may well return null."""
    return result_text(first(part, *keys)) if any(key in part for key in keys) else None


def _genai_result(part: Json) -> Json:
    content = _result(part, "response", "result")
    return tool_message(part.get("id"), content, name=part.get("name"), is_error=part.get("is_error") is True)


def _anthropic_result(part: Json) -> Json:
    return tool_message(
        part.get("tool_use_id"), result_text(part.get("content") or ""), is_error=part.get("is_error") is True
    )


def _vercel_result(part: Json) -> Json:
    output = as_dict(part.get("output"))
    kind = as_name(output.get("type"))
    is_wrapped = kind in ("text", "json", "content", "error-text", "error-json", "execution-denied")
    content = _result(output, "value", "reason") if is_wrapped else _result(part, "output", "result")
    if kind == "execution-denied":
        content = f"Tool execution denied. {content or ''}".strip()
    is_error = (is_wrapped and kind not in ("text", "json", "content")) or part.get("isError") is True
    return tool_message(part.get("toolCallId"), content, name=part.get("toolName"), is_error=is_error)


def _bedrock_result(part: Json) -> Json:
    return tool_message(part.get("toolUseId"), _result(part, "content"), is_error=part.get("status") == "error")


def _gemini_result(part: Json) -> Json:
    return tool_message(part.get("id"), _result(part, "response"), name=part.get("name"))


def read_call(call: Any) -> Json:
    """A call in OpenAI's form, nested under `function` or not, or in a form that differs only in its keys."""
    if not isinstance(call, dict):
        raise FlywheelError("each tool call must be an object with a name and arguments")
    call_id = first(call, "call_id", "toolCallId", "toolUseId", "id")
    if custom := as_dict(call.get("custom")):
        return tool_call(call_id, custom.get("name"), {"input": custom.get("input")})
    function = function_of(call)
    name = first(function, "name", "toolName")
    if not isinstance(name, str):
        raise FlywheelError("a tool call has no name. Give the function's name as text")
    made = tool_call(call_id, name, first(function, "arguments", "input", "args"))
    namespace = as_name(call.get("namespace"))
    return made | {"namespace": namespace} if namespace else made


_TEXTS = frozenset(("text", "input_text", "output_text", "refusal", "transcription"))
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image", "image-url"), "image"),
    **dict.fromkeys(("audio", "input_audio", "audio-url"), "audio"),
    **dict.fromkeys(("file", "input_file", "document", "video", "blob", "uri", "binary"), "file"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file"),
    **dict.fromkeys(("document-url", "video-url", "text-plain", "container_upload"), "file"),
}
# Providers keep adding kinds, such as video_url and document_url. The model saw something that the step lacks.
_OTHER_MEDIA = re.compile("image|audio|video|document|file|media|pdf|resource", re.IGNORECASE)
_WRAPPED_TEXTS = frozenset(("search_result", "searchResult", "citationsContent", "guardContent", "resource"))
_CALLS = frozenset(("tool_call", "tool_use", "tool-call", "toolUse", "function_call", "functionCall"))
_RESULTS: dict[str, Callable[[Json], Json]] = {
    "tool_call_response": _genai_result,
    "tool_result": _anthropic_result,
    "tool-result": _vercel_result,
    "toolResult": _bedrock_result,
    "function_response": _gemini_result,
    "functionResponse": _gemini_result,
}
_PROVIDERS_CALLS = provider_runs.CALLS | provider_runs.ITEMS
_KEYS_OF_OBJECTS = _CALLS | _RESULTS.keys() | provider_runs.CALLS | provider_runs.RESULTS | _WRAPPED_TEXTS
