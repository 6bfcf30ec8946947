"""What stands in a step for things that OpenAI's chat format has no place for."""

import re
from collections.abc import Sequence

from flywheel.core.messages import Message

PROVIDER_CALL = "provider_"  # begins the id of a call that the provider ran itself
NOT_RECORDED = "[not recorded]"  # ends the result of such a call, if the model saw more than the trace has
SUMMARY = "[summary of the earlier conversation]"  # the first line of a user's message that nobody typed
REJECTION = "provider_rejection"  # in a step's metadata: the words in which the provider turned the reply down
NO_CALL_MADE = "did not call"  # among those words, if a call was required and the model made none
# The schema that is given to a tool whose input is any text.
FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
# Also as Anthropic and OpenAI number the calls that they run.
PROVIDERS_ID = re.compile(rf"{PROVIDER_CALL}|(?:srv|mcp)toolu_|(?:ws|fs|ci|ig|mcp)_[0-9a-f]{{24}}")

_MEDIA = re.compile(r"\[(?<![^\n]\[)(?:image|audio|file)\](?![^\n])")  # alone on its line; a leading ^ is far slower


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.text.startswith(SUMMARY)


def lacks_result(message: Message) -> bool:
    return message.role == "tool" and message.text.endswith(NOT_RECORDED)


def lacks_earlier_messages(messages: Sequence[Message]) -> bool:
    """Whether the history opens with a summary, or with the empty reply that is left where one was not recorded."""
    opening = next((message for message in messages if not message.is_instruction), None)
    if opening is None:
        return False
    return is_summary(opening) or (opening.role == "assistant" and not opening.text and not opening.calls)


def hides_content(message: Message) -> bool:
    """Whether the model saw more in this message than its text."""
    return bool(message.media) or lacks_result(message) or bool(_MEDIA.search(message.text))
