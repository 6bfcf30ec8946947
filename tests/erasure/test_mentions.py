"""Erasure in text that was never scrubbed: the spool and imported cases."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.erasure import stage, subjects
from flywheel.erasure.mentions import Mention
from flywheel.intake.ingest import drain_spool
from flywheel.regression.baseline import set_baseline
from flywheel.regression.importing import import_set
from flywheel.regression.sets import list_versions, load_set
from tests.builders import configured
from tests.erasure.places import files_with
from tests.fake_model import FakeModel, completion
from tests.intake.traffic import hex_id, logs, message_log, model_span, receive, span, stored, tool_span, traces

EMAIL = "marta.lindqvist@example.org"


def imported(workspace, folder, queries, name="mine"):
    cases = [{"id": id, "user_query": query, "expected": []} for id, query in queries.items()]
    (folder / "cases.json").write_text(json.dumps({"tools": [{"name": "get_order"}], "cases": cases}))
    return import_set(workspace, folder / "cases.json", name)


@pytest.mark.parametrize(
    ("user", "value", "is_found"),
    [
        (EMAIL, "Write to Marta.Lindqvist@Example.org.", True),
        (EMAIL, "/find?to=marta.lindqvist%40example.org&x=1", True),
        (EMAIL, r'{"to": "a\nmarta.lindqvist\u0040example.org"}', True),
        (EMAIL, "marta dot lindqvist [at] example dot org", True),
        (EMAIL, {EMAIL: [1.5]}, True),
        (EMAIL, f"邮箱是{EMAIL}谢谢", True),
        (EMAIL, f"anna.{EMAIL} and {EMAIL}.uk", False),
        *[(EMAIL, text, True) for text in (f"I am {EMAIL}.Thanks", f"mail {EMAIL}-thanks", f"{EMAIL}.It is mine")],
        *[(EMAIL, text, True) for text in (f"Contact-{EMAIL}", f"file_{EMAIL}.pdf")],
        (EMAIL, f"anna-{EMAIL}, {EMAIL}-mail.com and {EMAIL}.relay.net", False),
        ("+14158675309", "Call (415) 867-5309.", True),
        ("020 7946 0958", {"phone": "+442079460958"}, True),
        ("+14158675309", "Order 994158675309", False),
        ("mia_li_3668", "I am MIA_LI_3668.", True),
        ("user-1", "user-12 and user-1-b", False),
        ("4711", {"customer_id": 4711}, True),
        ("4711", "It costs 4711 euros.", False),
        ("12345678", "Order 12345678", False),
        ("marta", "My username is marta", True),
        ("Marta", "Marta wrote.", False),
    ],
)
def test_an_id_is_found_however_it_is_written_and_only_whole(user, value, is_found):
    assert Mention(user).is_in(value) is is_found


@given(st.text(), st.text(), st.integers(0, 3))
def test_an_address_is_found_in_json_within_json(before, after, depth):
    text = f"{before}\njosé@example.org\t{after}"
    for _ in range(depth):
        text = json.dumps([text])
    assert Mention("josé@example.org").is_in(text)


def test_what_waits_and_names_someone_only_in_its_text_is_never_stored(workspace):
    said = [model_span("said", f"I am {EMAIL}", conversation="one"), model_span("next turn", conversation="one")]
    receive(workspace, traces(*said, model_span("result"), tool_span("result", json.dumps({"email": EMAIL}))))
    receive(workspace, traces(model_span("logged", conversation="two"), model_span("stays", conversation="three")))
    receive(workspace, logs(message_log("logged", f"Write to {EMAIL}")))

    receipt = stage.erase(workspace, users=[EMAIL])
    assert (receipt.conversations, receipt.spans_in_spool) == (3, 5)
    receive(workspace, traces(*said, model_span("result")))  # an exporter tries again
    drain_spool(workspace, only_idle=False)
    assert [item.trace_id for item in stored(workspace)] == [hex_id("stays", 32)]


def test_a_waiting_trace_that_names_no_conversation_is_erased_by_its_id(workspace):
    receive(workspace, traces(model_span("nameless")))
    assert stage.erase(workspace, conversations=[hex_id("nameless", 32)]).spans_in_spool == 1


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("selector", [{"users": ["ana"]}, {"users": [EMAIL]}, {"conversations": ["chat-ana"]}])
def test_the_others_in_a_batch_jobs_trace_stay(workspace, selector, is_stored):
    spans = [span("batch", "job", {"customers": EMAIL})]
    for user, text in {"ana": f"I am {EMAIL}", "ben": "My lamp?", "eve": "My chair?"}.items():
        parent = spans[0]["spanId"]
        spans.append(model_span("batch", text, name=user, conversation=f"chat-{user}", user=user, parentSpanId=parent))
    receive(workspace, traces(*spans))
    if is_stored:
        drain_spool(workspace, only_idle=False)
    assert stage.erase(workspace, **selector).conversations == 1
    assert subjects.find_in_spool(workspace, Mention(EMAIL).is_in) == set()
    drain_spool(workspace, only_idle=False)
    assert sorted(item.messages[0].text for item in stored(workspace)) == ["My chair?", "My lamp?"]


def test_imported_cases_leave_every_version_run_and_export(workspace, cli, tmp_path):
    queries = {"1": f"I am {EMAIL}.", "2": "Who ordered last?", "3": "Hello", EMAIL: "Thanks"}
    imported(workspace, tmp_path, queries | {"1": f"This is {EMAIL.upper()}."})
    imported(workspace, tmp_path, {"1": "Somebody else's"}, "other")
    imported(workspace, tmp_path, queries)

    def answer(body):
        question = body["messages"][-1]["content"]
        return completion(text=EMAIL if question.startswith("Who") else f"heliotrope {question}" * ("I am" in question))

    with FakeModel(answer) as model:
        workspace = configured(workspace, f'[regression.candidates.m]\nmodel = "m"\nbase_url = "{model.url}"\n')
        assert cli("run", "m", "--set", "mine").code == 0
    set_baseline(workspace, "m")
    cli("set", "export", tmp_path / "ci/cases", "--set", "mine")
    cli("baseline", "export", tmp_path / "ci/baseline.jsonl", "--set", "mine")
    assert len(files_with(tmp_path / "ci", EMAIL)) == 4
    versions = [manifest.version for manifest in list_versions(workspace)]

    assert "Nothing matched" not in cli("erase", "--user", EMAIL).out
    assert files_with(tmp_path, EMAIL, "heliotrope") == ["cases.json"]
    kept = [[case.id for case in load_set(workspace, version).cases] for version in [*versions, tmp_path / "ci/cases"]]
    assert kept == [["2", "3"], ["1"], ["2", "3"], ["2", "3"]]

    again = imported(workspace, tmp_path, {"new": "Good day"} | {f"was {n}": q for n, q in enumerate(queries.values())})
    assert (again.cases, "2 of its cases were erased" in again.warnings[-1]) == (3, True)
    assert files_with(workspace.home, EMAIL) == []


def test_an_imported_case_goes_by_its_own_id_but_not_by_its_number(workspace, tmp_path):
    imported(workspace, tmp_path, {"chat-93": "Hello", "2": "Thanks"})
    assert stage.erase(workspace, conversations=["chat-93", "2"]).cases == 1
    assert [case.id for case in load_set(workspace).cases] == ["2"]


def test_a_longer_address_stays_and_is_reported(workspace, cli, tmp_path):
    imported(workspace, tmp_path, {"hers": f"I am anna-{EMAIL}"})
    assert "longer address" in cli("erase", "--user", EMAIL).err
    assert load_set(workspace).erased == 0


def test_an_address_in_many_cases_is_erased_only_by_force(workspace, cli, tmp_path):
    imported(workspace, tmp_path, {f"c{n}": f"Ask desk@acme.org about {n}" for n in range(subjects.MOST_MENTIONS + 1)})
    assert "--force" in cli("erase", "--user", "desk@acme.org").err
    assert load_set(workspace).erased == 0
