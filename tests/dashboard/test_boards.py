"""The regression, rollout and health pages."""

import html
import re
import shutil
from pathlib import Path

import pytest

from flywheel.core.errors import UnavailableError
from flywheel.dashboard import gating
from flywheel.dashboard.sharing import shared_copy
from flywheel.regression.baseline import set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import save_set
from flywheel.review.drawing import draw
from flywheel.rollout.alerts import raise_alerts
from flywheel.status.flow_runs import recording
from flywheel.workspace import Workspace
from tests.builders import configured, free_port
from tests.fake_model import FakeModel, Response, completion
from tests.regression.shop import order_case, with_candidates, wrong_on
from tests.rollout.traffic import served, store

HOSTILE = "<img src=//outside.example onerror=alert(1)>"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(gating, "_WAIT_SECONDS", 120)


@pytest.fixture
def failed_run(workspace):
    """The candidate "new" breaks 20 of 40 real cases, and one of two synthetic ones."""
    cases = [order_case(number, synthetic=number >= 40) for number in range(42)]
    cases[0] = order_case(0, messages=[{"role": "user", "content": f"{HOSTILE} Where is order A-0?"}])
    save_set(workspace, "orders", cases)
    with FakeModel(wrong_on([*range(20), 40], completion(("get_order", f'{{"order_id": "{HOSTILE}"}}')))) as server:
        workspace = with_candidates(workspace, server, "input_price = 1\noutput_price = 2")
        set_baseline(workspace, run_candidate(workspace, "old").id)
        return run_candidate(workspace, "new").id


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def files_of(workspace):
    paths = (path for path in workspace.home.rglob("*") if path.is_file() and "locks" not in path.parts)
    return {path: path.read_bytes() for path in paths if "spool" not in path.name}


def test_a_failed_gate_leads_to_its_case(workspace, failed_run, serve, browse):
    page = browse(f"{serve(workspace)}/regression")
    assert "new failed the gate" in page.inner_text("main")
    assert "not the production rate" in page.inner_text("main")
    page.get_by_role("link", name="See what broke").press("Enter")
    page.get_by_role("heading", name="Failed the gate", exact=True).wait_for()
    assert "worse by 50.0 points" in page.inner_text(".banner")
    page.get_by_role("link", name="get_order").first.press("Enter")
    page.get_by_text("Newly broken: 1 of 20").wait_for()

    expected, actual = (
        page.locator("section", has=page.get_by_role("heading", name=name)) for name in ("Expected", "Actual")
    )
    assert (expected.locator("mark").inner_text(), actual.locator("mark").inner_text()) == ("A-0", HOSTILE)
    assert expected.bounding_box()["y"] == actual.bounding_box()["y"]
    assert page.locator("main img").count() == 0
    page.get_by_role("link", name="Next").click()
    page.get_by_text("Newly broken: 2 of 20").wait_for()

    store(workspace, served("v1", [0, 1], 40), served(HOSTILE, [0, 1], 40, retried=30))
    page.set_viewport_size({"width": 360, "height": 800})
    origin = page.url.partition("/regression")[0]
    for address in (
        page.url,
        *(origin + path for path in (f"/regression/run?id={failed_run}", "/regression", "/rollout", "/health")),
    ):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address


def test_a_run_keeps_synthetic_cases_apart_and_viewing_changes_nothing(workspace, failed_run, client):
    client.get("/health")
    before = files_of(workspace)
    assert "50.0% synthetic 50.0%" in text_of(client.get("/regression"))
    run = text_of(client.get("/regression/run", params={"id": failed_run, "page": 2}))
    assert "Newly broken · 20" in run
    assert "Synthetic, newly broken · 1" in run
    assert run.count("order_id") == 5
    for path in ("/regression?set=no", "/regression/run?id=../store", f"/regression/case?run={failed_run}&id=no"):
        assert client.get(path).status_code == 404
    assert files_of(workspace) == before

    store(workspace, served("v1", [0], 3))
    copy = shared_copy(Workspace(workspace.home), {}, {})
    assert "Failed the gate" in copy
    assert "outside.example" not in copy


def test_the_verdict_follows_the_baseline_and_a_damaged_run_hides_no_other(workspace, failed_run, client):
    assert "new failed the gate" in text_of(client.get("/regression"))
    set_baseline(workspace, failed_run)
    (workspace.home / "runs" / "cut.jsonl").write_text('{"format": 1, "id"')
    page = text_of(client.get("/regression"))
    assert "failed the gate" not in page
    assert "A run cannot be read" in page
    assert "+50.0" in page
    shutil.rmtree(workspace.home / "baselines")
    assert "has no baseline" in text_of(client.get("/regression"))
    assert "All failing · 20 Synthetic, all failing · 1" in text_of(
        client.get("/regression/run", params={"id": failed_run})
    )


def test_two_runs_of_one_day_are_drawn_over_time(workspace, failed_run, client):
    assert "Candidates over time" not in text_of(client.get("/regression"))
    with FakeModel(wrong_on([])) as server:
        run_candidate(with_candidates(workspace, server), "new")
    assert re.search(r'data-tip="Run 1\nnew: 50.0%.*data-tip="Run 2\nnew: 100%', client.get("/regression").text, re.S)


def test_an_outage_does_not_pass_for_the_last_good_run(workspace, failed_run, cli, client):
    with FakeModel(lambda body: Response({}, 401)) as down:
        with_candidates(workspace, down)
        assert cli("run", "old").code == 2
    assert "The latest run of old has not finished" in text_of(client.get("/regression"))


def test_a_page_does_not_wait_for_a_slow_gate(failed_run, client, monkeypatch):
    monkeypatch.setattr(gating, "_WAIT_SECONDS", 0.01)
    with gating._one_at_a_time:
        assert "still scoring" in text_of(client.get("/regression"))
    monkeypatch.setattr(gating, "_WAIT_SECONDS", 120)
    assert "new failed the gate" in text_of(client.get("/regression"))


def test_a_broken_episode_shows_what_was_due_and_what_happened(workspace, cli, client, monkeypatch):
    trips = Path(__file__).parents[2] / "examples" / "trips"
    monkeypatch.chdir(trips)
    monkeypatch.syspath_prepend(trips)
    workspace = configured(workspace, (trips / "flywheel.toml").read_text())
    assert cli("set", "import", "trips.yaml", "--name", "trips").code == 0
    set_baseline(workspace, run_candidate(workspace, "right").id)
    listing = client.get("/regression/run", params={"id": run_candidate(workspace, "repeats_payments").id})
    assert "Episode cases Attempts" in text_of(listing)
    case = text_of(client.get(html.unescape(re.search(r'href="(/regression/case[^"]*)"', listing.text)[1])))
    assert re.search("Expected .+ Actual from repeats_payments Fails .+ result: .+ Baseline from right Passes", case)


def test_the_rollout_page_shows_alerts_and_raises_none(workspace, client):
    store(workspace, served("v1", [0, 1, 2], 30), served("v2", [1, 2], 40, flagged=20), served("v3", [2], 3))
    assert "Not enough evidence yet to judge prompt v3 against v2" in text_of(client.get("/rollout"))
    assert "judge prompt v3 against v1" in text_of(client.get("/rollout?new=v3&old=v1"))
    page = text_of(client.get("/rollout?new=v2"))
    assert "Roll back prompt v2" in page
    assert "rests on pre-labels" in page
    assert "No alerts" in page
    assert "raises no alert" in text_of(client.get("/rollout?new=v2&traffic=all"))
    assert "No two versions" in text_of(client.get("/rollout?new=v2&old=v1&until=2026-03-01"))
    assert "leaves only one of them" in text_of(client.get("/rollout?prompt_version=v2"))
    raise_alerts(workspace)
    assert re.search("Alerts .+ Roll back prompt v2.+ Shown here only", text_of(client.get("/rollout")))


def test_long_names_that_differ_at_the_end_can_be_told_apart(workspace, client):
    stem = "ft:gpt-4o-mini-2024-07-18:acme:support-agent:"
    store(workspace, served(f"{stem}old1", [0, 1], 5), served(f"{stem}new2", [1], 5))
    assert re.search(r"Measure ft:\S+…\S+old1 ft:\S+…\S+new2 Change", text_of(client.get("/rollout")))


def test_health_answers_while_argilla_and_prefect_are_down(workspace, client, monkeypatch):
    for name in ("ARGILLA_API_URL", "PREFECT_API_URL"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    store(workspace, served("v1", [0], 50))
    draw(workspace, 7, seed=1)
    with pytest.raises(UnavailableError), recording(workspace, "review"):
        raise UnavailableError("Argilla is down.")
    with recording(workspace, "ingest"):
        page = text_of(client.get("/health"))
    for part in ("Waiting for people 7", "The review flow failed", "Failed Argilla is down.", "stores Running"):
        assert part in page
    assert "Every 2 minutes" in page
    assert "Attend to 1 problem in Flywheel itself The review flow failed" in text_of(client.get("/"))


@pytest.mark.parametrize(
    ("path", "advice"),
    [("/regression", "flywheel promote"), ("/rollout", "prompt_version="), ("/health", "flywheel serve")],
)
def test_an_empty_page_says_what_to_do(client, path, advice):
    assert advice in text_of(client.get(path))
