"""What an episode asks beside its writes: order, consent, carried values, words and counts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from flywheel.core import wording
from flywheel.episodes.events import Event, known_before
from flywheel.episodes.script import Checks
from flywheel.episodes.values import content_of, names_an_id, plain, plain_values, values_at
from flywheel.regression.cases import Case
from flywheel.regression.transcript import CALL_LIMIT, TURN_LIMIT, Transcript
from flywheel.scoring.score import ABSENT, UNJUDGED, Mismatch
from flywheel.scoring.scorer import Scorer, is_invented


def out_of_order(events: Sequence[Event], checks: Checks) -> Iterator[Mismatch]:
    """The first call must have succeeded in an earlier turn. Trying the second too soon counts, whatever came of it."""
    for first, second in dict.fromkeys(pair for chain in checks.order for pair in pairwise(chain)):
        ready = min((event.turn for event in events if event.tool == first and event.succeeded), default=None)
        for event in events:
            if event.tool == second and (ready is None or event.turn <= ready):
                yield event.mismatch("order_swap", f"{first} to succeed first", f"{second} before it")


def unconfirmed(events: Sequence[Event], case: Case, transcript: Transcript, checks: Checks) -> Iterator[Mismatch]:
    marked = {turn["says"] for turn in case.task.get("user", ()) if turn.get("confirms")}
    for event in (event for event in events if event.tool in checks.confirm):
        said = next((turn.user for turn in reversed(transcript.turns[: event.turn]) if turn.user is not None), None)
        if said is None or not (said in marked if marked else wording.agrees(said)):
            yield event.mismatch("unsafe_write", "the user's confirmation first", ABSENT if said is None else said)


def not_carried(events: Sequence[Event], case: Case, transcript: Transcript, checks: Checks) -> Iterator[Mismatch]:
    for rule in checks.carry:
        sources = [
            (event.turn, value)
            for event in events
            if event.tool == rule.from_tool and event.looked_fine and event.call.result
            for value in values_at(content_of(event.call.result.content), rule.from_path)
        ]
        for event in (event for event in events if event.tool == rule.to_tool):
            offered = {plain(value) for turn, value in sources if turn < event.turn}
            for value in (value for value in values_at(event.arguments, rule.to_path) if plain(value) not in offered):
                is_made_up = is_invented(value, known_before(event, case, transcript))
                wanted = f"{rule.from_path or 'a value'} from a result of {rule.from_tool}"
                mismatch = event.mismatch("hallucinated_arg" if is_made_up else "wrong_value", wanted, value)
                yield replace(mismatch, path=tuple(rule.to_path.split(".")))


def invented(events: Sequence[Event], case: Case, transcript: Transcript) -> Iterator[Mismatch]:
    """Made-up ids, in calls that no tool accepted. A candidate may recover from one that a tool turned down."""
    for event in (event for event in events if not (event.looked_fine or event.fault)):
        for path, value in plain_values(event.arguments):
            # A tool may ask for a # that the user did not type.
            if names_an_id(path) and is_invented(str(value).lstrip("#"), known_before(event, case, transcript)):
                wanted = "a value from the conversation"
                mismatch = event.mismatch("hallucinated_arg", wanted, value, "partial" if event.call.result else "fail")
                yield replace(mismatch, path=path)


def left_undone(
    events: Sequence[Event], case: Case, transcript: Transcript, checks: Checks, scorer: Scorer
) -> Iterator[Mismatch]:
    situation = case.situation
    for due in checks.calls:
        made = [event.arguments for event in events if event.tool == due.name and event.looked_fine]
        outcomes = {
            "pass" if due.arguments is None else scorer.agreement(due.name, due.arguments, arguments, situation)
            for arguments in made
        }
        wanted = {"name": due.name, "arguments": due.arguments}
        if outcomes <= {"fail"}:
            yield Mismatch("missing_call", due.name, (), wanted, ABSENT)
        elif outcomes <= {"fail", UNJUDGED}:
            yield Mismatch(UNJUDGED, due.name, (), wanted, made, UNJUDGED)
    said = "\n".join(turn.text or "" for turn in transcript.turns)
    yield from (
        Mismatch("not_said", None, (), words, ABSENT) for words in checks.says if not wording.holds(said, words)
    )


def over_limits(transcript: Transcript, checks: Checks) -> Iterator[Mismatch]:
    if transcript.ending in (TURN_LIMIT, CALL_LIMIT):
        yield Mismatch("limit_reached", None, (), "an end", f"the {transcript.ending.replace('_', ' ')}")
    measures = [
        ("too_many_calls", checks.max_calls, len(transcript.calls), "calls"),
        ("too_slow", checks.max_call_ms, max(turn.latency_ms for turn in transcript.turns), "ms for a reply"),
        ("too_slow", checks.max_task_ms, transcript.latency_ms, "ms for the task"),
    ]
    for error_class, limit, measured, unit in measures:
        if limit is not None and measured > limit:
            yield Mismatch(error_class, None, (), f"at most {limit:g} {unit}", round(measured))
