import pytest

from flywheel.episodes.promotion import promote_episodes
from flywheel.regression.sets import load_set
from flywheel.workspace import Workspace
from tests.builders import write_steps
from tests.episodes.support import REFUND, expecting, steps


@pytest.fixture(scope="session")
def episode(tmp_path_factory):
    """The recorded conversation, promoted."""
    workspace = Workspace(tmp_path_factory.mktemp("episode"))
    write_steps(workspace.store, steps(metadata=expecting(REFUND)))
    promote_episodes(workspace)
    return load_set(workspace, "episodes").cases[0]
