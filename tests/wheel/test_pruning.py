from datetime import timedelta

from flywheel.flows import pruning

from flywheel.core.clock import now
from flywheel.regression.runner import run_candidate
from flywheel.regression.runs import list_runs
from tests.builders import configured
from tests.fake_model import FakeModel
from tests.regression.shop import order_set, right_answer, with_candidates


def test_only_the_daily_flows_old_and_superseded_runs_are_deleted(workspace, monkeypatch):
    order_set(workspace, 1)
    with FakeModel(right_answer) as server:
        workspace = with_candidates(workspace, server)
        by_hand, old, latest = (run_candidate(workspace, "new").id for _ in range(3))
    for run_id in (old, latest):
        pruning.mark_as_daily(workspace, run_id)
    pruned = configured(workspace, "[schedules]\nkeep_runs_days = 90")
    assert pruning.prune_daily_runs(pruned) == 0
    monkeypatch.setattr(pruning, "now", lambda: now() + timedelta(91))
    assert pruning.prune_daily_runs(configured(workspace, "")) == 0
    assert pruning.prune_daily_runs(configured(workspace, "[schedules]\nkeep_runs_days = 90")) == 1
    assert [run.id for run in list_runs(workspace)] == [by_hand, latest]
