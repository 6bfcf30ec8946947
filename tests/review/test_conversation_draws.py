import json
from collections import Counter
from itertools import groupby

import pytest

from flywheel import api
from flywheel.core.errors import FlywheelError
from tests.builders import step, write_steps
from tests.review.test_rate_commands import NOON, label


def store_conversations(workspace, lengths, first_step=0):
    steps = [
        step(f"c{number}-{index}", conversation_id=f"c{number}", index=index, started_at=NOON)
        for number, length in enumerate(lengths)
        for index in range(first_step, first_step + length)
    ]
    write_steps(workspace.store, steps)


def test_a_draw_takes_whole_conversations_but_for_steps_that_have_a_label(cli, workspace):
    store_conversations(workspace, [2, 6] * 20)
    label(workspace, [f"c{number}-0" for number in range(40)], "error", "rule")
    outcome = cli("review", "draw", "--conversations", 6, "--seed", 1, "--json")
    picks = [json.loads(line) for line in outcome.out.splitlines()]
    runs = [list(run) for _, run in groupby(picks, lambda pick: pick["conversation_id"])]
    assert len(runs) == 6
    for run in runs:
        name = run[0]["conversation_id"]
        assert [pick["step_id"] for pick in run] == [f"{name}-{index}" for index in range(1, [2, 6][int(name[1:]) % 2])]
        assert len({(pick["probability"], pick["is_audit"]) for pick in run}) == 1
        assert run[0]["probability"] == pytest.approx(6 * len(run) / 120, rel=0.01)
    assert f"Conversations drawn: 6. Their steps: {len(picks)}." in outcome.err

    rest = api.draw(workspace, conversations=99)
    assert set(Counter([pick.step_id for pick in rest] + [pick["step_id"] for pick in picks]).values()) == {1}
    assert len(rest) + len(picks) == 120


def test_a_draw_has_one_size(cli, workspace):
    assert "1 or more" in cli("review", "draw", "--conversations", 0).err
    assert cli("review", "draw", "--conversations", 1, "--budget", 1).code == 2
    for sizes in ({}, {"budget": 1, "conversations": 1}):
        with pytest.raises(FlywheelError, match="either budget"):
            api.draw(workspace, **sizes)
