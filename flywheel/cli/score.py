"""The command that scores saved predictions."""

from argparse import Namespace
from pathlib import Path

from flywheel import api
from flywheel.cli.common import Commands, command, print_json
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.progress import progress

CONTRACT_HELP = "default, exact, bfcl, or a YAML file"


def register(commands: Commands) -> None:
    parser = command(commands, "score", score, json_flag=True, extra="gate")
    parser.add_argument("file", type=Path, help="{gold_tools, predict_tools} rows, or chat rows with ground_truth")
    parser.add_argument("--contract", metavar="NAME", help=f"{CONTRACT_HELP} (default: the workspace's)")


def score(options: Namespace) -> None:
    """Score saved predictions."""
    from flywheel.regression.results import contract_for, scorer_for
    from flywheel.regression.run_reports import quality_lines
    from flywheel.scoring.predictions import read_predictions
    from flywheel.scoring.score import summarise
    from flywheel.scoring.scorer import Situation

    workspace = api.open_workspace()
    contract = contract_for(workspace, options.contract)
    scorer = scorer_for(workspace, contract)
    rows = []
    for row in progress("Scoring", "rows", read_predictions(options.file)):
        situation = Situation.of(row.tools, messages=row.messages or ())
        names = {call.name for calls in (row.calls, *row.expect.answers) for call in calls}
        situation.writes = scorer.writes_among({name: (situation.tools or {}).get(name) for name in names})
        rows.append((row.id, scorer.score(row.expect, row.calls, row.text, situation)))
    if not rows:
        raise FlywheelError(f"{options.file}: has no rows. Give a file with one prediction a line.")
    summary = summarise([score for _, score in rows], contract.weights)
    if options.json:
        scores = [{"id": id, **score.to_json(contract.weights)} for id, score in rows]
        print_json({"contract": contract.title, **summary, "rows": scores})
    else:
        lines = [f"{id} ({score.outcome}): {error}" for id, score in rows for error in score.errors]
        print(*map(printable, [*lines, f"Contract {contract.title}", *quality_lines(summary)]), sep="\n")
