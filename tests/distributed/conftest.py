from contextlib import closing

import pytest

from tests.distributed.stack import Stack


@pytest.fixture
def stack(tmp_path):
    (tmp_path / "deploy").mkdir()
    with closing(Stack(tmp_path / "deploy")) as stack:
        yield stack
