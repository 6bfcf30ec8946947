"""How 0.1.0 read a chat row. This tells a row that it misread, and that comes again, from another with that id."""

from dataclasses import replace

from flywheel.core.markers import REJECTION, is_summary
from flywheel.core.messages import Message
from flywheel.records import Gap, Step
from flywheel.spans.chat_rows import ADDED_STEP
from flywheel.spans.messages import is_by_provider
from flywheel.spans.provider_tools import APPLICATION_RUNS


def as_first_read(steps: list[Step]) -> list[Step]:
    """Without namespaces, summaries and calls to the provider's tools. The lists of tools are left as they are."""
    dropped = {call.id for step in steps for call in step.calls if call.name in APPLICATION_RUNS}
    plain = {id(message): _plain(message, dropped) for message in steps[-1].messages}
    return [
        replace(
            step,
            messages=[kept for message in step.messages if (kept := plain[id(message)])],
            calls=tuple(replace(call, name=_bare(call.name)) for call in step.calls if call.id not in dropped),
        )
        for step in steps
        if ADDED_STEP not in step.id.rpartition(":")[2]
    ]


def has_unhashed_news(steps: list[Step]) -> bool:
    """Whether they may differ from a first reading in what a row's hashes leave out."""
    return any(Gap.HISTORY in step.gaps or REJECTION in step.metadata or step.tools != steps[0].tools for step in steps)


def _plain(message: Message, dropped: set[str]) -> Message | None:
    if is_summary(message) or is_by_provider(message.json) or message.call_id in dropped:
        return None
    if not any(call.id in dropped or "." in call.name for call in message.calls):
        return message
    calls = [replace(call, name=_bare(call.name)) for call in message.calls if call.id not in dropped]
    return Message.of(message.role, message.content, calls) if calls or message.content else None


def _bare(name: str) -> str:
    return name.rpartition(".")[2]
