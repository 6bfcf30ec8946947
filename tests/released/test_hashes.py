"""Hashes that users have stored. The release f200524 computed each expected value from the same input."""

import hashlib
import json

import pytest

from flywheel.regression.near_duplicates import signature
from flywheel.regression.sets import load_set
from flywheel.spans.chat_rows import steps_of_row
from tests.builders import write_steps

# With keys in unusual orders, keys that Flywheel does not know, and content in parts.
SCHEMA = {"required": ["id"], "type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"function": {"parameters": SCHEMA, "name": "get_order", "x-owner": "shop"}, "type": "function"}
CALL = {"function": {"arguments": '{"id": "A-1"}', "name": "get_order", "index": 0}, "id": "c1"}
PARTS = [{"text": "Où est A-1?", "type": "text"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
MESSAGES = [
    {"content": "Help.", "role": "developer"},
    {"role": "user", "name": "kim", "content": PARTS},
    {"tool_calls": [CALL], "role": "assistant", "x-trace": [1.5, None]},
    {"role": "tool", "content": "Failed to find it", "tool_call_id": "c1"},
    {"role": "assistant", "content": [{"type": "text", "text": text} for text in ("Not found.", "", "Sorry.")]},
    {"role": "user", "content": "Try A-2."},
]
ROW = {"id": "r", "tools": [TOOL], "messages": [*MESSAGES, {"role": "assistant", "refusal": "No."}]}
ASKED = {"role": "assistant", "function_call": {"name": "get_order", "arguments": '{"id": "A-1"}'}}
STEPS = [{"role": "user", "content": "A-1?"}, ASKED, {"role": "function", "content": "late"}, ASKED]
API = {"api_name": "GetOrder", "input": {"id": "A-1"}, "output": {"output": {"état": "late"}}}
EPISODE = {"id": "e", "user": ["Where is A-1?"], "expect": {"writes": []}}
IMPORTS = {
    "chat rows": ROW | {"ground_truth": [{"get_order": {"id": ["A-2"]}}]},
    "plain": {"system": "Help.", "prompt": "A-1?", "id": "p", "tools": [TOOL], "expected": [{"name": "get_order"}]},
    "toolbench": {"answer_generation": {"valid_data": True, "function": [TOOL], "train_messages": [STEPS]}},
    "api-bank": {"requirement": "Where is A-1?", "apis": [API, API]},
    "episodes": {"system": "Help.", "tools": [TOOL], "episodes": [EPISODE]},
}
VERSIONS = {
    "chat rows": "85f6fcf4432f",
    "plain": "4580c03fbfb7",
    "toolbench": "cf4cf72a603c",
    "api-bank": "528a1e147d31",
    "episodes": "44cfa478f520",
}
DIGESTS = {"row:r:0": 8705263321392096675, "row:r:1": -7199490344780039920, "row:r:2": 6608032081456889505}
SIGNATURES = ["d849c503ff3de2ad", "e0663286da22ec99", "1e4a09f2af40b93b"]


@pytest.mark.parametrize("name", IMPORTS)
def test_an_import_has_the_same_version(workspace, cli, tmp_path, name):
    (tmp_path / "cases.json").write_text(json.dumps(IMPORTS[name]))
    assert cli("set", "import", tmp_path / "cases.json", "--name", "golden").code == 0
    assert load_set(workspace, "golden").version == VERSIONS[name]


def test_steps_have_the_same_digests(workspace):
    write_steps(workspace.store, steps_of_row(ROW, ""))
    with workspace.store.reading() as connection:
        assert dict(connection.execute("SELECT step_id, digest FROM steps").fetchall()) == DIGESTS


def test_questions_have_the_same_minhash():
    found = [signature(step.messages, ignore_numbers=True) for step in steps_of_row(ROW, "")]
    assert [hashlib.sha256(item).hexdigest()[:16] for item in found] == SIGNATURES
