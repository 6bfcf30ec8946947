import json

import pytest

from flywheel.core.errors import UnavailableError
from flywheel.core.messages import Message
from flywheel.erasure.stage import finish_erasures
from flywheel.intake import drain
from flywheel.intake import scrubbing as storing
from flywheel.intake.chunks import unseal
from flywheel.intake.erasure import erase_from_spool
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.records import Gap
from flywheel.store.erasures import add_kept_out
from tests.builders import GET_ORDER, configured
from tests.intake.traffic import (
    START,
    age,
    bare_model_span,
    bytes_on_disk,
    chunks,
    logs,
    message_log,
    model_span,
    receive,
    span,
    stored,
    tool_span,
    traces,
)


def drained(workspace, *requests):
    for request in requests:
        receive(workspace, request)
    drain_spool(workspace, only_idle=False)
    finish_erasures(workspace)
    return stored(workspace)


@pytest.fixture
def poison(monkeypatch):
    """Makes assembly fail on a span of this name, with an error that quotes trace text."""
    real = drain.assemble

    def assemble(spans, records):
        if any(item.name == "poison" for item in spans):
            raise KeyError("Whitfield")
        return real(spans, records)

    monkeypatch.setattr(drain, "assemble", assemble)
    return lambda: monkeypatch.setattr(drain, "assemble", real)


def test_a_conversation_waits_until_all_of_it_is_idle(workspace):
    receive(workspace, traces(model_span("a1", conversation="a"), model_span("b1", conversation="b")))
    age(workspace, 301)
    receive(workspace, traces(model_span("a2", "And the other one?", conversation="a", second=9)))
    counts = drain_spool(workspace, only_idle=True)
    assert (counts.steps, counts.conversations_waiting) == (1, 1)
    age(workspace, 301)
    assert drain_spool(workspace, only_idle=True).steps == 2
    assert intake_status(workspace)["spans_waiting"] == 0


def test_a_conversation_that_never_rests_is_stored_after_an_hour(workspace):
    receive(workspace, traces(model_span("1", conversation="c")))
    age(workspace, 3601)
    receive(workspace, traces(model_span("2", "And now?", conversation="c", second=9)))
    assert drain_spool(workspace, only_idle=True).steps == 2


def test_resent_spans_and_logs_are_not_doubled_but_repeated_words_stay(workspace):
    requests = traces(bare_model_span("t")), logs(message_log("t", "yes"), message_log("t", "yes"))
    [step] = drained(workspace, *requests, *requests)
    assert drained(workspace, *requests) == [step]
    [(_, sealed)] = chunks(workspace)
    kept = unseal(workspace.key, sealed)
    assert (len(kept.spans), len(kept.logs)) == (1, 2)


def test_late_spans_join_a_trace_that_is_stored(workspace):
    [early] = drained(workspace, traces(model_span("t")))
    [late] = drained(workspace, traces(tool_span("t", is_error=True)), traces(span("t", "root", conversation="c")))
    assert early.calls[0].result is None and late.calls[0].result.is_error
    assert (late.id, late.conversation_id) == (early.id, workspace.key.pseudonym("conversation", "c"))


@pytest.mark.parametrize("order", [1, -1])
def test_logs_join_their_span_whichever_is_late(workspace, order):
    first, second = [traces(bare_model_span("t")), logs(message_log("t", "Where is it?"))][::order]
    drained(workspace, first)
    [step] = drained(workspace, second)
    assert step.messages == [Message.of("user", "Where is it?")]


def test_a_late_and_better_copy_of_a_model_call_takes_its_place(workspace):
    response = {"gen_ai.response.id": "reply-1"}
    outer = span("t", "root", {"gen_ai.operation.name": "chat"} | response)
    [early] = drained(workspace, traces(outer, scope="another"))
    [step] = drained(workspace, traces(model_span("t", attributes=response)))
    assert step.calls and step.id != early.id


def test_what_is_kept_for_late_spans_expires_and_the_steps_stay(workspace):
    drained(workspace, traces(model_span("1", conversation="c")))
    age(workspace, 86_000)
    steps = drained(workspace, traces(model_span("2", "And now?", conversation="c", second=9)))
    [(state, sealed)] = chunks(workspace)
    assert state == "stored" and sealed[:32] in bytes_on_disk(workspace)
    age(workspace, 1000)
    assert chunks(workspace) == [] and sealed[:32] not in bytes_on_disk(workspace)
    assert drained(workspace, traces(tool_span("1"))) == steps


def test_a_late_span_that_waits_holds_off_the_expiry(workspace):
    drained(workspace, traces(model_span("t")))
    receive(workspace, traces(tool_span("t")))
    age(workspace, 100_000)
    assert drained(workspace)[0].calls[0].result.content == "shipped"
    assert chunks(workspace) == []


def test_a_conversation_too_long_for_memory_is_stored_in_parts(workspace, monkeypatch):
    monkeypatch.setattr(drain, "MAX_BYTES", 2500)
    monkeypatch.setattr(drain, "_BATCH_BYTES", 2500)
    monkeypatch.setattr("flywheel.intake.groups.MAX_BYTES", 2500)
    turns = [model_span(f"t{n}", f"Question {n}?", conversation="c", second=n * 9) for n in range(5)]
    assert [step.index for step in drained(workspace, traces(*turns))] == [0, 1, 2, 3, 4]
    assert sum(len(unseal(workspace.key, sealed).spans) for _, sealed in chunks(workspace)) <= 1


def test_a_bad_trace_is_set_aside_alone_and_can_be_retried(workspace, cli, poison):
    bad = model_span("bad", "I am Dana Whitfield", name="poison", conversation="a", second=9)
    receive(workspace, traces(model_span("a1", conversation="a"), bad, model_span("b1", conversation="b")))
    first = cli("ingest")
    assert (first.code, len(stored(workspace)), intake_status(workspace)["traces_set_aside"]) == (2, 2, 1)
    report = cli("doctor").out
    assert "KeyError" in first.err and "KeyError" in report
    assert "Whitfield" not in first.err + report and b"Whitfield" not in bytes_on_disk(workspace)
    assert cli("ingest").code == 0
    poison()
    assert cli("ingest", "--retry").code == 0
    assert (len(stored(workspace)), intake_status(workspace)["traces_set_aside"]) == (3, 0)


def test_a_damaged_parcel_blocks_nothing(workspace, cli):
    receive(workspace, traces(model_span("a"), model_span("b", "Something else?")))
    with workspace.open_spool() as spool, spool.transaction():
        spool.rows("UPDATE bodies SET sealed = substr(sealed, 2) WHERE parcel = 1")
    assert "damaged" in cli("ingest").err
    assert len(stored(workspace)) == 1


def test_a_trace_that_kills_the_worker_goes_last_and_alone(workspace, monkeypatch):
    receive(workspace, traces(model_span("fatal", name="fatal"), model_span("fine", "Something else?")))
    with workspace.open_spool() as spool, spool.transaction():
        spool.add_deaths([1], 5)
    batches, real = [], drain.assemble
    monkeypatch.setattr(drain, "assemble", lambda *work: batches.append([s.name for s in work[0]]) or real(*work))
    drained(workspace)
    assert batches == [["chat"], ["fatal"]]


def test_data_waits_while_scrubbing_is_unavailable(workspace, cli, monkeypatch):
    def unavailable(*_):
        raise UnavailableError("the name model is missing")

    receive(workspace, traces(model_span("t")))
    with monkeypatch.context() as patch:
        patch.setattr(storing, "scrub_and_store", unavailable)
        assert cli("ingest").code == 2
    assert stored(workspace) == [] and [state for state, _ in chunks(workspace)] == ["waiting"]
    assert len(drained(workspace)) == 1


def test_a_tools_file_fills_only_the_steps_that_lack_tools(workspace):
    (workspace.home / "tools.json").write_text(json.dumps({"tools": [{"name": "ping", "inputSchema": {}}]}))
    workspace = configured(workspace, '[intake]\ntools_file = "tools.json"')
    lacking = model_span("a", "Anything?", attributes={"gen_ai.tool.definitions": None})
    steps = drained(workspace, traces(lacking, model_span("b")))
    assert sorted(step.tools[0].name for step in steps) == [GET_ORDER["function"]["name"], "ping"]
    assert not any(Gap.TOOLS in step.gaps for step in steps)


def test_a_refusal_drops_the_whole_conversation_whenever_it_comes(workspace, cli):
    drained(workspace, traces(model_span("1", conversation="c"), model_span("other", "Hello?", conversation="d")))
    receive(workspace, traces(model_span("2", conversation="c", consent=True), tool_span("2", is_error=True)))
    receive(workspace, traces(model_span("3", "Keep none of this", conversation="c", consent=False)))
    assert "none of this" not in repr(unseal(workspace.key, chunks(workspace)[-1][1]))
    drained(workspace)
    [step] = drained(workspace, traces(model_span("4", conversation="c")))
    assert step.conversation_id == workspace.key.pseudonym("conversation", "d")
    assert sum(len(unseal(workspace.key, sealed).spans) for _, sealed in chunks(workspace)) == 1
    assert "lack of consent: 4" in cli("doctor").out


def test_opt_in_keeps_only_conversations_that_said_yes(workspace):
    workspace = configured(workspace, '[intake]\nconsent = "opt-in"')
    yes = traces(model_span("yes")), traces(span("yes", "root", conversation="c", consent=True))
    [step] = drained(workspace, *yes, traces(model_span("silent", "Hello?"), tool_span("silent", is_error=True)))
    assert step.conversation_id == workspace.key.pseudonym("conversation", "c")
    assert (len(chunks(workspace)), intake_status(workspace)["spans_without_consent"]) == (1, 2)
    assert drained(workspace, traces(tool_span("yes")))[0].calls[0].result


def test_erasure_reaches_what_waits_is_set_aside_or_is_kept(workspace, poison):
    kept, aside = model_span("kept", conversation="k", user="dana"), model_span("aside", name="poison", user="dana")
    drained(workspace, traces(kept, aside))
    receive(workspace, logs(message_log("waiting", "only the root names the user")))
    receive(workspace, traces(span("waiting", "root", conversation="w", user="dana")))
    receive(workspace, traces(model_span("next turn", conversation="w"), model_span("named", conversation="n")))
    theirs = [sealed[:32] for _, sealed in chunks(workspace)]
    assert {state for state, _ in chunks(workspace)} == {"stored", "aside", "waiting"}
    receive(workspace, traces(model_span("bystander", "Hello?", user="lee")))
    name = workspace.key.pseudonym

    with workspace.open_spool():  # as a running receiver holds it
        assert all(sealed in bytes_on_disk(workspace) for sealed in theirs)
        erased = erase_from_spool(workspace, [name("user", "dana"), name("conversation", "n")])
        assert not any(sealed in bytes_on_disk(workspace) for sealed in theirs)
    conversations = {name("conversation", raw) for raw in [*"kwn", aside["traceId"]]}
    assert (erased.spans, erased.conversation_ids) == (5, conversations)
    receive(workspace, traces(model_span("waiting")))
    assert drain_spool(workspace, only_idle=False, retry=True).steps == 1


def test_a_newer_spool_is_refused(workspace, cli):
    with workspace.open_spool() as spool:
        spool.rows("PRAGMA user_version = 99")
    assert "Upgrade Flywheel" in cli("ingest").err


@pytest.mark.parametrize("batches", [[[0, 1]], [[0], [1]], [[1], [0]], [[0, 1], [1]]])
def test_a_copy_in_a_trace_of_its_own_is_one_step_and_is_erased_with_it(workspace, batches):
    response = {"gen_ai.response.id": "chatcmpl-Zq81Lk20Xw7b"}
    own = traces(model_span("t", conversation="c", user="dana", attributes=response))
    copy = traces(model_span("copy", attributes=response | {"gen_ai.output.messages": None}), scope="another")
    for batch in batches:
        [step] = drained(workspace, *[(own, copy)[number] for number in batch])
    assert step.calls and step.conversation_id == workspace.key.pseudonym("conversation", "c")
    assert erase_from_spool(workspace, [workspace.key.pseudonym("user", "dana")]).spans == 2


@pytest.mark.parametrize("error", [UnavailableError("the name model is missing"), ValueError()])
def test_a_failed_join_never_costs_the_steps_that_were_stored(workspace, cli, monkeypatch, error):
    def failing(*_):
        raise error

    drained(workspace, traces(model_span("1", conversation="c")))
    receive(workspace, traces(model_span("2", "And now?", conversation="c", second=9)))
    with monkeypatch.context() as patch:
        patch.setattr(storing, "scrub_and_store", failing)
        assert cli("ingest").code == 2
    with workspace.open_spool() as spool, spool.transaction():
        spool.make_room(0)
    assert cli("ingest", "--retry").code == 0
    assert len(stored(workspace)) == 2


RESPONSE = {"gen_ai.response.id": "chatcmpl-Zq81Lk20Xw7b"}
POOR = RESPONSE | {"gen_ai.output.messages": None}


@pytest.mark.parametrize("order", [1, -1])
def test_the_better_copy_stays_when_the_first_has_left_the_spool(workspace, order):
    workspace = configured(workspace, "[intake]\nlate_seconds = 0")
    own = traces(model_span("t", conversation="c", user="dana", attributes=RESPONSE))
    for request in [own, traces(model_span("copy", attributes=POOR), scope="another")][::order]:
        [step] = drained(workspace, request)
    assert step.calls and step.user_id == workspace.key.pseudonym("user", "dana")


@pytest.mark.parametrize("order", [1, -1])
def test_copies_that_end_on_either_side_of_a_period_are_one_step(workspace, order):
    own = model_span("t", conversation="c", attributes=RESPONSE, endTimeUnixNano=str(START + 10**10 + 10**6))
    copy = model_span("copy", attributes=POOR, endTimeUnixNano=str(START + 10**10 - 10**6))
    for request in [traces(own), traces(copy, scope="another")][::order]:
        [step] = drained(workspace, request)
    assert step.calls


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("on_the_root", [True, False])
def test_a_refusal_reaches_a_copy_that_names_nobody(workspace, together, order, on_the_root):
    own = [traces(model_span("t", conversation="c", attributes=RESPONSE, consent=None if on_the_root else False))]
    own += [traces(span("t", "root", consent=False))] if on_the_root else []
    first, second = [own, [traces(model_span("copy", attributes=RESPONSE), scope="another")]][::order]
    for batch in [first + second] if together else [first, second]:
        steps = drained(workspace, *batch)
    assert steps == [] and not any(unseal(workspace.key, sealed).spans for _, sealed in chunks(workspace))


def test_a_refusal_finds_an_old_trace_that_has_no_conversation_id(workspace, cli):
    drained(workspace, traces(model_span("t")))
    age(workspace, 100_000)
    receive(workspace, traces(span("t", "root", consent=False)))
    assert cli("ingest").code == 0 and stored(workspace) == []


@pytest.mark.parametrize(("root_consents", "kept"), [(None, ["yes"]), (True, ["yes", "silent"])])
def test_under_opt_in_one_conversation_does_not_consent_for_another(workspace, root_consents, kept):
    workspace = configured(workspace, '[intake]\nconsent = "opt-in"')
    yes = model_span("batch", name="one", conversation="yes", consent=True)
    silent = model_span("batch", "Hello?", name="two", conversation="silent", second=9)
    steps = drained(workspace, traces(span("batch", "root", consent=root_consents), yes, silent))
    assert {step.conversation_id for step in steps} == {workspace.key.pseudonym("conversation", raw) for raw in kept}
    assert intake_status(workspace)["spans_without_consent"] == 2 - len(kept)


def test_failed_calls_and_feedback_that_find_no_step_are_counted_once(workspace, cli):
    failed = model_span("t", conversation="down", attributes={"gen_ai.output.messages": None}, status={"code": 2})
    drained(workspace, traces(model_span("1", conversation="old")))
    age(workspace, 100_000)
    request = traces(failed, span("2", "feedback", {"flywheel.feedback": -1.0}, conversation="old"))
    drained(workspace, request)
    drained(workspace, request)
    status = intake_status(workspace)
    assert (status["failed_calls_without_step"], status["feedback_without_step"]) == (1, 1)
    assert "Failed model calls" in cli("doctor").out


@pytest.mark.parametrize(
    "late",
    [
        [span("t", "root", {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": "error"})],
        [span("t", "root", {"traceloop.span.kind": "tool"})],
        [span("t", name, {"gen_ai.operation.name": "chat"}) for name in ("one", "two")],
    ],
    ids=["failed", "a tool", "a wrapper"],
)
def test_a_late_span_cannot_argue_a_stored_step_away(workspace, late):
    [step] = drained(workspace, traces(model_span("t", name="root")))
    receive(workspace, traces(*late), is_trusted=False)
    assert (step.id, step.messages, step.calls) in [(one.id, one.messages, one.calls) for one in drained(workspace)]


def test_a_step_stays_if_its_merged_copy_is_not_stored(workspace):
    [step] = drained(workspace, traces(model_span("t", name="root")))
    with workspace.store.writing() as connection:
        add_kept_out(connection, {workspace.key.pseudonym("user", "erased")})
    receive(workspace, traces(model_span("t", user="erased")), is_trusted=False)
    assert drained(workspace) == [step]
