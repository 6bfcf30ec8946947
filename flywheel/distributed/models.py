"""Opening a candidate's model."""

from flywheel.plugins import load_named
from flywheel.regression.models import Model
from flywheel.regression.settings import Candidate
from flywheel.workspace import Workspace


def open_model(workspace: Workspace, candidate: Candidate) -> Model:
    model: Model = load_named("models", candidate.provider)(candidate)
    return model
