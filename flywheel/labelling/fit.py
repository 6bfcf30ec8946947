"""The fit that turns scores into p_errors: the base rate, a refit to people's answers, and the judge's weights.

A new fit changes every pre-label. So in a large workspace it moves in steps, which grow rarer as the workspace grows,
and is still decided by what is stored alone.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.model import Floats
from flywheel.labelling.adaptation import Evidence, Refit, guarded_refit, labelled_base, unlabelled_base
from flywheel.labelling.judge_weight import WeightedJudge
from flywheel.store import estimates
from flywheel.store.audits import Opinion, newest_opinions, versions_in_force
from flywheel.store.estimates import Answer, StepEstimate
from flywheel.workspace import Workspace

Item = TypeVar("Item")

LARGE = 20_000  # steps
_MAX_REVIEWED = 5000  # the newest
_COUNT_BITS = 4  # so the answers that count grow by a fifteenth to an eighth at a time


@dataclass(frozen=True)
class Fit:
    digest: str  # of all that decides `base` and `refit`
    base: float  # log odds
    refit: Refit | None
    judge_weights: dict[str, float]  # by version
    is_large: bool

    def stored(self) -> dict[str, Any]:
        refit = self.refit and self.refit.weights.tolist()
        return {"refit": refit, "judge_weights": self.judge_weights}


def counted(answers: Sequence[Item], is_large: bool) -> Sequence[Item]:
    """All the answers, or in a large workspace the first so many that the newest eighth at most is left out."""
    unit = 1 << max(0, len(answers).bit_length() - _COUNT_BITS) if is_large else 1
    return answers[: len(answers) // unit * unit]


def is_models_fault(answer: Answer, taxonomy: Taxonomy) -> bool:
    return answer.verdict == "error" and (not answer.classes or any(map(taxonomy.blames_model, answer.classes)))


def fit_to(workspace: Workspace, answers: Sequence[Answer], taxonomy: Taxonomy, scores_version: str) -> Fit:
    with workspace.store.reading() as connection:
        is_large = estimates.scored_count(connection) > LARGE
        call_scores, votes = np.reshape(estimates.read_call_scores(connection, 1 if is_large else 9), (-1, 2)).T
        versions, newest = versions_in_force(connection), answers[-_MAX_REVIEWED:]
        reviewed = counted(answers, is_large)[-_MAX_REVIEWED:]
        until = max((answer.first_answered for answer in reviewed), default=0) if is_large else None
        opinions = newest_opinions(connection, taxonomy, [answer.step_id for answer in reviewed], until)
        audits = [answer for answer in newest if answer.is_audit]
        opinions_of_audits = newest_opinions(connection, taxonomy, [answer.step_id for answer in audits])
    guess = round(unlabelled_base(call_scores, votes), 1 if is_large else 9)
    facts = [(one.step_id, one.score, one.is_audit, is_models_fault(one, taxonomy)) for one in reviewed]
    inputs = scores_version, guess, facts, sorted(opinions.items()), bool(versions)
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    with workspace.store.reading() as connection:
        stored = estimates.read_fit(connection, digest)

    ids, scores, is_error = _columns(reviewed, taxonomy)
    is_judged = np.array([step_id in opinions for step_id in ids], bool)
    unsteered = np.array([answer.is_audit for answer in reviewed], bool) | ~is_judged
    base = base_for_judge = labelled_base(guess, scores[unsteered], is_error[unsteered])
    # The judge steers review to faults. If it did not explain them here, they would raise every other step's risk.
    past_versions = [opinion.version for opinion in opinions.values()]
    judge = WeightedJudge(opinions, _judge_weights(reviewed, opinions, past_versions, base, taxonomy))
    scores = scores + judge.shifts(ids, scores + base)
    if is_judged.any():
        base = labelled_base(guess, scores, is_error)
    refit = None
    if reviewed and (not stored or stored["refit"]):
        is_found, evidence = evidence_of(workspace, reviewed, scores)
        if stored and is_found.all():
            refit = Refit(evidence, is_error, base, np.array(stored["refit"]))
        else:
            refit = guarded_refit(evidence, is_error[is_found], base)
    weights = _judge_weights(audits, opinions_of_audits, versions, base_for_judge, taxonomy)
    return Fit(digest, base, refit, weights, is_large)


def _columns(answers: Sequence[Answer], taxonomy: Taxonomy) -> tuple[list[str], Floats, Any]:
    return (
        [answer.step_id for answer in answers],
        np.array([answer.score for answer in answers]),
        np.array([is_models_fault(answer, taxonomy) for answer in answers], bool),
    )


def _judge_weights(
    answers: Sequence[Answer], opinions: Mapping[str, Opinion], versions: Sequence[str], base: float, taxonomy: Taxonomy
) -> dict[str, float]:
    ids, scores, is_error = _columns([one for one in answers if one.is_audit and one.step_id in opinions], taxonomy)
    return WeightedJudge.measured(opinions, ids, scores + base, is_error, versions).weights


def evidence_of(workspace: Workspace, steps: Sequence[Answer | StepEstimate], scores: Floats) -> tuple[Any, Evidence]:
    """Which of the steps have not been erased meanwhile, and the evidence of those."""
    with workspace.store.reading() as connection:
        rows = estimates.read_evidence(connection, [step.step_id for step in steps])
    is_found = np.array([step.step_id in rows for step in steps], bool)
    found = list(compress(steps, is_found))

    def stacked(column: str, dtype: Any) -> Floats:
        return np.array([np.frombuffer(rows[step.step_id][column], dtype) for step in found], np.float32)

    return is_found, Evidence.of(
        [step.conversation_id for step in found],
        scores[is_found].tolist(),
        stacked("signals", np.float32),
        [rows[step.step_id]["checks"] for step in found],
        stacked("vector", np.int8) / 127,
    )
