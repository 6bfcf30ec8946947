"""The default models' converted folders, for benchmarks that have no workspace."""

from pathlib import Path

from flywheel.models.conversion import converted_model
from flywheel.models.sources import model_source
from flywheel.privacy.settings import PrivacySettings
from flywheel.settings.sections import LabellingSettings


def name_model():
    return converted_model("name", model_source(PrivacySettings().name_model, Path.cwd()))


def embedding_model():
    return converted_model("embedding", model_source(LabellingSettings().embedding_model, Path.cwd()))
