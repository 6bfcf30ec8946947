"""Makes a released workspace, its backup, and what its commands printed.

Run it from the project's root with a release's own command: `python -m tests.released.make FLYWHEEL FOLDER`.
"""

import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.builders import free_port, write_lines
from tests.released import traffic

SETTINGS = """
[regression.sets]
training_share = 0.4

[regression.candidates.current]
provider = "python"
model = "tests.released.traffic:candidate"
"""


def make(command, folder, scratch):
    def run(*arguments):
        return subprocess.run([command, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout

    def lines(*arguments):
        return [json.loads(line) for line in run(*arguments).splitlines()]

    home = scratch / "home"
    home.mkdir()
    (home / "flywheel.toml").write_text(SETTINGS)
    (scratch / "key").write_text(traffic.KEY)
    os.environ.update(FLYWHEEL_HOME=str(home), FLYWHEEL_KEY_FILE=str(scratch / "key"))

    rows = [traffic.row(number) for number in range(len(traffic.PEOPLE))]
    run("ingest", write_lines(scratch / "rows.jsonl", [*rows, traffic.spans("stored-spans", 0)]))
    run("label")
    run("review", "draw", "--budget", 6, "--seed", 1)
    answers = [answer_for(step) for step in lines("export", "steps") if step["source_id"]]
    run("labels", "import", write_lines(scratch / "answers.jsonl", answers), "--annotator", "simulated")
    run("promote")
    run("set", "finetuning", scratch / "training")
    run("run")
    run("baseline", "set", "current")
    run("erase", "--user", traffic.ERASED)
    leave_in_spool(command, traffic.spans("waiting-spans", 1))

    (run_id,) = (path.stem for path in (home / "runs").glob("*.jsonl"))
    printed = {
        "steps": lines("export", "steps"),
        "status": json.loads(run("status", "--json")),
        "set": run("set", "show", "--json"),
        "run_id": run_id,
        "run": json.loads(run("runs", "show", run_id, "--json")),
        "report": json.loads(run("report", "--json")),
    }
    (folder / "printed.json").write_text(json.dumps(printed) + "\n")
    run("backup", scratch / "backup")
    (folder / "backup.xz").write_bytes(lzma.compress((scratch / "backup").read_bytes()))
    with tarfile.open(folder / "workspace.tar.xz", "w:xz") as archive:
        archive.add(home, "home")


def answer_for(step):
    number = int(step["source_id"].removeprefix("chat-"))
    if not step["calls"] or number % 3 != 1:
        return {"step_id": step["id"], "verdict": "ok"}
    arguments = json.loads(step["calls"][0]["arguments"]) | {"order_id": f"A-{4100 + number}"}
    correction = json.dumps({"name": "get_order", "arguments": arguments})
    return {"step_id": step["id"], "verdict": "error", "classes": "wrong_value", "correction": correction}


def leave_in_spool(command, spans):
    port = free_port()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/traces", json.dumps(spans).encode(), headers)
    with subprocess.Popen([command, "receive", "--port", str(port)]) as receiver:
        try:
            for _ in range(120):
                with suppress(OSError), urllib.request.urlopen(request):
                    return
                time.sleep(0.5)
            raise TimeoutError("the receiver did not start")
        finally:
            receiver.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(sys.argv[1], Path(sys.argv[2]).resolve(), Path(scratch))
