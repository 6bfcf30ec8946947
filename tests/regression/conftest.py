import pytest

from tests.fake_model import FakeModel
from tests.regression.shop import right_answer


@pytest.fixture
def server():
    with FakeModel(right_answer) as model:
        yield model
