"""The names, titles and prior weights of the built-in checks."""

from dataclasses import dataclass

# Only these label a step without a person.
CERTAIN = ("invalid_json", "unknown_tool", "provider_rejected")
OUTAGE = "outage"
# No check raises these: they mark a high score with no finding, a fault that only a person saw, and a pure cluster.
SCORE_ONLY, REVIEWED, CONSENSUS = "model", "review", "cluster"
USER_RULE_WEIGHT = 5.0
HARD = 3.0  # from this weight a check is hard evidence, which the signals cannot cancel
FLAGGED = 0.5  # the p_error from which a step is a likely fault


@dataclass(frozen=True, slots=True)
class Check:
    title: str  # names its clusters
    weight: float  # the log of the factor by which it raises the odds, before fitting


CHECKS = {
    "invalid_json": Check("Arguments that are not JSON", 9),
    "unknown_tool": Check("A tool that was not offered", 9),
    "provider_rejected": Check("A call that the provider turned down", 9),
    "doubtful_form": Check("A bad call that the rest of the trace puts in doubt", 1),
    "schema": Check("Arguments that break the schema", 5),
    "call_in_text": Check("A call written as text", 3),
    "format": Check("A format that the description rules out", 3),
    "unlike_examples": Check("A value unlike the description's examples", 1),
    "near_miss": Check("A value copied wrongly", 5),
    "invented_id": Check("An invented identifier", 4),
    "placeholder": Check("A placeholder for a value", 3),
    "copied_example": Check("A value taken from the description", 1.5),
    "other_number": Check("Another number than the user's", 3),
    "other_choice": Check("Another choice than the user's", 2),
    "guessed": Check("A required value that nobody gave", 1),
    "changed_default": Check("A default overridden unasked", 1),
    "left_out": Check("A detail of the request left out", 1),
    "other_record": Check("Another record than the user described", 3),
    "relative_date": Check("A relative date resolved wrongly", 5),
    "date_or_time_zone": Check("A date one day from the trace's clock", 2),
    "other_date": Check("Another date than the user's", 3),
    "better_tool": Check("Another tool fits the request better", 2.5),
    "not_as_agreed": Check("Another action than the user agreed to", 3.5),
    "repeat": Check("The same look-up again", 3),
    "repeated_write": Check("The same write again", 5),
    "prerequisite": Check("A call before its prerequisite", 6),
    "unconfirmed": Check("A write without confirmation", 5),
    "unproposed_write": Check("A write that was not put to the user", 1.5),
    "write_on_question": Check("A write in answer to a question", 3),
    "write_after_failure": Check("A write after a failed call", 4),
    "success_after_failure": Check("Success claimed after a failure", 6),
    "success_without_call": Check("Success claimed with no call", 4),
    "silent_failure": Check("A failure that the reply ignores", 3),
    "gave_up_on_guess": Check("Giving up after a look-up of a made-up value", 3),
    "part_unserved": Check("A part of the request with no call", 1.5),
    "empty_reply": Check("Neither a call nor a reply", 2.5),
    "rejected": Check("A call that the tool rejected", 1.5),
    "rejected_write": Check("A write that the tool refused", 4),
    "mended_retry": Check("A call that worked once mended", 1.5),
    "dissatisfied": Check("A turn that left the user dissatisfied", 1.2),
    "corrected": Check("A step that the user corrected", 3),
    "negative_feedback": Check("A call with negative feedback", 1),
    "judge": Check("A fault that the judge marked", 5),
    OUTAGE: Check("A tool outage", 0),
    SCORE_ONLY: Check("A high score with no finding", 0),
    REVIEWED: Check("A fault found in review", 0),
}


def prior_weight(check: str) -> float:
    return CHECKS[check].weight if check in CHECKS else USER_RULE_WEIGHT
