"""Records that a proxy's limit, or the deletion or renaming of a user, would lose or count twice."""

from contextlib import contextmanager

import httpx
import pytest

from flywheel.review import alternatives
from flywheel.review.reviewer import Queue, open_reviewer
from flywheel.review.status import agreement, review_status
from flywheel.review.sync import Pushed, pull, push, refresh
from tests.builders import step, write_steps
from tests.nginx import nginx_before
from tests.review.support import as_user, dataset_id, drawn, respond, said, shown, verdicts


@pytest.fixture
def proxy(argilla, monkeypatch):
    @contextmanager
    def running(limit=None):
        directives = f"client_max_body_size {limit};" if limit else ""
        with nginx_before(httpx.URL(argilla.url).port, directives) as url, monkeypatch.context() as patch:
            patch.setenv("ARGILLA_API_URL", url)
            yield

    return running


def long_step(name, text):
    roles = ("system", "user", "assistant", "user")
    return step(name, messages=[{"role": role, "content": text} for role in roles])


@pytest.mark.parametrize("limit", [None, "400k"])
def test_a_push_past_nginxs_limit_arrives_whole(workspace, argilla, proxy, limit):
    workspace = drawn(workspace, [long_step(f"s{number}", "注文 " * 8000) for number in range(8)])
    with proxy(limit):
        assert push(workspace) == Pushed(sent=8, refreshed=0)
        open_reviewer(workspace).submit("ana", [said("s7", "ok")])
        assert pull(workspace).labels == 1
    assert sum(len(text.encode()) for r in shown(argilla).values() for text in r["fields"].values()) > 2**20


def test_a_record_that_is_too_large_alone_holds_up_no_other_and_gets_advice(workspace, argilla, proxy, cli):
    workspace = drawn(workspace, [step("a"), long_step("huge", "word " * 9000), step("b")])
    with proxy("40k"):
        outcome = cli("review", "push")
        assert cli("review", "pull").code == 0
    assert outcome.code == 2
    assert "of step huge" in outcome.err and "client_max_body_size 2m;" in outcome.err
    assert sorted(shown(argilla)) == ["a", "b"]
    with proxy("2m"):
        assert push(workspace) == Pushed(sent=1, refreshed=0)


def test_old_text_leaves_a_record_whose_new_text_is_too_large(workspace, argilla, proxy, cli):
    workspace = drawn(workspace, [long_step("a", "Marisol"), long_step("b", "Marisol")], suspects={"a"})
    push(workspace)
    write_steps(workspace.store, [long_step("a", "word " * 9000), long_step("b", "short")])
    with proxy("40k"):
        assert refresh(workspace, ["a", "b"]) == 2
        assert "client_max_body_size" in cli("review", "push").err
    assert "Marisol" not in repr(shown(argilla))
    assert push(workspace) == Pushed(sent=0, refreshed=1)
    assert "word word" in shown(argilla)["a"]["fields"]["history"]


def delete_user(api, name):
    [user] = [user for user in api.items("/users") if user["username"] == name]
    api.call("DELETE", f"/users/{user['id']}")


def pending_for(api, workspace, name, queue="review"):
    """The queue as the annotator's page asks for it."""
    scope = {"entity": "response", "property": "status"}
    rules = [{"type": "terms", "scope": each, "values": ["pending"]} for each in (scope, scope | {"entity": "record"})]
    path = f"/me/datasets/{dataset_id(api, queue)}/records/search"
    reply = api.call("POST", path, {"filters": {"and": rules}}, headers=as_user(api, workspace, name))
    return sorted(item["record"]["external_id"] for item in reply["items"])


def test_what_a_deleted_user_answered_is_asked_again_unless_it_was_pulled(workspace, argilla):
    workspace = drawn(workspace, [step("pulled"), step("lost"), step("drafted")], suspects={"lost"})
    push(workspace)
    reviewer, before = open_reviewer(workspace), shown(argilla)
    reviewer.submit("leaver", [said("pulled", "ok")])
    pull(workspace)
    respond(argilla, workspace, before["drafted"], status="draft", verdict="error")
    reviewer.submit("leaver", [said("lost", "ok"), said("drafted", "ok")])
    delete_user(argilla, "leaver")
    assert pending_for(argilla, workspace, "ben") == []

    assert [pull(workspace).reopened for _ in range(2)] == [2, 0]
    assert pending_for(argilla, workspace, "ben") == ["drafted", "lost"]
    after = shown(argilla)
    assert all(after["lost"][part] == before["lost"][part] for part in ("fields", "metadata", "suggestions"))
    assert len(after["drafted"]["responses"]) == 1
    reviewer.submit("ben", [said("lost", "error")])
    pull(workspace)
    assert verdicts(workspace) == {"pulled": "ok", "lost": "error"}


def test_a_deleted_users_second_opinion_and_tie_break_are_asked_again(workspace, argilla):
    workspace = drawn(workspace, [step("pulled"), step("second"), step("tied")], double_share=1)
    push(workspace)
    reviewer = open_reviewer(workspace)
    reviewer.submit("ana", [said(name, "ok") for name in ("pulled", "second", "tied")])
    reviewer.submit("leaver", [said("pulled", "ok"), said("tied", "error")])
    pull(workspace)
    reviewer.submit("leaver", [said("second", "ok")])
    reviewer.submit("leaver", [said("tied", "error")], [Queue.TIE_BREAK])
    delete_user(argilla, "leaver")

    assert pull(workspace).reopened == 2
    assert pending_for(argilla, workspace, "ben", "double-review") == ["second"]
    assert pending_for(argilla, workspace, "ben", "tie-break") == ["tied"]
    assert review_status(workspace)["awaiting_second_review"] == 1


def test_a_rejection_that_was_pulled_outlives_its_authors_account(workspace, argilla):
    write_steps(workspace.store, [step("a")])
    alternatives.ask(workspace, [alternatives.Proposal("a", ())])
    push(workspace)
    [record] = shown(argilla, "alternative").values()
    respond(argilla, workspace, record, verdict="ok")
    respond(argilla, workspace, record, name="leaver", verdict="error")
    pull(workspace)
    delete_user(argilla, "leaver")
    pull(workspace)
    assert [item.accepted for item in alternatives.verdicts(workspace)] == [False]


def test_a_double_review_whose_only_author_is_deleted_still_gets_its_second_opinion(workspace, argilla):
    workspace = drawn(workspace, [step("a")], double_share=1)
    push(workspace)
    reviewer = open_reviewer(workspace)
    reviewer.submit("leaver", [said("a", "ok")])
    pull(workspace)
    delete_user(argilla, "leaver")
    pull(workspace)
    assert pending_for(argilla, workspace, "ben", "double-review") == ["a"]
    assert review_status(workspace)["awaiting_second_review"] == 1
    reviewer.submit("ben", [said("a", "ok")])
    pull(workspace)
    assert review_status(workspace)["awaiting_second_review"] == 0
    assert agreement(workspace).overall.pairs == 1


def test_a_renamed_user_stays_one_voter_and_an_heir_to_the_name_is_another(workspace, argilla):
    workspace = drawn(workspace, [step("a")], double_share=1)
    push(workspace)
    reviewer = open_reviewer(workspace)
    reviewer.submit("maria", [said("a", "ok")])
    pull(workspace)
    [user] = [user for user in argilla.items("/users") if user["username"] == "maria"]
    argilla.call("PATCH", f"/users/{user['id']}", {"username": "maria.silva"})
    assert pull(workspace).labels == 0
    assert list(agreement(workspace).by_annotator) == ["maria"]
    reviewer.submit("maria", [said("a", "error")])
    assert pull(workspace).labels == 1
    assert agreement(workspace).unsettled == 1
