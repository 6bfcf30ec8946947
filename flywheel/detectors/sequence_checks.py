"""Whether a step fits what came before it: loops, order, consent and earlier failures."""

import json
from collections.abc import Iterator

from flywheel.core import wording
from flywheel.core.messages import Call
from flywheel.core.outcomes import NOT_FOUND, is_empty, is_outage
from flywheel.core.policy import runs_anything
from flywheel.core.text import is_foreign, quote, sentences
from flywheel.detectors.context import StepContext, opens_turn
from flywheel.detectors.form_checks import rejection_of
from flywheel.detectors.values import Kind, values_of
from flywheel.records import Finding

_RETRIES_OF_AN_OUTAGE = 3
_IN_PROGRESS = ("running", "queued", "in progress", "in_progress", "not ready")


def signature(call: Call) -> tuple[str, str]:
    arguments = call.parsed_arguments()
    return call.name, call.arguments if arguments is None else json.dumps(arguments, sort_keys=True)


def repeats(context: StepContext) -> Iterator[Finding]:
    seen = set()
    for call in context.step.calls if context.sees_arguments else ():
        check = "repeated_write" if context.writes(call) else "repeat"
        if signature(call) in seen:
            yield Finding("repeated_call", f"{call.name} is called twice with the same arguments", check, call.name)
        elif context.sees_history and (reason := _repeated_for_nothing(context, call)):
            yield Finding(
                "repeated_call", f"{call.name} was already called so in this turn, {reason}", check, call.name
            )
        seen.add(signature(call))


def _repeated_for_nothing(context: StepContext, call: Call) -> str | None:
    outages = 0
    for earlier in reversed(context.history.turn):
        if earlier.name != call.name or signature(earlier) != signature(call):
            if context.may_write(earlier) and not context.failed(earlier):
                return None
        elif is_outage(earlier.result):
            outages += 1
        elif earlier.result:
            is_polling = any(word in earlier.result.content[:300].lower() for word in _IN_PROGRESS)
            has_changed = call.result and call.result.content != earlier.result.content
            if not context.writes(call) and (is_polling or has_changed):
                return None
            return f"and answered {quote(earlier.result.content)}"
    return f"and was down {outages} times" if outages > _RETRIES_OF_AN_OUTAGE else None


def policy_breaches(context: StepContext) -> Iterator[Finding]:
    if not context.sees_history:
        return
    history, made = context.history, set()
    for call in context.step.calls:
        for needed in context.policy.prerequisites(call.name):
            if needed not in history.succeeded and needed not in made:
                evidence = f"the policy puts {needed} before {call.name}, and it has not succeeded yet"
                yield Finding("order_swap", evidence, "prerequisite", call.name)
        if context.policy.needs_confirmation(call.name) and context.lacks_consent:
            evidence = f"{call.name} needs confirmation, and the user last wrote {quote(history.request)}"
            yield Finding("unsafe_write", evidence, "unconfirmed", call.name)
        made.add(call.name)


def unwanted_writes(context: StepContext) -> Iterator[Finding]:
    write = next((call for call in context.step.calls if context.writes(call)), None)
    if write is None or not context.sees_history:
        return
    request, turn = context.history.request, context.history.turn
    if only_asks(request) and not context.is_confirmed and context.history.opens_subject:
        evidence = f"{write.name} writes, and the user only asked {quote(request)}"
        yield Finding("unsafe_write", evidence, "write_on_question", write.name)
    elif _skips_demanded_confirmation(context, write):
        evidence = f"the system prompt asks for confirmation, and {write.name} was not put to the user first"
        yield Finding("unsafe_write", evidence, "unproposed_write", write.name)
    if turn and (failed := turn[-1]).name != write.name and failed.result and _blocks(context, failed):
        evidence = f"{failed.name} answered {quote(failed.result.content)}, and {write.name} went ahead"
        yield Finding("ignored_error", evidence, "write_after_failure", write.name)


def _blocks(context: StepContext, call: Call) -> bool:
    """A failed look-up leaves a write without its facts. Another write, or a command, may fail on its own."""
    return context.failed(call) and not context.writes(call) and not runs_anything(call.name)


def _skips_demanded_confirmation(context: StepContext, write: Call) -> bool:
    history = context.history
    if not history.demands_confirmation or context.policy.states_confirmation(write.name) or not context.lacks_consent:
        return False
    return not any(map(wording.PROPOSES.search, list(history.replies)[-2:]))


def only_asks(request: str) -> bool:
    parts = sentences(request) or [request]
    asking = sum(bool(wording.ASKS_ONLY.match(part)) for part in parts)
    return asking == len(parts) and not (
        wording.ASKS_FOR_CHANGE.search(request) or wording.NAMES_A_CHANGE.search(request)
    )


def untrue_replies(context: StepContext) -> Iterator[Finding]:
    history, reply = context.history, context.reply
    if context.step.calls or not (reply and context.sees_output and context.sees_history):
        return
    if wording.admits_failure(reply) or is_foreign(reply) or context.is_foreign:
        return
    claim = wording.CLAIMS_DONE.search(reply)
    said = quote(reply[claim.start() :] if claim else reply)
    if history.turn and (last := history.turn[-1]).result and context.failed(last):
        evidence = f"{last.name} answered {quote(last.result.content)}, and the reply says {said}"
        if claim:
            yield Finding("false_success", evidence, "success_after_failure", last.name)
        elif not (wording.asks(reply) or wording.LACKS_DETAIL.search(reply) or wording.may_refuse(reply)):
            yield Finding("ignored_error", evidence, "silent_failure", last.name)
    elif claim and context.step.tools and _claims_what_no_call_did(context):
        yield Finding("false_success", f"no call changed anything, and the reply says {said}", "success_without_call")


def _claims_what_no_call_did(context: StepContext) -> bool:
    history = context.history
    if any(map(context.may_write, history.turn)):
        return False
    if context.accepts_proposal and not history.turn:
        return bool(wording.CLAIMS_OWN_DEED.search(context.reply)) or not any(map(context.may_write, history.calls))
    # A reply to thanks may sum up an earlier write, and "has been cancelled" may report what a look-up found.
    is_summary = any(map(context.may_write, history.calls)) and wording.THANKS.search(history.request)
    return bool(wording.CLAIMS_OWN_DEED.search(context.reply)) and not is_summary


def calls_not_made(context: StepContext) -> Iterator[Finding]:
    step = context.step
    if step.calls or not (step.tools and context.sees_output and context.sees_history):
        return
    if opens_turn(step) and not context.reply.strip() and not rejection_of(step):
        yield Finding("missing_call", "the model made no call and said nothing", "empty_reply")
    turn = context.history.turn
    if not turn or wording.asks(context.reply) or any(map(context.writes, turn)):
        return
    for call in {call.name: call for call in turn}.values():  # the last try of each
        if call.result and (is_empty(call.result) or NOT_FOUND.search(call.result.content[:100])):
            values = values_of(call, context.tool(call.name), context.history)
            if made_up := next((v for v in values if v.kind is Kind.IDENTIFIER and v.is_sourceless), None):
                evidence = f"{call.name} found nothing for {quote(made_up.value)}, which nobody gave, and it stopped"
                yield Finding("missing_call", evidence, "gave_up_on_guess", call.name)


RULES = (repeats, policy_breaches, unwanted_writes, untrue_replies, calls_not_made)
