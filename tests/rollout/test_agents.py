"""Rates and rollouts where several agents serve."""

from flywheel.insights import rates
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.review.report import build_report
from flywheel.rollout.alerts import raise_alerts
from flywheel.rollout.comparison import compare
from flywheel.rollout.pairing import find_pairs
from flywheel.rollout.wording import headline
from tests.rollout.traffic import served, store


def test_agents_are_compared_for_a_reader_and_raise_no_alert(workspace):
    store(workspace, served("v1", [0], 150, agent="orders"), served("v1", [0], 120, flagged=60, agent="billing"))
    view = Insights(workspace).view()
    for rows in (build_report(workspace)["by_agent"], rates.breakdown(view, "agent")):
        assert {row["name"]: row["steps"] for row in rows} == {"orders": 150, "billing": 120}
    (pair,) = find_pairs(view, by="agent")
    assert headline(compare(view, pair)) == "The agent billing has worse figures than orders"
    assert (find_pairs(view), raise_alerts(workspace)) == ([], 0)


def test_an_agents_rollout_leaves_out_the_other_agents_steps_in_its_conversations(workspace):
    rows = [
        served(version, [0], 1, flagged=agent == "billing", agent=agent, conversation_id=f"{version}-{number}")
        for number in range(5)
        for version in ("v1", "v2")
        for agent in ("router", "billing")
    ]
    store(workspace, *rows)
    for agent, flagged in (("router", 0), ("billing", 1)):
        view = Insights(workspace).view(Filters(agent=agent))
        (found,) = [compare(view, pair) for pair in find_pairs(view)]
        assert (found.measures["flagged"].new.estimate, found.new.steps) == (flagged, 5)
