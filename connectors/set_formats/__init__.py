"""The file formats that `flywheel set import` reads."""

from .bfcl import Bfcl
from .chat_rows import GradedChatRows
from .episodes import Episodes
from .humaneval import HumanEval

SET_FORMATS = (Bfcl(), GradedChatRows(), Episodes(), HumanEval())
