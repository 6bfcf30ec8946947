from collections import defaultdict

import pytest

from flywheel.detectors.builtin import BuiltinChecks
from flywheel.detectors.detector import Detection, Detector
from flywheel.detectors.user_rules import UserRule
from flywheel.labelling import caches, detection, stage
from flywheel.labelling.stage import label_steps
from flywheel.records import Finding
from flywheel.store.database import column
from tests.labelling.test_stage import labelled, look_ups

RULE = "def check(step):\n    yield 'wrong_tool', {!r}\n"


@pytest.fixture
def runs(monkeypatch):
    """Gives the conversations that each detector has read since it was last asked."""
    seen = defaultdict(list)
    for kind in BuiltinChecks, UserRule, Answers:

        def detect(self, conversations, original=kind.detect):
            seen[self.name] += [steps[0].conversation_id for steps in conversations]
            return original(self, conversations)

        monkeypatch.setattr(kind, "detect", detect)
    return lambda: {name: seen.pop(name) for name in list(seen)}


class Answers(Detector):
    name, version = "answers", "1"

    def __init__(self):
        self.by_conversation = {}

    @property
    def input_versions(self):
        return self.by_conversation

    def detect(self, conversations):
        return {
            steps[0].id: Detection([Finding("wrong_value", answer, self.name)])
            for steps in conversations
            if (answer := self.by_conversation.get(steps[0].conversation_id))
        }


def stored(workspace, query):
    with workspace.store.reading() as connection:
        return column(connection, query)


def test_only_the_detector_that_changed_runs_again(workspace, runs):
    rules = workspace.home / "rules"
    rules.mkdir()
    (rules / "a.py").write_text(RULE.format("first"))
    (rules / "b.py").write_text(RULE.format("other"))
    labelled(workspace, look_ups("c", 1))
    assert runs() == {"builtin": ["c0"], "rules/a.py": ["c0"], "rules/b.py": ["c0"]}
    (rules / "a.py").write_text(RULE.format("second"))
    assert [finding.evidence for finding in labelled(workspace)["c0-0"].findings] == ["second", "other"]
    assert runs() == {"rules/a.py": ["c0"]}
    (workspace.home / "policy.yaml").write_text("tools:\n  get_order:\n    writes: false")
    (rules / "b.py").unlink()
    assert [finding.evidence for finding in labelled(workspace)["c0-0"].findings] == ["second"]
    assert runs() == {"builtin": ["c0"]}
    assert sorted(stored(workspace, "SELECT detector FROM detections")) == ["builtin", "judge", "rules/a.py"]
    labelled(workspace, look_ups("d", 1))
    assert runs() == {"builtin": ["d0"], "rules/a.py": ["d0"]}


def test_cached_results_score_as_fresh_ones_do(workspace, runs, monkeypatch):
    query = "SELECT e FROM (SELECT * EXCLUDE recipe FROM examinations ORDER BY step_id) e"
    labelled(workspace, look_ups("good", 2), look_ups("slip", 2, slip=1, result="Error: 注文 not found"))
    fresh = stored(workspace, query)
    runs()
    monkeypatch.setattr(detection, "SCORING_VERSION", 0)
    assert label_steps(workspace).labelled == 4
    assert (stored(workspace, query), runs()) == (fresh, {})


def test_an_answer_between_runs_reruns_its_detector_on_its_conversation(workspace, runs, monkeypatch):
    answers = Answers()
    monkeypatch.setattr(stage, "detectors_of", lambda *given: [*detection.detectors_of(*given), answers])
    labelled(workspace, look_ups("c", 2))
    runs()
    for given in {"c1": "too much"}, {"c1": "too late"}, {}:
        answers.by_conversation = given
        assert [finding.evidence for finding in labelled(workspace)["c1-0"].findings] == list(given.values())
        assert runs() == {"answers": ["c1"]}
        assert label_steps(workspace).labelled == 0


def test_a_new_format_of_the_embedder_replaces_the_vectors(workspace, runs, monkeypatch):
    labelled(workspace, look_ups("c", 1))
    before = stored(workspace, "SELECT model FROM embeddings")
    runs()
    monkeypatch.setattr(caches, "FORMAT_VERSION", 0)
    label_steps(workspace)
    assert runs() == {"builtin": ["c0"]}
    assert stored(workspace, "SELECT model FROM embeddings") == [f"{workspace.embedding_model.key}-v0"] * len(before)


def test_nothing_is_cached_of_a_conversation_that_is_erased_meanwhile(workspace, monkeypatch):
    def erase_then_merge(*given, merge=detection.merge):
        with workspace.store.writing() as connection:
            connection.execute("DELETE FROM steps WHERE conversation_id = 'c0'")
        return merge(*given)

    monkeypatch.setattr(detection, "merge", erase_then_merge)
    monkeypatch.setattr(stage.detections, "delete_unused", lambda *_: None)
    labelled(workspace, look_ups("c", 2))
    assert stored(workspace, "SELECT DISTINCT conversation_id FROM detections") == ["c1"]
