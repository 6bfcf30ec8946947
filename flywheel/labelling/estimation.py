"""The second half of the stage: from scores and people's answers to the pre-labels of the steps that are due."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import expit

from flywheel.core.progress import progress
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.checks import CERTAIN, CONSENSUS, FLAGGED
from flywheel.labelling.acceptance import Audit, accepted_threshold
from flywheel.labelling.clustering import consensus_of
from flywheel.labelling.fit import Fit, counted, evidence_of, fit_to, is_models_fault
from flywheel.labelling.judge_weight import WeightedJudge
from flywheel.labelling.membership import cluster_steps
from flywheel.records import Label
from flywheel.store import estimates
from flywheel.store.audits import newest_opinions
from flywheel.store.database import Connection
from flywheel.store.estimates import Answer, Peers, StepEstimate
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace

_STEPS_PER_WRITE = 25_000
_MAX_P_ERROR = 0.999  # only a certain check gives 1


def estimate(workspace: Workspace, taxonomy: Taxonomy, scores_version: str) -> dict[str, Any]:
    """Bring the pre-labels and the model's labels up to date. Gives the stage's counts."""
    with workspace.store.reading() as connection:
        in_order, old_clusters = estimates.read_answers(connection), estimates.cluster_ids(connection)
    answers = {one.step_id: one._replace(classes=list(map(taxonomy.current_name, one.classes))) for one in in_order}
    fit = fit_to(workspace, list(answers.values()), taxonomy, scores_version)
    with workspace.store.writing() as connection:
        _adopt(connection, fit)
        estimates.make_answered_due(connection, in_order)
        total = estimates.due_count(connection)
    with progress("Estimating", "steps", total=total) as bar:
        while True:
            with workspace.store.reading() as connection:
                due = estimates.next_due(connection, _STEPS_PER_WRITE)
                steps = estimates.read_estimates(connection, due)
            steps = _with_p_errors(workspace, steps, fit, taxonomy)
            cluster_steps(workspace, steps, answers, taxonomy)
            with workspace.store.writing() as connection:
                estimates.replace_prelabels(connection, due, steps)
                bar.update(len(due))
                if not estimates.due_count(connection):
                    counts = _finish(workspace, connection, answers, fit, taxonomy)
                    return counts | {"new_clusters": len(estimates.cluster_ids(connection) - old_clusters)}


def _adopt(connection: Connection, fit: Fit) -> None:
    """Store the fit, and with it that the steps whose p_error it changes are due."""
    stored = estimates.read_fit(connection, fit.digest)
    if stored is None:
        estimates.make_all_due(connection)
    elif changed := [name for name, new in fit.judge_weights.items() if stored["judge_weights"].get(name) != new]:
        estimates.make_judged_due(connection, changed)
    estimates.write_fit(connection, fit.digest, fit.stored())


def _with_p_errors(workspace: Workspace, steps: list[StepEstimate], fit: Fit, taxonomy: Taxonomy) -> list[StepEstimate]:
    scores = np.array([step.score for step in steps])
    logits = scores + fit.base
    if fit.refit and steps:
        is_found, evidence = evidence_of(workspace, steps, scores)
        steps = list(compress(steps, is_found))
        logits = fit.refit.logits(evidence) if steps else logits[is_found]
    ids = [step.step_id for step in steps]
    with workspace.store.reading() as connection:
        opinions = newest_opinions(connection, taxonomy, ids)
    # A version that has answered since the fit gets its weight in the next run.
    judge = WeightedJudge(opinions, defaultdict(float, fit.judge_weights))
    p_errors = expit(logits + judge.shifts(ids, logits))
    for step, p_error, unjudged in zip(steps, p_errors.tolist(), expit(logits).tolist(), strict=True):
        step.p_error = 1.0 if step.check_name in CERTAIN else min(p_error, _MAX_P_ERROR)
        step.is_marked = step.step_id in opinions and opinions[step.step_id].is_marked
        if fit.judge_weights:
            step.unjudged_p_error = 1.0 if step.check_name in CERTAIN else unjudged
    return steps


def _finish(
    workspace: Workspace, connection: Connection, answers: Mapping[str, Answer], fit: Fit, taxonomy: Taxonomy
) -> dict[str, Any]:
    estimates.spread_consensus(connection, list(_consensuses(connection, answers, fit, taxonomy)))
    # No label may come from the judge. So a step that it marked gets none, and vouches for none.
    marked = estimates.marked_among_answered(connection)
    audits = [
        Audit(one.drawn_p_error, 1 / one.audit_probability, is_models_fault(one, taxonomy))
        for one in answers.values()
        if one.is_audit and one.drawn_p_error is not None and one.audit_probability and one.step_id not in marked
    ]
    threshold = accepted_threshold(audits, workspace.settings.labelling.max_accepted_error)
    missing = estimates.change_model_labels(connection, threshold, list(CERTAIN), taxonomy.version)
    append_labels(connection, [_model_label(step_id, error_class, taxonomy) for step_id, error_class in missing])
    cleared = [one.step_id for one in answers.values() if one.verdict == "ok"]
    steps, flagged, clusters = estimates.prelabel_counts(connection, FLAGGED, cleared)
    return {
        "steps": steps,
        "flagged": flagged,
        "clusters": clusters,
        "base_rate": float(expit(fit.base)),
        "is_refitted": fit.refit is not None,
        "accepted_above": threshold,
        "judge_weights": fit.judge_weights,
    }


def _model_label(step_id: str, error_class: str, taxonomy: Taxonomy) -> Label:
    return Label(
        step_id=step_id,
        verdict="error",
        source="model",
        author="labeller",
        classes=(error_class,),
        taxonomy_version=taxonomy.version,
    )


def _consensuses(
    connection: Connection, answers: Mapping[str, Answer], fit: Fit, taxonomy: Taxonomy
) -> Iterator[dict[str, Any]]:
    members = estimates.read_answered_members(connection)
    votes: dict[Peers, dict[str, Answer]] = defaultdict(dict)
    for answer in answers.values():
        if member := members.get(answer.step_id):
            peers, check, error_class = member
            if check not in CERTAIN and taxonomy.blames_model(error_class):
                # One vote a conversation, since a loop of ten like steps is one piece of evidence.
                votes[peers][answer.conversation_id] = answer
    for peers, own in votes.items():
        some: Sequence[Answer] = counted(list(own.values()), fit.is_large)
        if found := consensus_of([(is_models_fault(answer, taxonomy), answer.classes) for answer in some]):
            reviewed = f"the {'first ' * fit.is_large}{found.reviewed} reviewed steps"
            yield peers._asdict() | {
                "errors": found.errors,
                "reviewed": found.reviewed,
                "agreed_class": found.error_class,
                "check": CONSENSUS,
                "evidence": f"{found.errors} of {reviewed} in its cluster were faults",
            }
