import pytest

from flywheel.keys import Key
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.storing import load_scrubber

KEY = Key(b"a fixed key, so that stand-ins are the same in every run")


@pytest.fixture(scope="session")
def scrubber():
    return load_scrubber(KEY, PrivacySettings())


@pytest.fixture(scope="session")
def scrub(scrubber):
    return lambda text: scrubber.texts([text])[0][0]


@pytest.fixture(scope="session")
def scrub_step(scrubber):
    return lambda step: scrubber.conversations([[step]], {})[0].steps[0]
