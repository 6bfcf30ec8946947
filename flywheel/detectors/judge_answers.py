"""Reading the judge's answer as models write it, and believing only what the conversation bears out."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from flywheel.core.json_values import Json, as_dict, as_text, first
from flywheel.core.messages import Call, Tool
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.judge_transcript import call_text, entries_of
from flywheel.models.completions import Completion, json_field
from flywheel.records import Judgement, Mark, Step

_MARKS_PER_STEP = 3
_MAX_QUOTES = 10
_MAX_TEXT = 600
_MAX_ARGUMENTS = 4000
_CONFIDENCE_WORDS = {"low": 0.3, "medium": 0.6, "high": 0.9}
_UNSTATED_CONFIDENCE = 0.6

_BARE_LIST = re.compile(r"(?:```\w*+\s*+)?(\[\s*+(?:\]|\{.*\]))\s*+(?:```)?", re.DOTALL)
_TAG = re.compile(r"</?(?:user|agent|step|call|result)\b[^<>]{0,20}>")
_ELLIPSIS = re.compile(r"\.{3}|…")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# Other scripts go a character at a time, since some put no spaces between words.
_WORD = re.compile(r"[a-z]+|\d+|[^\W_]")
_STEP_NUMBER = re.compile(r"(?:step\s*)?#?(\d{1,9})(?:\.0)?", re.IGNORECASE)
_PERCENT = re.compile(r"(\d*\.?\d+)\s*(%?)")


@dataclass(frozen=True, slots=True)
class Answer:
    state: Literal["answered", "unreadable", "cut"]
    judgements: Sequence[Judgement] = ()
    dropped: int = 0  # findings with a quote that is not there, or with no such step or class


def read_answer(
    completion: Completion, steps: Sequence[Step], step_ids: Mapping[int, str], taxonomy: Taxonomy, version: str = ""
) -> Answer:
    """`steps` is the whole conversation, and `step_ids` is the question's."""
    if completion.is_cut:
        return Answer("cut")
    bare = _BARE_LIST.fullmatch(completion.text.strip())
    findings = json_field(f'"findings": {bare[1]}' if bare else completion.text, "findings")
    if not isinstance(findings, list):
        return Answer("unreadable")
    record, by_id = _Record(steps), {step.id: step for step in steps}
    marks: dict[str, list[Mark]] = defaultdict(list)
    in_doubt: list[str | None] = []
    for finding in map(as_dict, findings):
        step_id = step_ids.get(_step_number(finding.get("step")))
        if step_id in by_id and (mark := _mark(finding, by_id[step_id], record, taxonomy)):
            marks[step_id] += [mark] if taxonomy.blames_model(mark.error_class) else []
        else:
            in_doubt.append(step_id)
    # A dropped finding neither accuses its step nor clears it. One that names no step may have meant any.
    unclear = set(step_ids.values() if None in in_doubt else in_doubt)
    judgements = [
        Judgement(step_id, _strongest(marks[step_id]), version)
        for step_id in step_ids.values()
        if step_id in by_id and (marks[step_id] or step_id not in unclear)
    ]
    return Answer("answered", judgements, len(in_doubt))


class _Record:
    """The conversation's words. Case, spacing, punctuation and JSON's escapes do not tell a quote from its source."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._entries = list(entries_of(steps))
        self._tools = {tool for tools in {id(s.tools): s.tools for s in steps}.values() for tool in tools or ()}

    @cached_property
    def rules(self) -> str:
        """What the agent's owner wrote. Nothing that a user or a tool says can pass for policy."""
        instructions = [entry.text for entry in self._entries if entry.tag == "instructions"]
        return _searchable([*instructions, *map(_definition, self._tools)])

    @cached_property
    def everything(self) -> str:
        calls = [call for entry in self._entries if entry.step for call in entry.step.calls]
        results = [call.result.content for call in calls if call.result]
        return self.rules + _searchable([*(entry.text for entry in self._entries), *map(call_text, calls), *results])


def _definition(tool: Tool) -> str:
    return json.dumps(tool.definition, ensure_ascii=False)


def _searchable(texts: Iterable[str]) -> str:
    return "".join(f"{_words(text)}\n" for text in texts)


def _words(text: str) -> str:
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFKC', text).casefold()))} "


def _is_in(quote: str, words: str) -> bool:
    """The parts around an ellipsis must come in order, in one text."""
    parts = [part for part in map(_words, _ELLIPSIS.split(quote)) if part.strip()]
    start = words.find(parts[0]) if parts else -1
    while start >= 0:
        end, position = words.index("\n", start), start
        for part in parts:
            if (position := words.find(part, position, end)) < 0:
                break
            position += len(part) - 1
        else:
            return True
        start = words.find(parts[0], end)
    return False


def _mark(finding: Json, step: Step, record: _Record, taxonomy: Taxonomy) -> Mark | None:
    name = re.sub(r"[\s-]+", "_", _text(finding.get("class")).lower())
    error_class, confidence = taxonomy.current_name(name), _confidence(finding.get("confidence"))
    reason, policy, quotes = _text(finding.get("reason")), _text(finding.get("policy")), _quotes(finding)
    policy = "" if policy.lower() in ("null", "none", "n/a") else policy
    if error_class not in taxonomy.classes or confidence is None or not reason or not (quotes or policy):
        return None
    if len(quotes) > _MAX_QUOTES or not all(_is_in(quote, record.everything) for quote in quotes):
        return None
    if policy and not _is_in(policy, record.rules):
        return None
    right_call = _right_call(finding.get("right_call"), step)
    return Mark(error_class, confidence, _kept(reason), tuple(map(_kept, quotes)), _kept(policy), right_call)


def _quotes(finding: Json) -> list[str]:
    """A quote that runs over the transcript's tags counts as several. One such as [] has no words to look for."""
    given = first(finding, "quotes", "quote")
    texts = map(_text, given if isinstance(given, list) else [given])
    return [part.strip() for text in texts for part in _TAG.split(text) if _words(part).strip()]


def _text(value: Any) -> str:
    return " ".join(value.split()) if isinstance(value, str) else "" if value is None else as_text(value)


def _kept(text: str) -> str:
    return (text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…").encode(errors="replace").decode()


def _step_number(value: Any) -> int:
    match = _STEP_NUMBER.fullmatch(_text(value))
    return int(match[1]) if match else -1


def _confidence(value: Any) -> float | None:
    if value is None:
        return _UNSTATED_CONFIDENCE
    text = _text(value).lower()
    if not (match := _PERCENT.fullmatch(text[:30])):
        return _CONFIDENCE_WORDS.get(text)
    number = float(match[1])
    if match[2] or number > 10:
        number /= 100
    return number if number <= 1 else None  # 7 may be out of 10 or of 100


def _right_call(value: Any, step: Step) -> Call | None:
    """Only a well-formed call of an offered tool is kept. The finding stands without one."""
    call = Call.from_json(as_dict(value))
    is_offered = step.tools is None or any(tool.name == call.name for tool in step.tools)
    if not call.name or not is_offered or len(call_text(call)) > _MAX_ARGUMENTS or call.parsed_arguments() is None:
        return None
    return Call(call.name, call.arguments)


def _strongest(marks: list[Mark]) -> tuple[Mark, ...]:
    return tuple(sorted(dict.fromkeys(marks), key=lambda mark: -mark.confidence)[:_MARKS_PER_STEP])
