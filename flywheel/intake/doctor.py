"""What each producer sends, what its steps lack, and the setting that mends it."""

from typing import Any

from flywheel.core.escaping import printable
from flywheel.records import Gap
from flywheel.spans.producers import TOOLS_FILE, Producer, producer_of
from flywheel.store.database import dict_rows
from flywheel.workspace import Workspace

# Only the newest, so that a setting that was mended soon stops being reported.
STEPS_EXAMINED = 200
MAX_SENDERS = 30

_NOTHING_YET = """Producers
  No steps are stored yet. If spans are waiting, `flywheel ingest` stores them now.
  If none were received, point the exporter at {url} (OTEL_EXPORTER_OTLP_ENDPOINT), or import a file.
  If spans were received and made no step, none was a model call: instrument the model's client (docs/frameworks.md)."""

_CONTENT_GAPS = [Gap.HISTORY.value, Gap.OUTPUT.value, Gap.ARGUMENTS.value]
_QUERY = f"""
WITH senders AS (
    SELECT producer, service, count(*) AS steps, max(time) AS newest,
           unnest(arg_max(rowid, (revision, time), {STEPS_EXAMINED})) AS row_id
    FROM steps GROUP BY producer, service),
examined AS (
    SELECT senders.*, gaps, metadata, tool_names, input_tokens, output_tokens,
           json_extract_string(metadata, '$.length_limit') AS length_limit,
           json_exists(metadata, '$.dropped_attributes') AS lost_attributes,
           json_exists(metadata, '$.dropped_events') AS lost_events,
           coalesce(length_limit IS NOT NULL OR lost_attributes OR lost_events, false) AS is_limited
    FROM senders JOIN steps ON steps.rowid = row_id)
SELECT coalesce(producer, '') AS producer, service, steps, newest, count(*) AS examined,
       count(*) FILTER (len(tool_names) > 0) AS with_calls,
       count(*) FILTER (list_has_any(gaps, {_CONTENT_GAPS}) AND NOT is_limited) AS content,
       count(*) FILTER (list_contains(gaps, '{Gap.TOOLS}') AND NOT is_limited) AS tools,
       count(*) FILTER (list_contains(gaps, '{Gap.RESULTS}') AND NOT list_has_any(gaps, {_CONTENT_GAPS})) AS results,
       count(length_limit) AS cut, max(try_cast(length_limit AS BIGINT)) AS length_limit,
       count(*) FILTER (lost_attributes) AS lost_attributes,
       count(*) FILTER (lost_events) AS lost_events,
       count(*) FILTER (json_exists(metadata, '$.no_conversation_id')) AS conversation,
       count(*) FILTER (input_tokens IS NULL AND output_tokens IS NULL AND NOT is_limited) AS usage,
       sum(try_cast(json_extract_string(metadata, '$.provider_errors') AS INTEGER)) AS provider_errors
FROM examined GROUP BY ALL ORDER BY steps DESC, producer, service
"""


def diagnose(workspace: Workspace) -> str:
    with workspace.store.reading() as connection:
        senders = dict_rows(connection, _QUERY)
    if not senders:
        return _NOTHING_YET.format(url=f"http://{workspace.settings.intake.host}:{workspace.settings.intake.port}")
    lines = [line for sender in senders[:MAX_SENDERS] for line in _describe(sender)]
    if len(senders) > MAX_SENDERS:
        lines.append(f"{len(senders) - MAX_SENDERS:,} smaller senders are not shown.")
    return "\n".join(["Producers", *(f"  {line}" for line in lines)])


def _describe(sender: dict[str, Any]) -> list[str]:
    producer = producer_of(sender["producer"])
    title = _shown(sender["producer"]) or "An unnamed producer"
    if producer.name:
        title = f"{producer.name} ({title})"
    if sender["service"]:
        title += f", service {_shown(sender['service'])}"
    examined = sender["examined"]
    lines = [
        f"{title}: {sender['steps']:,} steps, the newest at {sender['newest']:%Y-%m-%d %H:%M} UTC",
        f"  {sender['with_calls']} of the last {examined} made tool calls.",
    ]
    if sender["provider_errors"]:
        lines.append(f"  Model calls that failed among them, and are not steps: {sender['provider_errors']:,}.")
    problems = [(sender[name], *words) for name, words in _problems(producer, sender).items() if sender[name]]
    for count, lack, fix in problems:
        lines += [f"  {count} of {examined} {lack}.", f"    {fix}"]
    return lines if problems else [*lines, "  Nothing is missing."]


def _problems(producer: Producer, sender: dict[str, Any]) -> dict[str, tuple[str, str]]:
    problems = {
        "content": ("lack messages or arguments, so their calls cannot be judged", producer.content),
        "cut": (
            f"have values cut at {sender['length_limit']} characters",
            "Unset or raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
        ),
        "lost_attributes": (
            "lost attributes to the limit on their number, which is 128 by default",
            "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000.",
        ),
        "lost_events": (
            "lost events to the limit on their number, which is 128 by default",
            "Set OTEL_SPAN_EVENT_COUNT_LIMIT=10000.",
        ),
        "tools": ("lack tool schemas, so their arguments cannot be checked", f"{producer.tools} {TOOLS_FILE}"),
        "results": (
            "lack the result of a call",
            "Keep each result in the messages that follow its call, or trace the tools, as @flywheel.tool does.",
        ),
        "conversation": ("have no conversation id, so each trace counts as a conversation", producer.conversation),
    }
    if sender["producer"] != "chat file":
        problems["usage"] = (
            "have no token counts",
            'When streaming from OpenAI\'s chat API, pass stream_options={"include_usage": True}.',
        )
    return problems


def _shown(name: str) -> str:
    return printable(name[:100])
