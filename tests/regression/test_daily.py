from flywheel.episodes.daily import due_runs, promote_daily_episodes
from flywheel.regression.cases import Provenance
from flywheel.regression.sets import save_set
from tests.builders import configured, write_steps
from tests.episodes.support import REFUND, expecting, steps
from tests.regression.shop import order_case, order_set

CANDIDATE = '[regression.candidates.a]\nmodel = "m"\n'


def test_only_production_is_due_by_default(workspace):
    write_steps(workspace.store, steps(metadata=expecting(REFUND)))
    order_set(workspace, 1, "code")
    workspace = configured(workspace, CANDIDATE)
    assert (promote_daily_episodes(workspace), due_runs(workspace)) == (None, [])
    order_set(workspace, 1, "production")
    assert due_runs(workspace) == [("a", "production")]


def test_named_sets_are_due_and_episodes_are_cut_anew(workspace):
    order_set(workspace, 1, "production")
    workspace = configured(workspace, f'[regression]\ndaily_sets = ["production", "episodes", "typo"]\n{CANDIDATE}')
    assert promote_daily_episodes(workspace).version is None
    assert due_runs(workspace) == [("a", "typo"), ("a", "production")]
    write_steps(workspace.store, steps(metadata=expecting(REFUND)))
    assert promote_daily_episodes(workspace).cases == 1
    assert [name for _, name in due_runs(workspace)] == ["episodes", "typo", "production"]
    assert not promote_daily_episodes(workspace).is_new
    save_set(workspace, "episodes", [order_case(0, provenance=Provenance(origin="written"))])
    assert promote_daily_episodes(workspace) is None
