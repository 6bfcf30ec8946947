"""PII goes in through every field and every dialect, and must come out nowhere."""

import gzip
import json
import logging
from dataclasses import replace
from pathlib import Path

from flywheel.core.messages import Call
from flywheel.intake.ingest import drain_spool
from flywheel.privacy.scrubber import Scrubber
from flywheel.records import Label
from flywheel.review.reviewer import open_reviewer
from tests.builders import configured, tool, write_lines
from tests.erasure.places import argilla_text, files_with, tables_with
from tests.fake_model import FakeModel
from tests.intake.traffic import model_span, pairs, receive, stored, tool_span, traces

RECORDINGS = sorted(path for path in (Path(__file__).parents[1] / "data/otel").iterdir() if path.is_dir())

# Each field has a canary of its own, so that finding it in one place does not cover for another.
FIELDS = """system user assistant argument key result nested repr error stack exception metadata metakey user_id
conversation_id row_id description resource broken anthropic responses note correction refused service""".split()
EMAILS = {field: f"canary.{field.replace('_', '')}@birdmail.org" for field in FIELDS}
OTHERS = ["Ottoline", "Vanterpool", "415-867-5309", "4111 1111 1111 1111", "078-05-1120", "Wrenfield", "hunter2swift"]
CANARIES = ["birdmail", "whitfield", *OTHERS]  # the recordings' customer is Dana Whitfield

PROSE = (
    "I'm Ottoline Vanterpool, phone 415-867-5309, card 4111 1111 1111 1111, SSN 078-05-1120. "
    f"I live at 18 Wrenfield Road. My password is hunter2swift and my email is {EMAILS['user']}."
)


def chat_rows():
    def calling(arguments):
        function = {"name": "get_order", "arguments": arguments}
        return {
            "role": "assistant",
            "content": f"Writing to {EMAILS['assistant']}.",
            "tool_calls": [{"function": function}],
        }

    result = {"owner": EMAILS["result"], EMAILS["key"]: 1, "raw": json.dumps({"to": [EMAILS["nested"]]})}
    messages = [
        {"role": "system", "content": f"You serve {EMAILS['system']}."},
        {"role": "user", "content": PROSE},
        calling(json.dumps({"order_id": EMAILS["argument"]})),
        {"role": "tool", "content": json.dumps(result)},
        calling(f'{{"order_id": "{EMAILS["broken"]}'),
        {"role": "tool", "content": repr({"contact": (EMAILS["repr"], None)})},
        {"role": "assistant", "content": "Done."},
    ]
    anthropic = {"type": "tool_use", "id": "t", "name": "get_order", "input": {"order_id": EMAILS["anthropic"]}}
    responses = {
        "type": "function_call",
        "call_id": "c",
        "name": "get_order",
        "arguments": json.dumps({"order_id": EMAILS["responses"]}),
    }
    hello = {"role": "user", "content": "Hello"}
    return [
        {
            "id": EMAILS["row_id"],
            "messages": messages,
            "tools": [tool("get_order", f"Look up an order of {EMAILS['description']}.", order_id="string")],
            "service": EMAILS["service"],
            "metadata": {"agent": EMAILS["metadata"], EMAILS["metakey"]: True},
        },
        {"id": "anthropic", "messages": [hello, {"role": "assistant", "content": [anthropic]}]},
        {"id": "responses", "messages": [hello, responses]},
        {"id": "refused", "messages": [{"role": EMAILS["refused"], "content": PROSE}]},
    ]


def spans():
    details = {"exception.message": EMAILS["exception"], "exception.stacktrace": f"  File x.py\n {EMAILS['stack']}"}
    failed = tool_span("t", f"Error: no account for {EMAILS['error']}", is_error=True)
    failed["events"] = [{"name": "exception", "attributes": pairs(details)}]
    model = model_span("t", PROSE, conversation=EMAILS["conversation_id"], user=EMAILS["user_id"])
    return traces(model, failed, resource={"host.owner": EMAILS["resource"]})


def leaks_after_a_turn_of_the_wheel(workspace, cli, argilla, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    printed = []

    def run(*arguments):
        outcome = cli(*arguments)
        printed.append(outcome.out + outcome.err)
        return outcome

    for folder in RECORDINGS:
        for path in folder.glob("*.otlp.jsonl.gz"):
            for line in gzip.decompress(path.read_bytes()).splitlines():
                receive(workspace, json.loads(line))
    receive(workspace, spans())
    waiting = files_with(workspace.home, *CANARIES)
    drain_spool(workspace, only_idle=False)
    assert run("ingest", write_lines(tmp_path / "rows.jsonl", chat_rows())).code == 2
    steps = stored(workspace)
    assert len(steps) >= 3 * len(RECORDINGS)
    with FakeModel() as model:
        settings = f'[review]\ndouble_share = 0\n[regression.candidates.c]\nmodel = "m"\nbase_url = "{model.url}"'
        workspace = configured(workspace, settings)
        for command in ("label", "review draw --budget 200", "review push"):
            assert run(*command.split()).code == 0
        reviewer = open_reviewer(workspace)
        note = f"The customer meant {EMAILS['note']}."
        correction = (Call("get_order", json.dumps({"order_id": EMAILS["correction"]})),)
        first, *rest = [item for item in steps if item.tools and item.id in {r.step_id for r in reviewer.records()}]
        answers = [Label(step_id=item.id, verdict="ok", source="person", author="ana") for item in rest]
        wrong = Label(
            step_id=first.id, verdict="error", source="person", author="ana", note=note, correction=correction
        )
        reviewer.submit("ana", [wrong, *answers])
        for command in (
            "review pull",
            "promote",
            "run",
            "report",
            "doctor",
            "clusters",
            "review export",
            "export steps",
        ):
            assert run(*command.split()).code == 0
    texts = {
        "Argilla": argilla_text(argilla),
        "output": "".join(printed),
        "log": caplog.text,
        "candidate": json.dumps(model.requests),
    }
    found = {name: [word for word in CANARIES if word.lower() in text.lower()] for name, text in texts.items()}
    found |= {"files": waiting + files_with(workspace.home, *CANARIES), "tables": tables_with(workspace, *CANARIES)}
    return {place: items for place, items in found.items() if items}


def test_no_canary_is_found_anywhere(workspace, cli, argilla, caplog, tmp_path):
    assert leaks_after_a_turn_of_the_wheel(workspace, cli, argilla, caplog, tmp_path) == {}


def test_the_search_finds_them_when_scrubbing_is_broken(workspace, cli, argilla, caplog, tmp_path, monkeypatch):
    scrub = Scrubber.conversations

    def keep_the_text(self, conversations, remembered):
        results = scrub(self, conversations, remembered)
        return [
            replace(
                result, steps=[replace(new, messages=old.messages) for new, old in zip(result.steps, raw, strict=True)]
            )
            for result, raw in zip(results, conversations, strict=True)
        ]

    monkeypatch.setattr(Scrubber, "conversations", keep_the_text)
    leaks = leaks_after_a_turn_of_the_wheel(workspace, cli, argilla, caplog, tmp_path)
    assert set(leaks) == {"Argilla", "output", "candidate", "files", "tables"}
    assert leaks["output"] == CANARIES
