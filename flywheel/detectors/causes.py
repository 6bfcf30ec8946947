"""The likeliest cause of each step's fault, should it have one."""

from collections.abc import Sequence

from flywheel.detectors.checks import SCORE_ONLY, prior_weight
from flywheel.detectors.detector import DetectedStep
from flywheel.detectors.model import Model
from flywheel.records import Finding

_NAMES_THE_CLASS = 2.0  # from this weight, a check's class overrules the model's guess
_POOR_FIT = 0.3
_ABOUT_ARGUMENTS = ("schema", "format", "placeholder", "invented_id", "other_number", "other_choice")


def strongest_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -prior_weight(finding.check))


def causes_of(steps: Sequence[DetectedStep], model: Model) -> list[Finding]:
    guesses = model.likeliest_classes([step.signals for step in steps], [step.checks for step in steps])
    return [_cause(step, guess) for step, guess in zip(steps, guesses, strict=True)]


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
    if not calls:
        fit = f", and the request is nearest to {detected.best_tool}" if detected.best_tool else ""
        return Finding("missing_call", f"no call was made{fit}", SCORE_ONLY, detected.best_tool or "")
    name = calls[0].name
    if not can_guess:
        return Finding(
            "wrong_value", f"no rule objects to {name}; check its values against the results", SCORE_ONLY, name
        )
    return Finding(guess, _in_words(guess, name, detected), SCORE_ONLY, name)


def _in_words(guess: str, name: str, detected: DetectedStep) -> str:
    signals = detected.signals
    fit = signals.get("tool_fit")
    if fit is not None and guess in ("unneeded_call", "wrong_tool", "missing_call"):
        rival = (
            f", and {detected.best_tool} at {fit + signals['better_tool']:.2f}" if signals["better_tool"] > -0.1 else ""
        )
        return f"the request fits {name} at {fit:.2f} out of 1{rival}"
    return (
        f"{signals['grounded_share']:.0%} of what is passed to {name} occurs in the conversation, "
        f"and {signals['omitted']:.0f} of its parameters are left out"
    )
