"""A conversation that was drawn whole, as plain text with each message once, for review outside the review tool."""

from collections.abc import Iterable
from itertools import takewhile

from flywheel.core.escaping import spelled_out
from flywheel.core.messages import Call
from flywheel.review.chat import Chat, Turn
from flywheel.review.presentation import cut, indented_turn

_TEXT_CHARACTERS = 2500
_HOW_TO_ANSWER = (
    "Judge every numbered step. If all are right, choose ok. Otherwise choose error, and tick the faulty steps and "
    'their classes. Begin each right call with its step\'s number, as in "7: no call" or "7 (wrong value): ...".'
)


def whole_text(chat: Chat) -> str:
    references = {"Tools": "\n\n".join(chat.tools.values())} | chat.references
    appendix = [f"{title.upper()}\n{text}" for title, text in references.items() if text]
    return spelled_out("\n\n".join(filter(None, [_HOW_TO_ANSWER, _written(chat.turns), chat.about, *appendix])))


def text_before(chat: Chat, number: int) -> str:
    """What was said between the step with this number and the numbered step before it."""
    earlier = list(takewhile(lambda turn: turn.number != number, chat.turns))
    return spelled_out(_written(reversed(list(takewhile(lambda turn: turn.number is None, reversed(earlier))))))


def _written(turns: Iterable[Turn]) -> str:
    return "\n\n".join(map(_turn, turns))


def _turn(turn: Turn) -> str:
    lines = [cut(turn.text, _TEXT_CHARACTERS), *map(_call, turn.calls)]
    lines += [f"[suspected] {title}: {cut(text, _TEXT_CHARACTERS)}" for title, text in turn.hints]
    speaker = f"step {turn.number}, {turn.role}" if turn.number else turn.role
    return indented_turn(speaker, "\n".join(filter(None, lines)) or "No words and no call")


def _call(call: Call) -> str:
    result = f"\ngets {cut(call.result.content, _TEXT_CHARACTERS)}" if call.result else ""
    return f"calls {call.name} {cut(call.arguments, _TEXT_CHARACTERS)}{result}"
