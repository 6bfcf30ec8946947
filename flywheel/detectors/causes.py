"""The likeliest cause of each step's fault, should it have one."""

from collections.abc import Sequence

from flywheel.detectors.builtin import Examined
from flywheel.detectors.checks import HUNCH
from flywheel.detectors.context import Flag
from flywheel.detectors.model import Model, judged_weight

_NAMES_THE_CLASS = 2.0
_POOR_FIT = 0.3
_ABOUT_ARGUMENTS = ("schema", "format", "placeholder", "invented_id", "other_number", "other_choice")


def strongest_first(flags: Sequence[Flag]) -> list[Flag]:
    return sorted(flags, key=lambda flag: -judged_weight(flag.check))


def causes_of(steps: Sequence[Examined], model: Model) -> list[Flag]:
    guesses = model.likeliest_classes([step.signals for step in steps], [step.checks for step in steps])
    return [_cause(step, guess) for step, guess in zip(steps, guesses, strict=True)]


def _cause(examined: Examined, guess: str) -> Flag:
    flags, calls, signals = strongest_first(examined.flags), examined.step.calls, examined.signals
    can_guess = bool(calls) and signals["is_fresh"]
    # When the tool has nothing to do with the request, bad arguments are a symptom.
    is_misplaced = can_guess and guess == "unneeded_call" and signals.get("tool_fit", 1) < _POOR_FIT
    for flag in flags:
        if is_misplaced and flag.check in _ABOUT_ARGUMENTS:
            continue
        weight = judged_weight(flag.check)
        if weight >= _NAMES_THE_CLASS or weight == 0 or not can_guess or flag.error_class == guess:
            return flag
    if not calls:
        fit = f", and the request is nearest to {examined.best_tool}" if examined.best_tool else ""
        return Flag(HUNCH, "missing_call", f"no call was made{fit}", examined.best_tool or "")
    name = calls[0].name
    if not can_guess:
        return Flag(HUNCH, "wrong_value", f"no rule objects to {name}; check its values against the results", name)
    return Flag(HUNCH, guess, _in_words(guess, name, examined), name)


def _in_words(guess: str, name: str, examined: Examined) -> str:
    signals = examined.signals
    fit = signals.get("tool_fit")
    if fit is not None and guess in ("unneeded_call", "wrong_tool", "missing_call"):
        rival = (
            f", and {examined.best_tool} at {fit + signals['better_tool']:.2f}" if signals["better_tool"] > -0.1 else ""
        )
        return f"the request fits {name} at {fit:.2f} out of 1{rival}"
    return (
        f"{signals['grounded_share']:.0%} of what is passed to {name} occurs in the conversation, "
        f"and {signals['omitted']:.0f} of its parameters are left out"
    )
