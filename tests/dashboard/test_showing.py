import html
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.messages import Message
from flywheel.core.text import quote
from flywheel.dashboard import charts
from flywheel.dashboard.svg import Axis
from flywheel.dashboard.transcript import laid_out, marked, marks_of, new_messages
from flywheel.records import Finding
from tests.builders import call, step


def marks_in(text, evidence):
    shown = marked(text, marks_of([Finding("wrong_value", evidence, "check")]))
    return [html.unescape(found) for found in re.findall("<mark>(.*?)</mark>", shown, re.DOTALL)]


@given(st.text(), st.lists(st.text(max_size=3) | st.sampled_from(["<", "&", "amp", "mark"])))
def test_marking_adds_only_marks(text, marks):
    plain = re.sub("</?mark>", "", str(marked(text, marks)))
    assert ("<" in plain, html.unescape(plain)) == (False, text)


@given(st.text(st.characters(max_codepoint=0xFFFF, exclude_characters="…"), max_size=12).filter(str.strip), st.text())
def test_any_evidence_can_be_read(value, noise):
    assert value.strip() in marks_of([Finding("wrong_value", f"it wrote {quote(value)} {noise}"[:100], "check")])


@pytest.mark.parametrize(
    ("text", "evidence", "expected"),
    [
        ("Refund 19, not 190", "amount 90 occurs nowhere earlier; the user wrote 19", ["19"]),
        ("No, that's wrong", "the user's reply was \"that's wrong\"", ["that's wrong"]),
        ("one\ntwo three", "it wrote 'one\\ntwo thr…", ["one\ntwo"]),
        ("another or OTHER", "speed 'other' was not asked for", ["OTHER"]),
    ],
)
def test_evidence_is_marked_where_it_stands_whole(text, evidence, expected):
    assert marks_in(text, evidence) == expected


def test_json_is_indented_only_where_that_hides_nothing():
    padding = "x" * 80
    assert laid_out(f'{{"a": "{padding}"}}').count("\n") == 2
    for text in (f'{{"a": 1, "a": "{padding}"}}', f'{{"a": 1.50, "b": "{padding}"}}', "[" * 5000):
        assert laid_out(text) == text


def test_a_trimmed_history_is_not_shown_again():
    def said(role, content):
        return Message.of(role, content)

    looked_up = {"role": "assistant", "tool_calls": [{"function": {"name": "get_order", "arguments": "{}"}}]}
    earlier = [said("system", "Be brief."), said("user", "Hello"), said("assistant", "Hi"), said("user", "yes")]
    previous = step(messages=earlier, calls=(call("get_order", result="found"),))
    trimmed = [said("system", "Be kind."), earlier[-1], looked_up, said("tool", "found"), said("user", "yes")]
    assert new_messages(step(messages=trimmed), previous) == [said("system", "Be kind."), said("user", "yes")]


@given(st.floats(0, 1e9), st.floats(1e-6, 1e9))
def test_an_axis_spans_its_values_in_a_few_steps(least, span):
    span = max(span, least / 1e6)
    axis = Axis.around(least, least + span)
    assert 2 <= len(axis.ticks) <= 7
    assert -0.01 <= axis.down(least + span) < axis.down(least) <= 100.01


def test_a_line_breaks_where_a_figure_is_undefined_and_shows_its_target():
    series = charts.Series("<rate>", [0.01, 0.02, None, 0.04], [0, 0, None, 0], [0.02, 0.03, None, 1])
    chart = ElementTree.fromstring(charts.line("title", list("abcd"), [series], target=0.01))
    assert len(chart.findall(".//polyline")) == len(chart.findall(".//polygon")) == 2
    assert [dot.get("cy") for dot in chart.findall(".//circle")] == ["87.50%", "75.00%", "50.00%"]  # of 0.08
    assert chart.find(".//line[@class='target']").get("y1") == "87.50%"
    assert chart.findall(".//rect")[2].get("data-tip").endswith("<rate>: unknown")
