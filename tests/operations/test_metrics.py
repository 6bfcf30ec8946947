import re

import pytest

from flywheel.dashboard.metrics import Metrics
from flywheel.insights.live import Insights
from flywheel.review.report import build_report
from flywheel.status.flow_runs import recording
from tests.builders import call, step
from tests.docs.pages import ROOT
from tests.intake.traffic import age, model_span, receive, traces
from tests.operations.scraping import samples
from tests.regression.shop import label, store


def rendered(workspace):
    return Metrics(workspace, Insights(workspace)).render().decode()


def test_an_empty_workspace_has_no_rate_and_the_page_lists_every_metric(workspace):
    text = rendered(workspace)
    found = samples(text)
    assert (found["steps"], found["error_rate_verdict insufficient_evidence"]) == (0, 1)
    assert "error_rate" not in found
    page = (ROOT / "docs" / "operating.md").read_text()
    assert set(re.findall(r"# TYPE (\w+)", text)) == set(re.findall(r"\bflywheel_\w+", page))


def test_the_figures_are_the_workspaces_and_name_nothing_from_a_trace(workspace):
    fields = {"model": "canary", "service": "canary", "calls": (call("canary"),)}
    steps = [step(f"step-{number}", "canary", **fields) for number in range(4)]
    store(workspace, steps, [label(steps[0], "error", classes=("wrong_tool",)), *map(label, steps[1:])])
    receive(workspace, traces(model_span("waiting", "canary")))
    age(workspace, 100)
    with workspace.open_spool() as spool, spool.transaction():
        spool.note_sdk_counts({("sender", "dropped_memory_full"): 7, ("sender", "canary"): 1})
    with recording(workspace, "label"):
        pass
    with pytest.raises(ValueError, match="canary"), recording(workspace, "label"):
        raise ValueError("canary")

    text, rate = rendered(workspace), build_report(workspace)["error_rate"]
    found = samples(text)
    assert "canary" not in text
    assert (found["steps"], found["steps_reviewed"], found["spool_waiting_spans"]) == (4, 4, 1)
    assert [found[f"error_rate{end}"] for end in ("", "_low", "_high")] == [0.25, rate["low"], rate["high"]]
    assert found["spool_oldest_age_seconds"] >= 100
    assert found["dropped_total sdk_dropped_memory_full"] == 7
    assert found["flow_last_run_failed label"] == 1
    assert 0 < found["flow_last_success_timestamp_seconds label"] <= found["flow_last_run_timestamp_seconds label"]


def test_a_damaged_store_takes_only_its_own_figures_with_it(workspace):
    workspace.store.path.write_bytes(b"damaged")
    found = samples(rendered(workspace))
    assert (found["source_up store"], found["source_up spool"], found["spool_waiting_spans"]) == (0, 1, 0)
