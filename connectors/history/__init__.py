"""The exports of other tracing tools, which `flywheel ingest` reads."""

from .langfuse import Langfuse
from .langsmith import LangSmith
from .phoenix import Phoenix

HISTORY_FORMATS = (Phoenix(), LangSmith(), Langfuse())
