import time
from dataclasses import replace

import pytest

from flywheel.erasure.stage import erase
from flywheel.insights import conversations, faults, listing, live, rates
from flywheel.insights.filters import Filters, Scope
from flywheel.insights.live import Insights
from flywheel.records import Label
from flywheel.review.drawing import plan_review
from flywheel.store import bulk_reads
from flywheel.store.labels import append_labels
from flywheel.store.steps import delete_steps, read_steps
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


def everything(view):
    return view.choices["model"], rates.summary(view), rates.trend(view), faults.clusters(view), listing.steps(view)


def test_following_changes_gives_what_a_fresh_start_gives(own_copy, monkeypatch):
    insights = Insights(own_copy)
    changed, deleted, cleared = (row.step_id for row in listing.steps(insights.view(), Scope(), limit=3).rows)
    with own_copy.store.writing() as connection:
        old = read_steps(connection, [changed])[changed]
        delete_steps(connection, [deleted])
        append_labels(connection, [Label(step_id=cleared, verdict="ok", source="person", author="ann")])
    write_steps(own_copy.store, [replace(old, model="other"), step("late", started_at=old.started_at)])

    view = insights.view()
    assert [row.step_id for row in listing.steps(insights.view(Filters(model="other"))).rows] == [changed]
    assert not {deleted, cleared} & {row.step_id for row in listing.steps(view, Scope()).rows}
    monkeypatch.setattr(bulk_reads, "STEPS_PER_BATCH", 1500)
    assert everything(view) == everything(Insights(own_copy).view())


def test_an_erased_person_is_gone_before_the_next_refresh(workspace, as_if_large, monkeypatch):
    monkeypatch.setattr(live, "_POLL_SECONDS", 3600)
    user = workspace.key.pseudonym("user", "mia")
    write_steps(workspace.store, [step("hers", user_id=user, service="only hers"), step("other")])
    insights = Insights(workspace)
    with insights.refreshing():
        assert insights.view().stored == 2
        write_steps(workspace.store, [step("newer")])
        assert insights.view().stored == 2
        erase(workspace, users=["mia"])
        view = insights.view()
    assert [row.step_id for row in listing.steps(view).rows] == ["newer", "other"]
    assert "only hers" not in view.choices["service"]
    assert conversations.conversation(view, "hers") == []


def test_the_background_catches_up_and_plans(own_copy, as_if_large):
    workspace = configured(own_copy, "[rate]\ntarget = 0.04")
    insights = Insights(workspace)
    with insights.refreshing():
        view = insights.view(Filters(days=4))
        assert insights.plan(view) is None
        assert eventually(lambda: insights.plan(view)) == plan_review(workspace, days=4)
        write_steps(workspace.store, [step()])
        assert eventually(lambda: insights.view().stored - view.stored) == 1
