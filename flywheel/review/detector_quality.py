"""The table of detectors that people's audits measure."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from flywheel.core.taxonomy import load_taxonomy
from flywheel.detectors.checks import CERTAIN, CHECKS, FLAGGED
from flywheel.statistics.population import Outcome
from flywheel.statistics.precision_recall import AuditSample, audit_sample, quality
from flywheel.store import audits
from flywheel.store.draws import Snapshot
from flywheel.workspace import Workspace

Row = dict[str, Any]

_POLICY_PREFIX = "policy/"


def detector_rows(workspace: Workspace, snapshot: Snapshot) -> list[Row]:
    """The report's `detectors`, over the snapshot's window."""
    sample = audit_sample(snapshot.population, snapshot.draws)
    sample = sample.only(snapshot.in_window[sample.steps])
    step_ids = snapshot.table["step_id"].take(sample.steps).to_pylist()
    taxonomy = load_taxonomy(workspace.home)
    with workspace.store.reading() as connection:
        readings, versions = audits.fair_readings(connection, step_ids, taxonomy), audits.judge_versions(connection)
        raised, names = audits.raised_checks(connection, step_ids), audits.checks_ever_raised(connection)
        weights = audits.judge_weights(connection)
    is_checked = np.array([step_id in raised for step_id in step_ids], bool)
    return [
        *_judge_rows(sample, step_ids, readings, versions, weights),
        *_check_rows(sample.only(is_checked), [raised[step_id] for step_id in step_ids if step_id in raised], names),
    ]


def _judge_rows(
    sample: AuditSample,
    step_ids: list[str],
    readings: list[audits.Reading],
    versions: list[str],
    weights: dict[str, float],
) -> Iterator[Row]:
    """The newest version first. One that no audit has reached has a row all the same."""
    place = {step_id: number for number, step_id in enumerate(step_ids)}
    has_verdict = sample.is_audit & np.isin(sample.outcome, (Outcome.OK, Outcome.FAULT))
    by_version: dict[str, dict[int, list[audits.Reading]]] = defaultdict(lambda: defaultdict(list))
    for reading in readings:
        by_version[reading.version][reading.edition].append(reading)
    for version in reversed(versions):
        for edition, own in sorted((by_version[version] or {0: []}).items(), reverse=True):
            chance, confidence = np.zeros((2, len(step_ids)))
            for reading in own:
                at = place[reading.step_id]
                chance[at], confidence[at] = (
                    reading.chance,
                    np.nan if reading.confidence is None else reading.confidence,
                )
            yield {
                "kind": "judge",
                "name": f"{version} + examples {edition}" if edition else version,
                # An answer that could not be used flags nothing, so it costs recall.
                **asdict(quality(sample, confidence >= FLAGGED, chance)),
                "unusable": int((np.isnan(confidence) & (chance > 0) & has_verdict).sum()),
                "weight": weights.get(version),
            }


def _check_rows(sample: AuditSample, raised: list[list[str]], names: list[str]) -> Iterator[Row]:
    """For each kind, a row of all its checks together, which has no name, and then a row for each."""

    def row(kind: str, name: str | None, counts: Callable[[str], bool]) -> Row:
        is_flagged = np.array([any(map(counts, checks)) for checks in raised], bool)
        return {"kind": kind, "name": name, **asdict(quality(sample, is_flagged)), "unusable": 0, "weight": None}

    by_kind: dict[str, list[str]] = {"builtin": [], "policy": [], "rules": []}
    for name in names:
        if name not in CERTAIN:
            by_kind[_kind_of(name)].append(name)
    for kind, own in by_kind.items():
        if own:
            yield row(kind, None, set(own).__contains__)
            yield from sorted((row(kind, name, name.__eq__) for name in own), key=lambda each: -each["flagged"])


def _kind_of(check: str) -> str:
    return "builtin" if check in CHECKS else "policy" if check.startswith(_POLICY_PREFIX) else "rules"
