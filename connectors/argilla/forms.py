"""What an annotator sees in Argilla: each queue's fields and questions, and tasks and replies in Argilla's terms."""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from flywheel.core.escaping import spelled_out
from flywheel.core.taxonomy import Taxonomy
from flywheel.review.presentation import FILTER_TITLES, SECTION_TITLES
from flywheel.review.reviewer import Queue, Reply, Task

_GUIDELINES_CHARACTERS = 10_000  # Argilla's limit
# An answer box holds plain text, as long as its markdown is off.
_NOTE = {"name": "note", "title": "Note", "settings": {"type": "text"}}


def field_definitions() -> list[dict[str, Any]]:
    settings = {"type": "text", "use_markdown": True}
    return [
        {"name": name, "title": title, "required": name == "about", "settings": settings}
        for name, title in SECTION_TITLES.items()
    ]


def filter_definitions() -> list[dict[str, Any]]:
    terms = [{"name": name, "title": title, "settings": {"type": "terms"}} for name, title in FILTER_TITLES.items()]
    return [*terms, {"name": "p_error", "title": "Chance of an error", "settings": {"type": "float"}}]


def question_definitions(queue: Queue, taxonomy: Taxonomy) -> list[dict[str, Any]]:
    if queue is Queue.ALTERNATIVE:
        return [_verdict("Is the answer in question right too?", ok="Accept", error="Reject")]
    correction = {
        "name": "correction",
        "title": 'The right call, or "no call"',
        "description": 'As {"name": "...", "arguments": {...}}, or a list of those. It counts only for an error.',
        "settings": {"type": "text"},
    }
    if queue is Queue.CORRECTION:
        return [correction | {"required": True}, _NOTE]
    options = [
        {"value": name, "text": name.replace("_", " "), "description": entry.definition[:1000] or None}
        for name, entry in taxonomy.classes.items()
    ]
    classes = {
        "name": "classes",
        "title": "If it is an error, of which classes?",
        "settings": {"type": "multi_label_selection", "options": options},
    }
    verdict = _verdict("Was this step right?", ok="Ok", error="Error", cannot_tell="Cannot tell")
    return [verdict, classes, correction, _NOTE]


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


def fenced(text: str) -> str:
    """Argilla renders every kind of field as HTML. Only a code fence that the text cannot close keeps it inert."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


@dataclass(frozen=True)
class Form:
    """A published dataset's questions. Their options are those of the taxonomy that it was made with."""

    questions: dict[str, dict[str, Any]]

    def content(self, task: Task) -> dict[str, Any]:
        metadata: dict[str, Any] = {name: list(map(_term, values)) for name, values in task.filters.items()}
        if task.p_error is not None:
            metadata["p_error"] = round(task.p_error, 3)
        suggestions = [
            {"question_id": self.questions[name]["id"], "value": answer["value"], "type": "model", "agent": "flywheel"}
            for name, answer in self.values(task.suggestion).items()
        ]
        fields = {name: fenced(text) for name, text in task.sections.items()}
        return {"fields": fields, "metadata": metadata, "suggestions": suggestions}

    def values(self, reply: Reply, is_submitted: bool = False) -> dict[str, dict[str, Any]]:
        offered = self.questions.get("classes", {}).get("settings", {}).get("options", [])
        values = {
            "verdict": reply.verdict,
            "classes": [name for name in reply.classes if any(option["value"] == name for option in offered)],
            "correction": reply.correction and spelled_out(reply.correction),
            "note": reply.note and spelled_out(reply.note),
        }
        return {
            name: {"value": values[name] or ""}
            for name, question in self.questions.items()
            if values.get(name) or (is_submitted and question["required"])
        }

    def reply(self, response: dict[str, Any], suggestions: list[dict[str, Any]]) -> Reply:
        values = {name: answer["value"] for name, answer in (response.get("values") or {}).items()}
        question_id = self.questions.get("correction", {}).get("id")
        prefilled = next((item["value"] for item in suggestions if item["question_id"] == question_id), "")
        correction = values.get("correction") or ""
        return Reply(
            verdict=values.get("verdict"),
            classes=tuple(values.get("classes") or ()),
            correction=None if correction.split() in ([], prefilled.split()) else correction,
            note=values.get("note") or None,
        )


def _term(value: str) -> str:
    """A filter's value, which is shown in menus and kept in the page's address."""
    return re.sub(r"[^\w ./:@+-]", "_", value)[:100] or "_"
