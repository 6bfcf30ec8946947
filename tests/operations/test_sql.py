import csv
import io
import json
import re
import subprocess

import duckdb
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Call
from flywheel.export import row_formats
from flywheel.export.query import querying
from flywheel.export.views import opened_views
from flywheel.records import Finding, Usage
from flywheel.regression.baseline import set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.review.drawing import draw
from flywheel.store.database import insert_rows
from flywheel.store.prelabels import finding_json
from flywheel.store.views import VIEWS
from flywheel.workspace import Workspace
from tests.builders import call, step, write_steps
from tests.docs.pages import ROOT, examples
from tests.fake_model import FakeModel
from tests.regression.shop import label, order_set, right_answer, store, with_candidates

HOSTILE = '=HYPERLINK("x")\x1b[2J\x9b\r\nnext, "line"'
CUT = "cut \ud83d, whole \U0001f600, and typed \\ud83d"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("it's a shop"))
    calls = (call("get_order", "Error: 503", is_error=True, order_id="A-1"), Call("refund_order", '{"amount": '))
    steps = [
        step("first", conversation_id="chat", calls=calls, probability=0.25, usage=Usage(10, 2)),
        step("second", CUT, conversation_id="chat", index=1, calls=(), text=CUT, conversation_probability=None),
        step("refund", calls=(call("refund_order", amount=900),), text=HOSTILE, metadata={"tier": "gold"}),
        step("unseen", conversation_probability=0.5),
    ]
    store(workspace, steps, [label(steps[0], "error", classes=("malformed_call",)), label(steps[2], "ok")])
    findings = f"[{finding_json(Finding('wrong_value', 'too much 😀', 'limit'))}]"
    prelabel = {"p_error": 0.9, "findings": findings, "error_class": "wrong_value", "cluster_id": "c"}
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", [prelabel | {"step_id": name} for name in ("first", "refund")])
    draw(workspace, 2, seed=1)
    order_set(workspace, 3)
    with FakeModel(right_answer) as server:
        workspace = with_candidates(workspace, server)
        set_baseline(workspace, run_candidate(workspace, "old").id)
    return workspace


@pytest.fixture
def sql(shop, cli, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_HOME", str(shop.home))
    return lambda *arguments: cli("sql", *arguments)


@pytest.fixture(scope="module")
def rows(shop):
    with opened_views(shop) as connection:
        yield lambda query: connection.execute(query).fetchall()


def test_the_page_lists_every_view_and_column(rows):
    sections = re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", (ROOT / "docs" / "sql.md").read_text(), re.S | re.M)
    listed = {
        view: re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", text, re.M))) for view, text in sections
    }
    assert listed == {view: [column for column, *_ in rows(f"DESCRIBE {view}")] for view in VIEWS}
    assert {name for (name,) in rows("SHOW TABLES")} == set(VIEWS)


def test_the_pages_examples_give_the_right_answers(rows):
    failing, tokens, refunds, requests, overruled = (rows(query) for query in examples("sql", "sql"))
    assert failing[0] == ("get_order", 5, 0.8)
    assert [row[1:] for row in tokens] == [("test-model", 48)]
    assert refunds == [("conversation-of-refund", 900)]
    assert requests == [("first", ["malformed_call"], "Where is order A-1042?")]
    assert overruled == [("limit", 1)]


def test_the_views_hold_what_was_stored(rows):
    assert rows("SELECT step_id, index, weight, verdict FROM steps WHERE conversation_id = 'chat' ORDER BY index") == [
        ("first", 0, 4, "error"),
        ("second", 1, 1, None),
    ]
    assert rows("SELECT metadata ->> 'tier' FROM steps WHERE metadata NOT NULL") == [("gold",)]
    assert rows("SELECT steps, calls, weight FROM conversations ORDER BY conversation_id") == [
        (2, 2, None),
        (1, 1, 1),
        (1, 1, 2),
    ]
    assert rows("SELECT tool, arguments, result FROM calls WHERE step_id = 'first' ORDER BY index") == [
        ("get_order", '{"order_id": "A-1"}', "Error: 503"),
        ("refund_order", '{"amount": ', None),
    ]
    assert rows("SELECT DISTINCT evidence FROM findings") == [("too much 😀",)]
    assert rows("SELECT cluster_id, error_class, steps, weight FROM clusters") == [("c", "malformed_call", 1, 4)]
    assert rows("SELECT candidate, is_baseline, cases, pass_rate FROM runs") == [("old", True, 3, 1)]
    query = "SELECT text, content FROM replies JOIN messages USING (thread_id) WHERE step_id = 'second'"
    assert rows(query) == [(CUT.replace("\ud83d", "\ufffd"),) * 2]


def test_trace_text_stays_text_in_every_format(sql):
    query = "SELECT text, -1.5 AS n, NULL AS n, 'nan'::DOUBLE AS x, [1] AS list FROM replies WHERE step_id = 'refund'"
    assert json.loads(sql("--json", query).out) == {"text": HOSTILE, "n": -1.5, "n_": None, "x": None, "list": [1]}
    assert list(csv.reader(io.StringIO(sql("--csv", query).out)))[1][:3] == [
        '\'=HYPERLINK("x")\\x1b[2J\\x9b\nnext, "line"',
        "-1.5",
        "",
    ]
    table = sql(query).out.splitlines()
    assert len(table) == 3
    assert all(line.isprintable() for line in table)
    failure = sql("SELECT text::INT FROM replies WHERE step_id = 'refund'")
    assert failure.code == 2
    assert all(line.isprintable() for line in failure.err.splitlines())


def test_a_table_rounds_no_whole_digit_away(capsys):
    row_formats.print_table(["tokens", "share"], iter([(123456789012.0, 1 / 3)]))
    assert capsys.readouterr().out.split()[-2:] == ["123456789012.0", "0.33333333"]


@given(st.lists(st.text("=+-@ \t\r\n\x1b\x00\x9b\",'a"), min_size=2, max_size=2))
def test_no_cell_is_a_formula_or_steers_a_terminal(cells):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdout", output := io.StringIO(newline=""))
        row_formats.print_csv(cells, iter([tuple(cells)]))
    read = list(csv.reader(io.StringIO(output.getvalue(), newline="")))
    assert [len(row) for row in read] == [2, 2]
    assert not any(re.search(r"\A\s*[=+\-@]|[\x00\x1b\x9b\r]", cell) for row in read for cell in row)


def test_a_mean_of_verdicts_is_warned_of(sql):
    assert "not the error rate" in sql("SELECT avg((verdict = 'error')::INT) FROM steps").err
    assert sql("SELECT count(*) FROM steps").err == ""


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM store.steps",
        "WITH gone AS (DELETE FROM store.steps RETURNING 1) FROM gone",
        "SELECT 1; DROP VIEW steps",
        "COPY steps TO '{folder}/new.csv'",
        "ATTACH '{folder}/new.duckdb'",
        "INSTALL '{folder}/own.csv'",
        "SET enable_external_access = true",
        "FROM '{folder}/own.csv'",
        "FROM read_text('{folder}/own.csv')",
        "FROM glob('{folder}/*')",
        "FROM enable_logging(storage = 'file', storage_path = '{folder}/new')",
        "FROM enable_profiling(format = 'json', save_location = '{folder}/new.json')",
        "-- nothing",
    ],
)
def test_a_query_can_only_read_the_views(shop, tmp_path, query):
    (tmp_path / "own.csv").write_text("a\n1\n")
    before = shop.store.path.read_bytes()
    with pytest.raises(FlywheelError), querying(shop, query.format(folder=tmp_path)) as (_, found):
        list(found)
    assert [path.name for path in tmp_path.iterdir()] == ["own.csv"]
    assert shop.store.path.read_bytes() == before


def test_an_unknown_view_is_answered_with_the_known_ones(sql):
    assert "The views are steps, conversations" in sql("FROM traces").err


def test_a_stalled_pipe_holds_up_no_writer_and_leaves_no_copy(workspace, spawn):
    write_steps(workspace.store, [step()])
    reader = spawn("sql", "--csv", "SELECT step_id FROM steps, range(100000000)", stdout=subprocess.PIPE)
    assert reader.stdout.readline().strip() == b"step_id"
    write_steps(workspace.store, [step("later")])
    assert reader.poll() is None
    assert [path.name for path in workspace.home.glob("store*")] == ["store.duckdb"]


def test_what_a_killed_writer_committed_is_seen(workspace):
    write_steps(workspace.store, [step()])
    with duckdb.connect(workspace.store.path) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; UPDATE steps SET model = 'in the log'")
    assert (workspace.home / "store.duckdb.wal").exists()
    with querying(workspace, "SELECT model FROM steps") as (_, found):
        assert list(found) == [("in the log",)]


def test_parquet_holds_the_same_views(shop, sql, cli, rows, tmp_path):
    assert cli("export", "parquet", tmp_path / "it's out").code == 0
    tables = {path.stem: pyarrow.parquet.read_table(path) for path in (tmp_path / "it's out").iterdir()}
    assert tables.keys() == set(VIEWS)
    for view, table in tables.items():
        exported = [tuple(row.values()) for row in table.to_pylist()]
        assert exported
        assert sorted(exported, key=repr) == sorted(rows(f"FROM {view}"), key=repr)
    assert "inside the workspace" in cli("export", "parquet", shop.home / "out").err


def test_an_empty_workspace_has_every_view(cli, tmp_path):
    assert cli("sql", "SELECT step_id, verdict FROM steps").out == "step_id  verdict\n-------  -------\n"
    assert cli("export", "parquet", tmp_path / "out").code == 0
