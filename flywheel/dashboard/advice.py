"""What to do next, the most pressing first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.dashboard.formats import count, moment
from flywheel.dashboard.problems import find_problems
from flywheel.dashboard.view import Visit
from flywheel.insights.faults import ClusterRow
from flywheel.regression.outbox import read_alerts
from flywheel.review.plan_wording import plan_caveats
from flywheel.review.wording import verdict_text

_FRESH = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Advice:
    title: str
    text: str
    url: str | None = None
    command: str | None = None


def next_steps(visit: Visit, summary: dict[str, Any], clusters: Sequence[ClusterRow]) -> list[Advice]:
    fixes, evidence = list(_on_faults(visit, clusters)), list(_on_evidence(visit, summary))
    is_open = summary["error_rate"]["verdict"] == "insufficient_evidence"
    urgent = [*_on_alerts(visit), *_on_health(visit)]
    return [*urgent, *(evidence + fixes if is_open else fixes + evidence), *_on_releases(visit, summary)][:3]


def _on_alerts(visit: Visit) -> Iterator[Advice]:
    try:
        rollbacks = [alert for alert in read_alerts(visit.workspace) if alert.kind == "rollback"]
    except FlywheelError:
        yield Advice("Mend the file of alerts", "It cannot be read, so no alert is raised.", visit.url("/rollout"))
        return
    if rollbacks and rollbacks[-1].raised_at > now() - _FRESH:
        yield Advice(rollbacks[-1].title, f"Raised on {moment(rollbacks[-1].raised_at)} UTC.", visit.url("/rollout"))


def _on_health(visit: Visit) -> Iterator[Advice]:
    """The window ends at the newest step, so the figures alone would not show that the pipeline has stopped."""
    if not visit.is_shared and (found := list(find_problems(visit.workspace, visit.data.counts()))):
        title = f"Attend to {count(len(found), 'problem')} in Flywheel itself"
        yield Advice(title, found[0], visit.url("/health"))


def _on_evidence(visit: Visit, summary: dict[str, Any]) -> Iterator[Advice]:
    counts, target, filters = summary["counts"], summary["target"], visit.data.filters
    if counts["unanswered"]:
        title = f"Answer {count(counts['unanswered'], 'drawn step')}"
        yield Advice(title, "The interval stays wider until they are reviewed.", visit.url("/health"))
    if summary["error_rate"]["verdict"] != "insufficient_evidence":
        return
    plan = visit.insights.plan(visit.data)
    if plan is None:
        yield Advice("Review more steps", "The number is still being worked out.", command="flywheel review plan")
    elif plan.labels_needed is None:
        text = " ".join(["Reviewing all these steps is not expected to settle it.", *plan_caveats(plan, target)])
        yield Advice("Store more traffic, or choose a longer time", text)
    elif plan.budget:
        whole = f", or {count(plan.conversations, 'whole conversation')}," if plan.conversations else ""
        outcome = f"These{whole} should show that the rate {verdict_text(plan.expected_verdict, target)}."
        title, text = (
            f"Review about {count(plan.budget, 'more step')}",
            " ".join([outcome, *plan_caveats(plan, target)]),
        )
        if filters.has_names or filters.since or filters.until:
            yield Advice(title, f"{text} They must come from the filtered traffic, and a draw takes from all of it.")
        else:
            days = f" --days {filters.days}" * bool(filters.days)
            yield Advice(title, text, command=f"flywheel review draw --budget {plan.budget}{days}")
    elif plan.cannot_tell:
        title = f"Decide {count(plan.cannot_tell, 'open verdict')}"
        yield Advice(title, "Steps that are disputed or undecided count against the target.", visit.url("/health"))


def _on_faults(visit: Visit, clusters: Sequence[ClusterRow]) -> Iterator[Advice]:
    """The top cluster that is the model's fault, and the first that is new or rising."""
    own = [cluster for cluster in clusters if cluster.entry and cluster.entry.fault == "model"]
    growing = [cluster for cluster in own[1:] if cluster.is_new or cluster.trend == "rising"]
    for cluster in own[:1] + growing[:1]:
        kind = "top" if cluster is own[0] else "new" if cluster.is_new else "rising"
        verb = "Fix" if cluster.tally.by_people or cluster.tally.by_rule else "Check"
        title, lever = cluster.about.title, cluster.about.lever or ""
        yield Advice(
            f"{verb} the {kind} cluster: {title[:1].lower()}{title[1:]}", lever, visit.url("/cluster", id=cluster.id)
        )


def _on_releases(visit: Visit, summary: dict[str, Any]) -> Iterator[Advice]:
    if summary["counts"]["reviewed"]:
        text = "Replay the reviewed steps against a candidate before it ships."
        yield Advice("Test the next release", text, visit.url("/regression"))
