"""`labels import` and `review export`, with no Argilla."""

import csv
import io
import json
import subprocess
import sys

import pytest

from tests.builders import step, write_lines
from tests.review.support import drawn, standing, verdicts

FIX = '{"name": "get_order", "arguments": {"order_id": "A-1043"}}'
QUOTED_FIX = '"' + FIX.replace('"', '""') + '"'


def annotation(**values):
    return {"completed_by": 7, "result": [{"from_name": name, "value": value} for name, value in values.items()]}


FILES = {
    "lines.jsonl": '{"step_id": "a", "verdict": "ok"}\n'
    f'{{"step_id": "b", "verdict": "error", "classes": ["wrong_value", "date_error"], "correction": {FIX}}}',
    "plain.csv": f'step_id,verdict,classes,correction\na,ok,,\nb,error,"wrong_value,date_error",{QUOTED_FIX}\n',
    "spreadsheet.csv": "\ufeffReview of May;;;\r\n\r\nStep ID;Verdict ;Classes;Correction\r\na; OK;;\r\n;;;\r\n"
    f"b;Error;Wrong value, Date error;{QUOTED_FIX}\r\nc;;;\r\n",
    "tabs.tsv": f"verdict\tstep_id\tclass\tcorrection\nok\ta\nerror\tb\twrong_value|date_error\t{FIX}\n",
    "label-studio.csv": "annotation_id,annotator,classes,correction,id,lead_time,step_id,verdict\n1,7,,,1,2.5,a,ok\n"
    f'2,7,"{{""choices"":[""wrong_value"",""date_error""]}}",{QUOTED_FIX},2,9.1,b,error\n',
    "label-studio.json": json.dumps(
        [
            {"data": {"step_id": "a", "verdict": ""}, "annotations": [annotation(verdict={"choices": ["ok"]})]},
            {
                "data": {"step_id": "b"},
                "annotations": [
                    annotation(
                        verdict={"choices": ["error"]},
                        classes={"choices": ["wrong_value", "date_error"]},
                        correction={"text": [FIX]},
                    )
                ],
            },
            {"data": {"step_id": "c"}, "annotations": [annotation(verdict={"choices": ["ok"]}) | {"was_cancelled": 1}]},
        ]
    ),
}


@pytest.fixture
def queue(workspace):
    return drawn(workspace, [step("a"), step("b"), step("c", "=SUM(1, 2)")], suspects={"b", "c"}, audits={"c"})


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_answers_gives_the_same_labels(queue, cli, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert cli("labels", "import", tmp_path / name).code == 0
    assert verdicts(queue) == {"a": "ok", "b": "error"}
    assert standing(queue)["b"].classes == ("wrong_value", "date_error")
    assert standing(queue)["b"].correction[0].parsed_arguments() == {"order_id": "A-1043"}


def test_bad_rows_are_refused_by_place_and_the_rest_is_kept(queue, cli, tmp_path):
    path = tmp_path / "answers.csv"
    rows = ["step_id,verdict,classes", "a,SECRET,", "SECRET,ok,", "b,error,SECRET", ",ok,", "a,ok,,SECRET", "c,ok,"]
    path.write_bytes("\n".join([*rows, "caf\xe9,ok,", 'a,ok,"SECRET']).encode("latin-1"))
    outcome = cli("labels", "import", path)

    assert outcome.code == 2
    causes = {2: "the verdict", 3: "this workspace", 4: "a class", 5: "no step_id", 6: "more cells", 8: "not UTF-8"}
    for line, cause in (causes | {9: "a quote"}).items():
        assert f"answers.csv, line {line}: {cause}" in outcome.err
    assert "SECRET" not in outcome.err
    assert verdicts(queue) == {"c": "ok"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header row"),
        ("step_id,verdict".encode("utf-16"), "UTF-8"),
        (b"step_id,verdict,Verdict", "two columns"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(queue, cli, tmp_path, content, cause):
    (tmp_path / "answers.csv").write_bytes(content)
    outcome = cli("labels", "import", tmp_path / "answers.csv")
    assert (outcome.code, cause in outcome.err) == (2, True)


def test_bare_verdicts_load_neither_the_name_model_nor_argilla(queue, tmp_path):
    path = write_lines(tmp_path / "answers.jsonl", [{"step_id": "a", "verdict": "error", "classes": ["wrong_tool"]}])
    program = "import sys; from flywheel.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, "labels", "import", path], text=True).split()
    assert verdicts(queue) == {"a": "error"}
    assert {"presidio_analyzer", "onnxruntime", "flywheel.connectors.argilla"}.isdisjoint(loaded)


def test_the_export_is_inert_and_reads_back_once_filled_in(queue, cli, tmp_path):
    rows = rows_of(cli("review", "export").out)
    assert [row["step_id"] for row in rows] == ["a", "b", "c"]
    assert (rows[2]["request"], rows[2]["evidence"], rows[2]["verdict"]) == ("'=SUM(1, 2)", "", "")
    rows[0] |= {"verdict": "cannot tell", "note": "- the log is cut"}
    rows[1] |= {"verdict": "error", "correction": '{"name": "get_order", "arguments": {"order_id": 7}}'}
    with (path := tmp_path / "answers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    assert "the verdict is kept" in cli("labels", "import", path, "--annotator", "ana").err
    assert verdicts(queue) == {"a": "cannot_tell", "b": "error"}
    waiting = {row["step_id"]: row["reason"] for row in rows_of(cli("review", "export").out)}
    assert waiting.keys() == {"b", "c"}
    assert "For order_id in get_order, type text in double quotes." in waiting["b"]

    path.write_text(cli("review", "export", "--answered").out)
    assert rows_of(path.read_text())[0]["note"] == "'- the log is cut"
    again = json.loads(cli("labels", "import", path, "--json").out)
    assert (again["labels"], again["unchanged"]) == (0, 2)


def test_an_annotator_is_one_person_however_the_name_is_capitalised(cli, workspace, tmp_path):
    drawn(workspace, [step("a"), step("b")])
    for rows in ("a,ok,Ana Silva\nb,ok,ANA SILVA", "a,error,ana  silva"):
        (tmp_path / "answers.csv").write_text(f"step_id,verdict,annotator\n{rows}\n")
        cli("labels", "import", tmp_path / "answers.csv")
    assert verdicts(workspace) == {"a": "error", "b": "ok"}
    assert {label.author for label in standing(workspace).values()} == {"Ana Silva"}
