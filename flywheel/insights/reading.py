"""An in-memory copy of what the dashboard needs from the store."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow

from flywheel.core.clock import now
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.insights.counts import store_counts
from flywheel.review.snapshot import excused_classes
from flywheel.review.status import AgreementReport, agreement
from flywheel.store.bulk_reads import (
    PrelabelTables,
    read_answer_table,
    read_prelabel_tables,
    read_step_table,
)
from flywheel.store.draws import History, read_history
from flywheel.store.search import read_repeated
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class Tables:
    """Tables name a step by `key`, the hash of its id. Messages stay in the store, but for short repeated ones."""

    as_of: datetime
    taxonomy: Taxonomy
    revision: int
    steps: pyarrow.Table  # oldest first
    repeated: pyarrow.Table
    answers: pyarrow.Table
    history: History
    prelabels: PrelabelTables
    counts: dict[str, int]
    agreement: AgreementReport


def read_store(workspace: Workspace, earlier: Tables | None) -> Tables:
    """Read only what `earlier` lacks."""
    as_of, store, taxonomy = now(), workspace.store, load_taxonomy(workspace.home)
    steps, revision = read_step_table(store, *((earlier.steps, earlier.revision) if earlier else (None, 0)))
    uses = np.concatenate([steps["request"], steps["output"]])
    with store.reading() as connection:
        answers = read_answer_table(connection, excused_classes(taxonomy))
        history = read_history(connection)
    return Tables(
        as_of=as_of,
        taxonomy=taxonomy,
        revision=revision,
        steps=steps,
        repeated=read_repeated(store, uses, earlier and earlier.repeated),
        answers=answers.combine_chunks(),
        history=history,
        prelabels=read_prelabel_tables(store, earlier.prelabels if earlier else None),
        counts=store_counts(workspace),
        agreement=agreement(workspace),
    )
