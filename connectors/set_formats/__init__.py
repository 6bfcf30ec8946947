"""The file formats that `flywheel set import` reads."""

from .bfcl import Bfcl
from .chat_rows import GradedChatRows

SET_FORMATS = (Bfcl(), GradedChatRows())
