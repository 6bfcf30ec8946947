"""What each producer sends, what its steps lack, the setting that mends it, and the languages of the traffic."""

from collections import Counter
from typing import Any

from flywheel.core.escaping import printable
from flywheel.privacy.languages import LANGUAGE_NAMES, WELL_COVERED, languages_in
from flywheel.records import Step
from flywheel.spans.producers import STREAMS, TOOLS_FILE, Producer, producer_of
from flywheel.store.gaps import gaps_by_sender, newest_conversations
from flywheel.store.steps import read_conversations
from flywheel.workspace import Workspace

MAX_SENDERS = 30
CONVERSATIONS_EXAMINED = 200
_POORLY_COVERED = """  In a poorly covered language, more names stay, and so do streets and local numbers in prose.
    Try `flywheel scrub` on a sample. Add privacy.recognizers, or set privacy.multilingual_model (docs/privacy.md)."""

_NOTHING_YET = """Producers
  No steps are stored yet. If spans are waiting, `flywheel ingest` stores them now.
  If none were received, point the exporter at {url} (OTEL_EXPORTER_OTLP_ENDPOINT), or import a file.
  If spans were received and made no step, none was a model call: instrument the model's client (docs/frameworks.md)."""


def diagnose(workspace: Workspace) -> str:
    with workspace.store.reading() as connection:
        senders = gaps_by_sender(connection)
        conversations = read_conversations(connection, newest_conversations(connection, CONVERSATIONS_EXAMINED))
    if not senders:
        return _NOTHING_YET.format(url=f"http://{workspace.settings.intake.host}:{workspace.settings.intake.port}")
    lines = [line for sender in senders[:MAX_SENDERS] for line in _describe(sender)]
    if len(senders) > MAX_SENDERS:
        lines.append(f"{len(senders) - MAX_SENDERS:,} smaller senders are not shown.")
    return "\n".join(["Producers", *(f"  {line}" for line in lines), *_languages(list(conversations.values()))])


def _languages(conversations: list[list[Step]]) -> list[str]:
    counts = Counter(
        language
        for steps in conversations
        for language in languages_in(message.text for message in steps[-1].messages if message.role == "user")
    )
    lines = [
        f"  {LANGUAGE_NAMES.get(language, language)}: {count} of the last {len(conversations)} conversations"
        + ("." if language in WELL_COVERED else ", poorly covered.")
        for language, count in counts.most_common()
    ]
    if not WELL_COVERED.issuperset(counts):
        lines.append(_POORLY_COVERED)
    return ["Languages", *lines] if lines else []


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
        "reply": ("lack the model's reply, and no later request shows it", f"{STREAMS} {producer.content}"),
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
