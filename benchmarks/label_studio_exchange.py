"""Export to a real Label Studio on loopback, answer as two simulated annotators, and import each of its exports.

The first task is answered in its UI, the rest through its API. Any wrong label or author fails the run.
Install the peer: python -m venv VENV && VENV/bin/pip install label-studio==1.23.2
Run: python benchmarks/label_studio_exchange.py VENV [--keep FOLDER]
"""

import argparse
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

from flywheel.core.child_processes import is_healthy
from flywheel.core.telemetry import TELEMETRY_OFF
from flywheel.review.reviewer import Reply
from flywheel.store.labels import labels_by_people
from flywheel.workspace import Workspace

ROOT = Path(__file__).parent.parent
PASSWORD = secrets.token_hex(12)
MARKUP = '<img src="/planted.png" onerror="window.ran = 1">'
QUIET = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
EXPORTS = {"JSON": "full.json", "JSON_MIN": "min.json", "CSV": "export.csv", "TSV": "export.tsv"}
FIX = '{"name": "get_order", "arguments": {"order_id": "A-6892"}}'
OTHER_FIX = FIX.replace("A-6892", "A-1")
NOTE = 'The log is cut, "mid-word";\nask again'
NAMING = ("--annotator", "1=ana", "--annotator", "2=ben")


@contextmanager
def label_studio(venv, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [venv / "bin" / "label-studio", "start", "--no-browser", "--internal-host", "127.0.0.1", "-p", str(port)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LABEL_STUDIO_BASE_DATA_DIR": str(folder / "data")}
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, env=environment | TELEMETRY_OFF | QUIET, stdout=log, stderr=log) as server,
    ):
        try:
            while not is_healthy(f"http://127.0.0.1:{port}/health/"):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def signed_up(url, name):
    client = httpx.Client(base_url=url, timeout=120, trust_env=False, follow_redirects=True)
    client.get("/user/signup/")
    form = {"email": f"{name}@example.com", "password": PASSWORD, "how_find_us": "Other", "elaborate": "benchmark"}
    client.post("/user/signup/", data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})
    client.get("/api/current-user/whoami").raise_for_status()
    return client


def flywheel(home, *arguments):
    command = [sys.executable, "-m", "flywheel", *map(str, arguments)]
    environment = os.environ | {"FLYWHEEL_HOME": str(home)}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


def draw_workspaces(folder):
    chats = [json.loads(line) for line in (ROOT / "examples" / "chats.jsonl").read_text().splitlines()[:3]]
    for chat in chats:
        chat["messages"][0]["content"] += f"\n{MARKUP}"
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    for command in (["ingest", folder / "chats.jsonl"], ["label"]):
        flywheel(folder / "steps", *command)
    shutil.copytree(folder / "steps", folder / "conversations")
    flywheel(folder / "steps", "review", "draw", "--budget", 4, "--seed", 1)
    flywheel(folder / "conversations", "review", "draw", "--conversations", 2, "--seed", 1)


def project_with(client, interface, name, content):
    project = client.post("/api/projects", json={"title": name, "label_config": interface}).raise_for_status().json()
    client.post(f"/api/projects/{project['id']}/import", files={"file": (name, content)}).raise_for_status()
    return project["id"], client.get("/api/tasks", params={"project": project["id"]}).json()["tasks"]


def annotate(client, task, verdict, classes=(), correction=None, note=None, **more):
    values = {"verdict": {"choices": [verdict]}, "classes": classes and {"choices": list(classes)}}
    values |= {"correction": correction and {"text": [correction]}, "note": note and {"text": [note]}}
    result = [
        {"from_name": name, "to_name": "step", "type": "choices" if "choices" in value else "textarea", "value": value}
        for name, value in values.items()
        if value
    ]
    client.post(f"/api/tasks/{task['id']}/annotations", json={"result": result} | more).raise_for_status()


def annotate_in_browser(client, project, task, folder, ticks=("wrong_value", "wrong_tool")):
    url = str(client.base_url).rstrip("/")
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(90_000)
        page.route(lambda address: not address.startswith(f"{url}/"), lambda route: route.abort())
        page.route(
            lambda address: "heidi-tips" in address, lambda route: route.abort()
        )  # the server would fetch them from GitHub
        page.context.add_cookies([{"name": name, "value": value, "url": url} for name, value in client.cookies.items()])
        page.goto(f"{url}/projects/{project}/data?task={task['id']}")
        page.locator("input[name=error]").click()
        for name in ticks:
            page.locator(f"input[name='{name}']").click()
        page.locator("textarea[name=correction]").fill(OTHER_FIX)
        page.screenshot(path=folder / f"task-{project}.png")
        expect(page.locator(".lsf-htx-richtext")).to_contain_text(MARKUP)
        assert page.evaluate("window.ran") is None, "trace text ran as script"
        with page.expect_response(lambda reply: "/annotations" in reply.url and reply.request.method == "POST"):
            page.get_by_role("button", name="Submit", exact=False).first.click()
        browser.close()


def answered_project(ana, ben, name, content, folder):
    """The project, and the labels that its exports must give."""
    interface = (ROOT / "deploy" / "label-studio.xml").read_text()
    if name.endswith(".csv"):  # a spreadsheet has a column for each section, and no list of classes
        classes = '><Choice value="wrong_tool"/><Choice value="wrong_value"/></Choices>'
        interface = re.sub(r'<Choices name="faulty_steps".*/>', "", interface)
        interface = interface.replace("$text", "$request").replace(' value="$class_options"/>', classes)
    project, (first, second, third, _) = project_with(ana, interface, name, content)
    if name.endswith(".csv"):
        annotate(ana, first, "error", ["wrong_value", "wrong_tool"], OTHER_FIX)
    else:
        annotate_in_browser(ana, project, first, folder)
    annotate(ben, first, "error", ["wrong_tool"], FIX)
    annotate(ana, second, "error", ["wrong_value"])
    annotate(ana, second, "ok")
    annotate(ben, second, "cannot_tell", note=NOTE)
    annotate(ben, third, "ok", was_cancelled=True)
    first, second = first["data"]["step_id"], second["data"]["step_id"]
    return project, {
        (first, "ana", "error", ("wrong_tool", "wrong_value"), OTHER_FIX, None),
        (first, "ben", "error", ("wrong_tool",), FIX, None),
        (second, "ana", "ok", (), None, None),
        (second, "ben", "cannot_tell", (), None, NOTE),
    }


def answered_conversations(ana, content, folder):
    interface = (ROOT / "deploy" / "label-studio.xml").read_text()
    project, (first, second) = project_with(ana, interface, "conversations.json", content)
    annotate_in_browser(ana, project, first, folder, ticks=("step 2", "wrong_value"))
    annotate(ana, second, "ok")
    step_ids = f"{first['data']['step_id']} {second['data']['step_id']}".split()
    faulty = step_ids.pop(1)
    sound = {(step_id, "ana", "ok", (), None, None) for step_id in step_ids}
    return project, sound | {(faulty, "ana", "error", ("wrong_value",), OTHER_FIX, None)}


def stored(home):
    with Workspace(home).store.reading() as connection:
        labels = [label for votes in labels_by_people(connection).values() for label in votes]
    return {
        (one.step_id, one.author, one.verdict, tuple(sorted(one.classes)), Reply.of(one).correction, one.note)
        for one in labels
    }


def run(venv, folder):
    os.environ["FLYWHEEL_KEY_FILE"] = str(folder / "key")
    draw_workspaces(folder)
    wrong = 0
    with label_studio(venv, folder) as url:
        ana, ben = signed_up(url, "ana"), signed_up(url, "ben")
        for unit, export_format in (("steps", "label-studio"), ("steps", "csv"), ("conversations", "label-studio")):
            drawn, name = folder / unit, "tasks.csv" if export_format == "csv" else "tasks.json"
            content = flywheel(drawn, "review", "export", "--format", export_format)
            if unit == "steps":
                project, expected = answered_project(ana, ben, name, content, folder)
            else:
                project, expected = answered_conversations(ana, content, folder)
            for kind, file_name in EXPORTS.items():
                reply = ana.get(f"/api/projects/{project}/export", params={"exportType": kind}).raise_for_status()
                (path := folder / f"{project}-{file_name}").write_bytes(reply.content)
                home = shutil.copytree(drawn, folder / f"{project}-{kind}")
                flywheel(home, "labels", "import", path, "--json", *NAMING)
                differences = stored(home) ^ expected
                wrong += len(differences)
                print(
                    f"{unit} out as {export_format}, {kind} back: {sorted(differences, key=str) or 'right'}", flush=True
                )
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the exports, a screenshot and the server's data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.keep or Path(temporary)).absolute()).mkdir(exist_ok=not options.keep)
        sys.exit(1 if run(options.venv.absolute(), folder) else 0)


if __name__ == "__main__":
    main()
