import time

import pytest

from flywheel.erasure.stage import erase
from flywheel.insights import conversations, listing, live
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.review.drawing import plan_review
from tests.builders import configured, step, write_steps


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(live, "FEW_STEPS", 0)


def eventually(question):
    deadline = time.monotonic() + 60
    while not (answer := question()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def test_a_kept_view_ends_with_any_write(workspace):
    user = workspace.key.pseudonym("user", "mia")
    write_steps(workspace.store, [step("hers", user_id=user, service="only hers"), step("other")])
    insights = Insights(workspace)
    assert insights.view() is insights.view()
    assert "only hers" in insights.view().choices["service"]
    write_steps(workspace.store, [step("newer")])
    assert insights.view().stored == 3
    erase(workspace, users=["mia"])
    view = insights.view()
    assert [row.step_id for row in listing.steps(view).rows] == ["newer", "other"]
    assert "only hers" not in view.choices["service"]
    assert conversations.conversation(view, "hers") == []


def test_a_page_does_not_wait_for_a_large_stores_plan(own_copy, as_if_large, monkeypatch):
    workspace = configured(own_copy, "[rate]\ntarget = 0.04")
    insights = Insights(workspace)
    with insights.refreshing():
        view = insights.view(Filters(days=4))
        assert insights.plan(view) is None
        assert eventually(lambda: insights.plan(view)) == plan_review(workspace, days=4)
        monkeypatch.setattr(live, "MOST_STEPS", view.size - 1)
        assert insights.plan(view) is None
