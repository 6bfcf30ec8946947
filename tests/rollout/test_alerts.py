import json

import pytest

from flywheel.core.errors import UnavailableError
from flywheel.regression.outbox import read_alerts
from flywheel.rollout.alerts import raise_alerts
from tests.fake_model import FakeModel, Response
from tests.rollout.traffic import served, store


@pytest.fixture
def webhook(monkeypatch):
    with FakeModel(lambda body: {}) as server:
        monkeypatch.setenv("FLYWHEEL_WEBHOOK_URL", server.url)
        yield server


def test_a_rollback_alert_waits_for_evidence_survives_an_outage_and_fires_once(workspace, webhook):
    store(workspace, served("v1", [0], 5), served("v2", [0], 5, retried=3))
    assert (raise_alerts(workspace), webhook.requests) == (0, [])

    store(workspace, served("v1", [1], 80), served("v2", [1], 80, retried=40))
    webhook.answer = lambda body: Response({}, 503)
    with pytest.raises(UnavailableError):
        raise_alerts(workspace)
    assert [alert.delivery for alert in read_alerts(workspace)] == ["waiting"]

    webhook.answer = lambda body: {}
    raise_alerts(workspace)
    store(workspace, served("v1", [2], 20), served("v2", [2], 20, flagged=20, retried=20))
    assert raise_alerts(workspace) == 0
    assert [alert.delivery for alert in read_alerts(workspace)] == ["sent"]
    assert len(webhook.requests) == 2
    assert "Roll back prompt v2" in webhook.requests[1]["text"]


def test_no_alert_is_raised_for_a_version_that_is_gone(workspace):
    store(workspace, served("v1", [0, 3], 60) + served("v2", [0], 60, retried=60))
    assert raise_alerts(workspace) == 0


def bad(days, version="v2", **fields):
    return served(version, days, 60, flagged=30, **fields)


def ongoing(version, day, faulty):
    return [
        row
        for n in range(60)
        for row in served(version, [day + n / 100], 1, flagged=faulty and n % 2, conversation_id=f"chat-{n}")
    ]


SWITCHES = {
    "no overlap": lambda: served("v1", [0], 60) + bad([1]),
    "a gap": lambda: served("v1", [0], 60) + bad([9]),
    "a few minutes of overlap": lambda: served("v1", [0], 60) + served("v1", [1.05], 1) + bad([1]),
    "a straggler each day": lambda: served("v1", [0], 60) + served("v1", [1.4, 2.8], 1) + bad([1, 2]),
    "the old one has left the window": lambda: served("v1", [0], 60) + bad([45]),
    "the switch has left the window": lambda: served("v1", [0], 60) + bad([1, 45]),
    "the old one has all but left it": lambda: served("v1", [0], 60) + served("v1", [20], 2) + bad([45]),
    "a brief version in between": lambda: served("v1", [0], 60) + served("try", [0.9], 1) + bad([1]),
    "conversations go on across it": lambda: ongoing("v1", 0, False) + ongoing("v2", 1, True),
}


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_bad_prompt_that_replaces_the_old_one_raises_an_alert(workspace, webhook, cli, switch):
    store(workspace, SWITCHES[switch]())
    assert [raise_alerts(workspace) for _ in range(2)] == [1, 0]
    [message] = webhook.requests
    for text in (message["text"], cli("rollout").out):
        assert "Roll back prompt v2 unless something else changed: it does worse than v1 did" in text
        assert "compares before with after" in text
        assert "raises no alert" not in text


def test_a_bad_model_that_replaces_the_old_one_raises_an_alert(workspace):
    store(workspace, served(None, [0], 60, model="small"), bad([1], None, model="large"))
    assert raise_alerts(workspace) == 1
    assert "Roll back model large" in read_alerts(workspace)[0].title


HARMLESS = {
    "as good as before": lambda: served("v1", [0], 60, flagged=6) + served("v2", [1], 60, flagged=7),
    "the old one suffers too": lambda: served("v1", [0, 1], 100) + served("v1", [2], 12, flagged=6) + bad([2]),
    "such days were usual": lambda: (
        served("v1", [0, 1, 3, 4], 60) + bad([2, 5], "v1") + served("v2", [6], 200, flagged=100)
    ),
    "side by side it was as good": lambda: served("v1", [0, 1], 100) + served("v2", [1], 100) + bad([2]),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_a_rise_that_is_not_the_new_versions_raises_no_alert(workspace, case):
    store(workspace, HARMLESS[case]())
    assert raise_alerts(workspace) == 0


def test_an_alert_holds_no_free_text_from_the_traffic(workspace, webhook):
    fields = {"service": "https://secret.example"}
    store(workspace, served("v1", [0], 60, **fields), served("for secret Dana", [0], 60, retried=60, **fields))
    assert raise_alerts(workspace) == 1
    assert "secret" not in json.dumps(webhook.requests) + (workspace.home / "alerts.jsonl").read_text()


def test_only_a_cluster_that_the_traffic_did_not_have_raises_an_alert(workspace, webhook):
    store(
        workspace,
        *(served("v1", [0, 20], 6, flagged=6, cluster=f"old-{number}") for number in range(5)),
        served("v1", range(20), 10),
        served("v1", [20], 3, flagged=3, cluster="small"),
    )
    assert raise_alerts(workspace) == 0

    store(workspace, *(served("v1", [21], 6, flagged=6, cluster=f"new-{number}") for number in range(7)))
    assert raise_alerts(workspace) == 7
    [message] = webhook.requests
    assert "(and 6 more)" in message["text"]
    assert "secret_tool" not in message["text"]

    with workspace.store.writing() as connection:  # as when the clusters are founded anew
        connection.execute("UPDATE prelabels SET cluster_id = cluster_id || '-again', change = nextval('changes')")
    assert raise_alerts(workspace) == 0


def test_a_young_workspace_has_no_new_clusters(workspace):
    late = (served("v1", [2, 3, 4], 2, flagged=2, cluster=f"late-{number}") for number in range(8))
    store(workspace, served("v1", range(5), 20), *late)
    assert raise_alerts(workspace) == 0
