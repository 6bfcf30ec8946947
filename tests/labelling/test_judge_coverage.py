"""A version or a week of which the judge has read more looks no worse for it."""

from datetime import UTC, datetime, timedelta

from flywheel import api
from flywheel.insights.cluster_list import list_clusters
from flywheel.records import Judgement, Mark
from flywheel.store.judge_requests import record_draw
from flywheel.store.judgements import save_judgements
from tests.builders import call, write_steps
from tests.labelling.dialogues import dialogue

START = datetime(2025, 3, 3, 12, tzinfo=UTC)
MARK = Mark("policy_violation", 0.95, "It looked up the order of another customer.")


def test_only_the_judges_random_picks_make_a_trend_and_no_rollout_rests_on_it(workspace):
    turns = "Where is order A-17?", call("get_order", order_id="A-17")
    old, new = ([f"{version}{n}" for n in range(30)] for version in ("old", "new"))
    steps = [
        step
        for names, day in ((old, 0), (new, 10))
        for name in names
        for step in dialogue(*turns, name=name, prompt_version=name[:3], started_at=START + timedelta(day))
    ]
    write_steps(workspace.store, steps)

    def trend_after(version, marked, sound, picked):
        with workspace.store.writing() as connection:
            judgements = [Judgement(f"{name}-0", (MARK,) * (name in marked), version) for name in marked + sound]
            save_judgements(connection, judgements)
            record_draw(connection, version, {name: name in picked for name in old + new}, len(picked) / 60)
        api.label(workspace)
        [cluster] = list_clusters(workspace)
        return cluster.steps, cluster.trend

    assert trend_after("first", old[:5] + new, [], old[:5] + new[:5]) == (35, "steady")
    with workspace.store.reading() as connection:
        assert connection.sql("SELECT sum(flagged), sum(decisions) FROM traffic_summary").fetchall() == [(0, 60)]
    assert trend_after("second", new, old, old + new) == (30, "rising")
