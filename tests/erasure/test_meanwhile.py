"""Erasing while something slow goes on. The slow thing is held at a gate, so a wait for it would never end."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest

from flywheel import api
from flywheel.backup import create as backing_up
from flywheel.backup.restore import restore
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.starting_over import ErasedMeanwhileError
from flywheel.erasure import stage
from flywheel.labelling import detection
from flywheel.regression import promote
from flywheel.regression.baseline import set_baseline
from flywheel.regression.gate import gate
from flywheel.regression.runner import run_candidate
from flywheel.regression.runs import load_run
from flywheel.regression.sets import load_set
from flywheel.store.erasures import pending_count, request_erasure
from flywheel.workspace import YIELDING_STAGES, Workspace
from tests.builders import call, configured, write_steps
from tests.erasure.places import files_with, tables_with
from tests.fake_model import FakeModel, completion
from tests.intake.traffic import stored
from tests.regression.shop import label, order_number, order_step, right_answer, store, with_candidates

SECONDS = 60


class Gate:
    """Holds up the first who comes."""

    def __init__(self):
        self.is_reached, self.is_open = threading.Event(), threading.Event()

    def hold(self):
        if not self.is_reached.is_set():
            self.is_reached.set()
            assert self.is_open.wait(SECONDS)

    @contextmanager
    def holding(self, work):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            try:
                assert self.is_reached.wait(SECONDS)
                yield future
                assert not future.done()
            finally:
                self.is_open.set()


@pytest.fixture
def shop(workspace):
    store(workspace, [order_step(number) for number in range(100, 106)])
    api.promote(workspace)
    return workspace


def erase_orders(workspace, *numbers):
    return stage.erase(workspace, conversations=[order_step(number).conversation_id for number in numbers])


def test_erase_backup_and_ingest_finish_during_a_run_and_the_cases_leave_it(shop, cli, tmp_path):
    slow, asked = Gate(), []

    def answer(body):
        if body["model"] == "new":
            asked.append(order_number(body))
            if len(asked) == 3:
                slow.hold()
        return right_answer(body)

    with FakeModel(answer) as server:
        workspace = with_candidates(shop, server, "concurrency = 1\ninput_price = 1\noutput_price = 1")
        whole = set_baseline(workspace, run_candidate(workspace, "old").id)
        with slow.holding(lambda: run_candidate(workspace, "new")) as running:
            gone = answered, in_flight, not_asked = asked[0], asked[2], min(set(range(100, 106)) - set(asked))
            markers = [f"A-{number}" for number in gone]
            receipt = erase_orders(workspace, answered, in_flight, not_asked)
            assert (receipt.cases, receipt.replies) == (3, 3 + 3 + 1)
            assert files_with(workspace.home, *markers) == []
            assert [cli("backup", tmp_path / "backup.zip").code, cli("ingest").code] == [0, 0]
    header = running.result()
    assert set(asked) == set(range(100, 106)) - {not_asked}
    assert len(load_run(workspace, header).attempts) == header.summary["cases"] == 3
    assert header.summary["cost"] == pytest.approx(whole.summary["cost"] * 5 / 6)
    assert files_with(workspace.home, *markers) == []
    assert gate(workspace, header.id).compared == 3
    assert list(workspace.home.glob("locks/notices-*")) == []


def test_a_run_that_loses_every_case_says_so(shop):
    slow = Gate()
    with FakeModel(lambda body: slow.hold() or right_answer(body)) as server:
        workspace = with_candidates(shop, server, "concurrency = 1")
        with slow.holding(lambda: run_candidate(workspace, "new")) as running:
            erase_orders(workspace, *range(100, 106))
    with pytest.raises(FlywheelError, match="Every case of this run of new was erased"):
        running.result()
    assert list(workspace.home.glob("runs/*")) == []


def test_a_runs_judge_is_not_shown_what_was_erased(workspace):
    def shown():
        return set(map(int, re.findall(r"A-(10\d)", json.dumps(judge.requests))))

    slow, refund = Gate(), (call("refund_order", order_id="B-1", amount=5),)
    steps = [order_step(number, calls=refund) for number in range(100, 106)]
    store(workspace, steps, [label(step, "error", classes=("wrong_tool",)) for step in steps])
    api.promote(workspace)
    with (
        FakeModel(right_answer) as server,
        FakeModel(lambda body: slow.hold() or completion(text='{"findings": []}')) as judge,
    ):
        rest = f'[judge]\nmodel = "j"\nbase_url = "{judge.url}"\nconcurrency = 1'
        workspace = with_candidates(workspace, server, rest=rest)
        with slow.holding(lambda: run_candidate(workspace, "new")) as running:
            gone = min(shown()), min(set(range(100, 106)) - shown())
            erase_orders(workspace, *gone)
    assert running.result().summary["cases"] == 4
    assert shown() == set(range(100, 106)) - {gone[1]}
    markers = [f"A-{number}" for number in gone]
    assert files_with(workspace.home, *markers) == tables_with(workspace, *markers) == []


def test_labelling_starts_over_and_writes_nothing_about_what_has_gone(shop, monkeypatch, capsys):
    slow, merge = Gate(), detection.merge
    monkeypatch.setattr(detection, "merge", lambda *arguments: slow.hold() or merge(*arguments))
    with slow.holding(lambda: api.label(shop)) as labelling:
        assert erase_orders(shop, 100).steps == 1
    assert labelling.result().steps == 5
    assert tables_with(shop, "step-100") == ["kept_out"]
    assert "An erasure came between" in capsys.readouterr().err


def test_a_promotion_makes_way_and_does_not_bring_the_case_back(shop, monkeypatch):
    slow, labelled_cases = Gate(), promote._labelled_cases
    monkeypatch.setattr(promote, "_labelled_cases", lambda *arguments: slow.hold() or labelled_cases(*arguments))
    erase_files = stage.erase_conversations
    monkeypatch.setattr(stage, "erase_conversations", lambda *a, **k: slow.is_open.set() or erase_files(*a, **k))
    with ThreadPoolExecutor(1) as pool:
        with shop.store.writing() as connection:
            request_erasure(connection, [order_step(100).conversation_id], keep_out=True)
        promotion = pool.submit(api.promote, shop)
        assert slow.is_reached.wait(SECONDS)
        assert stage.finish_erasures(shop).cases == 1
    assert promotion.result().cases == len(load_set(shop).cases) == 5


@pytest.mark.parametrize("name", ["label", "draw", "review"])
def test_no_stage_can_write_what_it_read_before_an_erasure(shop, name):
    with shop.exclusively(name), ThreadPoolExecutor(1) as pool:
        pool.submit(erase_orders, Workspace(shop.home), 100).result(SECONDS)
        with pytest.raises(ErasedMeanwhileError):
            write_steps(shop.store, [order_step(100)])
    assert len(stored(shop)) == 5


@pytest.mark.parametrize("name", ["erasure", *YIELDING_STAGES])
def test_ingest_leaves_an_erasure_for_later_rather_than_wait(shop, cli, name):
    with shop.store.writing() as connection:
        request_erasure(connection, [order_step(100).conversation_id], keep_out=True)
    with shop.exclusively(name):
        outcome = cli("ingest")
    assert (outcome.code, "Not waiting for" in outcome.err, len(stored(shop))) == (0, True, 6)
    cli("ingest")
    with shop.store.reading() as connection:
        assert pending_count(connection) == 0


def test_a_slow_backup_disk_holds_up_nobody_and_the_erasure_outlives_it(shop, cli, tmp_path, monkeypatch):
    slow, add = Gate(), backing_up.ArchiveWriter.add
    monkeypatch.setattr(backing_up.ArchiveWriter, "add", lambda *arguments: slow.hold() or add(*arguments))
    with slow.holding(lambda: backing_up.back_up(shop.home, tmp_path / "backup.zip")) as backing:
        assert erase_orders(shop, 100).steps == 1
        assert [cli("ingest").code, cli("promote").code] == [0, 0]
    assert backing.result().steps == 6
    assert files_with(shop.home, "A-100") == []
    restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert len(stored(Workspace(tmp_path / "restored"))) == 5


@pytest.mark.parametrize("name", ["label", "review", "judge", "fix", "erasure"])
def test_a_backup_waits_for_no_long_stage(shop, tmp_path, name):
    with ThreadPoolExecutor(1) as pool, shop.exclusively(name):
        assert pool.submit(backing_up.back_up, shop.home, tmp_path / "backup.zip").result(SECONDS).steps == 6


def interrupted(monkeypatch, work, victim="rewrite"):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(victim if "." in victim else f"flywheel.erasure.stage.{victim}", interrupt)
        work()


def counts_in(outcome):
    return [json.loads(outcome.out)[name] for name in ("conversations", "steps", "labels", "cases", "replies")]


@pytest.mark.parametrize(
    ("victim", "again"),
    [("rewrite", ()), ("flywheel.regression.erasure._erase_cases", ()), ("hand_over", ("--conversation", "chat"))],
)
def test_a_receipt_covers_the_whole_request_though_a_flow_finished_it(workspace, cli, monkeypatch, victim, again):
    store(workspace, [order_step(1, conversation_id=workspace.key.pseudonym("conversation", "chat")), order_step(2)])
    api.promote(workspace)
    with FakeModel(right_answer) as server:
        run_candidate(with_candidates(workspace, server), "old")
    interrupted(monkeypatch, lambda: stage.erase(workspace, conversations=["chat"]), victim)
    stage.apply_retention(workspace)
    assert counts_in(cli("erase", "--json", *again)) == [1] * 5
    assert counts_in(cli("erase", "--json")) == [0] * 5
    assert 1 in [json.loads(path.read_text())["steps"] for path in workspace.home.glob("erasure_receipts/*.json")]


def test_requests_that_are_finished_together_each_get_their_own_receipt(shop, cli, monkeypatch):
    interrupted(monkeypatch, lambda: erase_orders(shop, 100, 101), "erase_from_spool")
    assert erase_orders(shop, 102).steps == 1
    assert counts_in(cli("erase", "--json")) == [2, 2, 2, 2, 0]


def test_interrupted_retention_has_a_whole_receipt_too(workspace, cli, monkeypatch):
    workspace = configured(workspace, "[privacy]\nretention_days = 30")
    store(workspace, [order_step(1, started_at=now() - timedelta(40))])
    interrupted(monkeypatch, lambda: stage.apply_retention(workspace, for_a_person=True))
    stage.apply_retention(workspace)
    assert counts_in(cli("erase", "--json")) == [1, 1, 1, 0, 0]
