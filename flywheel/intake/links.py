"""What ties parcels together through their steps, where they share no trace and name no conversation."""

from contextlib import suppress

from flywheel.intake.parcels import Contents, Link, links_to
from flywheel.keys import Key
from flywheel.records import Step
from flywheel.spans.assemble import assemble
from flywheel.spans.copies import possible_ids


def links_of_steps(key: Key, steps: list[Step]) -> set[Link]:
    return links_to(
        key,
        step=[name for step in steps for name in possible_ids(step)],
        conversation=[step.conversation_id for step in steps],
        user=[step.user_id for step in steps],
    )


def links_of_contents(key: Key, contents: Contents) -> set[Link]:
    return links_of_steps(key, [step for steps in assemble(contents.spans, contents.logs) for step in steps])


def links_of_refused(key: Key, contents: Contents) -> set[Link]:
    """A second instrumentor's copy may name nobody, and only these links then bring the refusal to it."""
    with suppress(Exception):  # a refusal must take effect even if its spans cannot be read
        return links_of_contents(key, contents)
    return set()
