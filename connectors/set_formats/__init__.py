"""The file formats that `flywheel set import` reads. The first that recognises a file reads it."""

from .api_bank import ApiBank
from .apigen import ApiGen
from .bfcl import Bfcl
from .chat_rows import GradedChatRows
from .deepeval import DeepEval
from .episodes import Episodes
from .humaneval import HumanEval
from .mbpp import Mbpp
from .not_cases import NotCases
from .plain import PlainCases
from .ragas import Ragas
from .toolbench import ToolBench

SET_FORMATS = (
    GradedChatRows(),
    Episodes(),
    Mbpp(),
    HumanEval(),
    DeepEval(),
    Ragas(),
    ApiBank(),
    ToolBench(),
    ApiGen(),
    PlainCases(),
    Bfcl(),
    NotCases(),
)
