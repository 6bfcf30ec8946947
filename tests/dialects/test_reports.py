"""Each shape from a public bug report gives its right result."""

import json
from pathlib import Path

import pytest

from flywheel.core.files import json_records
from flywheel.core.policy import ToolPolicy
from flywheel.detectors.builtin import RULES
from flywheel.detectors.checks import prior_weight
from flywheel.detectors.context import step_contexts
from flywheel.spans.assemble import assemble
from flywheel.spans.chat_rows import steps_of_row
from flywheel.spans.otlp_json import is_otlp, spans_from_json
from tests.labelling.dialogues import findings

REPORTS = Path(__file__).parent.parent / "data" / "reports"


def read(name):
    (path,) = REPORTS.glob(f"{name}*")
    ((_, record),) = json_records(path)
    return assemble(spans_from_json(record))[0] if is_otlp(record) else steps_of_row(record, name)


def accusations(steps):
    """Each step's checks that would flag it alone, with their classes."""
    return [
        {check: finding.error_class for check, finding in found.items() if prior_weight(check) >= 2}
        for found in findings(steps)
    ]


def names(step):
    return [call.name for call in step.calls]


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("pydantic-ai-native-tool", [[]]),
        ("semconv-server-tool", [[]]),
        ("openai-tool-search", [["tool_search"], ["track_parcel"]]),
        ("openai-namespaces", [["parcels.lookup"]]),
        ("openai-shell-call", [["shell"]]),
        ("semconv-compaction", [["refund_order"]]),
        ("strands-714-822", [["track_parcel"], []]),
        ("jsonschema-1234", [["refund_order"]]),
        ("pydantic-4530", [["refund_order"], []]),
    ],
)
def test_a_sound_step_is_whole_and_unaccused(name, calls):
    steps = read(name)
    assert list(map(names, steps)) == calls
    assert not any(accusations(steps))
    assert not any(step.gaps for step in steps)
    assert not any(call.result and call.result.is_error for step in steps for call in step.calls)


@pytest.mark.parametrize(
    ("name", "check", "error_class"),
    [
        ("gemini-malformed", "provider_rejected", "malformed_call"),
        ("groq-tool-use-failed", "provider_rejected", "malformed_call"),
        ("vllm-48931", "call_in_text", "call_in_text"),
        ("vllm-46924", "schema", "type_mismatch"),
        ("adk-3281", "schema", "type_mismatch"),
        ("openinference-spec", "schema", "missing_arg"),
    ],
)
def test_a_fault_is_found_on_its_own_step(name, check, error_class):
    steps = read(name)
    first = next(step_contexts(steps, ToolPolicy()))
    assert (check, error_class) in {(found.check, found.error_class) for rule in RULES for found in rule(first)}
    assert not any(accusations(steps)[1:])
    assert not any(step.gaps or "provider_errors" in step.metadata for step in steps)


def test_reasoning_tokens_count_as_output():
    assert read("deepeval-2943")[0].usage.output_tokens == 403


def test_a_call_in_text_is_no_abstention(cli):
    rows = json.loads(cli("score", REPORTS / "score-failures.jsonl", "--json").out)["rows"]
    classes = {row["id"]: [error["class"] for error in row["errors"]] for row in rows}
    in_text = ("dsml", "pythonic", "deepseek-v3", "harmony", "react")
    assert classes == {name: ["call_in_text"] for name in in_text} | {"multipleof": []}
