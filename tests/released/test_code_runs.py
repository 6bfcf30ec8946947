"""A code set and its runs from f200524 load and score.

code.tar.xz holds sets/ and runs/ after that release ran the commands in docs/code.md, with Python's path shortened.
"""

import tarfile
from pathlib import Path

from flywheel.regression.results import score_run
from flywheel.regression.runs import find_run
from flywheel.regression.sets import load_set


def test_a_released_code_run_scores_as_it_did(workspace):
    with tarfile.open(Path(__file__).with_name("f200524") / "code.tar.xz") as archive:
        archive.extractall(workspace.home, filter="data")
    cases, faults = load_set(workspace, "code").cases, {}
    for candidate in ("right", "edits-tests"):
        results = score_run(find_run(workspace, candidate), cases, None)
        scores = {name: score for name, result in results.items() for _, score in result.scored}
        assert len(scores) == 8
        faults[candidate] = {name: score.classes for name, score in scores.items() if not score.passed}
    both = {"tests_edited", "tests_failed"}
    assert faults == {"right": {}, "edits-tests": {"fix-prices": both, "write-slugs": both}}
