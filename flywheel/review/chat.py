"""A conversation as an annotator reads it: each message once, with the steps in question marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flywheel.core.messages import Call, Message, ToolResult
from flywheel.detectors.judge_transcript import with_new_messages
from flywheel.records import Step
from flywheel.review.hints import Hint
from flywheel.review.presentation import about, tool_details

_NEARBY_TURNS = 4
_RECENT_REQUESTS = 3


@dataclass(frozen=True, slots=True)
class Turn:
    role: str  # "user", "assistant", "tool" or "instructions"
    text: str
    calls: tuple[Call, ...] = ()
    title: str = ""
    is_asked: bool = False  # the annotator judges it
    number: int | None = None  # by which the answer names it, in the record of a whole conversation
    is_folded: bool = False  # context that a verdict seldom needs
    hints: tuple[Hint, ...] = ()


@dataclass(frozen=True, slots=True)
class Chat:
    """All of it is plain, untrusted text."""

    turns: Sequence[Turn]
    references: dict[str, str] = field(default_factory=dict)  # to look up, by title
    tools: dict[str, str] = field(default_factory=dict)  # each one's description and parameters, by name
    about: str = ""


def chat_of_step(step: Step, hints: Sequence[Hint] = (), ending: Sequence[Turn] = ()) -> Chat:
    """What the step saw, and then the step, or `ending` in its place."""
    asked = replace(_turn_of_step(step), title="The step in question", is_asked=True, hints=tuple(hints))
    return _chat([*_turns_of(step.messages), *(ending or [asked])], [step], [step.id])


def chat_of_conversation(steps: Sequence[Step], asked: Sequence[str], hints: Mapping[str, Sequence[Hint]]) -> Chat:
    """The steps with the ids in `asked` are numbered in that order. The others are context."""
    numbers = {step_id: number for number, step_id in enumerate(asked, start=1)}
    turns: list[Turn] = []
    for step, messages in with_new_messages(steps):
        turn = _turn_of_step(step)
        if number := numbers.get(step.id):
            turn = replace(turn, is_asked=True, number=number, hints=tuple(hints.get(step.id, ())))
        turns += [*_turns_of(messages), turn]
    return _chat(turns, [step for step in steps if step.id in numbers], asked)


def _chat(turns: list[Turn], steps: Sequence[Step], step_ids: Sequence[str]) -> Chat:
    """Instructions that come later, as when another agent takes over, stay in their place."""
    start = next(place for place, turn in enumerate(turns) if turn.role != "instructions")
    references = {
        "The agent's instructions": "\n\n".join(turn.text for turn in turns[:start]),
        "Ids": "\n".join(f"step {step_id}" for step_id in step_ids),
    }
    offered = {id(step.tools): step.tools or () for step in steps}.values()
    tools = {tool.name: tool_details(tool) for tools in offered for tool in tools}
    return Chat(
        _folded(turns[start:]), {title: text for title, text in references.items() if text}, tools, about(steps)
    )


def _folded(turns: list[Turn]) -> list[Turn]:
    """Far from the steps in question, only what the user first and last asked for stays in view."""
    asked = [place for place, turn in enumerate(turns) if turn.is_asked]
    requests = [place for place, turn in enumerate(turns[: asked[0]]) if turn.role == "user"]
    nearby = range(asked[0] - _NEARBY_TURNS, asked[-1] + _NEARBY_TURNS + 1)
    shown = {*nearby, *requests[:1], *requests[-_RECENT_REQUESTS:]}
    return [replace(turn, is_folded=place not in shown) for place, turn in enumerate(turns)]


def _turn_of_step(step: Step) -> Turn:
    return Turn("assistant", step.text or "", step.calls)


def _turns_of(messages: Sequence[Message]) -> list[Turn]:
    """A tool's message joins the call that it answers."""
    turns: list[Turn] = []
    for message in messages:
        calls = list(turns[-1].calls) if turns and message.role == "tool" else []
        waiting = [place for place, call in enumerate(calls) if call.id == message.call_id and not call.result]
        if waiting:
            calls[waiting[0]] = replace(calls[waiting[0]], result=ToolResult(message.shown_text))
            turns[-1] = replace(turns[-1], calls=tuple(calls))
        else:
            turns.append(
                Turn("instructions" if message.is_instruction else message.role, message.shown_text, message.calls)
            )
    return turns
