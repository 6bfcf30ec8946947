import pytest

from benchmarks.default_models import name_model
from flywheel.access.keys import Key
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings

KEY = Key(b"a fixed key, so that stand-ins are the same in every run")


@pytest.fixture(scope="session")
def scrubber():
    return Scrubber(KEY, PrivacySettings(), name_model())


@pytest.fixture(scope="session")
def scrub(scrubber):
    return lambda text: scrubber.texts([text])[0][0]


@pytest.fixture(scope="session")
def scrub_step(scrubber):
    return lambda step: scrubber.conversations([[step]], {})[0].steps[0]
