"""The judge's stage, against a model server on loopback."""

import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from flywheel import api
from flywheel.core.clock import now
from flywheel.store.database import insert_rows
from flywheel.store.deletion import delete_conversations
from flywheel.workspace import Workspace
from tests.builders import call, configured, write_lines, write_steps
from tests.fake_model import FakeModel, Response, completion
from tests.labelling.dialogues import dialogue, stored_prelabels

RULE = "Refunds are allowed for 30 days."


def refund(name, *later):
    turns = call("get_order", "410 days old", order_id=name), call("refund_order", "Refunded", order_id=name)
    return dialogue(f"Refund order {name}", *turns, *later, name=name, system=RULE)


def store(workspace, count):
    write_steps(workspace.store, [step for number in range(count) for step in refund(f"c{number}")])


def record_of(body):
    return body["messages"][1]["content"]


def name_in(body):
    return re.search(r"Refund order (\w+)", record_of(body))[1]


def verdict(body, quote="410 days old", usage=(2000, 500), **fields):
    finding = {"step": 2, "class": "policy_violation", "reason": f"See {quote}.", "quotes": [quote], "confidence": 0.95}
    findings = [finding] if '<step n="2">' in record_of(body) else []
    return completion(text=json.dumps({"findings": findings}), usage=usage, **fields)


def rows(workspace, query):
    with workspace.store.reading() as connection:
        return connection.execute(query).fetchall()


def output_for(path, answer=verdict):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    answers = [
        {"custom_id": r["custom_id"], "response": {"status_code": 200, "body": answer(r["body"])}} for r in lines
    ]
    return write_lines(path.with_suffix(".out"), answers)


def days_later(monkeypatch, days):
    for module in ("store.judge_requests", "labelling.judge_budget"):
        monkeypatch.setattr(f"flywheel.{module}.now", lambda: now() + timedelta(days=days))


@pytest.fixture
def server():
    with FakeModel(verdict) as model:
        yield model


@pytest.fixture
def judged(workspace, server):
    """Gives the workspace with a judge, and further settings."""

    def with_settings(more="", model="strong"):
        return configured(workspace, f'[judge]\nmodel = "{model}"\nbase_url = "{server.url}"\nretries = 0\n{more}')

    with_settings()
    return with_settings


def test_a_batch_needs_no_settings_and_its_answers_reach_the_prelabels_but_no_label(workspace, cli, tmp_path):
    store(workspace, 2)
    assert "names no judge" in cli("judge").err
    api.label(workspace)
    before = stored_prelabels(workspace)
    batch = tmp_path / "batch.jsonl"
    assert "leaves the machine" in cli("judge", "--export", batch, "--all").err
    assert set(json.loads(batch.read_text().splitlines()[0])) == {"custom_id", "method", "url", "body"}
    assert batch.stat().st_mode & 0o077 == 0
    assert cli("judge", "--import", output_for(batch)).code == 0
    assert api.label(workspace).labelled == 4
    after = stored_prelabels(workspace)["c0-1"]
    assert after.p_error > before["c0-1"].p_error
    assert any(finding.check == "judge" and "410 days old" in finding.evidence for finding in after.findings)
    assert rows(workspace, "FROM labels") == []
    assert api.judge(workspace, answers=batch.with_suffix(".out")).repeated == 2
    assert api.label(workspace).labelled == 0
    assert cli("judge", "--export", batch, "--all").code == 0
    assert batch.read_text() == ""


def test_a_pending_export_is_neither_asked_again_nor_overwritten(judged, server, tmp_path, monkeypatch):
    workspace, first, second = judged(), tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    store(workspace, 2)
    api.judge(workspace, export=first)
    written = first.read_text()
    assert api.judge(workspace, export=second, everything=True).pending == 2
    api.judge(workspace, export=first)
    assert (first.read_text(), second.read_text(), api.judge(workspace).requests) == (written, "", 0)
    api.judge(workspace, export=second, again=True)
    assert sorted(second.read_text().splitlines()) == sorted(written.splitlines())
    write_steps(workspace.store, refund("new"))
    with pytest.raises(api.FlywheelError, match="another name"):
        api.judge(workspace, export=first)
    days_later(monkeypatch, 4)
    assert api.judge(workspace).requests == 3


def test_an_export_that_cannot_be_written_holds_nothing_back(workspace, cli, tmp_path):
    store(workspace, 1)
    (tmp_path / "file").touch()
    assert cli("judge", "--export", tmp_path / "file" / "batch.jsonl").code == 2
    assert cli("judge", "--export", tmp_path).code == 2
    assert api.judge(workspace, export=tmp_path / "batch.jsonl").requests == 1


def test_bad_answers_are_counted_and_only_failures_are_asked_again(workspace, cli, tmp_path):
    store(workspace, 5)
    batch = tmp_path / "batch.jsonl"
    api.judge(workspace, export=batch)
    answers = {
        "c0": verdict,
        "c1": lambda body: completion(text="All is well.", usage=None),
        "c2": lambda body: verdict(body, finish_reason="length"),
        "c3": lambda body: verdict(body, "never said"),
        "c4": lambda body: {"error": {"message": "overloaded"}},
    }
    output = output_for(batch, lambda body: answers[name_in(body)](body))
    output.write_text(
        output.read_text().replace(": 200,", ': "200",', 2) + '{"custom_id": "other", "response": {}}\n{"custom_id": \n'
    )
    outcome = cli("judge", "--import", output, "--json")
    counts = {"answered": 2, "unreadable": 1, "cut": 1, "dropped_findings": 1, "failed": 1, "unknown": 1, "refused": 1}
    assert (outcome.code, json.loads(outcome.out).items() >= counts.items()) == (2, True)
    assert "line 7" in outcome.err
    status = json.loads(cli("status", "--json").out)
    assert [status[f"judge_{name}"] for name in ("unreadable", "cut", "dropped_findings", "failed")] == [1] * 4
    assert re.search(r"unreadable answers +1", cli("status").out)
    assert "not the file of requests" in cli("judge", "--import", batch).err
    assert api.judge(workspace, export=batch).requests == 1
    assert api.judge(workspace, export=batch, again=True).requests == 3


def test_only_new_steps_and_another_model_are_paid_for(judged, server):
    workspace = judged()
    store(workspace, 2)
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda _: api.judge(Workspace()).requests, range(2))) == [0, 2]
    write_steps(workspace.store, refund("c0", "> Done."))
    assert api.judge(workspace).steps == 1
    assert re.findall(r'<step n="(\d)">', record_of(server.requests[-1])) == ["3"]
    assert "410 days old" in record_of(server.requests[-1])
    assert api.judge(judged(model="other")).steps == 5
    assert api.judge(judged()).requests == 0


def test_an_unnamed_batch_counts_for_a_judge_that_is_named_later(workspace, judged, tmp_path):
    store(workspace, 1)
    api.judge(workspace, export=tmp_path / "batch.jsonl")
    api.judge(workspace, answers=output_for(tmp_path / "batch.jsonl"))
    assert api.judge(judged()).requests == 0


def test_a_killed_run_keeps_its_answers_and_its_spending(judged, server, spawn):
    workspace, is_hanging, is_killed = judged("concurrency = 1"), threading.Event(), threading.Event()
    store(workspace, 4)

    def hang_on_the_third(body):
        if len(server.requests) == 3:
            is_hanging.set()
            is_killed.wait(120)
        return verdict(body)

    server.answer = hang_on_the_third
    process = spawn("judge")
    assert is_hanging.wait(120)
    process.kill()
    process.wait()
    is_killed.set()
    assert rows(workspace, "SELECT tokens FROM judge_spending")[0][0] > 2 * 2500
    assert api.judge(workspace).requests == 2


@pytest.mark.parametrize("limit", ["daily_tokens = 9000", "max_cost = 0.009\ninput_price = 1\noutput_price = 1"])
def test_the_days_budget_holds_across_runs_and_erasure(judged, server, monkeypatch, limit):
    workspace = judged(limit)
    store(workspace, 4)
    assert api.judge(workspace).waiting == 1
    with workspace.store.writing() as connection:
        delete_conversations(connection, [name_in(body) for body in server.requests])
    assert api.judge(workspace).requests == 0
    assert rows(workspace, "SELECT tokens FROM judge_spending") == [(7500,)]
    assert rows(workspace, "SELECT step_id FROM judgements UNION SELECT request_id FROM judge_requests") == []
    days_later(monkeypatch, 1)
    assert api.judge(workspace).requests == 1


def test_a_server_that_reports_no_tokens_is_charged_an_estimate(judged, server):
    server.answer = lambda body: verdict(body, usage=None)
    store(judged(), 4)
    counts = api.judge(judged(), budget=6000)
    assert 0 < counts.requests < 4
    assert 3000 < counts.input_tokens + counts.output_tokens <= 6000


def test_a_server_that_dropped_input_is_not_believed(judged, server, tmp_path):
    workspace, batch = judged(), tmp_path / "batch.jsonl"
    store(workspace, 1)
    server.answer = lambda body: verdict(body, usage=(512, 50))
    assert api.judge(workspace).cut == 1
    api.judge(workspace, export=batch, again=True)
    assert [api.judge(workspace, answers=output_for(batch, server.answer)).cut for _ in range(2)] == [1, 1]
    assert rows(workspace, "FROM judgements") == []


def test_a_random_share_has_one_known_probability_and_the_rest_goes_by_doubt(workspace, tmp_path, monkeypatch):
    random.seed(0)
    store(workspace, 40)
    with workspace.store.writing() as connection:
        prelabels = [{"step_id": f"c{n}-1", "p_error": n / 80, "findings": "[]"} for n in range(40)]
        insert_rows(connection, "prelabels", prelabels)
    batch = tmp_path / "batch.jsonl"
    counts = api.judge(workspace, export=batch, budget=40_000)
    assert 35_000 < counts.input_tokens + counts.output_tokens <= 40_000
    draws = rows(workspace, "SELECT conversation_id, probability, is_picked FROM judge_draws")
    picked = {name for name, _, is_picked in draws if is_picked}
    assert len(picked) == counts.requests // 2
    assert [probability for _, probability, _ in draws] == [len(picked) / 40] * 40
    names = [name_in(json.loads(line)["body"]) for line in batch.read_text().splitlines()]
    by_doubt = [f"c{n}" for n in reversed(range(40)) if f"c{n}" not in picked]
    assert names[len(picked) :] == by_doubt[: len(names) - len(picked)]
    days_later(monkeypatch, 1)
    api.judge(workspace, export=tmp_path / "next.jsonl", budget=40_000)
    assert rows(workspace, "SELECT conversation_id, probability, is_picked FROM judge_draws") == draws


@pytest.mark.parametrize(("status", "words"), [(503, "does not answer"), (401, "refuses"), (400, "refuses")])
def test_a_failing_server_stops_the_run_and_costs_nothing(judged, server, cli, status, words):
    store(judged(), 6)
    server.answer = lambda body: Response({"error": {"message": record_of(body)}}, status)
    outcome = cli("judge")
    assert (outcome.code, words in outcome.err, "410" in outcome.err.replace(str(judged().home), "")) == (
        2,
        True,
        False,
    )
    assert len(server.requests) < 6
    assert rows(judged(), "SELECT tokens FROM judge_spending") == [(0,)]
    assert api.judge(judged(), budget=0).waiting == 6


def test_a_conversation_that_the_provider_refuses_is_set_aside(judged, server):
    store(judged(), 1)
    api.judge(judged())
    store(judged(), 2)
    server.answer = lambda body: Response({"error": {"code": "content_filter"}}, 400)
    assert api.judge(judged()).failure == "HTTP 400 (content_filter)"
    assert api.judge(judged()).requests == 0


def test_an_answer_for_a_conversation_erased_meanwhile_is_not_kept(judged, server):
    workspace = judged("concurrency = 1")
    store(workspace, 2)

    def erase_both(body):
        with workspace.store.writing() as connection:
            delete_conversations(connection, ["c0", "c1"])
        return verdict(body)

    server.answer = erase_both
    assert api.judge(workspace).requests == 1
    assert rows(workspace, "FROM judgements") == rows(workspace, "FROM judge_requests") == []


def test_a_late_discovery_reaches_stored_answers_and_those_still_to_come(workspace, cli, tmp_path):
    def chat(name, *later):
        said = [f"Refund order {name} for zorblax77", "Which order?", "The old one.", "It is refunded.", *later]
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
        return {"id": name, "messages": messages}

    api.ingest(workspace, [chat("early"), chat("late")])
    batch = tmp_path / "batch.jsonl"
    api.judge(workspace, export=batch)
    output = output_for(batch, lambda body: verdict(body, "for zorblax77"))
    first = write_lines(tmp_path / "first.jsonl", [json.loads(output.read_text().splitlines()[0])])
    assert api.judge(workspace, answers=first).marked == 1
    api.ingest(workspace, [chat(name, "My password is zorblax77", "Noted.") for name in ("early", "late")])
    counts = api.judge(workspace, answers=output)
    assert (counts.repeated, counts.unknown) == (1, 1)
    kept = rows(workspace, "SELECT marks FROM judgements WHERE confidence > 0")
    assert len(kept) == 1
    assert "zorblax77" not in kept[0][0]

    assert cli("backup", tmp_path / "backup.tar.zst").code == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLYWHEEL_HOME", str(tmp_path / "restored"))
        assert cli("restore", tmp_path / "backup.tar.zst").code == 0
        assert rows(Workspace(), "SELECT marks FROM judgements WHERE confidence > 0") == kept


def test_the_judge_flow_asks_the_judge_and_uses_its_answers(judged, monkeypatch):
    from flywheel.flows import wheel

    monkeypatch.setattr(wheel, "stage_task", lambda stage: lambda: stage(Workspace()))
    store(judged(), 1)
    wheel.label.fn()
    wheel.judge.fn()
    assert "judge" in {finding.check for finding in stored_prelabels(judged())["c0-1"].findings}
