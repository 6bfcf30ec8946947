"""Asking a model for text: live, or through files in OpenAI's batch format."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flywheel.core.files import MAX_NESTING, Refuse, json_records, nesting_exceeds, stop_at_refusal, write_atomically
from flywheel.core.json_values import Json, as_dict, as_list
from flywheel.core.messages import text_of
from flywheel.models.finish_reasons import early_end_of, finish_reason_of
from flywheel.models.llm import ModelSettings, Reply, Request, open_connector
from flywheel.models.retries import RetryingClient
from flywheel.records import Usage

DEFAULT_BATCH_MODEL = "gpt-4.1"  # the format needs a name, also when the settings give none

_MAX_ANSWER = 2**20  # characters, far beyond any model's output limit
_MAX_TRIES = 50
_DECODER = json.JSONDecoder(strict=False)  # models put line breaks inside strings
# A string is passed over but for its bad escapes, and a comma before a closing bracket goes.
_STRING_OR_LAST_COMMA = re.compile(r'"(?:[^"\\]|\\.)*+"?|,(?=\s*+[\]}])', re.DOTALL)
_ESCAPE = re.compile(r'(\\["\\/bfnrtu])|\\')
# Tokenizers split at spaces and punctuation, so in any language each run between them takes a token or more.
_RUN = re.compile(r"[^\s!-/:-@\[-`{-~]+")


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    is_cut: bool = False  # the server ended it early, or read only a part of the request
    usage: Usage | None = None
    model: str | None = None  # as the server names it

    @classmethod
    def of(cls, reply: Reply) -> "Completion":
        return cls(reply.text or "", reply.early_end is not None, reply.usage, reply.model)

    def expecting(self, input_tokens: int) -> "Completion":
        """Cut, if the server counted fewer. Some drop what their context cannot hold, and give no other sign."""
        counted = self.usage and self.usage.input_tokens
        return replace(self, is_cut=True) if counted and counted < input_tokens else self


def fewest_tokens(messages: list[Json]) -> int:
    """What a server that read all of these counts at the least, with a tenth to spare."""
    return sum(len(_RUN.findall(text_of(message))) for message in messages) * 9 // 10


def ask(settings: ModelSettings, messages: list[Json]) -> Completion:
    """Ask once, with retries. Raises ProviderError if the server gives no answer."""
    with closing(open_connector(settings)) as model:
        reply, _ = RetryingClient(model, settings).complete(Request(messages, [], settings.parameters))
    return Completion.of(reply)


def json_field(text: str, name: str) -> Any:
    """The value of the last field of this name in an answer, whatever prose, fences or reasoning surround it.

    It is None if there is none, or if the last is broken: an earlier one may be a draft, or quoted from the question.
    """
    if len(text) > _MAX_ANSWER or (text.lstrip().startswith("<think>") and "</think>" not in text):
        return None
    key, value, position = re.compile(rf'"{re.escape(name)}"\s*+:\s*+'), None, 0
    for _ in range(_MAX_TRIES):
        if not (match := key.search(text, position)):
            return value
        value, position = _value_at(text, match.end())
        if value is None and not key.search(text, position):
            return _value_at(_repaired(text[match.end() :]), 0)[0]
    return None


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """The JSON value that starts there and its end, or None and `start`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    return None if nesting_exceeds(value, MAX_NESTING) else value, end


def _repaired(text: str) -> str:
    return _STRING_OR_LAST_COMMA.sub(lambda match: _ESCAPE.sub(r"\1", match[0].removeprefix(",")), text)


def batch_line(settings: ModelSettings, custom_id: str, messages: list[Json]) -> bytes:
    body = {"model": settings.model or DEFAULT_BATCH_MODEL, "messages": messages, **settings.parameters}
    line = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
    return json.dumps(line, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"


def write_batch(path: Path, settings: ModelSettings, requests: Iterable[tuple[str, list[Json]]]) -> None:
    """Write (custom_id, messages) pairs to a file that only its owner can read."""
    write_atomically(path, b"".join(batch_line(settings, *request) for request in requests))


def read_batch_output(path: Path, refuse: Refuse = stop_at_refusal) -> Iterator[tuple[str, Completion | None]]:
    """Yield each line's custom_id and completion, which is None if the provider failed that request."""
    for place, record in json_records(path, refuse):
        line = as_dict(record)
        if not isinstance(custom_id := line.get("custom_id"), str):
            refuse(f"{place}: no custom_id. Give the batch's output, with lines of {{custom_id, response}}.")
        elif "response" not in line and "error" not in line:
            refuse(f"{place}: no response. Give the batch's output, and not the file of requests.")
        else:
            yield custom_id, _completion(as_dict(line.get("response")))


def _completion(response: Mapping[str, Any]) -> Completion | None:
    body = as_dict(response.get("body"))
    choice = _first_choice(body)
    if _whole_number(response.get("status_code", 200)) != 200 or not choice or choice.get("error"):
        return None
    counts = as_dict(body.get("usage"))
    usage = Usage(_whole_number(counts.get("prompt_tokens")), _whole_number(counts.get("completion_tokens")))
    model = body.get("model")
    text = text_of(as_dict(choice.get("message")))
    is_cut = early_end_of(finish_reason_of(body)) is not None
    return Completion(text, is_cut, usage, model if isinstance(model, str) else None)


def _whole_number(value: Any) -> int | None:
    """A file that has been through a data frame may hold 200.0 or "200"."""
    match = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", str(value))
    return int(match[1]) if match else None


def _first_choice(body: Json) -> Json:
    return as_dict(next(iter(as_list(body.get("choices"))), None))
