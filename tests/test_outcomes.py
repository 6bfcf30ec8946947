import json

import pytest

from flywheel.core.messages import ToolResult
from flywheel.core.outcomes import has_failed, reports_failure
from flywheel.sdk.shapes import holds_failure

FLAGS = [{"isError": True}, {"success": False}, {"ok": False}, {"status": "ERROR"}, {"errors": ["late"]}]


def verdicts(result):
    """Of ingest, of labelling and episodes, and of the SDK."""
    return reports_failure(result, in_prose=False), has_failed(ToolResult(result)), holds_failure(result)


@pytest.mark.parametrize(
    "result",
    [
        "Error: no such order",
        "error",
        "Error 404: gone",
        "KeyError('x')",
        "shop.LookupError(1)",
        "MCP error -32602: x",
        "Tool call failed",
        "An unexpected error occurred",
        "Error executing tool get_order: timed out",
        "Traceback (most recent call last):\n",
        "<tool_use_error>no</tool_use_error>",
        "[error]",
        '{"error": {"code": 5}}',
        repr({"error": "line 1\nline 2"}),
        *map(json.dumps, FLAGS),
        *map(repr, FLAGS),
    ],
)
def test_failures_are_recognised(result):
    assert verdicts(result) == (True, True, True)


@pytest.mark.parametrize("result", ["Failed to charge the card", "Exception in thread main", "ValueError on line 3"])
def test_a_failure_told_in_prose_counts_and_changes_no_stored_step(result):
    assert verdicts(result) == (False, True, True)


@pytest.mark.parametrize(
    "result",
    [
        "",
        "Error rates fell 3%",
        "Failed deliveries: 0",
        "Failure is not an option",
        "Terror: a novel",
        "The log says Error: disk full",
        '{"error": null, "total": 3}',
        '{"error": 0.02, "mean": 3}',
        '{"errors": 2, "checked": 90}',
        '{"payment": 7, "status": "failed"}',
    ],
)
def test_results_that_only_mention_failure_are_not(result):
    assert verdicts(result) == (False, False, False)


def test_a_failed_row_does_not_fail_its_table():
    assert not reports_failure('[{"error": "one row of a table"}]')
