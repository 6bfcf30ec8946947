"""Makes the workspace in which a release misread the shapes of public bug reports.

Run it as `make.py`: `python -m tests.released.make_reports FLYWHEEL FOLDER`.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.released import traffic

FILES = sorted((Path(__file__).parent.parent / "data" / "reports").glob("*.*.json*"))


def make(command, folder, scratch):
    def run(*arguments):
        return subprocess.run([command, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout

    (scratch / "key").write_text(traffic.KEY)
    os.environ.update(FLYWHEEL_HOME=str(scratch / "home"), FLYWHEEL_KEY_FILE=str(scratch / "key"))
    run("ingest", *FILES)
    run("label")
    run("promote")
    steps = [json.loads(line) for line in run("export", "steps").splitlines()]
    printed = {
        "steps": {step["id"]: step["service"] for step in steps},
        "labelled": sorted(step["service"] for step in steps if step["label"]),
        "faults_by_rule": json.loads(run("report", "--json"))["counts"]["faults_by_rule"],
        "cases": len(run("set", "show", "--json").splitlines()),
    }
    (folder / "reports.json").write_text(json.dumps(printed, indent=0) + "\n")
    with tarfile.open(folder / "reports.tar.xz", "w:xz") as archive:
        archive.add(scratch / "home", "home")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(sys.argv[1], Path(sys.argv[2]).resolve(), Path(scratch))
