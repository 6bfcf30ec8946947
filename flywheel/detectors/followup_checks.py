"""What followed a step: the tool's answer, a retry, the user's reaction."""

import re
from collections.abc import Iterator

from flywheel.core import wording
from flywheel.core.messages import Call
from flywheel.core.outcomes import NOT_FOUND, is_outage, was_denied
from flywheel.core.policy import runs_anything
from flywheel.core.text import quote
from flywheel.detectors.context import StepContext
from flywheel.detectors.sequence_checks import signature
from flywheel.records import Finding

_UNFORESEEABLE = re.compile(r"declined|insufficient funds|conflict|locked", re.IGNORECASE)  # another party said no


def failures(context: StepContext) -> Iterator[Finding]:
    for call in context.step.calls:
        if call.result is None or not context.failed(call) or was_denied(call.result):
            continue
        answer = f"{call.name} answered {quote(call.result.content, 120)}"
        retry = _working_retry(context, call)
        if is_outage(call.result) or (retry and context.sees_arguments and signature(retry) == signature(call)):
            yield Finding("tool_outage", answer, "outage", call.name)
        elif context.sees_arguments and not runs_anything(call.name):  # a command may be run to see it fail
            is_users_slip = _is_the_users_slip(context, call)
            if is_users_slip and not context.writes(call):
                continue
            is_avoidable = context.writes(call) and not (is_users_slip or _UNFORESEEABLE.search(answer))
            yield Finding("wrong_value", answer, "rejected_write" if is_avoidable else "rejected", call.name)
            if retry:
                before, after = call.parsed_arguments() or {}, retry.parsed_arguments() or {}
                changed = [name for name in before | after if before.get(name) != after.get(name)]
                evidence = f"a retry of {call.name} worked once it changed {', '.join(changed[:5]) or 'the arguments'}"
                yield Finding("wrong_value", evidence, "mended_retry", " ".join([call.name, *changed[:1]]))


def _working_retry(context: StepContext, call: Call) -> Call | None:
    """Only within the turn: after the user has spoken, or another write, the retry may rest on something new."""
    for later in (later for step in context.rest_of_turn for later in step.calls):
        if later.result and not context.failed(later):
            if later.name == call.name:
                return later
            if context.writes(later):
                return None
    return None


def _is_the_users_slip(context: StepContext, call: Call) -> bool:
    """The call passed just what the user wrote, and the tool found no such thing."""
    is_absent = call.result and NOT_FOUND.search(call.result.content[:500])
    own = (value.from_user == 1 for value in context.values if value.tool == call.name)
    return bool(is_absent) and (all(own) or not context.sees_history)


def reactions(context: StepContext) -> Iterator[Finding]:
    step = context.step
    subject = step.calls[0].name if step.calls else ""
    # The user reacts to a whole turn. Its last call answers for it, or its reply if it made none.
    if any(later.calls for later in context.rest_of_turn) or (not step.calls and context.history.turn):
        return
    if step.calls and step.feedback is not None and step.feedback < 0 and not context.hands_off(step.calls[0]):
        yield Finding("wrong_value", f"the user's feedback was {step.feedback:g}", "negative_feedback", subject)
    # Users also object to a refusal that the policy demands, and to a hand-over.
    reply = [step, *context.rest_of_turn][-1].text or ""
    if step.calls:
        is_answerable = any(map(context.writes, step.calls)) or not wording.may_refuse(reply[:2000])
    else:
        is_answerable = wording.claims_success(context.reply) and not wording.may_refuse(context.reply)
    if not (is_answerable and context.sees_output) or any(map(context.hands_off, step.calls)):
        return
    for check, pattern in (("corrected", wording.CORRECTS), ("dissatisfied", wording.IS_DISSATISFIED)):
        if match := pattern.search(context.next_request[:300]):
            evidence = f"the user then wrote {quote(context.next_request[match.start() :])}"
            yield Finding("wrong_value" if step.calls else "missing_call", evidence, check, subject)
            return


RULES = (failures, reactions)
