"""The server that a workspace runs for itself."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from flywheel.connectors.argilla.api import Api
from flywheel.connectors.argilla.environment import installed_python
from flywheel.connectors.argilla.local import LocalServer

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.review import alternatives
from flywheel.review.corrections import format_calls
from flywheel.review.reviewer import open_reviewer
from flywheel.review.sync import pull, push, refresh
from tests.builders import call, configured, step, write_steps
from tests.review.support import dataset_id, drawn, respond, shown, standing, verdicts


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())


def test_others_find_the_server_and_it_ends_with_its_last_user(workspace, spawn, tmp_path, monkeypatch):
    workspace = configured(workspace, "[review]\nport = 0")
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    server, reviewer = LocalServer(workspace), open_reviewer(workspace)
    first = spawn("review", "serve", "--json", stdout=subprocess.PIPE)
    login = json.loads(first.stdout.readline())
    assert login["url"].startswith("http://127.0.0.1:")
    assert reviewer.login()._asdict() == login
    assert httpx.post(
        f"{login['url']}/api/v1/token", data={"username": "owner", "password": login["password"]}
    ).is_success
    for foreign in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
        assert httpx.get(f"{login['url']}/api/v1/version", headers=foreign).status_code == 403
    assert httpx.get(f"{login['url']}/api/v1/me", headers={"X-Argilla-Api-Key": "argilla.apikey"}).status_code == 401
    assert login["password"].encode() not in bytes_in(server.folder)

    second = spawn("review", "serve", "--json", stdout=subprocess.PIPE)
    assert json.loads(second.stdout.readline()) == login
    first.terminate()
    assert first.wait(60) == 0
    assert reviewer.is_up()

    second.kill()
    wait_until(lambda: server.url() is None)
    assert not (server.folder / "scratch").exists()
    assert list(temp.iterdir()) == []
    with pytest.raises(UnavailableError, match="flywheel review serve"):
        reviewer.login()


def test_a_parent_killed_during_start_up_leaves_nothing_in_the_way(workspace, spawn, cli):
    workspace = drawn(workspace, [step("a")])
    server = LocalServer(workspace)
    parent = spawn("review", "serve")
    wait_until((server.folder / "scratch").exists)
    parent.kill()
    wait_until(lambda: server.url() is None)

    pushed = cli("review", "push")
    assert "Records sent: 1" in pushed.err
    assert "flywheel review serve" in pushed.err
    assert server.url() is None


def test_erasing_and_refreshing_leave_no_old_text_in_the_files(workspace):
    def about(step_id, secret):
        return step(step_id, f"I am {secret}. " + "Help. " * 2000, calls=(call("get_order", order_id=secret),))

    erased, changed = about("erased", "MARKER-ONE"), about("changed", "MARKER-TWO")
    workspace = drawn(workspace, [erased, changed, about("kept", "MARKER-KEPT")])
    server, reviewer = LocalServer(workspace), open_reviewer(workspace)
    assert (reviewer.erase(["erased"]), refresh(workspace, ["changed"]), server.folder.exists()) == (0, 0, False)
    alternatives.ask(workspace, [alternatives.Proposal("erased", ())])
    with reviewer.running():
        push(workspace)
        api = Api(server.url(), server.api_key)
        for item in (erased, changed):
            prefilled = format_calls(item.calls)
            respond(api, workspace, shown(api)[item.id], "owner", verdict="error", correction=prefilled)
        respond(api, workspace, shown(api)["kept"], "owner", "draft", note="Ask ottoline.varga@example.org")
        assert all(marker in bytes_in(server.folder) for marker in (b"MARKER-ONE", b"MARKER-TWO"))

        assert reviewer.erase(["erased"]) == 2
        assert b"MARKER-ONE" not in bytes_in(server.folder)
        write_steps(workspace.store, [about("changed", "STAND-IN")])
        assert refresh(workspace, ["changed"]) == 1
        assert b"MARKER-TWO" not in bytes_in(server.folder)
        assert b"MARKER-KEPT" in bytes_in(server.folder)

        assert "STAND-IN" in shown(api)["changed"]["fields"]["history"]
        pull(workspace)
        assert b"ottoline" not in bytes_in(server.folder)
    assert verdicts(workspace) == {"changed": "error"}
    assert standing(workspace)["changed"].correction is None


def test_a_taken_port_names_the_setting(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        workspace = configured(workspace, f"[review]\nport = {taken.getsockname()[1]}")
        with pytest.raises(FlywheelError, match=r"Set another `port` under \[review\]"):
            push(workspace)


def test_an_install_that_failed_is_begun_again_and_two_at_once_make_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FLYWHEEL_CACHE", str(tmp_path / "cache"))
    requirements, included = tmp_path / "requirements.txt", tmp_path / "included.txt"
    requirements.write_text(f"--no-index\n-r {included}\n")
    with pytest.raises(UnavailableError, match="could not be installed"):
        installed_python(requirements)
    [half_made] = (tmp_path / "cache" / "argilla").glob("*/")
    (half_made / "leftover").touch()
    included.write_text("pip\n")
    capsys.readouterr()

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(installed_python, [requirements] * 2)) == [half_made / "bin" / "python"] * 2
    assert capsys.readouterr().err.count("Installing") == 1
    assert not (half_made / "leftover").exists()


def test_the_filters_search_and_sorting_that_annotators_use(workspace, argilla):
    refund = step("refund", "Refund 100% of it", calls=(call("refund_order"),), model="other-model")
    workspace = drawn(workspace, [step("plain"), refund, step("audit")], suspects={"refund"}, audits={"audit"})
    push(workspace)
    respond(argilla, workspace, shown(argilla)["plain"], "owner", verdict="error", classes=["wrong_tool", "order_swap"])
    dataset = f"/datasets/{dataset_id(argilla)}"

    def found(**body):
        items = argilla.call("POST", f"/me{dataset}/records/search", body)["items"]
        return [item["record"]["external_id"] for item in items]

    def having(scope, *values, **bounds):
        rule = {"type": "terms", "values": values} if values else {"type": "range", **bounds}
        return sorted(found(filters={"and": [{"scope": scope} | rule]}))

    def metadata(name):
        return {"entity": "metadata", "metadata_property": name}

    filters = {"tool": "refund_order", "class": "wrong_value", "cluster": "ids", "model": "other-model"}
    for name, value in filters.items():
        assert having(metadata(name), value) == ["refund"]
    assert having(metadata("p_error"), ge=0.0, le=0.5) == ["plain"]
    assert having({"entity": "suggestion", "question": "verdict", "property": "value"}, "error") == ["refund"]
    assert having({"entity": "response", "question": "classes"}, "order_swap") == ["plain"]
    assert having({"entity": "response", "property": "status"}, "pending") == ["audit", "refund"]
    assert having({"entity": "record", "property": "status"}, "completed") == ["plain"]
    assert found(query={"text": {"q": "REFUND 100%", "field": "history"}}) == ["refund"]
    drafts = {"and": [{"scope": {"entity": "response", "property": "status"}, "type": "terms", "values": ["draft"]}]}
    assert found(query={"text": {"q": "plain"}}, filters=drafts) == ["plain"]  # a link opens whatever its status
    assert found(sort=[{"scope": metadata("p_error"), "order": "desc"}]) == ["refund", "plain", "audit"]
    [tools] = [item["id"] for item in argilla.items(f"/me{dataset}/metadata-properties") if item["name"] == "tool"]
    counts = argilla.call("GET", f"/metadata-properties/{tools}/metrics")["values"]
    assert counts == [{"term": "get_order", "count": 2}, {"term": "refund_order", "count": 1}]
    assert argilla.call("GET", f"{dataset}/progress").items() >= {"total": 3, "completed": 1, "pending": 2}.items()
    assert argilla.call("GET", f"/me{dataset}/metrics")["responses"]["submitted"] == 1

    argilla.call("PATCH", dataset, {"distribution": {"strategy": "overlap", "min_submitted": 2}})
    wait_until(lambda: shown(argilla)["plain"]["status"] == "pending")


def test_the_local_server_has_no_webhooks(argilla):
    with pytest.raises(FlywheelError, match="answered 422"):
        argilla.items("/webhooks")
