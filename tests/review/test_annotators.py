"""One person is one voter, however their name is spelled."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.annotator_names import person
from flywheel.review.exchange import import_labels
from flywheel.review.reviewer import open_reviewer
from flywheel.review.status import agreement
from flywheel.review.sync import pull, push
from flywheel.store import database
from flywheel.store.answers import authors_by_account, imported_times, set_annotators, set_imported_times
from flywheel.store.labels import append_labels, votes_by_step, withdraw_label
from tests.builders import step
from tests.review.support import drawn, said, shown, verdicts


@pytest.mark.parametrize(
    "names",
    [
        ["ana silva", "Ana  Silva ", "ANA\xa0SILVA", "ana.silva", "Ana_Silva", "ａｎａ-silva", "\u200eana sil\u200bva"],
        ["José", "JOSE\u0301"],
        ["Strauß", "STRAUSS"],
        ["İpek Işık", "ipek ışık", "İPEK IŞIK"],
    ],
)
def test_spellings_of_one_name(names):
    assert len(set(map(person, names))) == 1


def test_other_names_stay_apart():
    names = ["ana", "anna", "an a", "ana2", "aná", "ana@a.example", "ana@b.example", "安娜", "安"]
    assert len(set(map(person, names))) == len(names)


@given(st.text(st.characters(max_codepoint=0x17F)))
def test_case_and_padding_never_make_another_person(name):
    assert person(f" {name.upper()}\u200b") == person(name.lower())


def test_another_spelling_gets_the_same_account(cli, argilla):
    first = json.loads(cli("review", "add-annotator", "inês.melo", "--json").out)
    again = cli("review", "add-annotator", "INE\u0302S MELO ", "--json")
    assert (json.loads(again.out), "That is the annotator inês.melo" in again.err) == (first, True)
    assert sum(person(user["username"]) == "inês melo" for user in argilla.items("/users")) == 1


def test_two_accounts_and_a_file_of_one_person_do_not_agree_with_each_other(workspace, argilla):
    workspace = drawn(workspace, [step("a")])
    push(workspace)
    import_labels(workspace, [{"step_id": "a", "verdict": "ok"}], "DORA")
    open_reviewer(workspace).submit("dora", [said("a", "ok")])
    pull(workspace)
    argilla.call("POST", "/users", {"username": "Dora", "first_name": "D", "password": "made-in-argilla"})
    open_reviewer(workspace).submit("Dora", [said("a", "error")])
    assert len(shown(argilla)["a"]["responses"]) == 2
    pull(workspace)

    report = agreement(workspace)
    assert (list(report.by_annotator), report.overall.pairs, verdicts(workspace)) == (["DORA"], 0, {"a": "error"})


def test_spellings_that_were_stored_apart_become_one_voter(workspace, monkeypatch):
    [number] = [number for number, path in database.MIGRATIONS.items() if "one_spelling" in path.name]
    early, late = (datetime(2026, 3, day, tzinfo=UTC) for day in (1, 2))
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", {n: path for n, path in database.MIGRATIONS.items() if n < number})
        patch.setattr(database, "update_summaries", lambda connection: None)
        with workspace.store.writing() as connection:
            connection.execute("ALTER TABLE labels ADD COLUMN attempt_key VARCHAR")  # which today's writer needs
            append_labels(connection, [said(name, "ok") for name in ("agreed", "changed", "withdrawn")])
            append_labels(connection, [said("agreed", "ok", "Ana"), said("changed", "error", "ＡＮＡ")])
            append_labels(connection, [said("withdrawn", "error", "Ana"), said("other", "ok", "anna")])
            withdraw_label(connection, "withdrawn", "Ana", "vote")
            set_annotators(connection, {"1": "ana", "2": "Ana"})
            set_imported_times(connection, {("changed", "ＡＮＡ"): late, ("changed", "ana"): early})
        with workspace.store.writing() as connection:
            connection.execute("ALTER TABLE labels DROP COLUMN attempt_key")

    with database.Store(workspace.store.path).reading() as connection:
        votes = sorted(votes_by_step(connection))
        assert votes == [[("ana", "error")], [("ana", "ok")], [("ana", "ok")], [("anna", "ok")]]
        assert authors_by_account(connection) == {"1": "ana", "2": "ana"}
        assert imported_times(connection) == {("changed", "ana"): late}
