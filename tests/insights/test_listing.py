import json

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.insights import listing
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.store import search as store_search
from flywheel.store.contents import encode
from flywheel.store.steps import conversation_batches, read_steps
from tests.builders import call, step, write_steps

VISIBLE = st.characters(exclude_categories="CZ")


def found(view, text):
    return [row.step_id for row in listing.steps(view, text=text).rows]


def test_paging_shows_each_step_once_while_new_ones_arrive(workspace):
    write_steps(workspace.store, [step(f"old-{number}") for number in range(7)])  # all at one time
    insights, shown, cursor = Insights(workspace), [], None
    for number in range(3):
        page = listing.steps(insights.view(), cursor=cursor, limit=3)
        shown, cursor = shown + [row.step_id for row in page.rows], page.cursor
        write_steps(workspace.store, [step(f"new-{number}")])
    assert (shown, cursor) == ([f"old-{number}" for number in reversed(range(7))], None)
    for mistake in {"cursor": "1; DROP"}, {"text": "x" * 201}:
        with pytest.raises(FlywheelError):
            listing.steps(insights.view(), **mistake)


def test_a_search_reads_text_and_not_the_form_that_it_is_stored_in(workspace):
    steps = [
        step("asks", 'Is "50%" off\nin MÜNCHEN?', source_id="row-7"),
        step("calls", calls=(call("get_order", result="Error: timed out", city="München"),)),
        step("says", calls=(), text="The user's order is late."),
    ]
    write_steps(workspace.store, steps)
    view = Insights(workspace).view()
    assert found(view, "münchen") == ["calls", "asks"]
    assert found(view, ' "50%" OFF in ') == found(view, "row-7") == found(view, "conversation-of-asks") == ["asks"]
    assert found(view, "error") == found(view, '"city": "m') == ["calls"]
    assert found(view, "user") == ["says"]
    assert not any(found(view, text) for text in ("content", "null", "false", ".*", "5_%", "'; --", "\0"))


@given(st.text(), st.text(VISIBLE, min_size=1), st.text(), st.booleans())
def test_any_part_of_an_argument_is_found(before, part, after, is_ascii):
    arguments = json.dumps({"note": before + part + after}, ensure_ascii=is_ascii)
    body = encode({"text": None, "calls": [{"id": "", "name": "f", "arguments": arguments, "result": None}]}).decode()
    duckdb.execute("CREATE OR REPLACE TEMP TABLE contents AS SELECT 1 AS id, ? AS body", [body])
    assert len(store_search.search(duckdb.default_connection(), part, np.array([[1]]), 1)[0]) == 1


def test_a_row_shows_what_the_user_last_asked(simulated):
    rows = listing.steps(Insights(simulated).view(), limit=200).rows
    with simulated.store.reading() as connection:
        steps = read_steps(connection, [row.step_id for row in rows])
    for row in rows:
        assert row.request == [item for item in steps[row.step_id].messages if item.role == "user"][-1].text


def test_a_search_that_stops_says_where_and_goes_on_from_there(simulated, monkeypatch):
    monkeypatch.setattr(store_search, "REACHES", [(100, 1), (400, 2)])
    view = Insights(simulated).view(Filters(service="billing"))
    page = listing.steps(view, text="nowhere to be found")
    assert (page.rows, page.total) == ([], None)
    assert page.cursor
    assert view.span.since < page.searched_back_to < view.span.until

    steps = [one for batch in conversation_batches(simulated.store) for steps in batch for one in steps]
    expected = [one.id for one in steps if one.service == "billing" and one.messages[-1].text == "Yes, please."]
    rows = list(listing.all_steps(view, text="yes, please"))
    assert sorted(row.step_id for row in rows) == sorted(expected)
    assert [row.time for row in rows] == sorted((row.time for row in rows), reverse=True)


def test_a_row_has_whole_every_text_that_a_search_reads(workspace):
    long = "word " * 200
    looked_up = [{"role": "user", "content": long}, {"role": "tool", "name": "get_order", "content": f"{long}seen"}]
    calls = (call("get_order", result=f"{long}returned"),)
    first = step("first", long, conversation_id="c", index=0)
    second = step("second", conversation_id="c", index=1, messages=looked_up, text=f"{long}said", calls=calls)
    write_steps(workspace.store, [first, second])
    second, first = listing.steps(Insights(workspace).view()).rows
    assert (first.request, first.last_message, second.request) == (long, "", long)
    assert (second.last_message, second.results) == (f"get_order: {long}seen", f"{long}returned")
    assert second.reply == f"{long}said get_order({{}})"
