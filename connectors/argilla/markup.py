"""A chat as the HTML of Argilla's markdown fields.

Trace text stays inert because all of it passes through `_escaped`, and because a field is one line that starts with a
`div`: markdown takes that as a block of HTML, and looks for nothing inside it.
"""

import html
import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby

from flywheel.core.escaping import spelled_out
from flywheel.core.json_values import decoded
from flywheel.core.messages import Call
from flywheel.core.outcomes import has_failed
from flywheel.review.chat import Chat, Turn
from flywheel.review.corrections import format_calls
from flywheel.review.presentation import cut

_RECORD_CHARACTERS = 400_000  # of the turns' text, before escaping
_TEXT_CHARACTERS = range(200, 60_000)  # the limit on one text, which is lower in a longer conversation
_MESSAGE_IN_VIEW = 1500
_CALL_IN_VIEW = 400
_RESULT_IN_VIEW = 120
_MAX_FOLDED_TURNS = 300
_LINE_BREAKS = {ord(character): f"&#{ord(character)};" for character in "\n\u2028\u2029"}


def notice(text: str) -> str:
    return _field(_text(cut(text, _TEXT_CHARACTERS.stop), "hints"))


def conversation(chat: Chat) -> str:
    texts = [text for turn in chat.turns for text in _texts_of(turn)]
    limit = _TEXT_CHARACTERS.stop
    while limit > _TEXT_CHARACTERS.start and sum(min(len(text), limit) for text in texts) > _RECORD_CHARACTERS:
        limit //= 2
    parts = []
    for is_folded, run in groupby(chat.turns, key=lambda turn: turn.is_folded):
        turns = list(run)
        parts.append(_folded_turns(turns, limit) if is_folded else "".join(_turn(turn, limit) for turn in turns))
    return _field("".join(parts) + _step_styles([turn.number for turn in chat.turns if turn.number]))


def references(chat: Chat) -> str:
    """The field that every record has, so it carries the styles of the others."""
    tools = "".join(_fold(name, _text(cut(text, 5000))) for name, text in chat.tools.items())
    folds = [_fold(title, _text(cut(text, _TEXT_CHARACTERS.stop))) for title, text in chat.references.items()]
    if tools:
        folds.insert(-1, _fold(f"Tools ({len(chat.tools)})", tools))
    return _field(f"{_text(chat.about)}{''.join(folds)}<style>{' '.join(_resource('record.css').split())}</style>")


def page_script() -> str:
    """For the one field without markdown, which Argilla shows in a frame. It is the same in every record."""
    return f"<div></div><script>{_resource('record.js')}</script>"


def _turn(turn: Turn, limit: int) -> str:
    text = re.sub(r"\n\s*\n", "\n", cut(turn.text, limit).strip())
    if turn.role in ("instructions", "tool"):
        title = "Instructions to the agent" if turn.role == "instructions" else "A tool's result"
        return _fold(title, _text(_indented(text)))
    parts = [_text(turn.title, "title")] if turn.title else []
    if text:
        end = len(text) if len(text) < 1.2 * _MESSAGE_IN_VIEW else _MESSAGE_IN_VIEW
        parts += [_text(text[:end]), *([_fold("The rest of the message", _text(text[end:]))] if text[end:] else [])]
    parts += [_call(call, limit) for call in turn.calls]
    if not (text or turn.calls):
        parts.append(_text("No words and no call", "quiet"))
    if turn.hints:
        hints = (
            f"<li><b>{_escaped(cut(title, 100))}</b> · {_escaped(cut(text, 1000))}</li>" for title, text in turn.hints
        )
        parts.append(f'<ul class="hints">{"".join(hints)}</ul>')
    kind = "agent" if turn.role == "assistant" else "user"
    bubble = f'<div class="bubble">{"".join(parts)}</div>'
    if not turn.is_asked:
        return f'<div class="turn {kind}">{bubble}</div>'
    # The page offers this for editing. JSON has no line break inside a string.
    calls = " ".join(line.strip(" ") for line in format_calls(turn.calls).split("\n"))
    editable = f'<span class="editable" hidden>{_escaped(calls)}</span>' if len(calls) < limit else ""
    if turn.number is None:
        return f'<div class="turn agent asked">{bubble}{editable}</div>'
    mark = f'<label for="faulty_steps_{turn.number}" title="Mark this step as faulty">{turn.number}</label>'
    return f'<div class="turn agent step step-{turn.number}">{mark}{bubble}{editable}</div>'


def _call(call: Call, limit: int) -> str:
    """One line, which opens to show what did not fit on it."""
    whole = cut(call.arguments, limit)
    if (arguments := call.parsed_arguments()) is not None and len(call.arguments) <= limit:
        whole = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    brief = cut(whole, _CALL_IN_VIEW)
    line, hidden = f"<b>{_escaped(cut(call.name, 200))}</b>({_escaped(brief)})", [whole] if brief != whole else []
    if call.result:
        result, is_failure = cut(call.result.content, limit), has_failed(call.result)
        shown = " ".join(result.split())
        if len(shown) > _RESULT_IN_VIEW:
            hidden.append(_indented(result))
            shown = f"{shown[:_RESULT_IN_VIEW]}…" if is_failure else "result"
        line += (
            f' <span class="{"failed" if is_failure else "quiet"}">→ {"failed: " * is_failure}{_escaped(shown)}</span>'
        )
    if not hidden:
        return f'<div class="call">{line}</div>'
    return f'<details class="call"><summary>{line}</summary>{"".join(_text(t, "result") for t in hidden)}</details>'


def _folded_turns(turns: Sequence[Turn], limit: int) -> str:
    left_out = len(turns) - _MAX_FOLDED_TURNS
    note = _text(f"[... {left_out:,} messages left out ...]", "quiet") if left_out > 0 else ""
    shown = "".join(_turn(turn, limit) for turn in turns[-_MAX_FOLDED_TURNS:])
    return _fold(f"{len(turns):,} more message{'s' * (len(turns) > 1)}", note + shown)


def _step_styles(numbers: Sequence[int]) -> str:
    """Argilla offers the same options on every record, so those of steps that this one lacks are hidden."""
    if not numbers:
        return ""
    unused = f'[aria-label$="_steps"] .inputs-area>:nth-child(n+{max(numbers) + 1})'
    marked = ",".join(f"body:has(#faulty_steps_{n}:checked,#missed_steps_{n}:checked) .step-{n}" for n in numbers)
    return f"<style>{unused}{{display:none!important}}{marked}{{--mark:#d1392e}}</style>"


def _texts_of(turn: Turn) -> Iterable[str]:
    yield turn.text
    for call in turn.calls:
        yield from (call.arguments, call.result.content if call.result else "")


def _indented(text: str) -> str:
    """Only if that changes nothing but white space."""
    value = decoded(text)
    try:
        indented = json.dumps(value, ensure_ascii=False, indent=2) if isinstance(value, dict | list) else text
    except (TypeError, ValueError, RecursionError):
        return text
    return indented if len(indented) < 3 * len(text) and "".join(indented.split()) == "".join(text.split()) else text


def _field(content: str) -> str:
    return f'<div class="flywheel">{content}</div>'


def _fold(title: str, content: str) -> str:
    return f'<details class="fold"><summary>{_escaped(cut(title, 200))}</summary>{content}</details>'


def _text(text: str, kind: str = "") -> str:
    return f'<div class="{f"text {kind}".strip()}" dir="auto">{_escaped(text)}</div>'


def _escaped(text: str) -> str:
    return html.escape(spelled_out(text)).translate(_LINE_BREAKS)


@cache
def _resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
