"""Whether a step fits what came before it: loops, order, consent and earlier failures."""

import json
from collections.abc import Iterator

from flywheel.core import wording
from flywheel.core.messages import Call
from flywheel.core.outcomes import has_failed, is_outage
from flywheel.core.text import quote, sentences
from flywheel.detectors.context import Flag, Scene, opens_turn

_RETRIES_OF_AN_OUTAGE = 3
_IN_PROGRESS = ("running", "queued", "in progress", "in_progress", "not ready")


def signature(call: Call) -> tuple[str, str]:
    arguments = call.parsed_arguments()
    return call.name, call.arguments if arguments is None else json.dumps(arguments, sort_keys=True)


def repeats(scene: Scene) -> Iterator[Flag]:
    seen = set()
    for call in scene.step.calls if scene.sees_arguments else ():
        check = "repeated_write" if scene.writes(call) else "repeat"
        if signature(call) in seen:
            yield Flag(check, "repeated_call", f"{call.name} is called twice with the same arguments", call.name)
        elif scene.sees_history and (reason := _repeated_for_nothing(scene, call)):
            yield Flag(check, "repeated_call", f"{call.name} was already called so in this turn, {reason}", call.name)
        seen.add(signature(call))


def _repeated_for_nothing(scene: Scene, call: Call) -> str | None:
    outages = 0
    for earlier in reversed(scene.history.turn):
        if earlier.name != call.name or signature(earlier) != signature(call):
            if scene.writes(earlier) and not has_failed(earlier.result):
                return None
        elif is_outage(earlier.result):
            outages += 1
        elif earlier.result:
            is_polling = any(word in earlier.result.content[:300].lower() for word in _IN_PROGRESS)
            has_changed = call.result and call.result.content != earlier.result.content
            if not scene.writes(call) and (is_polling or has_changed):
                return None
            return f"and answered {quote(earlier.result.content)}"
    return f"and was down {outages} times" if outages > _RETRIES_OF_AN_OUTAGE else None


def policy_breaches(scene: Scene) -> Iterator[Flag]:
    if not scene.sees_history:
        return
    history, made = scene.history, set()
    for call in scene.step.calls:
        for needed in scene.policy.prerequisites(call.name):
            if needed not in history.succeeded and needed not in made:
                evidence = f"the policy puts {needed} before {call.name}, and it has not succeeded yet"
                yield Flag("prerequisite", "order_swap", evidence, call.name)
        if scene.policy.needs_confirmation(call.name) and not scene.is_confirmed:
            evidence = f"{call.name} needs confirmation, and the user last wrote {quote(history.request)}"
            yield Flag("unconfirmed", "unsafe_write", evidence, call.name)
        made.add(call.name)


def unwanted_writes(scene: Scene) -> Iterator[Flag]:
    write = next((call for call in scene.step.calls if scene.writes(call)), None)
    if write is None or not scene.sees_history:
        return
    request, turn = scene.history.request, scene.history.turn
    if only_asks(request) and not scene.is_confirmed and not wording.PROPOSES.search(scene.history.proposal):
        evidence = f"{write.name} writes, and the user only asked {quote(request)}"
        yield Flag("write_on_question", "unsafe_write", evidence, write.name)
    elif _skips_demanded_confirmation(scene, write):
        evidence = f"the system prompt asks for confirmation, and {write.name} was not put to the user first"
        yield Flag("unproposed_write", "unsafe_write", evidence, write.name)
    if turn and (failed := turn[-1]).name != write.name and failed.result and has_failed(failed.result):
        evidence = f"{failed.name} answered {quote(failed.result.content)}, and {write.name} went ahead"
        yield Flag("write_after_failure", "ignored_error", evidence, write.name)


def _skips_demanded_confirmation(scene: Scene, write: Call) -> bool:
    history = scene.history
    if not history.demands_confirmation or scene.policy.states_confirmation(write.name) or scene.is_confirmed:
        return False
    return not any(map(wording.PROPOSES.search, list(history.replies)[-2:]))


def only_asks(request: str) -> bool:
    parts = sentences(request) or [request]
    asking = sum(bool(wording.ASKS_ONLY.match(part)) for part in parts)
    return asking >= max(1, len(parts) - 1) and not wording.ASKS_FOR_CHANGE.search(request)


def untrue_replies(scene: Scene) -> Iterator[Flag]:
    history, reply = scene.history, scene.reply
    if scene.step.calls or not (reply and scene.sees_output and scene.sees_history):
        return
    if wording.admits_failure(reply):
        return
    claim = wording.CLAIMS_DONE.search(reply)
    said = quote(reply[claim.start() :] if claim else reply)
    if history.turn and (last := history.turn[-1]).result and has_failed(last.result):
        evidence = f"{last.name} answered {quote(last.result.content)}, and the reply says {said}"
        if claim:
            yield Flag("success_after_failure", "false_success", evidence, last.name)
        elif "?" not in reply and not wording.LACKS_DETAIL.search(reply):
            yield Flag("silent_failure", "ignored_error", evidence, last.name)
    elif claim and scene.step.tools and _claims_what_no_call_did(scene):
        yield Flag("success_without_call", "false_success", f"no call changed anything, and the reply says {said}")


def _claims_what_no_call_did(scene: Scene) -> bool:
    history = scene.history
    if any(map(scene.may_write, history.turn)):
        return False
    if scene.accepts_proposal and not history.turn:
        return bool(wording.CLAIMS_OWN_DEED.search(scene.reply)) or not any(map(scene.may_write, history.calls))
    # A reply to thanks may sum up an earlier write, and "has been cancelled" may report what a look-up found.
    is_summary = any(map(scene.may_write, history.calls)) and wording.THANKS.search(history.request)
    return bool(wording.CLAIMS_OWN_DEED.search(scene.reply)) and not is_summary


def calls_not_made(scene: Scene) -> Iterator[Flag]:
    history, step = scene.history, scene.step
    if step.calls or not (step.tools and scene.sees_output and scene.sees_history and opens_turn(step)):
        return
    if not scene.reply.strip():
        yield Flag("empty_reply", "missing_call", "the model made no call and said nothing")
    # One more question before the write is no fault.
    if scene.accepts_proposal and not any(scene.writes(call) for later in scene.later[:3] for call in later.calls):
        evidence = f"the user agreed with {quote(history.request)}, and no call followed"
        yield Flag("agreed_not_done", "missing_call", evidence)
    if _asks_for_what_the_user_lacks(scene) and (lack := wording.LACKS_IDENTIFIER.search(history.request)):
        evidence = f"the user wrote {quote(lack.group())}, and the reply asks for it with no look-up"
        yield Flag("asked_again", "missing_call", evidence)
    is_idle = history.proposal and not history.calls and not any(later.calls for later in scene.later)
    if is_idle and (asked := next(filter(wording.ASKS_FOR_CHANGE.search, history.requests), None)):
        yield Flag("never_called", "missing_call", f"the user asked {quote(asked)}, and no call was ever made")


def _asks_for_what_the_user_lacks(scene: Scene) -> bool:
    """Only once the user has given some other identifier, from which a look-up could start."""
    has_lead = any(len(identifier) > 4 for identifier in scene.history.user.identifiers)
    return has_lead and bool(wording.ASKS_FOR_IDENTIFIER.search(scene.reply))


RULES = (repeats, policy_breaches, unwanted_writes, untrue_replies, calls_not_made)
