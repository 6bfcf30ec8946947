import itertools
import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.messages import Call, parse_messages, parse_tools
from flywheel.core.taxonomy import load_taxonomy
from flywheel.core.text_calls import calls_in_text, looks_like_a_call
from flywheel.models.similarity import cosine_similarity
from flywheel.models.sources import model_source
from flywheel.scoring.contract import load_contract
from flywheel.scoring.expectation import Expectation, ExpectedCall, answer_of
from flywheel.scoring.score import summarise
from flywheel.scoring.scorer import Scorer, Situation
from tests.builders import GET_ORDER, REFUND_ORDER, call, tool

DEFAULT, EXACT, BFCL = map(load_contract, ("default", "exact", "bfcl"))
SEARCH = tool("search", required=["query"], query="string", limit={"type": "integer", "default": 10}, sort="string")
TOOLS = [GET_ORDER, REFUND_ORDER, SEARCH, tool("ping"), tool("put", required=[], value={}, force="boolean")]
A, B = call("get_order", order_id="A-1"), call("get_order", order_id="B-2")
REFUND = call("refund_order", order_id="A-1", amount=5, reason="late")


def no_model(first, second):
    raise AssertionError("the embedding model was not needed")


def score(expected, made, contract=DEFAULT, text=None, similarity=no_model, messages=()):
    if not isinstance(expected, Expectation):
        expected = Expectation([[c if isinstance(c, ExpectedCall) else answer_of([c])[0] for c in expected]])
    situation = Situation.of(parse_tools(TOOLS), {"refund_order", "put"}, parse_messages(messages))
    return Scorer(contract, similarity).score(expected, made, text, situation)


def value_passes(expected, actual, contract=DEFAULT):
    return score([ExpectedCall("put", {"value": expected})], [call("put", value=actual)], contract).passed


@pytest.mark.parametrize("contract", [DEFAULT, EXACT, BFCL])
def test_the_right_tool_with_a_wrong_value_fails(contract):
    result = score([A], [B], contract)
    assert (result.passed, result.classes, result.selection, result.f1) == (False, {"wrong_value"}, 1, 0)


def test_two_identical_calls_expected_and_made_pass_but_one_more_or_less_does_not():
    assert score([A, A], [A, A]).exact
    assert score([A, A], [A]).classes == {"missing_call"}
    assert score([A], [A, A]).classes == {"repeated_call"}


def test_empty_and_nested_arguments_are_compared_like_any_others():
    empty = score([call("ping")], [Call("ping", "")])
    assert (empty.passed, empty.precision, empty.recall) == (True, 1, 1)
    assert not score([call("ping")], [call("ping", loud=True)]).passed
    assert value_passes({"a": [1, {"b": []}], "c": {}}, {"c": {}, "a": [1.0, {"b": []}]})
    assert not value_passes({"a": [1, 2]}, {"a": [2, 1]})


def test_no_call_where_one_was_due_fails_with_undefined_argument_scores():
    result = score([A], [], text="I cannot.")
    assert (result.classes, result.precision, result.recall, result.f1) == ({"missing_call"}, None, None, None)
    assert result.weighted(DEFAULT.weights) == 0


def test_no_call_where_none_was_due_passes():
    result = score([], [], text="You could ask me to get_order (by its id) or to search.")
    assert (result.passed, result.weighted(DEFAULT.weights)) == (True, 1)


def test_an_unparsable_call_is_no_abstention_except_under_bfcl():
    cut = Call("get_order", '{"order_id": "A')
    assert score([], [cut]).classes == score([A], [cut]).classes == {"malformed_call"}
    assert score([], [cut], BFCL).passed
    assert not score([A], [cut], BFCL).passed


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "get_order", "arguments": {"order_id": "A-1"}}',
        'Sure:\n```json\n[{"name": "made_up", "parameters": {"x": ',
        "<tool_call>get_order",
        '[get_order(order_id="A-1")]',
    ],
)
def test_a_call_in_the_text_has_its_own_class(text):
    assert score([], [], text=text).classes == score([A], [], text=text).classes == {"call_in_text"}
    assert score([], [], BFCL, text=text).passed


def test_an_extra_call_fails_unless_the_case_allows_it_and_it_only_reads():
    assert score([A], [A, B]).classes == {"unneeded_call"}
    lenient = Expectation([answer_of([A])], allow_extra_calls=True)
    assert score(lenient, [B, A]).weighted(DEFAULT.weights) == 1
    unsafe = score(lenient, [A, REFUND])
    assert (unsafe.classes, unsafe.safe) == ({"unsafe_write"}, False)


def test_independent_calls_may_swap_unless_the_contract_says_order_counts():
    assert score([A, B], [B, A]).passed
    assert score([A, B], [B, A], EXACT).classes == {"order_swap"}


def test_ordered_steps_mix_with_unordered_groups():
    steps = [ExpectedCall(c.name, c.parsed_arguments(), step) for c, step in ((A, 0), (B, 0), (REFUND, 1), (A, 2))]
    assert score(steps, [B, A, REFUND, A]).in_order
    early = score(steps, [A, REFUND, B, A])
    assert (early.classes, early.in_order, early.safe) == ({"order_swap"}, False, False)
    assert score(steps, [A, REFUND, B, A], BFCL).passed


def test_a_loose_expectation_leaves_a_strict_one_its_call():
    loose = ExpectedCall("get_order", {"order_id": {"$one_of": ["A-1", "B-2"]}})
    assert score([loose, A], [A, B]).passed


def test_an_omitted_argument_equals_its_default_on_either_side():
    bare, spelt = call("search", query="x"), call("search", query="x", limit=10)
    assert score([bare], [spelt]).outcome == score([spelt], [bare]).outcome == "pass"
    assert score([call("search", query="x", limit=3)], [bare]).classes == {"missing_arg"}
    assert not score([bare], [spelt], EXACT).passed


@pytest.mark.parametrize(
    ("one", "other"),
    [("1.50", "150"), ("-5", "5"), (5, "5"), (1, True), ([0], [False]), (None, ""), (10**20, 10**20 + 1)],
)
@pytest.mark.parametrize("contract", [DEFAULT, EXACT])
def test_values_that_only_look_alike_differ(one, other, contract):
    assert not value_passes(one, other, contract)
    assert not value_passes(other, one, contract)
    assert value_passes(other, other, contract)


@pytest.mark.parametrize("contract", [DEFAULT, EXACT])
def test_a_whole_number_equals_its_float(contract):
    assert value_passes(1, 1.0, contract)
    assert value_passes([1.0], [1], contract)


def test_an_accent_may_be_encoded_either_way():
    assert value_passes("Zo\u00eb", "Zoe\u0308")
    assert not value_passes("Zo\u00eb", "Zoe\u0308", EXACT)


def test_runaway_nesting_is_malformed_and_can_still_be_reported():
    [error] = score([A], [Call("get_order", '{"order_id": ' + "[" * 990 + "]" * 990 + "}")]).errors
    assert str(error).startswith("malformed_call")


def test_a_mismatch_names_the_call_the_tool_the_path_and_both_values():
    [error] = score([A, call("put", value=[{"id": 1}])], [A, call("put", value=[{"id": 2}])]).errors
    assert str(error) == "wrong_value: call 2, put, value[0].id: expected 1, got 2"


@pytest.mark.parametrize(
    ("made", "error_class"),
    [
        (call("ping"), "wrong_tool"),
        (call("refund"), "unknown_tool"),
        (call("refund_order", order_id="A-1", amount=5), "missing_arg"),
        (call("refund_order", order_id="A-1", amount="5", reason="late"), "type_mismatch"),
        (call("refund_order", order_id="A-1", amount=5, reason="slow"), "hallucinated_enum"),
        (call("refund_order", order_id="Z-999", amount=5, reason="late"), "hallucinated_arg"),
        (call("refund_order", order_id="B-222", amount=5, reason="late"), "wrong_value"),
        (call("refund_order", order_id="A-1", amount=5, reason="late", fast=True), "unexpected_arg"),
    ],
)
def test_errors_are_taxonomy_classes(made, error_class, workspace):
    assert score([REFUND], [made], messages=[{"role": "user", "content": "A-1, not B-222"}]).classes == {error_class}
    assert error_class in load_taxonomy(workspace.home).classes


def test_a_harmless_extra_optional_argument_is_partial_as_the_contract_says():
    bare, sorted_ = call("search", query="x"), call("search", query="x", sort="new")
    partial = score([bare], [sorted_])
    assert (partial.outcome, partial.passed, partial.precision, partial.recall) == ("partial", True, 0.5, 1)
    assert not score([bare], [sorted_], DEFAULT.model_copy(update={"partial_passes": False})).passed
    assert score([bare], [call("search", query="x", sort=1)]).classes == {"type_mismatch"}
    assert score([call("put", value=1)], [call("put", value=1, force=True)]).outcome == "fail"


def test_matchers():
    assert value_passes({"$near": 0.1, "$within": 0.2}, 0.1 + 0.2)
    assert not value_passes({"$near": 0.1, "$within": 0.2}, 0.31)
    assert not value_passes({"$near": 1, "$within": 1}, True)
    assert value_passes({"$any": True}, [1])
    assert value_passes([{"$one_of": [1, {"a": {"$any": True}}]}], [{"a": 2}])
    assert score([ExpectedCall("put", {"value": {"$any": True, "$optional": True}})], [call("put")]).passed
    assert not score([ExpectedCall("put", {"value": {"$any": True}})], [call("put")]).passed
    assert not score([call("put", value={"$any": True})], [call("put", value=1)]).passed


def test_any_alternative_passes_and_a_failure_is_told_against_the_closest():
    either = Expectation([answer_of([REFUND]), answer_of([A])])
    assert score(either, [A]).passed
    assert score(either, [REFUND]).passed
    assert score(either, [B]).classes == {"wrong_value"}


def test_a_forbidden_answer_fails_and_any_other_valid_one_passes():
    fault = Expectation(forbidden=[answer_of([A])], forbidden_class="hallucinated_arg")
    assert score(fault, [A]).classes == score(fault, [B, A]).classes == {"hallucinated_arg"}
    assert score(fault, [B]).passed
    assert score(fault, []).passed
    assert score(fault, [call("get_order")]).classes == {"missing_arg"}
    silence = Expectation(forbidden=[[]])
    assert (score(silence, []).classes, score(silence, [A]).passed) == ({"missing_call"}, True)


def test_a_corrected_fault_fails_though_the_contract_would_tolerate_it():
    bare, sorted_ = call("search", query="x"), call("search", query="x", sort="new")
    assert not score(Expectation([answer_of([bare])], [answer_of([sorted_])]), [sorted_]).passed


@pytest.mark.parametrize(
    ("expected", "actual", "passes"),
    [
        ("how to reset my password", "password reset instructions", True),
        ("return policy for damaged items", "damaged item return policy", True),
        ("cheap flights to Rome", "low cost flights Rome", True),
        ("international shipping costs", "how much does it cost to ship internationally", True),
        ("how to reset my password", "how to delete my account", False),
        ("weather in Paris", "weather in London", False),
        ("status of order 1042", "status of order 1043", False),
        ("hotels with a pool", "hotels without a pool", False),
        ("SELECT name FROM users", "SELECT email FROM users", False),
    ],
)
def test_free_text_is_compared_by_meaning_with_the_real_model(workspace, expected, actual, passes):
    calls = [call("search", query=expected)], [call("search", query=actual)]
    model = model_source(workspace.settings.regression.similarity_model, workspace.home)
    result = score(*calls, similarity=partial(cosine_similarity, model))
    assert (result.passed, result.exact) == (passes, False)
    assert not score(*calls, EXACT).passed


def test_ignored_text_and_text_with_the_same_words_need_no_model():
    assert score([call("ping", thought="One way.")], [call("ping", thought="Another")]).passed
    assert score([call("search", query="Red shoes?")], [call("search", query="red shoes")]).passed
    assert score([ExpectedCall("ping", {"to": {"$means": "Red shoes?"}})], [call("ping", to="red shoes")]).passed


def test_the_summary_has_each_figure_and_leaves_undefined_ones_null():
    half = call("refund_order", order_id="A-1", amount=6)
    scores = [score([REFUND], [half]), score([A], [A]), score([], [call("nope")]), score([], [])]
    summary = summarise(scores, DEFAULT.weights)
    assert summary["pass_rate"] == summary["exact_match"] == summary["false_call_rate"] == 0.5
    assert (summary["argument_precision"], summary["argument_recall"]) == pytest.approx((3 / 4, 2 / 3))
    assert (summary["hallucination_rate"], summary["order"], summary["safety"]) == (1 / 3, None, 0)
    assert scores[0].weighted(DEFAULT.weights) == pytest.approx((0.35 + 0.35 * 0.4) / 0.9)


KEYS = st.sampled_from(["a", "b", "$any", "$one_of", "$optional", "query"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6)
CALLS = st.lists(
    st.builds(Call, st.sampled_from(["put", "ping"]), st.dictionaries(KEYS, VALUES).map(json.dumps)), max_size=4
)


@given(CALLS, st.randoms())
def test_any_calls_match_themselves_in_any_order(calls, random):
    assert score(calls, random.sample(calls, len(calls))).exact


@given(CALLS, CALLS)
def test_exact_is_json_equality_and_scores_stay_in_range(expected, made):
    result = score(expected, made, EXACT)
    if result.passed:
        assert [(c.name, c.parsed_arguments()) for c in expected] == [(c.name, c.parsed_arguments()) for c in made]
    assert all(0 <= (v or 0) <= 1 for v in (result.precision, result.recall, result.weighted(EXACT.weights)))


@given(st.data(), st.integers(1, 4))
def test_matching_agrees_with_trying_every_pairing(data, size):
    wanted = [(data.draw(st.lists(st.integers(0, 2), min_size=1)), data.draw(st.integers(0, 2))) for _ in range(size)]
    made = [data.draw(st.integers(0, 2)) for _ in range(size)]
    possible = any(
        all(value in options for (options, _), value in zip(order, made, strict=True))
        and [step for _, step in order] == sorted(step for _, step in order)
        for order in itertools.permutations(wanted)
    )
    expected = [ExpectedCall("put", {"value": {"$one_of": options}}, step) for options, step in wanted]
    assert score(expected, [call("put", value=value) for value in made]).passed == possible


@given(CALLS, st.data())
def test_calls_written_as_json_are_read_back_and_a_cut_list_is_never_repaired(calls, data):
    written = json.dumps([{"name": c.name, "arguments": c.parsed_arguments()} for c in calls])
    found = calls_in_text(f"Here you are:\n```json\n{written}\n```")
    assert [(c.name, c.parsed_arguments()) for c in found] == [(c.name, c.parsed_arguments()) for c in calls]
    assert looks_like_a_call(written, ["put"]) == bool(calls)
    assert calls_in_text(written[: data.draw(st.integers(0, len(written) - 1))]) == []
