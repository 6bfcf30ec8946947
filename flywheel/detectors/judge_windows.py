"""The requests that put a conversation to the judge. A long one takes several windows, and no step is left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flywheel.core.json_values import Json
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.judge_prompt import Example, system_prompt
from flywheel.detectors.judge_transcript import Entry, call_text, entries_of, shortened, tagged
from flywheel.records import Gap, Step

# A step with one of these cannot be judged fairly.
BLINDING_GAPS = (Gap.HISTORY, Gap.OUTPUT, Gap.ARGUMENTS)

_BYTES_PER_TOKEN = 3  # low for prose and about right for JSON, so that estimates err on the safe side
_MIN_ROOM = 4000
_LEFT_OUT = "<left_out>Entries that did not fit.</left_out>"


@dataclass(frozen=True, slots=True)
class Question:
    messages: list[Json]
    step_ids: dict[int, str]  # the steps to judge, by the number that the judge knows each by
    is_shortened: bool  # a text was too long for any window, and lost its middle

    @property
    def tokens(self) -> int:
        return sum(estimated_tokens(message["content"]) for message in self.messages)


def estimated_tokens(text: str) -> int:
    return _size(text) // _BYTES_PER_TOKEN


def questions(
    steps: Sequence[Step],
    taxonomy: Taxonomy,
    *,
    only: Collection[str] | None = None,
    examples: Sequence[Example] = (),
    window_tokens: int = 50_000,
) -> list[Question]:
    """Ask about one conversation's steps, or `only` those with these ids. The others are then context."""
    numbers = {
        step.id: number
        for number, step in enumerate(steps, start=1)
        if (only is None or step.id in only) and not any(gap in step.gaps for gap in BLINDING_GAPS)
    }
    if not numbers:
        return []
    prompt = system_prompt(taxonomy, examples)
    room = max(window_tokens * _BYTES_PER_TOKEN - _size(prompt) - 200, _MIN_ROOM)
    entries = list(entries_of(steps))
    whole = [_rendered(entry, numbers) for entry in entries]
    if sum(map(_size, whole)) <= room:
        return [_question(prompt, whole, {number: step_id for step_id, number in numbers.items()}, False)]

    # A quarter each for the instructions, the tools and the steps to judge leaves at least one for context.
    share = room // 4
    texts = [_fitted(entry, numbers, share) for entry in entries]
    context = [_fitted(entry, {}, share) for entry in entries]
    sizes = list(map(_size, texts))
    asked = {place: entry.step.id for place, entry in enumerate(entries) if entry.step and entry.step.id in numbers}
    found, pending = [], list(reversed(asked))
    headings, users = _headings(entries), [place for place, entry in enumerate(entries) if entry.tag == "user"]
    while pending:
        own = _next_steps(pending, sizes, headings, room)
        shown = _window(own, sizes, headings[own[0]], users, room)
        lines = []
        for before, place in zip([-1, *shown], shown, strict=False):
            lines += [_LEFT_OUT] * (place > before + 1) + [texts[place] if place >= own[0] else context[place]]
        step_ids = {numbers[asked[place]]: asked[place] for place in own}
        found.append(_question(prompt, lines, step_ids, any(texts[place] != whole[place] for place in shown)))
    return found


def _headings(entries: list[Entry]) -> list[Collection[int]]:
    """For each entry, the places of the instructions, tools and clock that hold there."""
    current: dict[str, int] = {}
    found: list[Collection[int]] = []
    for place, entry in enumerate(entries):
        if entry.is_heading:
            current = current | {entry.tag: place}
        found.append(current.values())
    return found


def _next_steps(pending: list[int], sizes: list[int], headings: list[Collection[int]], room: int) -> list[int]:
    """Take the steps of one window from the end of `pending`: those that fit in half the room beside its headings."""
    own = [pending.pop()]
    left = (room - sum(sizes[place] for place in headings[own[0]])) // 2 - sizes[own[0]]
    while pending and (left := left - sum(sizes[own[-1] + 1 : pending[-1] + 1])) >= 0:
        own.append(pending.pop())
    return own


def _window(own: list[int], sizes: list[int], headings: Collection[int], users: list[int], room: int) -> list[int]:
    """The places to show: the headings, the steps, what the user said, and then the latest of the rest."""
    shown = {*headings, *range(own[0], own[-1] + 1)}
    left = room - sum(sizes[place] + 1 for place in shown) - len(_LEFT_OUT) * (len(headings) + 1)
    said = [place for place in users if place < own[0]]
    for places, keep in ((said[-1:] + said[:1] + said[::-1], left // 2), (range(own[0] - 1, -1, -1), 0)):
        for place in places:
            if place not in shown:
                if left - (cost := sizes[place] + len(_LEFT_OUT) + 2) < keep:
                    break
                shown.add(place)
                left -= cost
    return sorted(shown)


def _question(prompt: str, lines: list[str], step_ids: dict[int, str], is_shortened: bool) -> Question:
    # Said again after the record, so that trace text never has the last word.
    reminder = "That is the end of the record. Judge each numbered step, and answer with the JSON object."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "\n".join([*lines, "", reminder])}]
    return Question(messages, step_ids, is_shortened)


def _fitted(entry: Entry, numbers: dict[str, int], room: int) -> str:
    text, limit = _rendered(entry, numbers), room
    while _size(text) > room and limit > 20:
        text, limit = _rendered(entry, numbers, limit), limit * 3 // 4
    return text


def _rendered(entry: Entry, numbers: dict[str, int], limit: int | None = None) -> str:
    """`limit` is the most characters of any one text."""

    def part(tag: str, text: str, attributes: str = "") -> str:
        return tagged(tag, shortened(text, limit) if limit else text, attributes)

    if not (step := entry.step):
        return part(entry.tag, entry.text)
    parts = [part("agent", entry.text)] if entry.text or not step.calls else []
    for call in step.calls:
        parts.append(part("call", call_text(call)))
        if call.result:
            parts.append(part("result", call.result.content, ' failed="true"' * call.result.is_error))
    parts += [part("left_out", gap.value) for gap in step.gaps]
    return "\n".join([f'<step n="{numbers[step.id]}">', *parts, "</step>"] if step.id in numbers else parts)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
