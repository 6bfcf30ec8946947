"""Assembled steps that must not be stored after all."""

from flywheel.intake.families import Family
from flywheel.records import Step
from flywheel.spans.copies import has_shared_id
from flywheel.spans.identity import identity_of
from flywheel.store.database import given
from flywheel.workspace import Workspace

_NAMELESS = "no_conversation_id"


def without_bystanders(families: list[Family], conversations: list[list[Step]]) -> list[list[Step]]:
    """For opt-in. Where a trace serves several conversations, the consent of one does not speak for the others."""
    shared, consenting, covered = set(), set(), set()
    for family in families:
        identities = [(record, identity_of(record)) for record in family.contents.records]
        if len({identity.conversation_id for _, identity in identities} - {None}) > 1:
            shared |= family.traces
        roots = {span.span_id for span in family.contents.spans if not span.parent_id}
        for record, identity in identities:
            if identity.consent:
                consenting.add(identity.conversation_id)
                if identity.conversation_id is None or record.span_id in roots:
                    covered.add(record.trace_id)
    doubtful = shared - covered
    return [
        steps
        for steps in conversations
        if steps[0].conversation_id in consenting or not all(step.trace_id in doubtful for step in steps)
    ]


def without_poorer_copies(
    workspace: Workspace, families: list[Family], conversations: list[list[Step]]
) -> list[list[Step]]:
    """A copy that comes after its twin's spans have left the spool cannot be merged, so the better of the two stays."""
    pseudonym = workspace.key.pseudonym
    copies = {pseudonym("step", step.id): step for steps in conversations for step in steps if has_shared_id(step)}
    if not copies:
        return conversations
    with workspace.store.reading() as connection, given(connection, "wanted", step_id=list(copies)):
        query = f"""SELECT step_id, trace_id, coalesce(json_exists(metadata, '$.{_NAMELESS}'), false), len(gaps)
                    FROM steps SEMI JOIN wanted USING (step_id)"""
        stored = connection.execute(query).fetchall()
    assembled = {trace for family in families for trace in family.traces}
    poorer = {
        copies[name].id
        for name, trace, *lacks in stored
        if trace not in assembled and lacks <= [_NAMELESS in copies[name].metadata, len(copies[name].gaps)]
    }
    return [kept for steps in conversations if (kept := [step for step in steps if step.id not in poorer])]
