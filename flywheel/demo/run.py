"""The demo from start to end. Only the models, the policy rule and the reviewers are simulated."""

import json
import os
import shlex
from contextlib import ExitStack
from dataclasses import replace
from datetime import date

from flywheel import api
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.files import write_atomically
from flywheel.core.progress import say
from flywheel.demo.agent import Planted
from flywheel.demo.judge import judge_traffic
from flywheel.demo.model import SimulatedModel
from flywheel.demo.model_server import serving_models
from flywheel.demo.playbook import REFUND_LIMIT
from flywheel.demo.reviewers import answer_records
from flywheel.demo.shop import TOOLS
from flywheel.demo.summary import summarise
from flywheel.demo.traffic import DAYS, SAMPLE_RATE, recall_traffic, send_traffic
from flywheel.intake.ingest import drain_spool
from flywheel.intake.receiver import receiving
from flywheel.regression.comparison import GateResult
from flywheel.review import sync
from flywheel.review.reviewer import Reviewer, open_reviewer
from flywheel.rollout.alerts import raise_alerts
from flywheel.server.serve import describe_login, serve
from flywheel.status.counts import workspace_status
from flywheel.workspace import Workspace

PRODUCTION = SimulatedModel("simulated-production", fault_rate=0.04, seconds=0.4, price=2)
WITH_NEW_PROMPT = replace(PRODUCTION, fault_rate=0.32, text_call_share=0.3)
CANDIDATES = (
    SimulatedModel("simulated-better", fault_rate=0.01, seconds=0.6, price=5),
    SimulatedModel("simulated-cheaper", fault_rate=0.12, seconds=0.25, price=0.8),
    SimulatedModel("simulated-worse", fault_rate=0.35, seconds=0.15, price=0.2),
)

_CONVERSATIONS = 500
_REVIEWED_CONVERSATIONS = 110
_REVIEWED_STEPS = 150
_LEFT_FOR_YOU = 6  # steps of each draw, with the rest of their conversations' records
_TEAMS_SERVICES = ("ARGILLA_API_URL", "PREFECT_API_URL", "FLYWHEEL_WEBHOOK_URL")
_CANDIDATES_HEADING = "\n\n## The demo writes its simulated candidates from here on, anew each time it starts.\n"
_POLICY = f"""\
# The demo's simulated rule, as it stands once a person has accepted it.
rules:
  simulated-refund-limit:
    tools: [refund_order, issue_store_credit, dispute_invoice]
    sentence: {REFUND_LIMIT}
    require: args.amount <= 200.0
"""


def run_demo(workspace: Workspace, *, keep_serving: bool) -> None:
    for name in _TEAMS_SERVICES:  # simulated records, flows and alerts stay away from them
        os.environ.pop(name, None)
    today = _claim(workspace)
    say(
        "The agent's model, the judge, a policy rule, the candidates and the reviewers are simulated. The rest is real."
    )
    with ExitStack() as parts:
        workspace = _configured(workspace, parts.enter_context(serving_models([PRODUCTION, *CANDIDATES])))

        say(f"1/6 An agent with {len(TOOLS)} tools serves {DAYS} days of customers. The SDK samples {SAMPLE_RATE:.0%}.")
        planted = _traffic(workspace, today)

        say("2/6 Presidio scrubs the traces, and DuckDB stores them.")
        drain_spool(workspace, only_idle=False)

        say("3/6 The checks, the simulated rule and the simulated judge pre-label the steps, which are then clustered.")
        judge_traffic(workspace)
        api.label(workspace)

        say("4/6 Drawn conversations and steps go to Argilla, where the simulated reviewers answer.")
        reviewer = open_reviewer(workspace)
        parts.enter_context(reviewer.running())
        _review(workspace, reviewer, planted)
        api.label(workspace)  # the audits set the judge's weight
        _alert(workspace)

        say("5/6 The labels become a regression set.")
        promotion = api.promote(workspace)

        say("6/6 The set is replayed against production and each candidate, and the gate compares them.")
        print(summarise(workspace, planted, promotion, _gates(workspace), CANDIDATES), flush=True)
        home = f"FLYWHEEL_HOME={shlex.quote(str(workspace.home))}"
        if keep_serving:
            print(f"For commands such as `flywheel report`, export {home}")
            print("All of this is in the dashboard. Open it at this address:", flush=True)
            serve(workspace)
        else:
            print(describe_login(reviewer))
            print("Argilla stops now. `flywheel demo` brings it back with the schedules, and keeps serving.")
            print(f"To see all of this in the dashboard, run: {home} flywheel dashboard")


def _claim(workspace: Workspace) -> date:
    """Mark the workspace as the demo's, and give the day that its conversations lead up to."""
    marker = workspace.home / "demo.json"
    if not marker.exists():
        status = workspace_status(workspace)
        is_in_use = status["steps"] or status["spans_received"] or status["set_versions"]
        settings, policy = workspace.settings, workspace.home / "policy.yaml"
        if is_in_use or settings.regression.candidates or settings.judge.model or policy.exists():
            raise FlywheelError(
                f"{workspace.home} holds data, models or a policy of yours, and the demo would mix simulated ones in. "
                "Run: FLYWHEEL_HOME=.flywheel-demo flywheel demo"
            )
        write_atomically(policy, _POLICY.encode())
        write_atomically(marker, json.dumps({"format": 1, "today": str(now().date())}).encode())
    return date.fromisoformat(json.loads(marker.read_text())["today"])


def _configured(workspace: Workspace, base_url: str) -> Workspace:
    """Put the candidates at the end of the settings, where the scheduled flow finds them too."""
    own_settings = workspace.settings_path.read_text(encoding="utf-8-sig").partition(_CANDIDATES_HEADING)[0]
    tables = [
        f'\n[regression.candidates.{model.name}]\nmodel = "{model.name}"\nbase_url = "{base_url}"\n'
        f"input_price = {model.price}\noutput_price = {4 * model.price}\nconcurrency = 32\n"
        for model in (PRODUCTION, *CANDIDATES)
    ]
    write_atomically(workspace.settings_path, "".join([own_settings, _CANDIDATES_HEADING, *tables]).encode())
    return Workspace(workspace.home)


def _traffic(workspace: Workspace, today: date) -> Planted:
    if workspace_status(workspace)["drawn"]:  # an earlier run has stored all of it
        return recall_traffic(PRODUCTION, _CONVERSATIONS, today, WITH_NEW_PROMPT)
    with receiving(workspace, "127.0.0.1", 0, None) as (port, _):
        return send_traffic(f"http://127.0.0.1:{port}", PRODUCTION, _CONVERSATIONS, today, WITH_NEW_PROMPT)


def _review(workspace: Workspace, reviewer: Reviewer, planted: Planted) -> None:
    if not workspace_status(workspace)["drawn"]:
        api.draw(workspace, conversations=_REVIEWED_CONVERSATIONS, seed=1)
        api.draw(workspace, _REVIEWED_STEPS, seed=1)
    sync.push(workspace)
    picks = api.to_arrow(workspace, "picks").to_pylist()
    # Ids are hashes, so their order is random. Later draws are the daily flow's.
    draws = [sorted(pick["step_id"] for pick in picks if pick["draw_id"] == draw_id) for draw_id in (1, 2)]
    answer_records(workspace, reviewer, planted, [step_id for drawn in draws for step_id in drawn[:-_LEFT_FOR_YOU]])
    sync.pull(workspace)


def _alert(workspace: Workspace) -> None:
    try:
        raise_alerts(workspace)
    except UnavailableError as error:  # the dashboard shows them all the same
        say(str(error))


def _gates(workspace: Workspace) -> list[GateResult]:
    api.set_baseline(workspace, api.run(workspace, PRODUCTION.name).id)
    return [api.gate(workspace, api.run(workspace, model.name).id) for model in CANDIDATES]
