import json

from jsonschema import Draft202012Validator

from flywheel.core.messages import Call
from flywheel.regression.sets import load_set
from flywheel.scoring.contract import load_contract
from flywheel.scoring.scorer import Scorer

SCORER = Scorer(load_contract("default"), lambda one, other: 0.0)


def passes(case, *calls):
    """Each call is a name and its arguments."""
    made = [Call(name, json.dumps(arguments)) for name, arguments in calls]
    return SCORER.score(case.expect, made, None, case.situation).passed


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


def imported(cli, workspace, path, *options):
    """The cases by id, and the warnings. Every tool must be one that a strict server takes."""
    outcome = cli("set", "import", path, "--name", "imported", *options)
    assert outcome.code == 0, outcome.err
    cases = {case.id: case for case in load_set(workspace, "imported").cases}
    for tool in (tool.json for case in cases.values() for tool in case.tools):
        assert (tool["type"], tool["function"]["parameters"]["type"]) == ("function", "object")
        Draft202012Validator.check_schema(tool["function"]["parameters"])
    return cases, outcome.err


def names(case):
    return [tool.name for tool in case.tools]
