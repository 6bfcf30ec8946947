import pytest

from flywheel.core.sampling import position
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool, ingest_files
from tests.builders import configured, write_lines
from tests.intake.traffic import hex_id, model_span, receive, span, stored, tool_span, traces

INSIDE = [name for name in map("c{}".format, range(40)) if position(name) < 0.25]
OUTSIDE = [name for name in map("c{}".format, range(40)) if position(name) >= 0.25]


def sampling(workspace, *spans):
    """Each stored conversation's probabilities, after these spans."""
    receive(workspace, traces(*spans))
    drain_spool(workspace, only_idle=False)
    names = {workspace.key.pseudonym("conversation", name): name for name in INSIDE + OUTSIDE}
    return {names.get(s.conversation_id): (s.probability, s.conversation_probability) for s in stored(workspace)}


def turn(conversation, **options):
    return model_span(conversation, conversation=conversation, **options)


@pytest.fixture
def quarter(workspace):
    return configured(workspace, "[intake]\nsample_rate = 0.25")


def test_by_default_everything_is_kept(workspace):
    assert sampling(workspace, turn(OUTSIDE[0])) == {OUTSIDE[0]: (1, 1)}


def test_the_hash_keeps_whole_conversations(quarter):
    assert sampling(quarter, *map(turn, INSIDE + OUTSIDE)) == dict.fromkeys(INSIDE, (0.25, 0.25))
    assert intake_status(quarter)["traces_sampled_out"] == len(OUTSIDE)


def test_faults_are_always_kept(quarter):
    failed, invalid, disliked = OUTSIDE[:3]
    spans = [turn(failed), tool_span(failed, is_error=True), turn(invalid, tool="no_such_tool")]
    spans += [turn(disliked, attributes={"flywheel.feedback": -1.0}), turn(INSIDE[0], tool="no_such_tool")]
    assert sampling(quarter, *spans) == dict.fromkeys(OUTSIDE[:3], (1, None)) | {INSIDE[0]: (1, 0.25)}


def test_a_tool_has_its_own_rate(workspace):
    workspace = configured(workspace, "[intake]\nsample_rate = 0.25\ntool_rates = {get_order = 1.0}")
    assert sampling(workspace, turn(OUTSIDE[0])) == {OUTSIDE[0]: (1, None)}


def test_a_late_fault_keeps_its_trace_but_late_feedback_changes_nothing(quarter):
    failed, disliked, kept = OUTSIDE[0], OUTSIDE[1], INSIDE[0]
    assert sampling(quarter, turn(failed), turn(disliked), turn(kept)) == {kept: (0.25, 0.25)}
    feedback = [span(name, "feedback", {"flywheel.feedback": -1.0}, second=30) for name in (disliked, kept)]
    assert sampling(quarter, tool_span(failed, is_error=True), *feedback) == {kept: (0.25, 0.25), failed: (1, None)}
    assert [step.feedback for step in stored(quarter) if step.probability < 1] == [-1]
    assert intake_status(quarter)["traces_sampled_out"] == 2


def test_a_late_conversation_id_is_a_second_draw_that_takes_nothing_back(quarter):
    kept = next(name for name in INSIDE + OUTSIDE if position(hex_id(name, 32)) < 0.25)
    dropped = next(name for name in INSIDE + OUTSIDE if position(hex_id(name, 32)) >= 0.25)
    assert sampling(quarter, model_span(kept), model_span(dropped)) == {None: (0.25, 0.25)}
    roots = span(kept, "root", conversation=OUTSIDE[0]), span(dropped, "root", conversation=INSIDE[0])
    either = 1 - 0.75**2
    assert sampling(quarter, *roots) == {OUTSIDE[0]: (either, None), INSIDE[0]: (either, 0.25)}


def test_nothing_is_sampled_twice(quarter):
    by_sdk = turn(OUTSIDE[0], attributes={"flywheel.sampling.probability": 0.1})
    first = sampling(quarter, by_sdk, turn(INSIDE[0]))
    assert first == {OUTSIDE[0]: (0.1, None), INSIDE[0]: (0.25, 0.25)}
    lowered = configured(quarter, "[intake]\nsample_rate = 0.001")
    assert sampling(lowered, tool_span(OUTSIDE[0]), tool_span(INSIDE[0])) == first


def test_upstream_sampling_is_counted_once(workspace):
    workspace = configured(workspace, "[intake]\nsample_rate = 0.25\nupstream_ratio = 0.1")
    silent, stated = INSIDE[:2]
    found = sampling(workspace, turn(silent), turn(stated, traceState="ot=th:8"))
    assert found == {silent: (pytest.approx(0.025), None), stated: (0.125, None)}


def test_files_are_not_sampled(quarter, tmp_path):
    ingest_files(quarter, [write_lines(tmp_path / "spans.jsonl", [traces(turn(OUTSIDE[0]))])])
    assert [step.probability for step in stored(quarter)] == [1]


def test_a_service_without_the_sdk_is_sampled_and_weighted_apart_from_its_caller(quarter):
    by_sdk = {"flywheel.sampling.probability": 0.1, "flywheel.sampling.conversation_probability": 0.1}
    receive(quarter, traces(turn(INSIDE[0], name="root", attributes=by_sdk), resource={"service.name": "front"}))
    receive(quarter, traces(model_span(INSIDE[0], "Hello?", second=70), resource={"service.name": "back"}))
    drain_spool(quarter, only_idle=False)
    assert {step.service: step.probability for step in stored(quarter)} == {"front": 0.1, "back": 0.25}
