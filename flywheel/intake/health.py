"""How intake is doing: the backlog, and everything that was dropped or refused on the way."""

from flywheel.intake.accepting import over_limit
from flywheel.intake.exports import Cause
from flywheel.store.erasures import anonymous_refusal_count
from flywheel.workspace import Workspace

ANONYMOUS_REFUSALS = "Stored conversations with an anonymous refusal (`flywheel erase --refused` erases them)"
NOT_UNDERSTOOD = "Consent values that were not understood, and withheld their turns (send true or false)"

_ALWAYS = {
    "spans_received": "Spans received",
    "logs_received": "Log records received",
    "spans_waiting": "Spans waiting in the spool",
}
_WHEN_ANY = {
    "traces_set_aside": "Traces set aside (`flywheel ingest --retry` tries them again)",
    "traces_sampled_out": "Traces left out by sampling at the receiver",
    "spans_without_consent": "Spans dropped for lack of consent",
    "consent_not_understood": NOT_UNDERSTOOD,
    "copies_without_sdk": "Other exporters' copies of spans that the SDK had not sent",
    "failed_calls_without_step": "Failed model calls in conversations that have no step",
    "feedback_without_step": "Feedback on turns that the SDK left out, or that are older than intake.late_seconds",
    "logs_without_trace": "Log records dropped because they belong to no trace",
    "records_unreadable": "Spans and logs refused as malformed, in requests that were otherwise kept",
    "records_over_limit": "Spans and logs refused because their trace was over its limit",
    **{cause.count_name: f"Requests refused as {cause.name.lower().replace('_', ' ')}" for cause in Cause},
}
_SDK_WORDS = {
    "sdk_refused": "dropped for lack of consent",
    "sdk_consent_not_understood": "withheld for a consent value that is not understood",
}


def intake_status(workspace: Workspace) -> dict[str, int]:
    """Counts since the workspace was made. Those that begin with `sdk_` are summed over the SDK's processes."""
    with workspace.open_spool() as spool, spool.transaction():
        return dict.fromkeys(_ALWAYS | _WHEN_ANY, 0) | spool.status()


def left_out(status: dict[str, int]) -> dict[str, tuple[str, int]]:
    """What was dropped, refused, set aside or sampled out: the words and the value of each count that is not zero."""
    in_sdk = {
        name: f"Spans and logs in the SDK, {_SDK_WORDS.get(name, name.removeprefix('sdk_').replace('_', ' '))}"
        for name in status
        if name.startswith("sdk_")
    }
    return {name: (words, status[name]) for name, words in (_WHEN_ANY | in_sdk).items() if status[name]}


def describe_intake(workspace: Workspace) -> str:
    status = intake_status(workspace)
    lines = [f"{words}: {status[name]:,}" for name, words in _ALWAYS.items()]
    lines.append(f"Spool: {status['spool_bytes'] / 2**20:,.1f} of {workspace.settings.intake.spool_megabytes:,g} MB")
    if status["oldest_waiting_seconds"]:
        lines.append(f"Seconds that the oldest has waited: {status['oldest_waiting_seconds']:,}")
    lines += [f"{words}: {value:,}" for words, value in left_out(status).values()]
    settings = workspace.settings.intake
    if status["records_over_limit"]:
        lines.append(f"Spans are lost when {over_limit(settings)}")
    if status[Cause.TOO_LARGE.count_name]:
        lines.append(
            f"A request may have {settings.max_body_megabytes:g} MB. Flywheel's SDK halves a larger one. "
            "For another exporter, lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE, or raise intake.max_body_megabytes."
        )
    with workspace.store.reading() as connection:
        if anonymous := anonymous_refusal_count(connection):
            lines.append(f"{ANONYMOUS_REFUSALS}: {anonymous:,}")
    with workspace.open_spool() as spool, spool.transaction():
        problems = spool.commonest_problems()
    lines += [f"Set aside, {traces:,}: {problem}" for traces, problem in problems]
    return "\n".join(["Intake", *(f"  {line}" for line in lines)])
