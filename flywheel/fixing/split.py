"""A cluster's cases, and the part of a set that a fix may learn from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.regression.cases import Case, hash_fraction
from flywheel.regression.holdout import is_unseen
from flywheel.regression.sets import SetVersion
from flywheel.store.tool_usage import cluster_calls
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class Part:
    """The cases on one side of the split, in a stable order."""

    members: list[Case]  # of the cluster
    others: list[Case]  # critical cases first, then those on the cluster's tools


@dataclass(frozen=True)
class Split:
    cluster: str
    cases: SetVersion
    seen: Part
    unseen: Part

    @property
    def members(self) -> list[Case]:
        return self.seen.members + self.unseen.members


def split_cluster(workspace: Workspace, cluster: str, cases: SetVersion) -> Split:
    with workspace.store.reading() as connection:
        steps = {step_id for step_id, _, _ in cluster_calls(connection, cluster)}
    if not steps:
        raise FlywheelError(f"There is no cluster {printable(cluster)}. Take an id from `flywheel clusters`.")

    def part(unseen: bool) -> Part:
        own = [case for case in cases.cases if is_unseen(case.conversation_id) == unseen and not case.synthetic]
        own.sort(key=lambda case: hash_fraction(case.id))
        # A step that a person has found sound stays in its cluster until the next labelling.
        members = [case for case in own if case.provenance.step_id in steps and case.provenance.origin != "confirmed"]
        ids, tools = {case.id for case in members}, {name for case in members for name in case.tool_names}
        others = [case for case in own if case.id not in ids]
        others = sorted(_spread(others), key=lambda case: (not case.critical, tools.isdisjoint(case.tool_names)))
        return Part(_spread(members), others)

    split = Split(cluster, cases, part(False), part(True))
    if not split.members:
        raise FlywheelError(
            f"None of the {len(steps)} steps of cluster {cluster} is a case of {cases.name}. Have people review and "
            "correct some, then run `flywheel promote`."
        )
    return split


def _spread(cases: list[Case]) -> list[Case]:
    """A case of each conversation before a second of any, so that one that loops cannot fill the brief or a trial."""
    turns: dict[str, Iterator[int]] = defaultdict(count)
    return sorted(cases, key=lambda case: next(turns[case.conversation_id]))


def cases_to_run(split: Split, smoke_size: int) -> set[str]:
    """The cluster's cases show what a change mends, and the smoke subset what it breaks."""
    return {case.id for case in [*split.members, *split.cases.smoke(smoke_size)]}
