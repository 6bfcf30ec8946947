"""The demo's summary: what the pipeline found, beside what was planted."""

from collections import Counter
from collections.abc import Sequence

from flywheel import api
from flywheel.core.tables import table_lines
from flywheel.demo.agent import Planted
from flywheel.demo.model import SimulatedModel
from flywheel.demo.reviewers import planted_faults
from flywheel.demo.traffic import SERVICE
from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.judge import JUDGE
from flywheel.insights.live import Insights
from flywheel.regression.comparison import GateResult
from flywheel.regression.outbox import read_alerts
from flywheel.regression.promote import Promotion
from flywheel.regression.run_reports import percent
from flywheel.review.wording import detector_lines
from flywheel.rollout.comparison import compare
from flywheel.rollout.pairing import find_pairs
from flywheel.rollout.wording import TITLES
from flywheel.status.counts import workspace_status
from flywheel.workspace import Workspace

_ROLLOUT_COUNTS = [
    ("error_rate", "faults", "decisions"),
    ("retries", "retries", "conversations"),
    ("hand_overs", "hand_overs", "conversations"),
]


def summarise(
    workspace: Workspace,
    planted: Planted,
    promotion: Promotion,
    gates: Sequence[GateResult],
    candidates: Sequence[SimulatedModel],
) -> str:
    status, rate = workspace_status(workspace), api.error_rate(workspace)
    lines = [
        "",
        f"Stored {status['steps']:,} steps of {status['conversations']:,} simulated conversations in {workspace.home}.",
        f"Simulated reviewers answered {status['reviewed']}, and {status['awaiting_review']} wait for you in Argilla.",
        "",
        *_rate(planted, rate),
        "",
        *_faults(workspace, planted),
        "",
        *detector_lines(rate.report["detectors"]),
        "",
        *_rollout(workspace, planted),
        "",
        f"Gate, on set version {promotion.version} ({promotion.cases} cases)",
    ]
    for model, result in zip(candidates, gates, strict=True):
        lines.append(
            f"  {model.name} (errs in {model.fault_rate:.0%} of calls): {result.verdict.upper()}. It passes "
            f"{percent(result.candidate_pass_rate)} of cases, and production {percent(result.baseline_pass_rate)}."
        )
        lines += [f"    {reason}" for reason in result.decision.reasons[:2]]
    return "\n".join([*lines, ""])


def _rate(planted: Planted, rate: api.ErrorRate) -> list[str]:
    faults = len(planted.faults)
    return [
        "Error rate, over steps that made a call or should have",
        f"  Planted   {percent(faults / planted.decisions)} ({faults} of {planted.decisions}, before sampling)",
        f"  Measured  {percent(rate.estimate)} (95% interval {percent(rate.low)} to {percent(rate.high)}): "
        f"{rate.verdict.replace('_', ' ')}, with a target of {percent(rate.target)}",
    ]


def _rollout(workspace: Workspace, planted: Planted) -> list[str]:
    view = Insights(workspace).view()
    pair = next(pair for pair in find_pairs(view, *sorted(planted.rollout)) if pair.service == SERVICE)
    measures = compare(view, pair).measures
    rows = [[f"Prompt {pair.old} and {pair.new}", "planted", "measured"]]
    for name, hits, total in _ROLLOUT_COUNTS:
        truth = [planted.rollout[version][hits] / planted.rollout[version][total] for version in (pair.old, pair.new)]
        measured = [measures[name].old.estimate, measures[name].new.estimate]
        old_and_new = [" and ".join(map(percent, rates)) for rates in (truth, measured)]
        rows.append([f"  {TITLES[name]}", *old_and_new])
    return [*table_lines(rows, right=(1, 2)), *(f"  Alert: {alert.title}" for alert in read_alerts(workspace))]


def _faults(workspace: Workspace, planted: Planted) -> list[str]:
    steps = list(api.steps(workspace))
    truth = planted_faults(workspace, planted, [step for step, _, _ in steps])
    flagged = {step.id for step, prelabel, _ in steps if prelabel and prelabel.p_error >= FLAGGED}
    confirmed = {step.id for step, _, label in steps if label and label.verdict == "error"}
    findings = [(step.id, finding.check) for step, prelabel, _ in steps if prelabel for finding in prelabel.findings]
    marked = {step_id for step_id, check in findings if check == JUDGE}
    columns = {
        "planted": planted.classes,
        "sampled": Counter(truth.values()),
        "flagged": Counter(kind for step_id, kind in truth.items() if step_id in flagged),
        "confirmed": Counter(kind for step_id, kind in truth.items() if step_id in confirmed),
    }
    rows = [["Faults", *columns]]
    rows += [
        [f"  {kind}", *(str(counts[kind]) for counts in columns.values())] for kind, _ in planted.classes.most_common()
    ]
    rows.append(["  all", *(str(counts.total()) for counts in columns.values())])
    return [
        *table_lines(rows, right=range(1, len(rows[0]))),
        f"  Pre-labels also flagged {len(flagged - set(truth))} of the {len(steps) - len(truth):,} good steps.",
        f"  The simulated judge marked {len(marked & set(truth))} of the sampled faults, and "
        f"{len(marked - set(truth))} of the good steps.",
    ]
