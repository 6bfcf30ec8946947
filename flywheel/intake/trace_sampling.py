"""Sampling at the receiver, for senders without the SDK. It waits for the drain, as keep rules need a whole trace."""

from collections import defaultdict
from dataclasses import replace

from flywheel.core.attributes import PROBABILITY
from flywheel.core.sampling import SamplingPolicy
from flywheel.intake.chunks import Contents, SamplingDecision
from flywheel.records import Gap, Step
from flywheel.sdk.validity import is_valid_call
from flywheel.settings.intake import IntakeSettings
from flywheel.spans.merging import LEAST_PROBABILITY
from flywheel.spans.steps import service_of, upstream_probability
from flywheel.spans.traces import as_number


def sample(
    settings: IntakeSettings, conversations: list[list[Step]], groups: list[Contents]
) -> tuple[list[list[Step]], int]:
    """The steps to keep, and how many traces were newly left out. Each decision is noted in its group's `sampling`."""
    policy = SamplingPolicy(settings.sample_rate, settings.tool_rates)
    spans = [span for contents in groups for span in contents.spans]
    # By service, since a trace may pass through one that has the SDK and one that sends everything.
    by_sdk = {(span.trace_id, service_of(span)) for span in spans if PROBABILITY in span.attributes}
    least = {
        (span.trace_id, service_of(span)): min(as_number(span.attributes[LEAST_PROBABILITY]) or 0, 1)
        for span in spans
        if LEAST_PROBABILITY in span.attributes
    }
    rate_is_stated = {span.trace_id for span in spans if upstream_probability(span.trace_state)}
    group_of = {
        span.trace_id: contents
        for contents in groups
        for span in contents.spans
        if span.trace_id not in contents.unsampled
    }
    kept_conversations, left_out = [], 0
    for steps in conversations:
        of_trace: dict[str, list[Step]] = defaultdict(list)
        for step in steps:
            if (step.trace_id, step.service) not in by_sdk:
                of_trace[step.trace_id or ""].append(step)
        decided: dict[str, SamplingDecision] = {}
        for trace in of_trace.keys() & group_of.keys():
            earlier = group_of[trace].sampling.get(trace)
            upstream = 1.0 if trace in rate_is_stated else settings.upstream_ratio
            sampling = _decide(policy, of_trace[trace], earlier, upstream)
            if by_both := max(least.get((trace, step.service), 0) for step in of_trace[trace]):
                sampling = sampling._replace(is_kept=True, probability=max(sampling.probability, by_both))
            group_of[trace].sampling[trace] = sampling
            decided |= {step.id: sampling for step in of_trace[trace]}
            left_out += not sampling.is_kept and (earlier is None or earlier.is_kept)
        kept = [_weighted(step, decided.get(step.id)) for step in steps]
        if any(kept):
            kept_conversations.append([step for step in kept if step])
    return kept_conversations, left_out


def _decide(
    policy: SamplingPolicy, steps: list[Step], earlier: SamplingDecision | None, upstream: float
) -> SamplingDecision:
    """A decision stands unless late spans show a fault, a tool with a higher rate, or the conversation's id."""
    key = steps[0].conversation_id
    is_disliked = earlier is None and any((step.feedback or 0) < 0 for step in steps)
    is_faulty = policy.lowest_rate < 1 and (is_disliked or any(map(_shows_fault, steps)))
    decision = policy.decide(key, tools=[call.name for step in steps for call in step.calls], is_faulty=is_faulty)
    probability = decision.probability * upstream
    if earlier and earlier.key == key and earlier.probability >= probability:
        return earlier
    whole = decision.conversation_probability
    if whole and upstream < 1:
        # Upstream samplers choose by trace, so they keep a conversation whole only if it is a single trace.
        whole = whole * upstream if key == steps[0].trace_id else None
    if earlier and earlier.key != key:
        # What is stored stays, so either of the two independent draws keeps the trace.
        either = min(probability + earlier.probability * (1 - decision.probability), 1)
        return SamplingDecision(key, decision.keep or earlier.is_kept, either, whole if decision.keep else None)
    return SamplingDecision(key, decision.keep, probability, whole)


def _shows_fault(step: Step) -> bool:
    if any(call.result and call.result.is_error for call in step.calls):
        return True
    tools = [] if Gap.TOOLS in step.gaps else step.tools or []
    schemas = {tool.name: tool.parameters for tool in tools}
    try:
        return not all(
            is_valid_call(call.name, None if Gap.ARGUMENTS in step.gaps else call.arguments, schemas)
            for call in step.calls
        )
    except (TypeError, ValueError, AttributeError, RecursionError):
        return False  # a broken schema accuses nobody


def _weighted(step: Step, sampling: SamplingDecision | None) -> Step | None:
    if sampling is None or sampling.probability == sampling.conversation_probability == 1:
        return step
    if not sampling.is_kept:
        return None
    theirs, ours = step.conversation_probability, sampling.conversation_probability
    whole = theirs * ours if theirs and ours else None
    return replace(step, probability=step.probability * sampling.probability, conversation_probability=whole)
