from dataclasses import replace

import pytest

from flywheel.intake.doctor import diagnose
from flywheel.records import Gap, Usage
from flywheel.spans.assemble import assemble
from flywheel.spans.chat_rows import steps_of_row
from flywheel.spans.producers import UNKNOWN, producer_of
from flywheel.store.gaps import STEPS_EXAMINED
from flywheel.workspace import Workspace
from tests.builders import step, write_steps
from tests.dialects.spans import ASK, PRODUCERS, recording


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    """What the doctor says of each recording, which is stored as a service of its own."""
    workspace = Workspace(tmp_path_factory.mktemp("doctor"))
    names = ["openinference-openai", *ADVICE]
    steps = [replace(one, service=name) for name in names for one in assemble(*recording(name))[0]]
    write_steps(workspace.store, steps)
    return {section.partition(":")[0]: section for section in diagnose(workspace).split(", service ")[1:]}


ADVICE = {
    "otel-openai-v2-nocontent": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only",
    "google-adk": "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    "otel-openai-v2-latest": "tools_file",
    "otel-genai-openai-truncated": "cut at 256 characters",
    "openinference-oldsdk-long": "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "openinference-openai-agents": "using_session",
    "vercel-ai-7": "enrichSpan",
}


@pytest.mark.parametrize("producer", ADVICE)
def test_each_lack_comes_with_the_producers_own_setting(sections, producer):
    assert ADVICE[producer] in sections[producer]


def test_a_limit_is_not_blamed_on_the_content_setting(sections):
    assert "CAPTURE_MESSAGE_CONTENT" not in sections["otel-genai-openai-truncated"]
    assert "Nothing is missing." in sections["openinference-openai"]


def test_a_streamed_agent_is_told_what_brings_its_replies_and_schemas(workspace):
    producer = "openinference.instrumentation.openai_agents"
    write_steps(workspace.store, [step(gaps=(Gap.TOOLS, Gap.OUTPUT), producer=producer)])
    report = diagnose(workspace)
    assert "OpenAIInstrumentor()" in report and "1 of 1 lack the model's reply" in report


def test_every_recorded_producer_has_advice():
    assert all(producer_of(assemble(*recording(name))[0][0].producer) is not UNKNOWN for name in PRODUCERS)


def test_from_an_empty_store_to_a_mended_sender(workspace):
    assert "http://127.0.0.1:4318" in diagnose(workspace)
    sender = {"producer": "odd\x1b[2J", "usage": Usage(1, 1)}
    row = {"id": "r", "messages": [ASK, {"role": "assistant", "content": "Hello."}]}
    write_steps(workspace.store, [step(gaps=(Gap.HISTORY,), **sender), *steps_of_row(row, "here")])
    report = diagnose(workspace)
    assert "1 of 1 lack messages" in report
    assert "Add a tools list to each row." in report
    assert "\x1b" not in report
    write_steps(workspace.store, [step(f"later-{n}", **sender) for n in range(STEPS_EXAMINED)])
    assert "lack messages" not in diagnose(workspace)
