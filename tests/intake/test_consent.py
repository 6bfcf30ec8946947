"""A refusal is kept, reaches its own conversation only, and erases only if its sender is known."""

import json
import random
import sqlite3

import pytest

from flywheel.erasure.stage import finish_erasures
from flywheel.intake.chunks import Contents, links_to, seal, unseal
from flywheel.intake.ingest import drain_spool
from tests.builders import configured
from tests.intake.traffic import age, chunks, logs, message_log, model_span, pairs, receive, span, stored, traces

NAMES = ["a", "b", "c"]


def kept(workspace, *requests, is_trusted=True, field="conversation"):
    """Whose steps are stored after these requests, one name for each step."""
    for request in requests:
        receive(workspace, request, is_trusted=is_trusted)
    drain_spool(workspace, only_idle=False)
    finish_erasures(workspace)
    names = {workspace.key.pseudonym(field, name): name for name in NAMES}
    return "".join(sorted(names.get(getattr(step, f"{field}_id"), "?") for step in stored(workspace)))


def refusal(trace, **ids):
    return traces(span(trace, "flywheel.refusal", consent=False, parentSpanId="", **ids))


def in_spool(workspace):
    return repr([unseal(workspace.key, sealed) for _, sealed in chunks(workspace)])


def batch(trace, consent=None, field="conversation"):
    """Only each customer's own span names them, and b's has the answer."""
    spans = [span(trace, "root", {"job": "asked by b: secret"})]
    for number, name in enumerate(NAMES):
        owner = span(trace, name, second=number * 9, consent=consent if name == "b" else None, **{field: name})
        text = "secret" if name == "b" else f"Question {number}?"
        spans += [owner, model_span(trace, text, name=f"chat {name}", second=number * 9, parentSpanId=owner["spanId"])]
    return spans


def rows(tmp_path, *changes):
    messages = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps({"messages": messages} | change) + "\n" for change in changes))
    return path


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_refusal_outlives_the_spool_and_holds_for_every_source(workspace, cli, tmp_path, is_trusted):
    assert kept(workspace, refusal("t", conversation="a"), is_trusted=is_trusted) == ""
    age(workspace, 10**6)
    assert chunks(workspace) == []
    later = traces(model_span("t"), model_span("u", conversation="a", consent=True), model_span("v", conversation="b"))
    (tmp_path / "spans.json").write_text(json.dumps(later))
    assert (
        "Rows dropped for lack of consent: 1" in cli("ingest", tmp_path / "spans.json", rows(tmp_path, {"id": "a"})).err
    )
    assert kept(workspace, later) == "b"


def test_a_refusal_that_still_waits_holds_for_rows(workspace, cli, tmp_path):
    receive(workspace, refusal("t", conversation="a"))
    cli("ingest", rows(tmp_path, {"id": "a"}, {"id": "b"}))
    assert len(stored(workspace)) == 1


@pytest.mark.parametrize("trace", ["1", "later"])
def test_an_anonymous_refusal_withholds_and_erases_only_when_the_owner_says_so(workspace, cli, trace):
    kept(workspace, traces(model_span("1", conversation="a"), model_span("2", conversation="b")))
    refusing = traces(model_span(trace, conversation="a", consent=False))
    assert kept(workspace, refusing, traces(model_span("3", conversation="a")), is_trusted=False) == "ab"
    for command in ("ingest", "status", "doctor"):
        result = cli(command)
        assert "erase --refused` erases them): 1" in result.out + result.err
    assert cli("erase").code == 0 and kept(workspace) == "ab"
    assert cli("erase", "--refused").code == 0 and kept(workspace) == "b"
    assert "--refused" not in cli("status").out


def test_naming_an_erased_user_does_not_erase_somebody_elses_conversation(workspace, cli):
    kept(workspace, traces(model_span("1", conversation="a", user="a")))
    cli("erase", "--user", "b")
    assert kept(workspace, traces(model_span("2", conversation="a", user="b")), is_trusted=False) == "a"
    assert "--refused" in cli("status").out


@pytest.mark.parametrize("value", ["granted", 1.0, 0.0, "denied", 2])
def test_an_answer_that_is_not_understood_withholds_is_reported_and_never_erases(workspace, cli, value):
    kept(workspace, traces(model_span("1", conversation="a")))
    receive(workspace, traces(model_span("2", "secret", conversation="a", consent=value)))
    assert "secret" not in in_spool(workspace)
    for command in ("ingest", "status", "doctor"):
        result = cli(command)
        assert "(send true or false): 1" in result.out + result.err
    cli("erase", "--refused")
    assert kept(workspace, traces(model_span("3", conversation="a"))) == "a"
    assert kept(workspace, traces(model_span("2", "secret", conversation="a", consent=True))) == "aa"


@pytest.mark.parametrize("seed", range(3))
def test_in_a_batch_job_a_refusal_reaches_its_own_conversation(workspace, seed):
    assert kept(workspace, traces(*batch("monday"))) == "abc"
    spans = batch("tuesday", consent=False)
    random.Random(seed).shuffle(spans)
    assert kept(workspace, *([traces(*spans)] if seed == 0 else map(traces, spans))) == "aacc"
    assert kept(workspace, traces(*batch("wednesday"))) == "aaaccc"
    assert "secret" not in in_spool(workspace)


@pytest.mark.parametrize("is_old", [True, False])
@pytest.mark.parametrize("field", ["conversation", "user"])
def test_a_withdrawal_from_a_stored_batch_spares_the_others(workspace, field, is_old):
    assert kept(workspace, traces(*batch("t", field=field)), field=field) == "abc"
    age(workspace, is_old * 10**6)
    assert kept(workspace, refusal("t", **{field: "b"}), field=field) == "ac"
    assert kept(workspace, traces(*batch("t", field=field)), field=field) == "ac"


def test_a_users_refusal_does_not_withhold_the_next_user_of_a_long_batch(workspace):
    kept(workspace, refusal("t", user="b"))
    assert kept(workspace, traces(model_span("t", user="a")), field="user") == "a"


def test_a_refusal_that_names_nobody_erases_nobody_in_a_batch(workspace):
    kept(workspace, traces(*batch("monday")))
    assert kept(workspace, traces(span("tuesday", "root", consent=False), *batch("tuesday")[1:])) == "abc"
    assert kept(workspace, traces(*batch("wednesday"))) == "aabbcc"


def test_one_customers_user_id_is_not_given_to_the_others_in_a_batch(workspace):
    both = model_span("t", name="a", conversation="a", user="a"), model_span("t", "Hi?", conversation="b", second=9)
    assert kept(workspace, traces(*both), field="user") == "?a"


def test_a_log_record_can_refuse(workspace):
    kept(workspace, traces(model_span("t", conversation="a")))
    refusing = message_log("t", "secret") | {"attributes": pairs({"flywheel.consent": False})}
    assert kept(workspace, traces(span("t", "root")), logs(refusing)) == ""


def test_rows_refuse_and_withdraw(workspace, cli, tmp_path):
    cli("ingest", rows(tmp_path, {"id": "a"}, {"id": "b", "consent": True}, {"id": "c"}, {}))
    assert kept(workspace) == "?abc"
    answers = {"id": "a", "consent": "granted"}, {"id": "b", "consent": False, "messages": None}, {"consent": False}
    result = cli("ingest", rows(tmp_path, *answers, {"id": "d"}, {"id": "d", "consent": "False"}))
    assert (result.code, kept(workspace)) == (0, "ac") and "(send true or false): 1" in result.err


def test_under_opt_in_a_row_needs_consent(workspace, cli, tmp_path):
    configured(workspace, '[intake]\nconsent = "opt-in"')
    cli("ingest", rows(tmp_path, {"id": "a"}, {"id": "b", "consent": True}))
    assert kept(workspace) == "b"


def test_a_refusal_in_a_spool_of_format_1_is_kept_and_erases_nothing(workspace, cli):
    kept(workspace, traces(model_span("1", conversation="a")))
    with workspace.open_spool() as spool, spool.transaction():
        spool.add(seal(workspace.key, Contents(), links_to(workspace.key, conversation="a"), False), "waiting")
    old = sqlite3.connect(workspace.home / "spool.sqlite")
    old.executescript("DROP TABLE refusals; DROP INDEX parcels_that_keep_out; PRAGMA user_version = 1")
    old.close()
    assert kept(workspace, traces(model_span("2", conversation="a"))) == "a"
    assert "--refused" in cli("status").out


@pytest.mark.parametrize(("is_marked", "probability"), [(True, 0.1), (False, 1)])
@pytest.mark.parametrize("timing", ["together", "late", "after the spool"])
def test_copies_of_a_span_merge_in_any_order(workspace, is_marked, probability, timing):
    def copies(trace):
        own = model_span(trace, conversation=trace, user="a", attributes={"flywheel.sampling.probability": 0.1})
        return own, model_span(trace, attributes={"flywheel.sampled_by_sdk": is_marked or None})

    for pair in zip(copies("a"), copies("b")[::-1], strict=True):
        receive(workspace, traces(*pair))
        if timing != "together":
            kept(workspace)
            age(workspace, 10**6 * (timing != "late"))
    assert kept(workspace) == "ab" and kept(workspace, field="user") == "aa"
    assert [step.probability for step in stored(workspace)] == [probability] * 2


def test_a_marked_copy_alone_is_counted_and_its_text_is_not_kept(workspace, cli):
    assert kept(workspace, traces(model_span("t", "secret", attributes={"flywheel.sampled_by_sdk": True}))) == ""
    assert "secret" not in in_spool(workspace) and "the SDK had not sent: 1" in cli("doctor").out


def test_the_sdks_copy_of_a_log_record_is_the_same_record(workspace):
    log = message_log("t", "Hello?")
    stamped = log | {"attributes": pairs({"flywheel.conversation.id": "a"})}
    chat = span("t", "chat", {"gen_ai.operation.name": "chat"})
    kept(workspace, traces(chat), logs(log), logs(stamped))
    assert [len(step.messages) for step in stored(workspace)] == [1]


@pytest.mark.parametrize("state", ["waiting", "stored", "expired"])
@pytest.mark.parametrize("trace", ["1", "later"])
def test_a_refusal_never_erases_another_users_steps(workspace, state, trace):
    first = model_span("1", conversation="c", user="a", consent=True)
    receive(workspace, traces(first, model_span("2", conversation="c", user="b")))
    if state != "waiting":
        assert kept(workspace, field="user") == "ab"
        age(workspace, 10**6 * (state == "expired"))
    refusing = span(trace, "flywheel.refusal", conversation="c", user="b", consent=False)
    assert kept(workspace, traces(first, refusing), field="user") == "a"
    later = [model_span(f"yes {user}", conversation="c", user=user, consent=True) for user in ("a", "b", None)]
    assert kept(workspace, traces(*later, model_span("unasked", conversation="c", user="a")), field="user") == "aa"


def test_a_users_refusal_erases_steps_that_name_nobody_in_a_conversation_of_theirs_alone(workspace):
    kept(workspace, traces(model_span("1", conversation="a"), model_span("2", conversation="a", user="a")))
    age(workspace, 10**6)
    assert kept(workspace, refusal("3", conversation="a", user="a")) == ""


def test_doubt_withholds_its_own_turn_and_later_ones_but_not_those_that_wait_before_it(workspace):
    def turns(**answers):
        return [traces(model_span(name, name, conversation="a", consent=answer)) for name, answer in answers.items()]

    kept(workspace, *turns(before=None, doubt="granted", after=None))
    kept(workspace, *turns(between=None, again="granted"))
    kept(workspace, *turns(agreed="true"))
    assert sorted(step.messages[0].text for step in stored(workspace)) == ["agreed", "before"]


OTHER = [{"role": "user", "content": "Something else?"}, {"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize("is_one_file", [True, False])
@pytest.mark.parametrize(
    "other", [{"user_id": "b"}, {"user_id": "b", "messages": None}, {"messages": OTHER}, {"messages": OTHER[:1]}]
)
def test_a_refusing_row_spares_another_conversation_with_its_id(workspace, cli, tmp_path, other, is_one_file):
    first, refusing = {"id": "a", "user_id": "a"}, {"id": "a", "consent": False} | other
    if not is_one_file:
        cli("ingest", rows(tmp_path, first))
    result = cli("ingest", rows(tmp_path, *[first] * is_one_file, refusing))
    assert (result.code, kept(workspace)) == (2, "a") and "another row has this id" in result.err
    result = cli("ingest", rows(tmp_path, first | {"consent": False, "feedback": -1}))
    assert (result.code, kept(workspace)) == (0, "") and "erased for a refusal of consent: 1" in result.err


def test_a_row_is_stored_only_if_every_answer_in_it_is_a_clear_yes(workspace, cli, tmp_path):
    unclear = [{"metadata": {"consent": value}} for value in ("denied", "withdrawn", 0.0, {"training": False})]
    refusing = [{"Consent": False}, {" CONSENT": "no"}, {"metadata": {"Consent": False}}]
    clear = {"id": "a", "metadata": {"consent": "yes"}}, {"id": "b", "metadata": {"consent": None}}
    result = cli("ingest", rows(tmp_path, *(row | {"id": n} for n, row in enumerate(unclear + refusing)), *clear))
    assert kept(workspace) == "ab" and "(send true or false): 5" in result.err and "of consent: 7" in result.err


@pytest.mark.parametrize("names", [{"user_id": "a"}, {"conversation_id": "a"}])
def test_a_withdrawal_with_no_id_is_refused(cli, tmp_path, names):
    result = cli("ingest", rows(tmp_path, {"messages": None, "consent": False} | names))
    assert result.code == 2 and "line 1" in result.err and "erase --user" in result.err
