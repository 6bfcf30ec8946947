"""The labelling stage."""

import hashlib
from dataclasses import asdict, dataclass, field, replace

from flywheel.core.taxonomy import load_taxonomy
from flywheel.labelling.caches import embedding_version
from flywheel.labelling.detection import detectors_of, score_changes, scores_version
from flywheel.store import detections, prelabels
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelCounts:
    labelled: int = 0  # steps scored by this run
    new_clusters: int = 0  # started by this run
    steps: int  # this and the rest describe the whole workspace
    flagged: int
    clusters: int
    base_rate: float  # the labeller's working guess of the share of faulty calls, which is not the error rate
    is_refitted: bool
    accepted_above: float | None
    judge_weights: dict[str, float] = field(default_factory=dict)  # in p_error, by version


def label_steps(workspace: Workspace) -> LabelCounts:
    """Pre-label and cluster what is new or changed, and take people's newest answers into account."""
    with workspace.exclusively("label"):
        taxonomy = load_taxonomy(workspace.home)
        detectors = detectors_of(workspace, taxonomy)
        version = scores_version(detectors, taxonomy)
        with workspace.store.reading() as connection:
            inputs = version, workspace.settings.labelling, prelabels.input_counts(connection)
        own_inputs = [sorted(detector.input_versions.items()) for detector in detectors]
        state = hashlib.sha256(repr((inputs, own_inputs)).encode()).hexdigest()
        with workspace.store.reading() as connection:
            if summary := prelabels.read_summary(connection, state):
                return LabelCounts(**summary)
        labelled = score_changes(workspace, detectors, taxonomy, version)

        from flywheel.labelling.estimation import estimate  # scipy is slow to import

        counts = LabelCounts(labelled=labelled, **estimate(workspace, taxonomy, version))
        with workspace.store.writing() as connection:
            detections.delete_unused(connection, [each.name for each in detectors], embedding_version(workspace))
            prelabels.write_summary(connection, state, asdict(replace(counts, labelled=0, new_clusters=0)))
        return counts
