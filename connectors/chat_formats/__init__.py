"""The message shapes of providers and frameworks, read into OpenAI's chat format. The span dialects use them too."""

from .rows import messages_row, responses_row

CHAT_FORMATS = (messages_row, responses_row)
