"""The likeliest cause of each step's fault, should it have one."""

from collections.abc import Sequence
from dataclasses import replace

from flywheel.detectors.checks import CERTAIN, HARD, SCORE_ONLY, prior_weight
from flywheel.detectors.detector import DetectedStep
from flywheel.detectors.model import Model
from flywheel.detectors.policy_sentences import policy_sentence
from flywheel.records import Finding

_NAMES_THE_CLASS = 2.0  # from this weight, a check's class overrules the model's guess
_MAX_CAUSE = 400
_POOR_FIT = 0.3
_NO_REASON = "no check names a cause; this is a score alone"
_ABOUT_ARGUMENTS = ("format", "placeholder", "invented_id", "other_number", "other_choice")


def strongest_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -prior_weight(finding.check))


def causes_of(steps: Sequence[DetectedStep], model: Model) -> list[Finding]:
    guesses = model.likeliest_classes([step.signals for step in steps], [step.checks for step in steps])
    return [_stated_cause(step) or _cause(step, guess) for step, guess in zip(steps, guesses, strict=True)]


def brief(text: str) -> str:
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= _MAX_CAUSE else f"{line[:_MAX_CAUSE]}…"


def cites_policy(detected: DetectedStep, finding: Finding) -> bool:
    """A policy rule's sentence counts even where the prompt was not recorded, or has been reworded."""
    is_rule = finding.check.startswith("policy/") and bool(finding.cause.strip())
    return is_rule or policy_sentence(detected.step, finding.cause) is not None


def _stated_cause(detected: DetectedStep) -> Finding | None:
    """A broken sentence of the policy comes first, then hard evidence, and then a reason in words.

    The judge reads only some conversations, so its reason would take just those out of a check's cluster.
    """
    findings = strongest_first(detected.findings)
    stated = [finding for finding in findings if finding.cause.strip()]
    if not stated or detected.checks.intersection(CERTAIN):
        return None
    for finding in stated:
        if cites_policy(detected, finding):
            return replace(finding, cause=policy_sentence(detected.step, finding.cause) or finding.cause)
    return next((each for each in findings if each not in stated and prior_weight(each.check) >= HARD), stated[0])


def _cause(detected: DetectedStep, guess: str) -> Finding:
    findings, calls, signals = strongest_first(detected.findings), detected.step.calls, detected.signals
    can_guess = bool(calls) and signals["is_fresh"]
    # When the tool has nothing to do with the request, bad arguments are a symptom.
    is_misplaced = can_guess and guess == "unneeded_call" and signals.get("tool_fit", 1) < _POOR_FIT
    for finding in findings:
        if is_misplaced and finding.check in _ABOUT_ARGUMENTS:
            continue
        weight = prior_weight(finding.check)
        if weight >= _NAMES_THE_CLASS or weight == 0 or not can_guess or finding.error_class == guess:
            return finding
    # A class is needed to cluster it. The score says no more than that, so no reason is given.
    error_class = guess if can_guess else "wrong_value" if calls else "missing_call"
    return Finding(error_class, _NO_REASON, SCORE_ONLY, calls[0].name if calls else "")
