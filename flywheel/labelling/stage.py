"""The labelling stage."""

import hashlib
from dataclasses import asdict, dataclass, replace

from flywheel.core.policy import load_policy
from flywheel.core.taxonomy import load_taxonomy
from flywheel.detectors.checks import FLAGGED
from flywheel.labelling.detection import examine_changes, recipe_of
from flywheel.store import prelabels
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelCounts:
    labelled: int = 0  # steps examined by this run
    new_clusters: int = 0  # founded by this run
    steps: int  # this and the rest describe the whole workspace
    flagged: int
    clusters: int
    base_rate: float  # the labeller's working guess of the share of faulty calls, which is not the error rate
    is_refitted: bool
    accepted_above: float | None


def label_steps(workspace: Workspace) -> LabelCounts:
    """Pre-label and cluster what is new or changed, and take people's newest answers into account."""
    with workspace.exclusively("label"):
        taxonomy, policy = load_taxonomy(workspace.home), load_policy(workspace.home)
        recipe = recipe_of(workspace, taxonomy, policy)
        with workspace.store.reading() as connection:
            inputs = recipe, workspace.settings.labelling, prelabels.input_counts(connection)
        state = hashlib.sha256(repr(inputs).encode()).hexdigest()
        labelled = examine_changes(workspace, taxonomy, policy, recipe)
        with workspace.store.reading() as connection:
            if summary := prelabels.read_summary(connection, state):
                return LabelCounts(**summary)

        from flywheel.labelling.estimation import judge  # scipy is slow to import

        judgement = judge(workspace, taxonomy)
        counts = LabelCounts(
            steps=len(judgement.steps),
            flagged=sum(step.p_error >= FLAGGED for step in judgement.steps),
            clusters=len(judgement.founders),
            base_rate=judgement.base_rate,
            is_refitted=judgement.is_refitted,
            accepted_above=judgement.accepted_above,
        )
        founders = [asdict(founder) | {"cluster_id": founder.cluster_id} for founder in judgement.founders]
        with workspace.store.writing() as connection:
            prelabels.replace_prelabels(connection, judgement.steps, founders)
            prelabels.keep_labels(connection, "model", judgement.model_labels)
            prelabels.write_summary(connection, state, asdict(counts))
        return replace(counts, labelled=labelled, new_clusters=judgement.new_clusters)
