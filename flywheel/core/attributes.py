"""The span attributes that the SDK sends and the receiver reads. Senders in other languages may set them too."""

CONVERSATION_ID = "flywheel.conversation.id"
USER_ID = "flywheel.user.id"
CONSENT = "flywheel.consent"  # a boolean; absent when the user was not asked
PROMPT_VERSION = "flywheel.prompt.version"
AGENT = "flywheel.agent.name"
FEEDBACK = "flywheel.feedback"  # a number; below zero is negative
# Beside feedback: when a turn that was sampled out ran, in Unix nanoseconds. The feedback is about no earlier step.
FEEDBACK_NOT_BEFORE = "flywheel.feedback.not_before"

# That Flywheel's policy kept this trace, leaving upstream sampling aside. A span that has it is not sampled again.
PROBABILITY = "flywheel.sampling.probability"
# Present only if the hash keeps every trace of this conversation.
CONVERSATION_PROBABILITY = "flywheel.sampling.conversation_probability"

# On a resource: a random id per process, and that process's running totals of drops and refusals.
SDK_ID = "flywheel.sdk.id"
SDK_COUNT_PREFIX = "flywheel.sdk.count."

# On the application's own span, so that any exporter carries it: only the SDK's copy of this span may be stored.
SAMPLED_BY_SDK = "flywheel.sampled_by_sdk"
# The name of a span with no text, by which the SDK tells the receiver of a refusal of consent.
REFUSAL_SPAN = "flywheel.refusal"
