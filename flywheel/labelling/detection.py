"""The first half of the stage: running the detectors on what is new or changed, and scoring what they saw."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from flywheel.core.policy import load_policy
from flywheel.core.progress import progress
from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.builtin import BuiltinChecks
from flywheel.detectors.causes import brief, causes_of, cites_policy, strongest_first
from flywheel.detectors.checks import CERTAIN, CHECKS, HARD, SCORE_ONLY, USER_RULE_WEIGHT, prior_weight
from flywheel.detectors.detector import DetectedStep, Detector, merge
from flywheel.detectors.judge import JUDGE, Judge
from flywheel.detectors.model import WEIGHTS, load_model
from flywheel.detectors.policy_rules import PolicyRules
from flywheel.detectors.user_rules import user_rules
from flywheel.labelling.caches import DetectorCache, cached_vectors, embedding_version, quantised
from flywheel.records import Finding, Judgement, Label, Step
from flywheel.store import judgements, prelabels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

# Raise this when the same detections would give other scores, causes, p_errors or clusters. No detector runs again.
SCORING_VERSION = 5


def detectors_of(workspace: Workspace, taxonomy: Taxonomy) -> list[Detector]:
    embed = partial(cached_vectors, workspace)
    policy = load_policy(workspace.home)
    return [
        BuiltinChecks(policy, embed, embedding_version(workspace)),
        *([PolicyRules(policy.rules)] if policy.rules else []),
        *user_rules(workspace.home / "rules", taxonomy),
        _judge_of(workspace),
    ]


def _judge_of(workspace: Workspace) -> Judge:
    def read(conversation_ids: Collection[str]) -> dict[str, Judgement]:
        with workspace.store.reading() as connection:
            return judgements.read_judgements(connection, conversation_ids)

    with workspace.store.reading() as connection:
        return Judge(read, judgements.judgement_versions(connection))


def scores_version(detectors: Sequence[Detector], taxonomy: Taxonomy) -> str:
    """A hash of all that decides the scores of every conversation."""
    weights = WEIGHTS.read_bytes(), {name: check.weight for name, check in CHECKS.items()}, USER_RULE_WEIGHT
    parts = SCORING_VERSION, taxonomy.version, weights, [(detector.name, detector.version) for detector in detectors]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def score_changes(workspace: Workspace, detectors: Sequence[Detector], taxonomy: Taxonomy, version: str) -> int:
    """Score the conversations whose steps, detectors or inputs have changed. Gives the number of their steps."""
    own_versions: dict[str, str] = {}
    for detector in detectors:
        for name, input_version in detector.input_versions.items():
            own_versions[name] = f"{own_versions.get(name, version)} {detector.name}={input_version}"
    with workspace.store.reading() as connection:
        revisions = prelabels.stale_conversations(connection, version, own_versions)
    if not revisions:
        return 0
    count = 0
    with progress("Pre-labelling", "conversations", total=len(revisions)) as bar:
        for conversations in conversation_batches(workspace.store, revisions):
            with workspace.store.reading() as connection:
                caches = [DetectorCache(connection, detector, conversations, revisions) for detector in detectors]
            steps = merge(conversations, [cache.detect() for cache in caches])
            rows = _rows(steps, taxonomy)
            for row in rows:
                name = row["conversation_id"]
                row |= {"revision": revisions[name], "recipe": own_versions.get(name, version)}
            labels = [label for step in steps if (label := _rule_label(step, taxonomy))]
            with workspace.store.writing() as connection:
                for cache in caches:
                    cache.save(connection)
                prelabels.replace_scores(connection, rows)
                prelabels.keep_rule_labels(connection, labels, among=[step.step.id for step in steps])
            count += len(steps)
            bar.update(len(conversations))
    return count


def _rows(steps: list[DetectedStep], taxonomy: Taxonomy) -> list[dict[str, Any]]:
    def stored(finding: Finding) -> str:
        return prelabels.finding_json(replace(finding, error_class=taxonomy.current_name(finding.error_class)))

    model, signals = load_model(), [step.signals for step in steps]
    # The judge stays out of the score, since audits set its weight afterwards.
    checks = [
        sorted({finding.check for finding in step.findings if taxonomy.blames_model(finding.error_class)} - {JUDGE})
        for step in steps
    ]
    calls = Counter(step.step.conversation_id for step in steps if step.step.calls)
    columns = steps, checks, model.scores(signals, checks), model.all_signals(signals), causes_of(steps, model)
    return [
        {
            "step_id": step.step.id,
            "conversation_id": step.step.conversation_id,
            "score": score,
            "makes_call": bool(step.step.calls),
            "vote": 1 / calls[step.step.conversation_id] if step.step.calls else 0.0,
            "request": _request_hash(step.step),
            "checks": raised,
            "findings": [stored(finding) for finding in strongest_first(step.findings)],
            "hunch": stored(cause) if cause.check == SCORE_ONLY else None,
            "error_class": taxonomy.current_name(cause.error_class),
            "check_name": cause.check,
            "subject": cause.subject[:200].encode(errors="replace").decode(),
            "cause": brief(cause.cause),
            "is_policy": cites_policy(step, cause),
            "is_evident": any(prior_weight(check) >= HARD for check in raised)
            or (cause.check != SCORE_ONLY and not taxonomy.blames_model(cause.error_class)),
            "signals": values.tobytes(),
            "vector": quantised(step.vector),
        }
        for step, raised, score, values, cause in zip(*columns, strict=True)
    ]


def _request_hash(step: Step) -> int | None:
    """Equal for steps that call the same tools, and whose last messages differ only in case, digits and punctuation."""
    if not step.messages:
        return None
    content = step.messages[-1].content or ""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    request = [call.name for call in step.calls], "".join(filter(str.isalpha, text.lower()))
    return int.from_bytes(hashlib.sha256(ascii(request).encode()).digest()[:8], signed=True)


def _rule_label(detected: DetectedStep, taxonomy: Taxonomy) -> Label | None:
    classes = sorted(
        {taxonomy.current_name(finding.error_class) for finding in detected.findings if finding.check in CERTAIN}
    )
    if not classes:
        return None
    return Label(
        step_id=detected.step.id,
        verdict="error",
        source="rule",
        author="rules",
        classes=tuple(classes),
        taxonomy_version=taxonomy.version,
    )
