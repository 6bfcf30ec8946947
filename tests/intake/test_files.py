import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core import files
from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records, nesting_exceeds, write_atomically

RECORDS = [{"id": 1, "text": "é \u2028 \x85"}, {"id": 2}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def read(path, data):
    path.write_bytes(data)
    problems = []
    return [value for _, value in json_records(path, problems.append)], problems


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES,
        LINES.replace("\n", "\r\n"),
        "\n \n" + LINES.replace("\n", "\n\n").rstrip("\n"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "[" + ",\n".join(map(json.dumps, RECORDS)) + "]",
        "[" + ",".join(json.dumps(record, indent=2) for record in RECORDS) + "]",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "".join(map(json.dumps, RECORDS)),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, text):
    assert read(tmp_path / "a.json", text.encode()) == (RECORDS, [])
    assert read(tmp_path / "a.json.GZ", gzip.compress(text.encode())) == (RECORDS, [])


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"secret": ', "not valid JSON"),
        (b'{"secret": 1,', "not valid JSON"),
        (b'{"secret": "\xe9"}', "not UTF-8"),
        (b'{"a":' * 101 + b"1" + b"}" * 101, "nested deeper"),
        (b"[" * 100_000, "nested deeper"),
        (b"9" * 5000, "too many digits"),
        (b"x" * 300_000, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_refused_alone(tmp_path, monkeypatch, line, cause, position):
    monkeypatch.setattr(files, "MAX_RECORD_CHARACTERS", 120_000)
    lines = LINES.encode().splitlines()
    lines.insert(position, line)
    records, [problem] = read(tmp_path / "a.jsonl", b"\n".join(lines))
    assert records == RECORDS
    assert f"line {position + 1}" in problem and cause in problem and "secret" not in problem


@given(st.lists(st.sampled_from(["", " ", "\n", "\r\n\n"]), min_size=17, max_size=17))
def test_a_document_may_break_its_lines_anywhere(tmp_path_factory, spaces):
    tokens = '{ "cases" : [ { "id" : 1 } , { "id" : 2 } ] }'.split()
    text = "".join(space + token for space, token in zip(spaces, tokens, strict=True))
    assert read(tmp_path_factory.getbasetemp() / "any.json", text.encode()) == ([json.loads(text)], [])


@pytest.mark.parametrize("count", [1, 3])
def test_a_document_may_have_one_item_a_line(tmp_path, count):
    text = '{"cases": [\n' + ",\n".join(['{"id": 1}'] * count) + "\n]}"
    assert read(tmp_path / "a.json", text.encode()) == ([{"cases": [{"id": 1}] * count}], [])


def test_lines_past_the_limit_of_a_document_are_read_after_cut_first_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_RECORD_CHARACTERS", 200)
    records, problems = read(tmp_path / "a.jsonl", ('{"a": [\n{"b":\n' + LINES * 50 + "oops").encode())
    assert records == RECORDS * 50 and len(problems) == 3 and "line 103" in problems[2]
    records, [problem] = read(tmp_path / "a.json", json.dumps(RECORDS * 50, indent=1).encode())
    assert records == [] and "one document over the limit" in problem


def test_a_fault_in_a_document_is_placed(tmp_path):
    records, [problem] = read(tmp_path / "a.json", b'\n{\n\n  "a": 1,\n  "b": oops\n}')
    assert records == [] and "line 5, column 8" in problem


def test_a_cut_gzip_file_keeps_its_whole_lines(tmp_path):
    data = gzip.compress("".join(f'{{"id": {number}}}\n' for number in range(20_000)).encode())
    records, [problem] = read(tmp_path / "a.jsonl.gz", data[: len(data) // 2])
    assert len(records) > 5000 and "cut short" in problem


@pytest.mark.parametrize("data", [LINES.encode("utf-16"), gzip.compress(LINES.encode(), mtime=0)])
def test_a_file_that_is_not_text_is_refused_once(tmp_path, data):
    records, [problem] = read(tmp_path / "a.jsonl", data)
    assert records == [] and "UTF-8" in problem


def test_by_default_a_refusal_stops_the_reading(tmp_path):
    with pytest.raises(FlywheelError, match="No such file"):
        list(json_records(tmp_path / "absent.jsonl"))


@given(st.text('{}[]",:1 \n\\', max_size=30))
def test_no_text_crashes_the_reader_or_vanishes_unremarked(tmp_path_factory, text):
    records, problems = read(tmp_path_factory.getbasetemp() / "any.json", text.encode())
    assert records or problems or not text.strip("[] \n")


def test_nesting_is_counted_exactly():
    assert [nesting_exceeds({"a": [[1]]}, limit) for limit in (2, 3)] == [True, False]


def test_an_atomic_write_is_private_and_can_let_the_first_writer_win(tmp_path):
    path = tmp_path / "folder" / "file"
    write_atomically(path, b"first")
    write_atomically(path, b"second", replace=False)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"first", 0o600)
    write_atomically(path, b"third")
    assert [item.read_bytes() for item in path.parent.iterdir()] == [b"third"]
