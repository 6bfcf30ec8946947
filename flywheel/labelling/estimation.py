"""The second half of the stage: from scores and people's answers to pre-labels and clusters."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
from scipy.special import expit

from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.checks import CERTAIN, CONSENSUS
from flywheel.detectors.model import Floats
from flywheel.labelling.acceptance import Audit, accepted_threshold
from flywheel.labelling.adaptation import Evidence, base_logit, guarded_refit
from flywheel.labelling.clustering import consensus_of
from flywheel.labelling.judge_weight import WeightedJudge
from flywheel.labelling.membership import cluster_steps
from flywheel.records import Finding, Label
from flywheel.store import prelabels
from flywheel.store.audits import Opinion, newest_opinions
from flywheel.store.draws import audited_among
from flywheel.store.labels import current_labels
from flywheel.store.prelabels import StepEstimate
from flywheel.workspace import Workspace

_MAX_REVIEWED = 5000  # the newest, for a refit
_CHUNK = 5000
_MAX_P_ERROR = 0.999  # only a certain check gives 1


@dataclass(frozen=True)
class Estimates:
    steps: list[StepEstimate]
    clusters: int
    new_clusters: int
    model_labels: list[Label]
    base_rate: float
    is_refitted: bool
    accepted_above: float | None
    judge_weights: dict[str, float]


def estimate(workspace: Workspace, taxonomy: Taxonomy) -> Estimates:
    with workspace.store.reading() as connection:
        steps = prelabels.read_estimates(connection)
        labels = current_labels(connection, [step.step_id for step in steps if step.is_reviewed])
        audited = prelabels.read_audits(connection)
        opinions = newest_opinions(connection, taxonomy)
    answers = {
        step_id: replace(label, classes=tuple(map(taxonomy.current_name, label.classes)))
        for step_id, label in labels.items()
    }
    is_fault = {step_id: _is_models_fault(label, taxonomy) for step_id, label in answers.items()}
    base, is_refitted, judge = _set_p_errors(workspace, steps, is_fault, opinions)
    groups, new_clusters = cluster_steps(workspace, steps, answers, taxonomy)
    # No label may come from the judge. So a step that it marked gets none, vouches for none, and is in no consensus
    # with steps that it did not mark.
    marked = {step_id for step_id, opinion in opinions.items() if opinion.is_marked}
    for members, is_marked in product(groups, (False, True)):
        if alike := [step for step in members if (step.step_id in marked) == is_marked]:
            _spread_consensus(alike, answers, taxonomy)

    audits = [Audit(p, 1 / chance, is_fault[id]) for id, p, chance in audited if id in is_fault and id not in marked]
    threshold = accepted_threshold(audits, workspace.settings.labelling.max_accepted_error)
    model_labels = [
        Label(
            step_id=step.step_id,
            verdict="error",
            source="model",
            author="labeller",
            classes=(step.error_class,),
            taxonomy_version=taxonomy.version,
        )
        for step in steps
        if threshold and step.p_error >= threshold and step.step_id not in answers and step.check_name not in CERTAIN
        if step.step_id not in marked
    ]
    cleared = {step_id for step_id, label in answers.items() if label.verdict == "ok"}
    clusters = len({step.cluster_id for step in steps if step.cluster_id and step.step_id not in cleared})
    return Estimates(
        steps, clusters, new_clusters, model_labels, float(expit(base)), is_refitted, threshold, judge.weights
    )


def _is_models_fault(label: Label, taxonomy: Taxonomy) -> bool:
    return label.verdict == "error" and (not label.classes or any(map(taxonomy.blames_model, label.classes)))


def _set_p_errors(
    workspace: Workspace, steps: list[StepEstimate], is_fault: dict[str, bool], opinions: dict[str, Opinion]
) -> tuple[float, bool, WeightedJudge]:
    """Set each step's p_error. Gives the base log odds, whether a refit is used, and the judge."""
    reviewed = [step for step in steps if step.step_id in is_fault][-_MAX_REVIEWED:]
    ids, scores = [step.step_id for step in reviewed], np.array([step.score for step in reviewed])
    is_error = np.array([is_fault[step_id] for step_id in ids], bool)
    calls = [step for step in steps if step.makes_call]
    base_given = partial(base_logit, np.array([step.score for step in calls]), [step.conversation_id for step in calls])

    with workspace.store.reading() as connection:
        audits = audited_among(connection, ids)
    is_audit, is_judged = (np.array([step_id in some for step_id in ids], bool) for some in (audits, opinions))
    unsteered, tests = is_audit | ~is_judged, is_audit & is_judged
    base = base_given(scores[unsteered], is_error[unsteered])
    logits = scores + base
    judge = WeightedJudge.measured(opinions, list(compress(ids, tests)), logits[tests], is_error[tests])

    # The judge steers review to faults. If it did not explain them here, they would raise every other step's risk.
    judged_scores = scores + judge.shifts(ids, logits)
    base, refit = base_given(judged_scores, is_error) if is_judged.any() else base, None
    if reviewed:
        judged = [replace(step, score=score) for step, score in zip(reviewed, judged_scores.tolist(), strict=True)]
        found, evidence = _evidence(workspace, judged)
        refit = guarded_refit(evidence, np.array([is_fault[step.step_id] for step in found], bool), base)

    for start in range(0, len(steps), _CHUNK):
        some = steps[start : start + _CHUNK]
        if refit:
            some, evidence = _evidence(workspace, some)
        logits = refit.logits(evidence) if refit and some else np.array([step.score for step in some]) + base
        p_errors = expit(logits + judge.shifts([step.step_id for step in some], logits))
        for step, p_error, unjudged in zip(some, p_errors.tolist(), expit(logits).tolist(), strict=True):
            step.p_error = 1.0 if step.check_name in CERTAIN else min(p_error, _MAX_P_ERROR)
            if opinions:
                step.unjudged_p_error = 1.0 if step.check_name in CERTAIN else unjudged
    return base, refit is not None, judge


def _evidence(workspace: Workspace, steps: list[StepEstimate]) -> tuple[list[StepEstimate], Evidence]:
    """Those of the steps that have not been erased meanwhile, and their evidence."""
    with workspace.store.reading() as connection:
        rows = prelabels.read_evidence(connection, [step.step_id for step in steps])
    found = [step for step in steps if step.step_id in rows]

    def stacked(column: str, dtype: Any) -> Floats:
        return np.array([np.frombuffer(rows[step.step_id][column], dtype) for step in found], np.float32)

    return found, Evidence.of(
        [step.conversation_id for step in found],
        [step.score for step in found],
        stacked("signals", np.float32),
        [rows[step.step_id]["checks"] for step in found],
        stacked("vector", np.int8) / 127,
    )


def _spread_consensus(members: list[StepEstimate], answers: dict[str, Label], taxonomy: Taxonomy) -> None:
    if members[0].check_name in CERTAIN or not taxonomy.blames_model(members[0].error_class):
        return
    # One vote a conversation, since a loop of ten like steps is one piece of evidence.
    votes = {step.conversation_id: answers[step.step_id] for step in members if step.step_id in answers}
    consensus = consensus_of([(_is_models_fault(label, taxonomy), label.classes) for label in votes.values()])
    if consensus is None:
        return
    evidence = f"{consensus.errors} of the {consensus.reviewed} reviewed steps in its cluster were faults"
    for step in members:
        if step.step_id not in answers:
            step.p_error = consensus.applied_to(step.p_error)
            step.error_class = consensus.error_class or step.error_class
            step.remark = prelabels.finding_json(Finding(step.error_class, evidence, CONSENSUS))
