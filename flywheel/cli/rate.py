"""The commands that draw steps for review, report the error rate, and compare versions in live traffic."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from datetime import UTC, date, datetime, time
from pathlib import Path

from flywheel import api
from flywheel.cli.common import Commands, command, print_json
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say

_MOST_DAYS = 36500


def register(commands: Commands) -> None:
    parser = with_days(command(commands, "report", report, json_flag=True))
    parser.add_argument("--until", type=_end_of_day, metavar="DATE", help="end the window with this day, in UTC")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the dashboard as one file to share")

    parser = with_days(command(commands, "rollout", rollout, json_flag=True))
    parser.add_argument("--new", metavar="NAME", help="only this model, prompt version or agent")
    parser.add_argument("--old", metavar="NAME", help="compare with this version")
    parser.add_argument("--by", choices=("prompt_version", "model", "agent"), help="(default: the first two)")
    parser.add_argument("--agent", metavar="NAME", help="only the steps of this agent")
    parser.add_argument("--all-traffic", action="store_true", help="also use the time when only one of them was live")
    parser.add_argument("--alert", action="store_true", help="raise the alerts that are due, and send those that wait")


def add_review_commands(review_commands: Commands) -> None:
    parser = with_days(command(review_commands, "draw", draw, json_flag=True))
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--conversations", type=int, metavar="N", help="how many whole conversations to pick")
    size.add_argument("--budget", type=int, metavar="N", help="how many single steps to pick")
    parser.add_argument("--seed", type=int, metavar="S", help="make the draw repeatable")
    with_days(command(review_commands, "plan", plan, json_flag=True))


def report(options: Namespace) -> None:
    """Show the error rate, its interval, and the verdict against the target."""
    from flywheel.review.wording import facts, report_text

    workspace = api.open_workspace()
    built = api.error_rate(workspace, days=options.days, until=options.until).report
    if options.html:
        from flywheel.dashboard.sharing import shared_copy

        filters = {"days": options.days, "until": options.until and options.until.date()}
        copy = shared_copy(workspace, {name: str(value) for name, value in filters.items() if value}, facts(built))
        options.html.write_text(copy, encoding="utf-8")
        say(f"Wrote {options.html}. It holds figures and names of tools, and no conversations.")
    if options.json:
        print_json(built)
    else:
        print(report_text(built))


def draw(options: Namespace) -> None:
    """Pick conversations or steps for review: likely faults, and a random audit of the rest."""
    workspace = api.open_workspace()
    picks = api.draw(
        workspace, options.budget, conversations=options.conversations, seed=options.seed, days=options.days
    )
    if options.json:
        for pick in picks:
            print_json(pick)
    if not picks:
        say("Nothing to draw: the window has no step that is neither labelled nor drawn already.")
        return
    is_audit = {pick.conversation_id if options.conversations else pick.step_id: pick.is_audit for pick in picks}
    drawn, audits = f"Steps drawn: {len(picks):,}", sum(is_audit.values())
    if options.conversations:
        drawn = f"Conversations drawn: {len(is_audit):,}. Their steps: {len(picks):,}"
    say(f"{drawn}. At random: {audits:,}. Doubted by the labeller: {len(is_audit) - audits:,}.")
    say("Send them to Argilla with `flywheel review push`, or to a spreadsheet with `flywheel review export`.")


def plan(options: Namespace) -> None:
    """Say how many more labels would settle the verdict, and from where."""
    from flywheel.review.drawing import plan_review
    from flywheel.review.plan_wording import plan_text

    workspace = api.open_workspace()
    planned = plan_review(workspace, days=options.days)
    if options.json:
        print_json(planned)
    else:
        print(plan_text(planned, workspace.settings.rate.target, f" --days {options.days}" if options.days else ""))


def with_days(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--days", type=_days, metavar="N", help="the window's length, in place of [rate] window_days")
    return parser


def _days(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_DAYS):
        raise ArgumentTypeError(f"give a whole number of days from 1 to {_MOST_DAYS}")
    return int(text)


def _end_of_day(text: str) -> datetime:
    try:
        return datetime.combine(max(date.fromisoformat(text), date(1970, 1, 1)), time.max, UTC)
    except ValueError:
        raise ArgumentTypeError("give a date, such as 2026-01-31") from None


def rollout(options: Namespace) -> None:
    """Compare model or prompt versions in live traffic: errors, user retries and hand-overs."""
    from pydantic_core import to_jsonable_python

    from flywheel.insights.filters import Filters
    from flywheel.insights.live import Insights
    from flywheel.regression.outbox import read_alerts
    from flywheel.rollout.alerts import raise_alerts
    from flywheel.rollout.comparison import compare, has_ended
    from flywheel.rollout.pairing import find_pairs
    from flywheel.rollout.wording import rollout_text

    workspace = api.open_workspace()
    if options.alert:
        raise_alerts(workspace)
    view, alerts = Insights(workspace).view(Filters(days=options.days, agent=options.agent)), read_alerts(workspace)
    if options.agent and options.agent not in view.choices["agent"]:
        say("No stored step is by that agent. `flywheel report` lists the agents.")
    pairs = find_pairs(view, options.old, options.new, by=options.by)
    if not pairs and (options.old or options.new):
        raise FlywheelError(
            "No service has such a pair of versions in this window. `flywheel rollout` lists the pairs."
        )
    comparisons = [compare(view, pair.with_all_traffic() if options.all_traffic else pair) for pair in pairs]
    if options.json:
        print_json(to_jsonable_python({"format": 1, "comparisons": list(map(asdict, comparisons)), "alerts": alerts}))
        return
    print(rollout_text(comparisons, [has_ended(view, pair) for pair in pairs]))
    if shown := [alert for alert in alerts if alert.delivery == "waiting" or alert in alerts[-5:]]:
        print("\nLatest alerts")
    for alert in shown:
        print(f"  {alert.raised_at:%Y-%m-%d %H:%M}  {alert.title}")
        if alert.delivery == "waiting":
            print(f"    {alert.problem or 'Not delivered yet.'} `flywheel rollout --alert` tries again.")
