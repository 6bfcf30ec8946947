import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.messages import Call, to_json_list
from flywheel.records import Gap
from flywheel.regression import promote as promotion
from flywheel.regression.erasure import Erased, erase_conversations
from flywheel.regression.health import regression_status
from flywheel.regression.promote import promote
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import SetVersion, load_set, save_set
from flywheel.scoring.expectation import Expectation, ExpectedCall, answer_of
from tests.builders import GET_ORDER, call, configured, step, tool, write_lines
from tests.fake_model import Response
from tests.regression.shop import (
    label,
    order_case,
    order_number,
    order_set,
    order_step,
    right_answer,
    store,
    with_candidates,
)

LONG = "I wrote to you last week about the blue kettle that I bought for my mother and still have heard nothing at all"


def by_step(workspace):
    return {case.provenance.step_id: case for case in load_set(workspace).cases}


def test_each_kind_of_label_makes_its_kind_of_case(workspace):
    clock = datetime(2026, 1, 2, tzinfo=UTC)
    good, fixed, fault, choice = order_step(0, started_at=clock), order_step(1), order_step(2), order_step(3)
    chat, needless, silent = order_step(4, calls=(), text="Hello"), order_step(5), order_step(6, calls=())
    right = (call("get_order", order_id="B-1"),)
    labels = [
        label(good),
        label(fixed, "error", correction=right, classes=("wrong_value",)),
        label(fault, "error", classes=("hallucinated_arg",)),
        label(choice, "error", classes=("wrong_tool",)),
        label(chat),
        label(needless, "error", correction=()),
        label(silent, "error", classes=("missing_call",)),
    ]
    store(workspace, [good, fixed, fault, choice, chat, needless, silent], labels)
    assert promote(workspace).origins == {"confirmed": 2, "corrected": 2, "fault": 3}
    cases = by_step(workspace)
    assert {id: case.expect for id, case in cases.items()} == {
        good.id: Expectation([answer_of(good.calls)]),
        fixed.id: Expectation([answer_of(right)], [answer_of(fixed.calls)], "wrong_value"),
        fault.id: Expectation([], [answer_of(fault.calls)], "hallucinated_arg"),
        choice.id: Expectation([], [[ExpectedCall("get_order")]], "wrong_tool"),
        chat.id: Expectation([[]], said=["Hello"]),
        needless.id: Expectation([[]], [answer_of(needless.calls)]),
        silent.id: Expectation([], [[]], "missing_call"),
    }
    case = cases[good.id]
    assert (case.messages, case.tools, case.clock, case.writes) == (good.messages, good.tools, clock, ("refund_order",))
    assert (case.provenance.labelled_by, case.provenance.model, case.kind) == ("ada", "test-model", "step")


def test_guesses_make_no_case_and_what_is_left_out_is_counted(workspace):
    steps = [order_step(number) for number in range(5)]
    gaps = [order_step(5, gaps=(Gap.HISTORY,)), order_step(6, tools=None), order_step(7, gaps=(Gap.ARGUMENTS,))]
    labels = [
        label(steps[0], source="model"),
        label(steps[1], "error", source="model"),
        label(steps[2], source="rule"),
        label(steps[3], "cannot_tell"),
        label(steps[4], "error", classes=("tool_outage",)),
        *map(label, gaps),
    ]
    store(workspace, steps + gaps, labels)
    done = promote(workspace)
    assert (done.version, done.left_out) == (None, {"gaps prevent replay": 3, "not the model's fault": 1})
    malformed, no_results = order_step(8, calls=(Call("get_order", "{"),)), order_step(9, gaps=(Gap.RESULTS,))
    store(workspace, [malformed, no_results], [label(malformed, "error", source="rule"), label(no_results)])
    assert promote(workspace).origins == {"fault": 1, "confirmed": 1}


def test_a_version_stays_until_a_label_changes(workspace, cli):
    steps = [order_step(0), step("odd", "A cut emoji \ud83d", calls=(call("get_order", order_id="\ud83d"),))]
    store(workspace, steps)
    first, again = promote(workspace), promote(workspace)
    assert (again.version, first.is_new, again.is_new) == (first.version, True, False)
    store(workspace, [order_step(2)], [label(order_step(2)), label(steps[0], "error", correction=())])
    assert "New version" in cli("promote").out
    changes = json.loads(cli("set", "diff", first.version[:6], "--json").out)
    assert (len(changes["added"]), list(changes["changed"].values())) == (1, [["provenance", "expect"]])
    assert [row["current"] for row in json.loads(cli("set", "list", "--json").out)] == [False, True]
    assert len(cli("set", "show", first.version, "--json").out.splitlines()) == 2
    assert regression_status(workspace) == {"set_versions": 2, "runs": 0}


def test_near_duplicates_merge_but_one_yes_is_not_like_another(workspace):
    def yes(id, question):
        return step(id, messages=[{"role": "assistant", "content": question}, {"role": "user", "content": "yes"}])

    steps = [step("a", LONG), step("b", LONG.upper() + " sadly!"), yes("c", "Shall I look it up?"), yes("d", LONG)]
    store(workspace, steps)
    assert promote(workspace).left_out == {"near-duplicate": 1}
    assert {"c", "d"} < by_step(workspace).keys()


def test_a_common_group_is_capped_and_its_cases_keep_their_place(workspace):
    workspace = configured(workspace, '[regression.sets]\ncases_per_group = 3\ncritical = ["refund_*"]')
    refunds = [order_step(number, calls=(call("refund_order", order_id="A"),)) for number in range(50, 55)]
    store(workspace, [*map(order_step, range(8)), order_step(40, calls=()), *refunds])
    first = promote(workspace)
    assert (first.cases, sum(case.critical for case in load_set(workspace).cases)) == (3 + 1 + 5, 5)
    store(workspace, [order_step(number) for number in range(8, 30)])
    assert promote(workspace).version == first.version


def test_the_smoke_subset_is_stable_spread_and_has_every_critical_case():
    def smoke(count):
        rare = [order_case(900, expect=Expectation([[]])), order_case(901, critical=True)]
        return {case.id for case in SetVersion("a", "b", [*map(order_case, range(count)), *rare]).smoke(20)}

    assert len(smoke(200)) == 21
    assert {"case-900", "case-901"} < smoke(200)
    assert len(smoke(210) - smoke(200)) <= 3


def test_coverage_names_thin_tools_and_changed_schemas(workspace, cli):
    store(workspace, [order_step(number) for number in range(5)])
    promote(workspace)
    report = json.loads(cli("set", "coverage", "--json").out)
    assert (report["thin"], report["changed_schemas"]) == (["refund_order"], {})
    store(workspace, [order_step(9, tools=[tool("get_order", order_id="integer"), tool("track")])], [])
    report = json.loads(cli("set", "coverage", "--json").out)
    assert (report["thin"], len(report["changed_schemas"]["get_order"])) == (["refund_order", "track"], 5)
    assert "The schema of get_order has changed" in cli("set", "coverage").out


@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        ("cases/*", "A-", "B-", "does not match its hash"),
        ("tools/*", "Look up", "Find", "does not match its hash"),
        ("set.json", "case-001", "case-009", "does not match its version"),
        ("set.json", '"format": 1', '"format": 2', "Upgrade Flywheel"),
        ("set.json", "}", "", "not valid JSON"),
    ],
)
def test_an_export_survives_a_windows_checkout_but_not_an_edit(workspace, cli, tmp_path, pattern, old, new, message):
    version = order_set(workspace, 2)
    cli("set", "export", tmp_path / "out")
    for path in (tmp_path / "out").rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_set(workspace, tmp_path / "out") == version
    path = next((tmp_path / "out").glob(pattern))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(FlywheelError, match=message):
        load_set(workspace, tmp_path / "out")


def test_an_export_replaces_an_earlier_one_and_nothing_else(workspace, cli, tmp_path):
    for count in (3, 1):
        order_set(workspace, count)
        cli("set", "export", tmp_path / "out")
    assert len(list((tmp_path / "out" / "cases").iterdir())) == 1
    assert "holds other files" in cli("set", "export", tmp_path).err


def test_a_kind_of_case_from_a_later_release_is_carried_and_refused_by_name(workspace, server):
    case = order_case(0, kind="riddle", task={"files": {"a.py": "pass"}}, synthetic=True)
    save_set(workspace, "orders", [case])
    assert load_set(workspace).cases == [case]
    with pytest.raises(FlywheelError, match="kind 'riddle'"):
        run_candidate(with_candidates(workspace, server), "new")


def test_finetuning_data_shares_nothing_with_any_set_now_or_later(workspace, cli, tmp_path):
    workspace = configured(workspace, "[regression.sets]\ntraining_share = 0")
    store(workspace, [order_step(1)])
    promote(workspace)
    sibling = step("sibling", "And my invoice?", conversation_id=order_step(1).conversation_id)
    corrected, right = step("kettle", LONG), (call("get_order", order_id="K-1"),)
    labels = [label(sibling), label(order_step(2)), label(corrected, "error", correction=right)]
    store(workspace, [sibling, order_step(2), corrected], labels)
    assert json.loads(cli("set", "finetuning", tmp_path / "data", "--json").out) == {
        "examples": 1,
        "preference_pairs": 1,
        "left_out": {"its conversation is in a set": 2, "near-duplicate of a case": 1},
        "taken_from_set": 0,
    }
    example, pair = (json.loads((tmp_path / "data" / name).read_text()) for name in ("chat.jsonl", "preferences.jsonl"))
    assert example["messages"] == [*to_json_list(corrected.messages), *pair["preferred_output"]]
    assert "K-1" in str(pair["preferred_output"])
    assert "A-1042" in str(pair["non_preferred_output"])

    store(workspace, [step("twin", LONG + " yet"), step("later", "Thanks", conversation_id=corrected.conversation_id)])
    assert promote(workspace).left_out == {"kept for fine-tuning": 3}
    rows = [
        {"messages": [{"role": "user", "content": t}], "tools": [GET_ORDER], "ground_truth": []} for t in (LONG, "Hi")
    ]
    imported = json.loads(cli("set", "import", write_lines(tmp_path / "rows.jsonl", rows), "--name", "x", "--json").out)
    assert (imported["cases"], imported["left_out"]) == (1, 1)


def test_erasure_reaches_exported_finetuning_data(workspace, cli, tmp_path):
    leaver = step("kettle", LONG, conversation_id="leaver")
    corrected = label(leaver, "error", correction=(call("get_order", order_id="K-1"),))
    store(workspace, [leaver, order_step(1)], [corrected, label(order_step(1))])
    cli("set", "finetuning", tmp_path / "data")
    files = sorted((tmp_path / "data").iterdir())
    assert [path.read_text().count(LONG) for path in files] == [1] * 4
    erase_conversations(workspace, ["leaver"])
    assert [(LONG in path.read_text(), path.read_text().count("\n")) for path in files] == [
        (False, lines) for lines in (1, 0, 0, 1)
    ]


def test_a_share_of_conversations_can_be_kept_for_training(workspace):
    workspace = configured(workspace, "[regression.sets]\ntraining_share = 0.5")
    store(workspace, [order_step(number) for number in range(40)])
    assert 10 < promote(workspace).left_out["kept for fine-tuning"] < 30


def test_an_empty_finetuning_export_gives_advice_that_works_and_costs_the_set_nothing(workspace, cli, tmp_path):
    assert "flywheel review draw" in cli("set", "finetuning", tmp_path / "data").err
    store(workspace, [order_step(number) for number in range(20)])
    first = promote(workspace).version
    assert "Set training_share = 0.5" in cli("set", "finetuning", tmp_path / "data").err
    workspace = configured(workspace, '[regression.sets]\ntraining_share = 0.5\ncritical = ["refund_*"]')
    assert promote(workspace).version == first
    assert "Label more conversations" in cli("set", "finetuning", tmp_path / "data").err
    refunds = [order_step(number, calls=(call("refund_order", order_id="A"),)) for number in range(50, 60)]
    store(workspace, [*refunds, *(step(word, f"My {word}?") for word in LONG.split()[-12:-2])])
    promote(workspace)
    assert sum(case.critical for case in load_set(workspace).cases) == 10
    assert "needs corrected steps" in cli("set", "finetuning", tmp_path / "data").err
    assert (tmp_path / "data" / "chat.jsonl").read_text()


def test_a_case_is_verified_however_its_numbers_are_spelt(workspace):
    arguments = {"small": 1e-7, "large": 1e22, "whole": 2**70}
    saved = save_set(workspace, "orders", [order_case(0, expect=Expectation([[ExpectedCall("f", arguments)]]))])
    assert load_set(workspace) == saved


def test_erasure_reaches_every_version_run_and_baseline_and_leaves_them_comparable(workspace, server, cli):
    def files_with(text):
        return [path for path in workspace.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]

    mine = order_case(777, tools=[GET_ORDER, tool("own_tool", "Only A-777 has this.")])
    versions = [save_set(workspace, "orders", [*map(order_case, range(n)), mine, order_case(900)]) for n in (2, 3)]
    workspace = with_candidates(workspace, server, "concurrency = 1")
    finished = json.loads(cli("run", "--json").out)[1]["id"]
    cli("baseline", "set", "old")
    server.answer = lambda body: Response({}, 401) if order_number(body) == 900 else right_answer(body)
    with pytest.raises(UnavailableError):
        run_candidate(workspace, "new")
    assert len(files_with("A-777")) == 6

    assert erase_conversations(workspace, [mine.conversation_id]) == Erased(cases=1, replies=4)
    assert files_with("A-777") == files_with(mine.conversation_id) == []
    for version in versions:
        left = load_set(workspace, version.version)
        assert (left.version, left.erased, len(left.cases)) == (version.version, 1, len(version.cases) - 1)
    report = json.loads(cli("gate", finished, "--json").out)["gates"][0]
    assert (report["compared"], report["erased"]) == (4, 1)
    assert erase_conversations(workspace, [mine.conversation_id]) == Erased(0, 0)


def test_promotion_reads_only_new_and_chosen_steps_and_gives_what_reading_all_does(workspace, monkeypatch):
    workspace = configured(workspace, "[regression.sets]\ncases_per_group = 2")
    words = "kettle ladder violin saddle anchor pillow".split()
    steps = [step(word, f"{word} " * 9, calls=(call("get_order", order_id=word),)) for word in words]
    store(workspace, steps, list(map(label, steps)))
    promote(workspace)
    spare = [each for each in steps if each.id not in by_step(workspace)]
    read, original = [], promotion.cannot_replay
    monkeypatch.setattr(promotion, "cannot_replay", lambda *given: read.append(given[0].id) or original(*given))
    store(workspace, [replace(spare[0], gaps=(Gap.HISTORY,))], [label(spare[1], "error", classes=("wrong_value",))])
    result = promote(workspace)
    assert set(read) == {spare[0].id, *by_step(workspace)}
    assert result.left_out == {"gaps prevent replay": 1, "its tool and class have enough cases": 2}
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM case_outlines")
    assert promote(workspace) == replace(result, is_new=False)
    promote(configured(workspace, '[regression.sets]\ncases_per_group = 2\ncritical = ["get_*"]'))
    assert len(by_step(workspace)) == 5
