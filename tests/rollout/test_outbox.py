import json
from datetime import timedelta

import pytest

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.regression import outbox
from flywheel.regression.alerts import alert_failure
from flywheel.regression.outbox import Alert, deliver_alerts, keep_alerts, read_alerts
from tests.builders import free_port
from tests.fake_model import FakeModel, Response


@pytest.fixture
def webhook(monkeypatch):
    with FakeModel(lambda body: {}) as server:
        monkeypatch.setenv("FLYWHEEL_WEBHOOK_URL", server.url)
        yield server


def alert(name, days_ago=0):
    return Alert(kind="gate", subject=name, raised_at=now() - timedelta(days_ago), title=f"{name} failed", lines=[])


def test_an_alert_waits_in_sight_through_any_outage_and_goes_out_once(workspace, webhook, cli, monkeypatch):
    keep_alerts(workspace, [alert("candidate", days_ago=30)])
    alert_failure(workspace, "promotion", FlywheelError("The disk is full."))
    webhook.answer = lambda body: Response({}, 503)
    for _ in range(5):
        with pytest.raises(UnavailableError, match=r"HTTP 503.+next try: 2"):
            deliver_alerts(workspace)
    with monkeypatch.context() as patch:
        patch.delenv("FLYWHEEL_WEBHOOK_URL")
        deliver_alerts(workspace)
    assert cli("rollout").out.count("HTTP 503") == 2
    assert "Alerts not delivered: 2" in cli("status").out
    assert json.loads(cli("status", "--json").out)["alerts_waiting"] == 2

    webhook.answer = lambda body: {}
    assert [cli("rollout", "--alert").code for _ in range(2)] == [0, 0]
    [message] = webhook.requests[5:]
    assert "candidate failed" in message["text"] and "The disk is full." in message["text"]
    assert "not delivered" not in cli("status").out + cli("rollout").out


def test_each_connector_gets_an_alert_once_whichever_of_them_is_down(workspace, webhook, monkeypatch):
    received, faults = [], [RuntimeError("secret")]

    class Pager:
        def send(self, title, lines):
            if faults:
                raise faults.pop()
            received.append(title)
            return True

    connectors = (Pager, *outbox.load_all("alerts"))
    monkeypatch.setattr(outbox, "load_all", lambda group: connectors)
    keep_alerts(workspace, [alert("first")])
    with pytest.raises(UnavailableError, match="RuntimeError"):
        deliver_alerts(workspace)
    assert (received, len(webhook.requests)) == ([], 1)
    assert "secret" not in (workspace.home / "alerts.jsonl").read_text()

    assert [deliver_alerts(workspace) for _ in range(2)] == [1, 0]
    assert (received, len(webhook.requests)) == (["Flywheel: first failed"], 1)


def test_no_alert_of_many_is_left_out_of_the_messages(workspace, webhook):
    keep_alerts(workspace, [alert(f"<{number}>") for number in range(23)])
    assert deliver_alerts(workspace) == 23
    sent = json.dumps(webhook.requests)
    assert [sent.count(f"&lt;{number}&gt;") for number in range(23)] == [1] * 23


def test_a_recent_alert_that_found_no_connector_goes_to_the_first_that_is_set_up(workspace, webhook, monkeypatch):
    keep_alerts(workspace, [alert("stale", days_ago=8), alert("recent")])
    with monkeypatch.context() as patch:
        patch.delenv("FLYWHEEL_WEBHOOK_URL")
        assert deliver_alerts(workspace) == 0
    deliver_alerts(workspace)
    assert [each.delivery for each in read_alerts(workspace)] == ["no_connector", "sent"]


def test_the_released_file_reads_and_only_what_waited_is_sent(workspace, webhook):
    workspace.home.mkdir(exist_ok=True)
    line = (
        '{"format":1,"kind":"rollback","subject":"%s","cause":null,"raised_at":"2026-03-01T09:00:00Z",'
        '"title":"Roll back prompt %s","lines":["User retries: 50%% against 4%%."],"delivery":"%s"}\n'
    )
    states = ("sent", "waiting", "no_connector")
    (workspace.home / "alerts.jsonl").write_text("".join(line % ((state,) * 3) for state in states))
    assert deliver_alerts(workspace) == 1
    assert "Roll back prompt waiting" in webhook.requests[0]["text"]
    assert [each.delivery for each in read_alerts(workspace)] == ["sent", "sent", "no_connector"]


def test_a_webhook_on_this_machine_is_not_reached_through_a_proxy(workspace, webhook, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    keep_alerts(workspace, [alert("candidate")])
    assert deliver_alerts(workspace) == len(webhook.requests) == 1
