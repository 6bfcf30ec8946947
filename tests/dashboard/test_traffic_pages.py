import json
import re
from datetime import timedelta

import pytest

from flywheel.dashboard.navigation import PAGES
from flywheel.review.wording import percent
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace
from tests.builders import call, step, write_steps
from tests.dashboard.crawl import crawl
from tests.dashboard.owner import owners_client
from tests.dashboard.reading import rows_of, text_of
from tests.dashboard.traffic import FORMULA, MISCOPIED, NOON, answer, audit
from tests.intake.traffic import model_span, receive, traces


@pytest.fixture(scope="module")
def reader(labelled_store):
    """A client for the tests that change nothing in the shop."""
    return owners_client(Workspace(labelled_store.parent))


@pytest.mark.parametrize("path", ["/", "/rates", "/taxonomy", "/taxonomy/tools", "/clusters", "/search"])
def test_an_empty_workspace_says_what_to_do(client, path):
    assert "flywheel ingest" in text_of(client.get(path))


def test_the_first_traces_are_seen_to_arrive_before_they_are_stored(workspace, client):
    receive(workspace, traces(model_span("first")))
    assert "Traces are arriving The spool holds 1 span." in text_of(client.get("/"))


def test_the_overview_agrees_with_the_report(shop, client, cli):
    for query, options in (("", []), ("?days=3&until=2026-03-30", ["--days", 3, "--until", "2026-03-30"])):
        report = json.loads(cli("report", "--json", *options).out)
        estimate, low, high = (percent(report["error_rate"][name]) for name in ("estimate", "low", "high"))
        text = text_of(client.get(f"/{query}"))
        assert f"95% interval {low} to {high}" in text
        assert estimate in text.lower()
        assert f"Steps stored {report['counts']['steps']} " in text


def test_thin_evidence_comes_with_the_command_that_would_settle_it(workspace, client):
    write_steps(workspace.store, [step(f"s{n}", started_at=NOON) for n in range(600)])
    text = text_of(client.get("/"))
    assert "not enough evidence to say whether the error rate is under 1%" in text
    assert re.search(r"Review about (\d+) more steps.*flywheel review draw --budget \1", text)


def test_the_weeks_interval_is_the_one_that_its_dates_give(workspace, client):
    write_steps(workspace.store, [step(f"s{n}", started_at=NOON - timedelta(days=n % 16)) for n in range(160)])
    audit(workspace, 60)
    week = re.search(r"95% interval (\S+ to \S+)", text_of(client.get("/?since=2026-03-25&until=2026-03-31")))[1]
    assert re.search(rf'data-tip="31 Mar\nBy day: .*\nBy week: \S+ \({week}\)', client.get("/").text)


def test_the_heat_map_has_a_row_for_each_of_many_tools(workspace, client):
    steps = [step(f"s{n}", calls=(call(f"tool_{n}"),)) for n in range(60)]
    write_steps(workspace.store, steps)
    with workspace.store.writing() as connection:
        append_labels(connection, [answer(each.id, "error", classes=("wrong_value",)) for each in steps])
    assert "The worst 12 of 60 tools" in text_of(client.get("/taxonomy"))
    cells = re.findall(
        r'href="/taxonomy/class\?name=wrong_value&amp;only_tool=(\w+)"', client.get("/taxonomy/tools").text
    )
    assert sorted(cells) == sorted(f"tool_{n}" for n in range(60))


def test_every_link_leads_to_a_page(shop):
    assert set(PAGES) - crawl(shop, filtered=False) == {"/taxonomy/tools", "/regression/run", "/regression/case"}


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 36),
        ("prompt_version=v1", 14),
        ("since=2026-03-29&until=2026-03-30", 6),
        ("service=shop&tool=get_order&q=AUNT", 4),
        ("show=reviewed", 3),
        ("called=get_order&due=refund_order", 1),
        ("model=another", 0),
    ],
)
def test_search_and_its_export_select_the_same_steps(reader, query, count):
    assert reader.get(f"/search?{query}").text.count('href="/conversation?') == count
    assert len(rows_of(reader.get(f"/search.csv?{query}"))) == count


def test_an_export_keeps_formulas_as_text_and_guesses_apart_from_verdicts(reader):
    rows = {row["step_id"]: row for row in rows_of(reader.get("/search.csv"))}
    assert (rows["formula"]["request"], rows["formula"]["reply"]) == (f"'{FORMULA}", "'@mention")
    sources = [rows[id]["verdict_source"] for id in ("miscopied-0", "broken", "miscopied-1")]
    assert sources == ["person", "rule", ""]
    assert (rows["miscopied-1"]["verdict"], float(rows["miscopied-1"]["guessed_p_error"]) > 0.5) == ("", True)


@pytest.mark.parametrize(
    ("id", "badge"),
    [("miscopied-0", "Fault, reviewed"), ("broken", "Fault, by rule"), ("miscopied-1", "Model’s guess")],
)
def test_a_verdict_says_whose_it_is(reader, id, badge):
    text = text_of(reader.get(f"/conversation?id={id}"))
    assert set(re.findall("Fault, reviewed|Fault, by rule|Model’s guess", text)) == {badge}


def test_a_complaint_is_marked_though_it_comes_some_steps_later(workspace, client):
    complaint = "No, that's not what I asked. Cancel it."
    asked = step("asked", conversation_id="c", index=0)
    said = step("said", conversation_id="c", index=1, messages=asked.messages, calls=(), text="It is on its way.")
    history = [*asked.messages, {"role": "assistant", "content": said.text}, {"role": "user", "content": complaint}]
    write_steps(workspace.store, [asked, said, step("later", conversation_id="c", index=2, messages=history)])
    assert "<mark>Cancel it</mark>" in client.get("/conversation", params={"id": "asked", "q": "Cancel it"}).text


def test_a_fault_with_no_class_and_a_step_with_no_call_are_named_so(workspace, client):
    write_steps(workspace.store, [step("silent", calls=(), text="Done.")])
    with workspace.store.writing() as connection:
        append_labels(connection, [answer("silent", "error")])
    text = text_of(client.get("/taxonomy"))
    assert ("No class given" in text, "(no call)" in text, "(none)" in text) == (True, True, False)


def test_a_step_that_was_sent_for_review_links_to_its_record(shop, client, monkeypatch):
    monkeypatch.setenv("ARGILLA_API_URL", "http://localhost/argilla")  # only written into the link
    monkeypatch.setenv("ARGILLA_API_KEY", "unused")
    assert 'href="http://localhost/argilla/dataset/the-dataset/' in client.get("/conversation?id=miscopied-0").text
    assert "Open in Argilla" not in client.get("/conversation?id=miscopied-1").text


@pytest.mark.parametrize(
    ("url", "status", "advice"),
    [
        ("/?days=0", 400, "whole number from 1"),
        (f"/?days={'9' * 5000}", 400, "whole number from 1"),
        ("/taxonomy?since=yesterday", 400, "such as 2026-01-31"),
        ("/?until=9999-12-31", 400, "from 1970 to 2999"),
        ("/?since=2026-03-02&until=2026-03-01", 400, "Swap them"),
        ("/rates?by=colour", 400, "one of tool, model"),
        ("/search?show=all", 400, "one of faults"),
        ("/search?cursor=x", 400, "Start again"),
        (f"/search?q={'x' * 201}", 400, "up to 200"),
        ("/cluster", 400, "lacks id"),
        ("/cluster?id=x", 404, "no such cluster"),
        ("/taxonomy/class?name=x", 404, "no class of that name"),
        ("/conversation?id=x", 404, "may have been erased"),
        ("/nowhere", 404, "no page at this address"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_gets_a_page_that_says_why(reader, url, status, advice):
    assert advice in text_of(reader.get(url), status)


def test_filters_that_match_nothing_stay_in_the_bar(reader):
    response = reader.get("/?model=retired")
    assert "No steps match these filters" in text_of(response)
    assert '<option value="retired" selected>' in response.text


def test_a_long_conversation_is_shown_around_the_chosen_step_with_each_message_once(workspace, client):
    messages, steps = [], []
    for n in range(100):
        messages = [*messages, {"role": "user", "content": f"question-{n}."}]
        steps.append(step(f"s{n}", conversation_id="long", index=n, messages=messages, text=f"answer-{n}.", calls=()))
        messages = [*messages, {"role": "assistant", "content": f"answer-{n}."}]
    write_steps(workspace.store, steps)
    text = text_of(client.get("/conversation?id=s50"))
    assert re.findall(r"(question|answer)-(\d+)", text) == [
        (kind, str(n)) for n in range(20, 81) for kind in ("question", "answer")
    ]
    assert all(words in text for words in ("Earlier steps", "Later steps", "Step 51 of 100"))


def test_the_shared_copy_holds_no_trace_text_and_no_dead_link(shop, cli, tmp_path):
    cli("report", "--html", tmp_path / "copy.html", "--days", 2)
    copy = (tmp_path / "copy.html").read_text()
    assert "29 Mar to 31 Mar 2026" in copy
    assert "the arguments of <code>get_order</code>" in copy
    assert not any(text in copy for text in (MISCOPIED[:15], "A-104", "miscopied-", "SUM(", "<script"))
    assert set(re.findall('href="(.*?)"', copy)) <= {f"#{id}" for id in re.findall(' id="(.*?)"', copy)}


def test_an_empty_workspace_can_be_shared(cli, tmp_path):
    assert cli("report", "--html", tmp_path / "copy.html").code == 0
    assert "No traces yet" in (tmp_path / "copy.html").read_text()
