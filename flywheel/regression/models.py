"""The public names for writing a model connector. Its class is given the candidate's settings."""

from flywheel.core.messages import Call
from flywheel.models.llm import REASONING, Model, ProviderError, Reply, Request
from flywheel.records import Usage
from flywheel.settings.regression import Candidate

__all__ = ["REASONING", "Call", "Candidate", "Model", "ProviderError", "Reply", "Request", "Usage"]
