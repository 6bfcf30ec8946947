"""A person's newest imported answer stands, however the file is ordered."""

import csv
import json
from itertools import permutations

import pytest

from flywheel.review.exchange import import_labels
from flywheel.review.status import review_status
from tests.builders import step
from tests.review.support import drawn, verdicts


def answer(number, verdict, created, updated=None, step_id="a", **more):
    times = {"created_at": created, "updated_at": updated or created}
    return {"step_id": step_id, "annotator": 7, "annotation_id": number, "verdict": verdict} | times | more


def save(path, answers):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, sorted({name for each in answers for name in each}))
            writer.writeheader()
            writer.writerows(answers)
        return path
    if path.stem == "full":
        answers = [{"data": {"step_id": each["step_id"]}, "annotations": [annotation(each)]} for each in answers]
    path.write_text(json.dumps(answers))
    return path


def annotation(each):
    result = [{"from_name": "verdict", "value": {"choices": [each["verdict"]]}}]
    times = {name: each[name] for name in ("created_at", "updated_at")}
    return {"id": each["annotation_id"], "completed_by": 7, "result": result} | times


NINE, TEN, NOON = (f"2026-03-01T{hour}:00:00.123456Z" for hour in ("09", "10", "12"))
ERROR_IS_NEWEST = [
    [(1, "ok", NINE), (2, "cannot_tell", TEN), (3, "error", NOON)],
    [(1, "error", NINE, NOON), (2, "ok", TEN)],  # the first was edited last
    [(9, "ok", NINE), (10, "error", NINE)],
    [("", "ok", "2026-03-01 11:00:00+02:00"), ("", "error", "2026-03-01 10:00")],
    [("9.0", "ok", "3/1/2026 9:00"), ("10.0", "error", "3/1/2026 10:00")],
]


@pytest.mark.parametrize("name", ["export.csv", "min.json", "full.json"])
def test_the_newest_answer_stands_in_every_order(workspace, tmp_path, name):
    orders = [order for answers in ERROR_IS_NEWEST for order in permutations(answers)]
    rows = [answer(*each, step_id=f"s{number}") for number, order in enumerate(orders) for each in order]
    drawn(workspace, [step(f"s{number}") for number in range(len(orders))])
    imported = import_labels(workspace, save(tmp_path / name, rows))
    assert list(verdicts(workspace).values()) == ["error"] * len(orders)
    assert (imported.labels, imported.superseded) == (len(orders), len(rows) - len(orders))


def test_an_older_export_does_not_undo_a_newer_one(workspace, tmp_path):
    drawn(workspace, [step("a")])
    old, new = answer(1, "ok", NINE), answer(1, "error", NINE, TEN)
    for row, stands in [(old, "ok"), (new, "error"), (old, "error"), (new | {"verdict": "ok"}, "ok")]:
        import_labels(workspace, save(tmp_path / "export.csv", [row]))
        assert verdicts(workspace) == {"a": stands}


def test_an_older_answer_neither_stands_in_for_a_refused_one_nor_returns_its_correction(workspace, tmp_path, cli):
    drawn(workspace, [step("a"), step("b"), step("c")])
    rows = [
        *(answer(2, "error", TEN, classes="no such class"), answer(1, "ok", NINE)),
        *(answer("", verdict, f"{day}/3/26", step_id="b") for day, verdict in [(2, "ok"), (1, "error")]),
        *(answer(4, "error", TEN, step_id="c"), answer(3, "error", NINE, step_id="c", correction="{")),
    ]
    outcome = cli("labels", "import", save(tmp_path / "export.csv", rows))
    assert outcome.code == 2
    assert "line 5: this annotator answered the step differently" in outcome.err
    assert verdicts(workspace) == {"c": "error"}
    assert review_status(workspace)["awaiting_correction"] == 0
