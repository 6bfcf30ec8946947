"""A step as named sections of plain text, for a row of a spreadsheet, and what it can be filtered by."""

import json
from collections.abc import Sequence
from datetime import UTC

from flywheel.core.escaping import spelled_out
from flywheel.core.json_values import as_dict, leaves
from flywheel.core.messages import Message, Tool
from flywheel.records import Prelabel, Step
from flywheel.review.corrections import format_calls

# A task has only those that apply to it.
SECTION_TITLES = {
    "reason": "Why this is here",
    "request": "Request",
    "step": "The step in question",
    "known": "The answer known to be right",
    "proposal": "The answer in question",
    "evidence": "Evidence",
    "result": "Result",
    "schema": "Called tool",
    "history": "Conversation",
    "tools": "Other tools",
    "instructions": "The agent's instructions",
    "about": "About",
}
FILTER_TITLES = {"tool": "Tool", "class": "Suspected class", "cluster": "Cluster", "model": "Model"}

_BRIEF_CHARACTERS = 40
_RECENT_MESSAGES = 8
_LISTED_MESSAGES = 40
_RECENT_CHARACTERS = 2500
_EARLIER_CHARACTERS = 300
_SECTION_CHARACTERS = 60_000


def sections_of(step: Step, extra: dict[str, str]) -> dict[str, str]:
    """The step's own sections, to which `extra` adds and over which it wins. Empty ones are left out."""
    turns = [(m.role or "?", _shown(m)) for m in step.messages if not m.is_instruction]
    called = {call.name for call in step.calls}
    marker = f">>> THE STEP IN QUESTION <<<\n{_output(step)}"
    sections = {
        "request": _request(turns),
        "step": _output(step),
        "result": "\n\n".join(
            f"{call.name}{' FAILED' * call.result.is_error}: {cut(call.result.content, _RECENT_CHARACTERS)}"
            for call in step.calls
            if call.result
        ),
        "schema": "\n\n".join(tool_details(tool) for tool in step.tools or () if tool.name in called),
        "history": f"{_history(turns, step)}\n\n{marker}" if len(turns) > 1 else "",
        "tools": "\n".join(_summary(tool) for tool in step.tools or () if tool.name not in called),
        "instructions": "\n\n".join(_shown(m) for m in step.messages if m.is_instruction),
        "about": f"step {step.id}\n{about([step])}".strip(),
    } | extra
    return {
        name: spelled_out(cut(text, _SECTION_CHARACTERS))
        for name in SECTION_TITLES
        if (text := sections.get(name, "")).strip()
    }


def filters_of(step: Step, prelabel: Prelabel | None) -> dict[str, list[str]]:
    filters = {"tool": [call.name for call in step.calls] or ["no call"], "model": [step.model or "unknown"]}
    if prelabel:
        filters |= {"class": list(suspected_classes(prelabel)), "cluster": list(filter(None, [prelabel.cluster_id]))}
    return {name: list(dict.fromkeys(values)) for name, values in filters.items() if values}


def suspected_classes(prelabel: Prelabel) -> tuple[str, ...]:
    names = [prelabel.error_class, *(finding.error_class for finding in prelabel.findings)]
    return tuple(dict.fromkeys(filter(None, names)))


def evidence_of(prelabel: Prelabel) -> str:
    findings = [f"{finding.error_class}: {finding.evidence}" for finding in prelabel.findings]
    return "\n".join([*findings, f"The pre-labeller puts the chance of an error at {prelabel.p_error:.0%}."])


def _request(turns: list[tuple[str, str]]) -> str:
    """The user's last message. A few words, such as a yes, come after the request and the question that they answer."""
    asked = [number for number, (role, _) in enumerate(turns) if role == "user"]
    if not asked:
        return ""
    last = asked[-1]
    if len(asked) == 1 or len(turns[last][1]) > _BRIEF_CHARACTERS:
        return cut(turns[last][1], _RECENT_CHARACTERS)
    shown = [turns[number] for number in sorted({asked[-2], last - 1, last})]
    return "\n".join(indented_turn(role, cut(text, 2 * _EARLIER_CHARACTERS)) for role, text in shown)


def about(steps: Sequence[Step]) -> str:
    # Without the day, nobody can check a call's "next Friday".
    times = sorted(step.started_at.astimezone(UTC) for step in steps if step.started_at)
    span = dict.fromkeys(f"{time:%A %Y-%m-%d at %H:%M} UTC" for time in times[:1] + times[-1:])
    gaps = dict.fromkeys(gap for step in steps for gap in step.gaps)
    return "\n".join([*([f"Made on {' to '.join(span)}"] if span else []), *(f"Not recorded: {gap}" for gap in gaps)])


def _output(step: Step) -> str:
    return "\n\n".join(filter(None, [step.text and f"It said: {step.text}", format_calls(step.calls)]))


def _history(turns: list[tuple[str, str]], step: Step) -> str:
    """Recent turns at length and earlier ones in brief. Of the oldest, only those that an argument may come from."""
    found = (str(leaf) for call in step.calls for _, leaf in leaves(call.parsed_arguments()) if leaf is not None)
    values = [value for value in found if len(value) >= 3][:50]
    last_mentions = {next((i for i in reversed(range(len(turns))) if value in turns[i][1]), 0) for value in values}
    lines, left_out = [], 0
    for number, (role, text) in enumerate(turns):
        age = len(turns) - number
        if age > _LISTED_MESSAGES and number and number not in last_mentions:
            left_out += 1
            continue
        if left_out:
            lines.append(f"[... {left_out:,} messages left out ...]")
            left_out = 0
        limit = _RECENT_CHARACTERS if age <= _RECENT_MESSAGES or role == "user" else _EARLIER_CHARACTERS
        shown = cut(text, limit)
        places = [text.index(value) for value in values if value in text and value not in shown][:5]
        excerpts = [f"[from the part left out] ...{text[max(place - 80, 0) : place + 120]}..." for place in places]
        lines.append(indented_turn(role, "\n".join([shown, *excerpts])))
    return "\n\n".join(lines)


def indented_turn(role: str, text: str) -> str:
    # Indented, so that a message cannot pass for the start of another, or for the marker.
    return f"{role.upper()}: " + text.replace("\n", "\n    ")


def _shown(message: Message) -> str:
    calls = [f"calls {call.name} {call.arguments}" for call in message.calls]
    return "\n".join(filter(None, [message.shown_text, *calls]))


def tool_details(tool: Tool) -> str:
    """A line for each parameter, which is easier to check a call against than indented JSON."""
    schema, required = tool.parameters, tool.required
    lines = [f"{tool.name}: {tool.description}"]
    for name, rules in as_dict(schema.get("properties")).items():
        lines.append(f"  {name}{' (required)' * (name in required)}: {json.dumps(rules, ensure_ascii=False)}")
    if rest := {word: rule for word, rule in schema.items() if word not in ("type", "properties", "required")}:
        lines.append(f"  {json.dumps(rest, ensure_ascii=False)}")
    return "\n".join(lines)


def _summary(tool: Tool) -> str:
    required, description = tool.required, " ".join(tool.description.split())
    names = ", ".join(name if name in required else f"{name}?" for name in tool.properties)
    return f"{tool.name}({names})\n    {cut(description, _EARLIER_CHARACTERS)}".rstrip()


def cut(text: str, limit: int) -> str:
    if len(text) <= limit + 50:
        return text
    half = limit // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters left out ...] {text[-half:]}"
