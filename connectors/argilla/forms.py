"""What an annotator sees in Argilla: each queue's fields and questions, and tasks and replies in Argilla's terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from flywheel.core.escaping import spelled_out
from flywheel.core.taxonomy import Taxonomy
from flywheel.review import marks
from flywheel.review.presentation import FILTER_TITLES
from flywheel.review.reviewer import MAX_STEPS_TOGETHER, Queue, Reply, Task

from . import markup

_GUIDELINES_CHARACTERS = 10_000  # Argilla's limit
# The classes that people most often need, since the checks find faults of form. The others are a click away.
_FIRST_CLASSES = ("wrong_value", "policy_violation", "unneeded_call", "wrong_tool", "missing_call", "false_statement")
# An answer box holds plain text, as long as its markdown is off.
_NOTE = {"name": "note", "title": "Note", "settings": {"type": "text"}}
_CALL_FORMAT = 'A call is {"name": "...", "arguments": {...}}, a list of those, or no call.'


def field_definitions() -> list[dict[str, Any]]:
    """Datasets of every release have the first three, so any of them can show a record."""
    titles = {"reason": "Why this is here", "history": "Conversation", "about": "About", "script": "Script"}
    return [
        {
            "name": name,
            "title": title,
            "required": name == "about",
            "settings": {"type": "text", "use_markdown": name != "script"},
        }
        for name, title in titles.items()
    ]


def filter_definitions() -> list[dict[str, Any]]:
    terms = [{"name": name, "title": title, "settings": {"type": "terms"}} for name, title in FILTER_TITLES.items()]
    steps = {"name": "steps", "title": "Steps", "settings": {"type": "terms"}, "visible_for_annotators": False}
    return [*terms, steps, {"name": "p_error", "title": "Chance of an error", "settings": {"type": "float"}}]


def question_definitions(queue: Queue, is_whole: bool, taxonomy: Taxonomy) -> list[dict[str, Any]]:
    if is_whole:
        advice = f'A line for each step, as in "7: no call" or "7 (wrong value): ...". {_CALL_FORMAT}'
        return [
            _verdict("Was every numbered step right?", ok="All fine", error="Faults", cannot_tell="Cannot tell"),
            _step_question("faulty_steps"),
            _classes("Their classes", taxonomy),
            _step_question("missed_steps"),
            _correction("Right calls, if you know them", advice),
            _step_question("unsure_steps"),
            _NOTE,
        ]
    if queue is Queue.ALTERNATIVE:
        return [_verdict("Is the answer in question right too?", ok="Accept", error="Reject")]
    correction = _correction('The right call, or "no call"', f"{_CALL_FORMAT} It counts only for an error.")
    if queue is Queue.CORRECTION:
        return [correction | {"required": True}, _NOTE]
    verdict = _verdict("Was this step right?", ok="Ok", error="Error", cannot_tell="Cannot tell")
    return [verdict, _classes("If it is an error, of which classes?", taxonomy), correction, _NOTE]


def _step_question(name: str) -> dict[str, Any]:
    options = [{"value": str(number), "text": str(number)} for number in range(1, MAX_STEPS_TOGETHER + 1)]
    settings = {"type": "multi_label_selection", "options": options}
    return {"name": name, "title": marks.MARK_TITLES[name], "settings": settings}


def _correction(title: str, description: str) -> dict[str, Any]:
    return {"name": "correction", "title": title, "description": description, "settings": {"type": "text"}}


def _classes(title: str, taxonomy: Taxonomy) -> dict[str, Any]:
    names = [name for name in dict.fromkeys([*_FIRST_CLASSES, *taxonomy.classes]) if name in taxonomy.classes]
    options = [
        {"value": name, "text": name.replace("_", " "), "description": taxonomy.classes[name].definition[:1000] or None}
        for name in names
    ]
    settings = {"type": "multi_label_selection", "options": options, "options_order": "suggestion"}
    folding = {"visible_options": len(_FIRST_CLASSES)} if len(options) > len(_FIRST_CLASSES) else {}
    return {"name": "classes", "title": title, "settings": settings | folding}


def _verdict(title: str, **texts: str) -> dict[str, Any]:
    options = [{"value": value, "text": text} for value, text in texts.items()]
    settings = {"type": "label_selection", "options": options}
    return {"name": "verdict", "title": title, "required": True, "settings": settings}


def guidelines(taxonomy: Taxonomy) -> str:
    preface = (files("flywheel.taxonomy") / "guidelines.md").read_text(encoding="utf-8")
    entries = [
        (f"- **{name.replace('_', ' ')}:** {entry.definition}", f" *Example:* {entry.example}")
        for name, entry in taxonomy.classes.items()
    ]
    text = "\n".join([preface, *(definition + example for definition, example in entries)])
    if len(text) > _GUIDELINES_CHARACTERS:
        text = "\n".join([preface, *(definition for definition, _ in entries)])
    return text[:_GUIDELINES_CHARACTERS]


@dataclass(frozen=True)
class Form:
    """A published dataset's fields and questions. Its classes are those of the taxonomy that it was made with."""

    fields: set[str]
    questions: dict[str, dict[str, Any]]

    @property
    def classes(self) -> list[str]:
        return [option["value"] for option in self.questions.get("classes", {}).get("settings", {}).get("options", [])]

    def content(self, tasks: Sequence[Task]) -> dict[str, Any]:
        """The record of one task, or of those that are together."""
        first = tasks[0]
        metadata: dict[str, Any] = {}
        for name in FILTER_TITLES:
            if terms := [_term(value) for task in tasks for value in task.filters.get(name, ())]:
                metadata[name] = list(dict.fromkeys(terms))
        if chances := [task.p_error for task in tasks if task.p_error is not None]:
            metadata["p_error"] = round(max(chances), 3)
        if first.together:
            metadata["steps"] = list(first.together)
        # Suggestions arrive selected, and no step of a conversation is marked but by a person.
        suggestions = [
            {"question_id": self.questions[name]["id"], "value": answer["value"], "type": "model", "agent": "flywheel"}
            for name, answer in ({} if first.together else self.values([first.suggestion])).items()
        ]
        fields = {"history": markup.conversation(first.chat), "about": markup.references(first.chat)}
        if reason := first.sections.get("reason"):
            fields["reason"] = markup.notice(reason)
        if "script" in self.fields:
            fields["script"] = markup.page_script()
        return {"fields": fields, "metadata": metadata, "suggestions": suggestions}

    def values(self, replies: Sequence[Reply], is_submitted: bool = False) -> dict[str, dict[str, Any]]:
        """From a reply for each of the record's steps."""
        replies = [replace(r, classes=tuple(name for name in r.classes if name in self.classes)) for r in replies]
        if "faulty_steps" in self.questions:
            return self._wrapped(marks.values_of(replies), is_submitted)
        [reply] = replies
        texts = {"correction": spelled_out(reply.correction or ""), "note": spelled_out(reply.note or "")}
        return self._wrapped({"verdict": reply.verdict, "classes": list(reply.classes)} | texts, is_submitted)

    def replies(self, item: dict[str, Any], response: dict[str, Any]) -> list[Reply]:
        """What a response says of each of the record's steps."""
        values = _unwrapped(response)
        if together := together_in(item):
            return marks.replies_of(values, len(together), self.classes)
        question_id = self.questions.get("correction", {}).get("id")
        prefilled = next((each["value"] for each in item["suggestions"] if each["question_id"] == question_id), "")
        correction = values.get("correction") or ""
        reply = Reply(
            verdict=values.get("verdict"),
            classes=tuple(values.get("classes") or ()),
            correction=None if correction.split() in ([], prefilled.split()) else correction,
            note=values.get("note") or None,
        )
        return [reply]

    def rewritten(self, response: dict[str, Any], replies: Sequence[Reply]) -> dict[str, dict[str, Any]]:
        """The response's values, with the texts of these replies."""
        is_submitted = response["status"] == "submitted"
        if "faulty_steps" in self.questions:
            return self._wrapped(marks.with_texts(_unwrapped(response), replies, self.classes), is_submitted)
        return self.values(replies, is_submitted)

    def _wrapped(self, values: dict[str, Any], is_submitted: bool) -> dict[str, dict[str, Any]]:
        return {
            name: {"value": values.get(name) or ""}
            for name, question in self.questions.items()
            if values.get(name) or (is_submitted and question["required"])
        }


def together_in(item: dict[str, Any]) -> tuple[str, ...]:
    """The ids of a conversation's numbered steps. The record holds them, so its numbers never change their meaning."""
    return tuple((item.get("metadata") or {}).get("steps") or ())


def _unwrapped(response: dict[str, Any]) -> dict[str, Any]:
    return {name: answer["value"] for name, answer in (response.get("values") or {}).items()}


def _term(value: str) -> str:
    """A filter's value, which is shown in menus and kept in the page's address."""
    return re.sub(r"[^\w ./:@+-]", "_", value)[:100] or "_"
