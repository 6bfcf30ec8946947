"""What an ingest did."""

from dataclasses import dataclass


@dataclass(slots=True)
class IngestCounts:
    conversations: int = 0
    steps: int = 0  # new or changed
    refused: int = 0  # lines, rows and files
    rows_already_stored: int = 0
    rows_without_steps: int = 0
    traces_set_aside: int = 0
    traces_sampled_out: int = 0
    traces_without_steps: int = 0
    spans_without_consent: int = 0
    rows_without_consent: int = 0
    consent_not_understood: int = 0  # spans and rows
    copies_without_sdk: int = 0
    conversations_erased: int = 0  # for a refusal, in whole or in part
    anonymous_refusals: int = 0  # stored conversations that have one, whenever it came
    feedback: int = 0  # from other tools' annotations
    labels: int = 0  # the same, new or changed
    annotations_without_step: int = 0
    annotations_by_machines: int = 0
    conversations_waiting: int = 0  # until they are idle
