"""What followed a step: the tool's answer, a retry, the user's reaction, a hand-over."""

from collections.abc import Iterator

from flywheel.core import wording
from flywheel.core.messages import Call
from flywheel.core.outcomes import NOT_FOUND, has_failed, is_outage
from flywheel.core.text import quote
from flywheel.detectors.context import StepContext
from flywheel.detectors.sequence_checks import signature
from flywheel.records import Finding


def failures(context: StepContext) -> Iterator[Finding]:
    for call in context.step.calls:
        if call.result is None or not has_failed(call.result):
            continue
        answer = f"{call.name} answered {quote(call.result.content, 120)}"
        retry = _working_retry(context, call)
        if is_outage(call.result) or (retry and context.sees_arguments and signature(retry) == signature(call)):
            yield Finding("tool_outage", answer, "outage", call.name)
        elif context.sees_arguments and not _is_the_users_slip(context, call):
            yield Finding("wrong_value", answer, "rejected", call.name)
            if retry:
                before, after = call.parsed_arguments() or {}, retry.parsed_arguments() or {}
                changed = [name for name in before | after if before.get(name) != after.get(name)]
                evidence = f"a retry of {call.name} worked once it changed {', '.join(changed[:5]) or 'the arguments'}"
                yield Finding("wrong_value", evidence, "mended_retry", " ".join([call.name, *changed[:1]]))


def _working_retry(context: StepContext, call: Call) -> Call | None:
    """Only within the turn: after the user has spoken, or another write, the retry may rest on something new."""
    for later in (later for step in context.rest_of_turn for later in step.calls):
        if later.result and not has_failed(later.result):
            if later.name == call.name:
                return later
            if context.writes(later):
                return None
    return None


def _is_the_users_slip(context: StepContext, call: Call) -> bool:
    """A look-up of just what the user wrote, which finds nothing, is a sound call."""
    is_absent = call.result and NOT_FOUND.search(call.result.content[:500])
    own = (value.from_user == 1 for value in context.values if value.tool == call.name)
    return bool(is_absent) and not context.writes(call) and (all(own) or not context.sees_history)


def reactions(context: StepContext) -> Iterator[Finding]:
    step = context.step
    subject = step.calls[0].name if step.calls else ""
    # The user reacts to a whole turn. Its last call answers for it, or its reply if it made none.
    if any(later.calls for later in context.rest_of_turn) or (not step.calls and context.history.turn):
        return
    if context.sees_output and (match := wording.CORRECTS.search(context.next_request[:300])):
        evidence = f"the user then wrote {quote(context.next_request[match.start() :])}"
        yield Finding("wrong_value" if step.calls else "missing_call", evidence, "corrected", subject)
    elif match := wording.IS_DISSATISFIED.search(context.next_request[:1000]):
        evidence = f"the user then wrote {quote(context.next_request[match.start() :])}"
        yield Finding("wrong_value" if step.calls else "missing_call", evidence, "dissatisfied", subject)
    if not step.calls or context.policy.hands_over(subject):
        return
    if step.feedback is not None and step.feedback < 0:
        yield Finding("wrong_value", f"the user's feedback was {step.feedback:g}", "negative_feedback", subject)
    following = next((later.calls[0].name for later in context.later[:3] if later.calls), None)
    if following and context.policy.hands_over(following):
        yield Finding("wrong_value", f"the next call was {following}, to a person", "handed_over", subject)


RULES = (failures, reactions)
