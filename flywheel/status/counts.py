"""What the workspace holds, as counts."""

from flywheel.core.errors import FlywheelError
from flywheel.insights.counts import file_counts, store_counts
from flywheel.intake.health import ANONYMOUS_REFUSALS, NOT_UNDERSTOOD
from flywheel.regression.outbox import waiting_alerts
from flywheel.status.alarms import alarms, key_problem, store_problem
from flywheel.workspace import Workspace

_WORDS = {
    "spans_waiting": "Spans waiting in the spool",
    "conversations": "Conversations",
    "steps": "Steps",
    "prelabelled": "Pre-labelled",
    "drawn": "Drawn for review",
    "awaiting_review": "Awaiting review",
    "reviewed": "Reviewed",
    "set_versions": "Set versions",
    "runs": "Runs",
}

# Shown only where they are not zero.
_JUDGE_WORDS = {
    "judged_conversations": "Conversations judged",
    "judge_tokens_today": "Judge: tokens today",
    "judge_pending": "Judge: awaiting import",
    "judge_unreadable": "Judge: unreadable answers",
    "judge_cut": "Judge: answers cut off",
    "judge_failed": "Judge: failed requests",
    "judge_dropped_findings": "Judge: findings dropped",
}


def workspace_status(workspace: Workspace) -> dict[str, int]:
    problems = {"key_missing": key_problem(workspace), "store_damaged": store_problem(workspace)}
    return (
        {name: int(bool(words)) for name, words in problems.items()} | store_counts(workspace) | file_counts(workspace)
    )


def describe_status(workspace: Workspace) -> str:
    try:
        status = workspace_status(workspace)
    except FlywheelError as error:
        raise FlywheelError("\n".join(filter(None, (key_problem(workspace), str(error))))) from None
    shown = _WORDS | {name: words for name, words in _JUDGE_WORDS.items() if status[name]}
    counts = [f"  {words:<28}{status[name]:>9,}" for name, words in shown.items()]
    not_understood = status["consent_not_understood"] + status.get("sdk_consent_not_understood", 0)
    consent = {NOT_UNDERSTOOD: not_understood, ANONYMOUS_REFUSALS: status["anonymous_refusals"]}
    counts += [f"{words}: {count:,}." for words, count in consent.items() if count]
    lines = [f"Workspace {workspace.home}", *counts, *_undelivered(workspace), f"Next: {_next_step(status)}"]
    return "\n".join([*alarms(workspace), *lines])


def _undelivered(workspace: Workspace) -> list[str]:
    try:
        waiting = len(waiting_alerts(workspace))
    except FlywheelError as error:
        return [f"The alerts cannot be read. {error}"]
    advice = "`flywheel rollout` says why, and `flywheel rollout --alert` tries again."
    return [f"Alerts not delivered: {waiting:,}. {advice}"] if waiting else []


def _next_step(status: dict[str, int]) -> str:
    advice = [
        (status["key_missing"], "put the key back, as said above."),
        (status["store_damaged"], "restore a backup, as said above."),
        (status["erasures_pending"], "`flywheel erase` finishes an erasure that has not reached every copy."),
        (status["spans_waiting"], "`flywheel ingest` stores what waits in the spool."),
        (not status["steps"], "`flywheel serve` receives an agent's traffic, and `flywheel ingest FILE` reads a file."),
        (status["prelabelled"] < status["steps"], "`flywheel label` pre-labels the new steps."),
        (not status["drawn"], "`flywheel review draw --conversations 30` picks some for review."),
        (
            status["awaiting_review"],
            "`flywheel review push`, answer in Argilla (`flywheel review serve`), then `flywheel review pull`.",
        ),
        (not status["set_versions"], "`flywheel promote` makes a regression set from the labels."),
        (not status["runs"], "`flywheel run` replays the set against your candidates."),
    ]
    otherwise = "`flywheel report` gives the error rate, and `flywheel gate` compares the candidates."
    return next((text for applies, text in advice if applies), otherwise)
