"""What to do next, the most pressing first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from typing import Any

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.dashboard.alerts import rollbacks_in_view
from flywheel.dashboard.fixes import Fixes
from flywheel.dashboard.formats import count, moment
from flywheel.dashboard.problems import find_problems
from flywheel.dashboard.run_history import read_history
from flywheel.dashboard.view import Visit
from flywheel.insights.faults import ClusterRow
from flywheel.regression.outbox import read_alerts
from flywheel.review.plan_wording import plan_caveats
from flywheel.review.wording import verdict_text
from flywheel.store.rule_drafts import read_drafts

_FRESH = timedelta(days=7)
_MOST_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Advice:
    title: str
    text: str
    url: str | None = None
    command: str | None = None


def next_steps(visit: Visit, summary: dict[str, Any], clusters: Sequence[ClusterRow]) -> list[Advice]:
    fixes, evidence = list(_on_faults(visit, clusters)), list(_on_evidence(visit, summary))
    is_open = summary["error_rate"]["verdict"] == "insufficient_evidence"
    urgent = [*_on_alerts(visit), *_on_health(visit), *_on_labelling(visit)]
    later = chain(_on_releases(visit, summary), _on_detectors(visit))
    return list(islice(chain(urgent, evidence + fixes if is_open else fixes + evidence, later), _MOST_SHOWN))


def _on_alerts(visit: Visit) -> Iterator[Advice]:
    try:
        fresh = [alert for alert in read_alerts(visit.workspace) if alert.raised_at > now() - _FRESH]
    except FlywheelError:
        yield Advice("Mend the file of alerts", "It cannot be read, so no alert is raised.", visit.url("/rollout"))
        return
    if due := next((each for each in rollbacks_in_view(visit, fresh) if not each.has_gone), None):
        yield Advice(due.alert.title, f"Raised on {moment(due.alert.raised_at)} UTC, and it still serves.", due.url)


def _on_health(visit: Visit) -> Iterator[Advice]:
    """The window ends at the newest step, so the figures alone would not show that the pipeline has stopped."""
    if not visit.is_shared and (found := list(find_problems(visit.workspace, visit.data.counts()))):
        title = f"Attend to {count(len(found), 'problem')} in Flywheel itself"
        yield Advice(title, found[0], visit.url("/health"))


def _on_labelling(visit: Visit) -> Iterator[Advice]:
    if visit.is_behind:
        text = "Until then, nobody has looked for their faults, and a draw cannot favour the likely ones."
        yield Advice(f"Examine {count(visit.data.unexamined, 'step')}", text, command="flywheel label")


def _on_evidence(visit: Visit, summary: dict[str, Any]) -> Iterator[Advice]:
    counts, target, filters = summary["counts"], summary["target"], visit.data.filters
    if counts["unanswered"]:
        title = f"Answer {count(counts['unanswered'], 'drawn step')}"
        yield Advice(title, "The interval stays wider until they are reviewed.", visit.url("/reviews", show="waiting"))
    if summary["error_rate"]["verdict"] != "insufficient_evidence" or not visit.has_rate:
        return
    plan = visit.insights.plan(visit.data)
    if plan is None:
        yield Advice("Review more steps", "This command works out how many.", command="flywheel review plan")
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
    fixes = Fixes(visit)
    tried = [(cluster, fixes.progress(cluster)) for cluster in own if cluster.id in fixes.stored]
    proven = [(cluster, progress) for cluster, progress in tried if progress.is_proven][:1]
    for cluster, progress in proven:
        yield Advice(f"Ship the proven fix: {_title(cluster)}", progress.text, visit.url("/cluster", id=cluster.id))
    for cluster in own[:1] + growing[:1]:
        if (progress := fixes.progress(cluster)).is_proven:
            continue
        kind = "top" if cluster is own[0] else "new" if cluster.is_new else "rising"
        verb = "Fix" if cluster.tally.by_people or cluster.tally.by_rule else "Check"
        title, url = f"{verb} the {kind} cluster: {_title(cluster)}", visit.url("/cluster", id=cluster.id)
        yield Advice(title, cluster.about.lever or "", url, progress.command if verb == "Fix" else None)


def _title(cluster: ClusterRow) -> str:
    return cluster.about.title[:1].lower() + cluster.about.title[1:]


def _on_releases(visit: Visit, summary: dict[str, Any]) -> Iterator[Advice]:
    """The first thing that a gate still lacks."""
    if not summary["counts"]["reviewed"]:
        return
    counts, url = visit.data.counts(), visit.url("/regression")
    if not counts["set_versions"]:
        text = "The reviewed steps become cases that every new model or prompt must pass."
        yield Advice("Make a regression set", text, url, "flywheel promote")
    elif not visit.workspace.settings.regression.candidates:
        yield Advice("Name your candidates", "Start with the model in production, in flywheel.toml.", url)
    elif not counts["runs"]:
        yield Advice("Replay the regression set", "No candidate has been run on it yet.", url, "flywheel run")
    elif not read_history(visit.workspace).baselines:
        text = "Nothing is gated until you name the candidate that is in production."
        yield Advice("Set the baseline", text, url, "flywheel baseline set CANDIDATE")
    else:
        yield Advice("Test the next release", "Replay the reviewed steps against a candidate before it ships.", url)


def _on_detectors(visit: Visit) -> Iterator[Advice]:
    with visit.workspace.store.reading() as connection:
        drafts = len(read_drafts(connection))
    if drafts:
        text = "They find nothing until you accept them."
        yield Advice(f"Decide on {count(drafts, 'drafted rule')}", text, visit.url("/policy"), "flywheel policy test")
    if not visit.data.counts()["judged_conversations"]:
        text = "The built-in checks miss most faults that break your policy. Your own LLM finds many of them."
        yield Advice("Let a judge read the traffic", text, visit.url("/judge"))
