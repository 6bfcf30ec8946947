"""What pages say at their edges: under filters, before labelling, and on thin evidence."""

import html
import json
import re
from datetime import timedelta

import pytest

from flywheel.core.clock import now
from flywheel.core.messages import Call, ToolResult
from flywheel.dashboard.navigation import PAGES
from flywheel.regression.outbox import read_alerts
from flywheel.regression.sets import save_set
from flywheel.review.report import worst_first
from flywheel.rollout.alerts import raise_alerts
from flywheel.store.labels import append_labels
from tests.builders import call, configured, step, write_steps
from tests.dashboard.crawl import crawl
from tests.dashboard.owner import owners_client
from tests.dashboard.reading import rows_of, text_of
from tests.dashboard.traffic import NOON, answer, audit
from tests.regression.shop import order_case
from tests.rollout.traffic import served, store


def answered(workspace, *labels):
    with workspace.store.writing() as connection:
        append_labels(connection, labels)


def links_of(response):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"]*)"', response.text)]


def advice_of(client, query=""):
    return re.search("What to do next (.*?) Steps stored", text_of(client.get(f"/?{query}")))[1]


@pytest.fixture
def alerted(workspace):
    """Prompt v2 came on 9 March, with a cluster of its own, and each raised an alert."""
    store(workspace, served("v1", range(11), 30), served("v2", [8, 9, 10], 40, flagged=20, cluster="new-cluster"))
    raise_alerts(workspace)
    assert [alert.kind for alert in read_alerts(workspace)] == ["rollback", "new_cluster"]
    return workspace


def test_no_link_of_an_empty_or_an_unlabelled_workspace_meets_an_error(workspace):
    assert "/judge" in crawl(workspace)
    steps = [step(f"s{n}", started_at=NOON - timedelta(days=n), prompt_version=f"v{n // 3}") for n in range(6)]
    write_steps(workspace.store, [*steps, step("silent", started_at=NOON, calls=(), text="Hello.", agent="greeter")])
    assert "/conversation" in crawl(workspace)


def test_a_cluster_that_the_filters_leave_out_says_where_it_is(alerted, client, cli, tmp_path):
    for query in ("until=2026-03-05", "prompt_version=v1", "tool=(none)"):
        response = client.get(f"/cluster?id=new-cluster&{query}")
        assert "no step in this traffic It was first seen on 9 Mar 2026" in text_of(response)
        [link] = [link for link in links_of(response) if "since=" in link]
        assert "Model’s guesses 60" in text_of(client.get(link))
    assert cli("report", "--until", "2026-03-05", "--html", tmp_path / "copy.html").code == 0
    assert not re.search("Roll back|New cluster", (tmp_path / "copy.html").read_text())


def test_alerts_and_advice_follow_the_filters(alerted, client):
    for query in ("", "prompt_version=v2", "service=shop", "until=2026-03-10"):
        assert advice_of(client, query).startswith("Roll back prompt v2"), query
    for query in ("until=2026-03-08", "prompt_version=v1"):
        assert "Roll back" not in advice_of(client, query), query
        page = text_of(client.get(f"/rollout?{query}"))
        assert re.search("No alerts about this traffic .* other traffic: 2 alerts", page), query
    [link] = [link for link in links_of(client.get("/?prompt_version=v2")) if "new=v2" in link]
    assert "Side by side" in text_of(client.get(link))


def test_a_rollback_is_advised_for_a_week_or_until_the_version_has_gone(alerted, client, cli, monkeypatch):
    def serve_v1(conversations):
        start = NOON.replace(day=11, hour=22)
        times = [start + timedelta(minutes=n) for n in range(conversations)]
        store(alerted, *(served("v1", [0], 1, started_at=time) for time in times))

    with monkeypatch.context() as patch:
        patch.setattr("flywheel.dashboard.advice.now", lambda: now() + timedelta(days=8))
        assert "Roll back" not in advice_of(client)
    serve_v1(3)  # by chance, as often happens
    assert advice_of(client).startswith("Roll back prompt v2")
    assert cli("rollout").out.startswith("Roll back prompt v2")
    serve_v1(20)
    assert cli("rollout").out.startswith("The prompt v2 has worse figures than v1. v2 no longer serves.")
    assert "Roll back" not in advice_of(client) + advice_of(client, "until=2026-03-10")
    page = text_of(client.get("/rollout"))
    assert "The prompt v2 has worse figures than v1 v2 no longer serves." in page
    assert "It no longer serves" in page
    (alerted.home / "alerts.jsonl").write_text('{"format": 1, "kind"')
    assert "Mend the file of alerts" in advice_of(client)


def test_a_cluster_is_new_as_of_the_last_day_that_is_shown(alerted, client):
    store(alerted, served("v1", [25], 1))
    assert "None is new in the last week" in text_of(client.get("/"))
    assert "1 first seen in the last week" in text_of(client.get("/?until=2026-03-11"))


def test_steps_with_no_call_are_given_no_rate(workspace, client):
    silent = [step(f"silent-{n}", started_at=NOON, calls=(), text="Done.") for n in range(20)]
    write_steps(workspace.store, [*silent, *(step(f"s{n}", started_at=NOON) for n in range(20))])
    audit(workspace, 40)
    answered(workspace, *(answer(f"silent-{n}", "error", classes=("missing_call",)) for n in range(5)))
    assert "Misses the target 20.0%" in text_of(client.get("/"))
    for path in ("/?", "/rates?by=model&", "/rates?by=day&"):
        for name in ("tool", "only_tool"):
            page = text_of(client.get(f"{path}{name}=(none)"))
            assert "no rate of their own" in page
            assert not re.search("(?i)misses the target|interval", page)
    assert " Rate " not in text_of(client.get("/taxonomy/class?name=missing_call&tool=(none)"))
    assert rows_of(client.get("/rates.csv?by=model&tool=(none)")) == []
    page = text_of(client.get("/?tool=get_order&model=test-model"))
    assert "Only the steps of model test-model that called get_order." in page
    assert "leaves out the steps that should have called this tool" in page


def test_a_filter_on_the_tool_does_not_define_a_rollouts_measures(workspace, client):
    store(workspace, served("v1", [0, 1], 20, handed_over=2), served("v2", [0, 1], 20, handed_over=5))
    page = text_of(client.get("/rollout?tool=transfer_to_human"))
    assert re.findall(r"Hand-overs to a person (\S+%)", page)[:2] == ["10.0%", "25.0%"]
    assert "ignores the filter on the tool" in page


def test_a_link_to_one_tool_narrows_one_page_and_says_so(shop, client):
    sources = ("/taxonomy", "/taxonomy/class?name=wrong_tool", "/rates")
    narrowing = {link for page in sources for link in links_of(client.get(page)) if re.search(r"tool=get_order", link)}
    assert {link.partition("?")[0] for link in narrowing} == {"/taxonomy", "/taxonomy/class", "/clusters"}
    for link in narrowing:
        response = client.get(link)
        assert "This page shows only the steps that called get_order. Show all tools" in text_of(response)
        sidebar = re.search("<aside.*?</aside>", response.text, re.DOTALL)[0]
        assert "tool" not in "".join(re.findall('href="(.*?)"', sidebar))
    [export] = [
        link for link in links_of(client.get("/taxonomy/class?name=wrong_tool&only_tool=get_order")) if ".csv" in link
    ]
    assert [row["step_id"] for row in rows_of(client.get(export))] == ["mistaken"]


def test_no_page_finds_no_fault_in_steps_that_nothing_has_examined(workspace, client):
    write_steps(workspace.store, [step(f"s{n}", started_at=NOON) for n in range(4)])
    pages = "/ /taxonomy /taxonomy/tools /clusters /fixes /detectors /search?show=faults".split()
    for path in (*pages, "/taxonomy/class?name=wrong_tool", "/taxonomy/pair?called=a&due=b"):
        page = text_of(client.get(path))
        assert "examined yet" in page, path
        assert not re.search("No (faults|clusters|suspects|mix-up|such)|Faults found 0|Clusters 0", page), path
    assert advice_of(client).startswith("Examine 4 steps")
    store(workspace, served("v1", [30], 6))
    page = text_of(client.get("/taxonomy"))
    assert re.search("Not examined yet: 4 of these 10 steps.*No faults found in the 6 examined steps", page)
    assert "examined yet" not in text_of(client.get("/taxonomy?prompt_version=v1"))


def test_a_cluster_has_the_same_names_and_figures_in_the_terminal_and_on_its_page(workspace, client, cli):
    store(workspace, served("v1", [0, 1], 20, flagged=11, cluster="ids", probability=0.5))
    [listed] = json.loads(cli("clusters", "--json").out)
    assert listed["estimated_faults"] == pytest.approx(44 * 0.9) == sum(listed["daily"].values())
    page, terminal = text_of(client.get("/cluster?id=ids")), cli("clusters").out
    for name, figure in ("Estimated faults", 40), ("Estimated conversations", 40), ("Stored conversations", 22):
        assert (f"{name} {figure} " in page, f"{name}: {figure}." in terminal) == (True, True), name


def test_a_rate_from_one_step_heads_no_table(workspace, client, cli):
    steps = [step(f"s{n}", started_at=NOON) for n in range(30)]
    write_steps(workspace.store, [*steps, step("rare", started_at=NOON, calls=(call("rare_tool"),), model="rare")])
    audit(workspace, 31)
    answered(workspace, answer("rare", "error"), answer("s0", "error"))
    for path in ("/", "/rates"):
        assert re.search(r"Steps get_order 3.33% .* rare_tool 100% Too few reviewed", text_of(client.get(path))), path
    assert [row["model"] for row in rows_of(client.get("/rates.csv?by=model"))] == ["test-model", "rare"]
    assert re.search(r"Steps\nget_order.*\nrare_tool", cli("report").out)
    rows = [{"name": str(n), "low": 1.0, "faults": n, "reviewed": 0, "steps": n} for n in (1, 3)]
    assert [row["name"] for row in worst_first(rows)] == ["3", "1"]  # a few faults in as many steps are a problem


def test_every_hit_shows_where_it_matched_and_the_export_has_it_whole(workspace, client):
    long, escaped = "so " * 200, json.dumps({"note": f"{'x' * 400} Zoë’s\n😀 REFUNDED"})
    phrase = "zoë’s 😀 refund"
    tool_message = {"role": "tool", "tool_call_id": "1", "content": escaped}
    steps = {
        "": step("request", f"{long}Zoë’s  😀\nrefund"),
        "Reply: ": step("arguments", calls=(Call("get_order", escaped),)),
        "Result: ": step("result", calls=(Call("get_order", "{}", "1", ToolResult(escaped)),)),
        "Message before it: ": step(
            "seen", conversation_id="c", index=1, messages=[{"role": "user", "content": "Hi"}, tool_message]
        ),
    }
    others = [step("asks", "Hi", conversation_id="c", index=0), step("said", calls=(), text=f"{long}refunded")]
    write_steps(workspace.store, [*others, *steps.values()])
    response = client.get("/search", params={"q": phrase})
    assert response.text.count("<mark>") == response.text.count('href="/conversation?') == 4
    for place in steps:
        assert re.search(f"{place}….{{,30}}Zoë’s 😀 (refund|REFUND)", text_of(response)), place
    rows = {row["step_id"]: row for row in rows_of(client.get("/search.csv?q=refund"))}
    assert (rows["request"]["request"], rows["said"]["reply"]) == (steps[""].messages[0].text, f"{long}refunded")
    assert rows["result"]["results"] == rows["seen"]["last_message"] == escaped
    assert "<mark>refunded</mark>" in client.get("/conversation?id=said&q=refund").text
    assert "Matched by an id" in text_of(client.get("/search?q=conversation-of-said"))


def test_a_large_export_arrives_whole(workspace, client, monkeypatch):
    monkeypatch.setattr("flywheel.dashboard.responses._CHUNK_CHARACTERS", 100)
    write_steps(workspace.store, [step(f"s{n}", f"Zoë {n}") for n in range(5)])
    assert sorted(row["request"] for row in rows_of(client.get("/search.csv"))) == [f"Zoë {n}" for n in range(5)]


def test_the_overview_names_what_a_gate_still_lacks(workspace, client):
    store(workspace, served("v1", [0], 20))
    audit(workspace, 20)
    assert re.search("Make a regression set .* flywheel promote .*Let a judge read", advice_of(client))
    save_set(workspace, "production", [order_case(0)])
    assert "Name your candidates" in advice_of(client)
    workspace = configured(workspace, '[regression.candidates.current]\nmodel = "m"')
    assert "flywheel run" in advice_of(owners_client(workspace))


def test_no_parameter_of_an_address_clashes_with_the_code(shop, client):
    for path in PAGES:
        assert client.get(f"{path}?path=a&self=b&parameters=c&only_tool=d&page=2").status_code < 500, path
