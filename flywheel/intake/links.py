"""What ties chunks together: their ids, and their steps where they share no trace and name no conversation."""

from collections.abc import Sequence
from contextlib import suppress

from flywheel.access.keys import Key
from flywheel.core.identity import identity_of
from flywheel.intake.chunks import Contents, links_to
from flywheel.records import Step
from flywheel.spans.assemble import assemble
from flywheel.spans.copies import possible_ids
from flywheel.spans.records import LogRecord, Span
from flywheel.store.refusals import Subject
from flywheel.store.spool import Link


def links_of_steps(key: Key, steps: list[Step]) -> set[Link]:
    return links_to(
        key,
        step=[name for step in steps for name in possible_ids(step)],
        conversation=[step.conversation_id for step in steps],
        user=[step.user_id for step in steps],
    )


def links_of_contents(key: Key, contents: Contents) -> set[Link]:
    return links_of_steps(key, [step for steps in assemble(contents.spans, contents.logs) for step in steps])


def links_and_consent(key: Key, records: Sequence[Span | LogRecord]) -> tuple[set[Link], bool | None]:
    identities = list(map(identity_of, records))
    links = links_to(
        key,
        trace=[record.trace_id for record in records],
        conversation=[identity.conversation_id for identity in identities],
        user=[identity.user_id for identity in identities],
    )
    return links, any(identity.consent for identity in identities) or None


def refusals_of_steps(key: Key, contents: Contents) -> list[Subject]:
    """A second instrumentor's copy may name nobody, and only its step's id then brings the refusal to it."""
    with suppress(Exception):  # a refusal must take effect even if its spans cannot be read
        return [Subject(*link) for link in links_of_contents(key, contents) if link.kind == "step"]
    return []
