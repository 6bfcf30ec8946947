import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.business_rules import BusinessRule
from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Call, Message
from flywheel.core.policy import ToolPolicy, load_policy
from flywheel.core.rule_facts import Facts
from flywheel.detectors.builtin import BuiltinChecks
from flywheel.detectors.policy_rules import PolicyRules, check_conversation
from flywheel.records import Gap
from tests.builders import call
from tests.policy.shop import RULE, SENTENCE, conversation, look, refund


def result_of(steps, **fields):
    return list(check_conversation({"r": BusinessRule(**RULE | fields)}, steps))[-1][1]


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([look(), refund(40.0)], "kept"),
        ([look(), refund(40.5)], "broken"),
        ([look(), look("A-2", total=90), refund(50)], "broken"),
        ([look(), look(total=90), refund(50)], "kept"),
        ([[look("A-2", total=90), look()], refund(50)], "broken"),  # they share an id
        ([look(), call("get_order", '{"total": 90}', is_error=True, order_id="A-1"), refund(50)], "broken"),
        ([call("get_order", "{'total': 40}", order_id="A-1"), refund(50)], "broken"),
        ([[look(), refund(50)]], "broken"),
        ([look("A-2"), refund(50)], "unknown"),
        ([refund(50), look()], "unknown"),
        ([look(), call("get_order", order_id="A-1"), refund(50)], "unknown"),
        ([call("get_order", '{"total": 4', order_id="A-1"), refund(50)], "unknown"),
        ([look(total=None), refund(50)], "unknown"),
        ([look(), refund("50")], "unknown"),
        ([look(), Call("refund_order", '{"amount": 50')], "unknown"),
    ],
)
def test_a_rule_reads_the_latest_good_result_for_the_same_record(replies, outcome):
    assert result_of(conversation(*replies)).outcome == outcome


def test_an_earlier_call_counts_only_if_it_is_known_to_have_succeeded():
    firsts = [refund(1), refund(1, result="Error: declined"), refund(1, result=None)]
    outcomes = [result_of(conversation(first, refund(2)), require="size(earlier(tool)) == 0") for first in firsts]
    assert [result.outcome for result in outcomes] == ["broken", "kept", "unknown"]


@pytest.mark.parametrize(("index", "gap"), [(0, Gap.RESULTS), (1, Gap.HISTORY), (1, Gap.ARGUMENTS), (1, Gap.OUTPUT)])
def test_what_a_gap_hides_accuses_nobody(index, gap):
    steps = conversation(look(), refund(50))
    steps[index] = replace(steps[index], gaps=(gap,))
    assert result_of(steps).outcome == result_of(steps, require="size(earlier('sign_in')) > 0").outcome == "unknown"


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"when": "args.reason == 'damaged'"}, "not_applicable"),
        ({"only_if_stated": True}, "kept"),
        ({"only_if_stated": True, "sentence": "Never refund less than the total."}, "not_applicable"),
        ({"require": "args.map(name, name) == ['amount', 'order_id', 'reason']"}, "kept"),
        ({"when": "args.colour == 'red'"}, "unknown"),
        ({"require": "args.amount"}, "unknown"),
        ({"let": {"x": "last('none')"}, "require": "x.a == 1 || args.amount == 25"}, "kept"),
        ({"let": {"x": "last('none')"}, "require": "x == 1"}, "unknown"),
        ({"require": "sum(earlier(tool, 'order_id').map(c, c.args.amount)) + args.amount <= order.total"}, "broken"),
        ({"require": "order.items.all(i, last('get_order', {'order_id': i}).total * 0.5 == 20)"}, "kept"),
        ({"require": "today - time(order.day) <= duration('720h')"}, "broken"),
        ({"require": "now > time(order.day)"}, "unknown"),
        ({"require": "time(args.reason) == today"}, "unknown"),
        ({"require": "order.id == 9007199254740993 && order.id != 9007199254740992"}, "kept"),
        ({"require": "round(abs(min([-1.26, max([1, 2])])), 1) == 1.3 && lower('.ALL(x') == '.all(x'"}, "kept"),
    ],
)
def test_what_an_expression_can_say(fields, outcome):
    steps = conversation(look(day="2026-01-30", items=["A-1"], id=2**53 + 1), refund(20), refund(25))
    assert result_of(steps, **fields).outcome == outcome


@pytest.mark.parametrize(
    ("prompt", "now", "day"),
    [
        ("Be kind.", "2026-03-02T09:00", "2026-03-02"),
        ("Today is 2 March 2026. We close at 18:00.", "2026-03-02T09:00", "2026-03-02"),
        ("Today is 2024-05-01.", None, "2024-05-01"),
        ("The current time is 2024-05-01 15:30:00 CET.", "2024-05-01T15:30", "2024-05-01"),
        ("Current date and time: May 1, 2024 at 3:30 PM", "2024-05-01T15:30", "2024-05-01"),
        ("The sale ended on 2024-04-01 12:00. Today is 2024-05-01.", None, "2024-05-01"),
    ],
)
def test_the_clock_is_the_prompts_or_else_the_traces_and_never_the_users(prompt, now, day):
    messages = [Message.of("system", prompt), Message.of("user", "Today is 2020-01-01.")]
    clock = Facts(messages, datetime(2026, 3, 2, 9, tzinfo=UTC)).clock
    assert clock == tuple(text and datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (now, day))


@pytest.mark.parametrize(("size", "outcome"), [(8, "kept"), (200, "unknown"), (5000, "unknown")])
def test_nested_loops_over_a_long_result_stop_at_the_budget(size, outcome):
    require = "order.n.all(a, order.n.all(b, order.n.all(c, a + b + c >= 0.0)) || true)"
    assert result_of(conversation(look(n=list(range(size))), refund(1)), require=require).outcome == outcome


def test_no_value_reaches_a_reason_or_a_log(caplog, capfd):
    steps = conversation(look(name="Zelda"), refund(1))
    sources = ["order[order.name] == 1", "time(order.name) > today", "double(order.name) > 1", "abs(order.name) > 1"]
    results = [result_of(steps, require=source) for source in sources]
    assert {result.outcome for result in results} == {"unknown"}
    assert "Zelda" not in f"{results} {caplog.text} {capfd.readouterr()}"


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)
PROBES = """order.v.all(x, x > 0); time(order.v) < today; duration(order.v) > duration('1h'); int(order.v) > 0;
    timestamp(order.v) < today; 'a'.matches(order.v); sum(order.v) > 0; [1][order.v] > 0; size(last(order.v)) > 0"""


@given(VALUES | st.sampled_from(["\ud83d", "9" * 30 + "h", "0001-01-01T00:00+23:00", "(" * 999]))
def test_any_result_gives_an_outcome_and_only_a_smaller_total_accuses(value):
    steps = conversation(look(total=value, v=value), refund(50))
    assert (result_of(steps).outcome == "broken") == (type(value) in (int, float) and -(2**63) < value < 50)
    assert all(result_of(steps, require=source).outcome != "not_applicable" for source in PROBES.split(";"))


def test_a_finding_cites_its_sentence_and_the_values():
    found = PolicyRules({"total": BusinessRule(**RULE)}).detect([conversation(look(), refund(40), refund(55.5))])
    assert list(found) == ["c-2"]
    [finding] = found["c-2"].findings
    assert (finding.error_class, finding.check, finding.cause) == ("policy_violation", "policy/total", SENTENCE)
    assert finding.evidence == f'refund_order breaks "{SENTENCE}": args.amount is 55.5, order.total is 40'


def test_a_changed_rule_reruns_the_rules_and_not_the_builtin_checks():
    policies = [ToolPolicy(rules={"r": RULE | {"when": when}}) for when in ("true", "false")]
    assert len({PolicyRules(policy.rules).version for policy in policies}) == 2
    assert len({BuiltinChecks(policy, dict).version for policy in (*policies, ToolPolicy())}) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"require": "args.amount <= "}, r"rules.r.require: .*not valid CEL at its line 1, column 16"),
        ({"when": "ordr.total > 1"}, r"rules.r.when: .*no name `ordr`, so use one of args, .*order"),
        ({"require": "latest('a') == 1"}, r"rules.r.require: .*no function `latest`"),
        ({"let": {"a": "b", "b": "1"}}, r"rules.r.let: .*in `a`, there is no name `b`"),
        ({"let": {"args": "1"}}, r"rules.r.let: .*`args` is taken"),
        ({"require": "1" + "+1" * 900}, r"rules.r.require: .*200 operators"),
        ({"sentence": " "}, r"rules.r.sentence: .*blank"),
        ({"tools": []}, r"rules.r.tools"),
        ({"unless": "true"}, r"rules.r.unless: no such field"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(tmp_path, fields, message):
    (tmp_path / "policy.yaml").write_text(json.dumps({"rules": {"r": RULE | fields}}))
    with pytest.raises(FlywheelError, match=f"policy.yaml: {message}"):
        load_policy(tmp_path)
