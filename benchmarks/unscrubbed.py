"""Filling a store without scrubbing, for benchmarks of the stages that come after it."""

from collections.abc import Iterable

from flywheel.records import Step
from flywheel.store.database import Store
from flywheel.store.steps import StepBatch


def write_steps(store: Store, steps: Iterable[Step]) -> int:
    batch = StepBatch(steps)
    with store.writing() as connection:
        return batch.store(connection)
