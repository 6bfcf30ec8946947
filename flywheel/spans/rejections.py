"""A bad call that the provider reports as an error, or as a finish reason, in the place of a reply."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flywheel.core.json_text import parse, parse_loosely
from flywheel.core.json_values import Json, as_name, as_text, leaves
from flywheel.core.markers import NO_CALL_MADE, REJECTION
from flywheel.core.messages import Call, calls_of
from flywheel.core.text_calls import calls_in_text
from flywheel.models.finish_reasons import CALL_REJECTED, REJECTION_CODES, early_end_of
from flywheel.records import Step

# The reply in every copy of a rejected call, so that the copies find each other and nobody looks for a lost reply.
REJECTED_TEXT = "[rejected by the provider]"

_MAX_CHARACTERS = 100_000
_SAYS_SO = re.compile(
    "|".join(
        (
            *REJECTION_CODES,
            "malformed[_ ](?:function[_ ]call|tool[_ ]use)|unexpected_tool_call",  # Gemini and Bedrock
            "failed to call a function|tool call validation failed",  # Groq, where a client drops the code
            "tool choice is (?:none, but model called|required, but model did not call) a tool",
            "invalid sequence as part of tooluse",  # Amazon Nova
            "hallucinated_all_tool_calls|invalid[_ ]tool[_ ]generation",  # Cohere
            "error parsing tool call",  # Ollama
            "failed to generate (?:a )?tool[ _]call",  # LM Studio
            "unexpected tokens remaining in message header(?=[^\n]{0,80}to=)",  # gpt-oss on vLLM
            "(?P<or_in_history>failed to parse tool call arguments as json)",  # llama.cpp
        )
    ),
    re.IGNORECASE,
)
_GENERATION = re.compile(
    r"""failed_generation['"]?\s?[:=]\s?(?P<quoted>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"|(?:Malformed function call|Model Output): {1,2}(?P<rest>.+)|raw='(?P<raw>.+)",
    re.DOTALL,
)
_TAGGED = re.compile(r"<function=([\w.-]{1,128})>?\s?(.*?)(?:</function>\s*)?$", re.DOTALL)
_WORD = re.compile(r"[\w-]+")


@dataclass(frozen=True, slots=True)
class Rejection:
    reason: str  # the provider's code or set phrase, which holds no trace text
    generation: str = ""  # what the model wrote, if the provider passed that on

    def marked(self, step: Step) -> Step:
        """The step, with what the model wrote in the place of the reply that it lacks."""
        step = replace(step, text=None) if step.text == REJECTED_TEXT else step
        if self.generation and not step.calls:
            if NO_CALL_MADE in self.reason:
                step = replace(step, text=self.generation)
            else:
                step = replace(step, calls=self._calls(tool.name for tool in step.tools or ()))
        return replace(step, metadata=step.metadata | {REJECTION: self.reason})

    def _calls(self, tool_names: Iterable[str]) -> tuple[Call, ...]:
        """As far as they can be read. What cannot be is the arguments of the first tool that it names."""
        if calls := calls_in_text(self.generation):
            return tuple(calls)
        if tagged := _TAGGED.match(self.generation.strip()):
            return (Call(tagged[1], tagged[2]),)
        names = set(tool_names)
        return (Call(next((word for word in _WORD.findall(self.generation) if word in names), ""), self.generation),)


def rejection_in(finish_reason: Any, errors: Iterable[Any], history: Sequence[Json] = ()) -> Rejection | None:
    """`errors` are messages, codes or whole bodies."""
    texts = [value[:_MAX_CHARACTERS] for error in errors for value in _texts(error)]
    said = [found for text in texts for found in _SAYS_SO.finditer(text)]
    if said and all(found["or_in_history"] for found in said) and any(map(_has_broken_call, history)):
        return None  # the server stumbled on an earlier step's call, and never asked the model
    reasons = [found[0].lower() for found in said]
    if early_end_of(as_name(finish_reason)) == CALL_REJECTED:
        reasons.append(as_name(finish_reason).lower())
    if not reasons:
        return None
    reason = next((reason for reason in reasons if NO_CALL_MADE in reason), reasons[0])
    return Rejection(reason, next(filter(None, map(_generation, texts)), ""))


def _texts(error: Any) -> list[str]:
    found = ((path, value) for path, value in leaves(error) if value and isinstance(value, str))
    return [f"failed_generation: {value!r}" if "failed_generation" in path else value for path, value in found]


def _generation(text: str) -> str:
    if not (found := _GENERATION.search(text)):
        return ""
    if found["quoted"]:
        return as_text((parse_loosely(f"[{found['quoted']}]") or [found["quoted"][1:-1]])[0])
    return found["rest"] or found["raw"].rpartition("', err=")[0]


def _has_broken_call(message: Json) -> bool:
    return any(parse(Call.from_json(call).arguments or "{}") is None for call in calls_of(message))
