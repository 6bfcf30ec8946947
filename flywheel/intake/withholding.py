"""Assembled steps that must not be stored after all, and stored steps that a merged copy replaces."""

from dataclasses import replace

from flywheel.core.identity import identity_of
from flywheel.intake.groups import Group
from flywheel.records import Gap, Step
from flywheel.spans.assemble import former_step_ids
from flywheel.store.deletion import note_records
from flywheel.store.gaps import CONTENT_GAPS, stored_copies
from flywheel.store.steps import delete_steps, set_probabilities, stored_among
from flywheel.workspace import Workspace


def without_bystanders(groups: list[Group], conversations: list[list[Step]]) -> list[list[Step]]:
    """For opt-in. Where a trace serves several conversations, the consent of one does not speak for the others."""
    shared, consenting, covered = set(), set(), set()
    for group in groups:
        identities = [(record, identity_of(record)) for record in group.contents.records]
        if len({identity.conversation_id for _, identity in identities} - {None}) > 1:
            shared |= group.traces
        roots = {span.span_id for span in group.contents.spans if not span.parent_id}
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
    workspace: Workspace, groups: list[Group], conversations: list[list[Step]]
) -> list[list[Step]]:
    """Once a step's spans have left the spool, a copy cannot be merged with them, so the fuller of the two stays.

    Either sender would have brought the step, so it has the larger of their probabilities.
    """
    pseudonym = workspace.key.pseudonym
    copies = {pseudonym("step", step.id): step for steps in conversations for step in steps}
    if not copies:
        return conversations
    with workspace.store.reading() as connection:
        stored = stored_copies(connection, copies)
    assembled = {trace for group in groups for trace in group.traces}
    merged = {link.pseudonym for group in groups for link in group.links if link.kind == "step"}
    outcomes: dict[str, Step | None] = {}
    likelier = {}
    for name, trace, probability, gaps, lacks in stored:
        copy = copies[name]
        if Gap.MEDIA in gaps:  # scrubbing made these, and will make them in the copy too
            gaps = [gap for gap in gaps if gap not in (Gap.MEDIA, Gap.ARGUMENTS) or gap in copy.gaps]
        own = ["no_conversation_id" in copy.metadata]
        own += [value is None for value in (copy.user_id, copy.prompt_version, copy.agent)]
        if trace in assembled:  # the same span, which may have gained a result since
            is_poorer = [*lacks, len(CONTENT_GAPS & {*gaps})] < [*own, len(CONTENT_GAPS & {*copy.gaps})]
        else:
            is_poorer = [lacks[0], len(gaps)] <= [own[0], len(copy.gaps)]
        if is_poorer:
            outcomes[copy.id] = None
            if copy.probability > probability:
                likelier[name] = copy
        elif name not in merged and probability > copy.probability:
            outcomes[copy.id] = replace(copy, probability=probability, conversation_probability=None)
    if likelier:
        with workspace.store.writing() as connection:
            set_probabilities(connection, likelier)
    return [kept for steps in conversations if (kept := [*filter(None, (outcomes.get(s.id, s) for s in steps))])]


def delete_replaced_steps(workspace: Workspace, groups: list[Group], assembled: list[list[Step]]) -> None:
    """A late copy of a model call can give its step another id. Anyone can send a span, so nothing else deletes one."""
    pseudonym = workspace.key.pseudonym
    allowed = [group for group in groups if group.is_allowed]
    outdated = {link.pseudonym for group in allowed for link in group.links if link.kind == "step"}
    outdated -= {pseudonym("step", step.id) for steps in assembled for step in steps}
    if outdated:
        with workspace.store.reading() as connection:
            outdated = stored_among(connection, outdated)
    if not outdated:
        return
    former = former_step_ids(
        [span for group in allowed for span in group.contents.spans],
        [log for group in allowed for log in group.contents.logs],
    )
    replaces = {pseudonym("step", new): {pseudonym("step", name) for name in old} for new, old in former.items()}
    with workspace.store.writing() as connection:
        replaced = {old for new in stored_among(connection, replaces) for old in replaces[new] & outdated}
        if replaced := replaced - replaces.keys():
            note_records(connection, "step_id", replaced, is_erased=True)
            delete_steps(connection, replaced)
