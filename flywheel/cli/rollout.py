"""The rollout command."""

from argparse import Namespace
from dataclasses import asdict

from flywheel import api
from flywheel.cli.common import Commands, command, print_json
from flywheel.cli.rate import with_days
from flywheel.core.errors import FlywheelError


def register(commands: Commands) -> None:
    parser = with_days(command(commands, "rollout", rollout, json_flag=True))
    parser.add_argument("--new", metavar="NAME", help="only this model or prompt version")
    parser.add_argument("--old", metavar="NAME", help="compare with this version")
    parser.add_argument("--all-traffic", action="store_true", help="also use the time when only one of them was live")
    parser.add_argument("--alert", action="store_true", help="raise the alerts that are due, and send those that wait")


def rollout(options: Namespace) -> None:
    """Compare model or prompt versions in live traffic: errors, user retries and hand-overs."""
    from pydantic_core import to_jsonable_python

    from flywheel.insights.filters import Filters
    from flywheel.insights.live import Insights
    from flywheel.regression.outbox import read_alerts
    from flywheel.rollout.alerts import raise_alerts
    from flywheel.rollout.comparison import compare
    from flywheel.rollout.pairing import find_pairs
    from flywheel.rollout.wording import rollout_text

    workspace = api.open_workspace()
    if options.alert:
        raise_alerts(workspace)
    view, alerts = Insights(workspace).view(Filters(days=options.days)), read_alerts(workspace)
    pairs = find_pairs(view, options.old, options.new)
    if not pairs and (options.old or options.new):
        raise FlywheelError(
            "No service has such a pair of versions in this window. `flywheel rollout` lists the pairs."
        )
    comparisons = [compare(view, pair.with_all_traffic() if options.all_traffic else pair) for pair in pairs]
    if options.json:
        print_json(to_jsonable_python({"format": 1, "comparisons": list(map(asdict, comparisons)), "alerts": alerts}))
        return
    print(rollout_text(comparisons))
    if shown := [alert for alert in alerts if alert.delivery == "waiting" or alert in alerts[-5:]]:
        print("\nLatest alerts")
    for alert in shown:
        print(f"  {alert.raised_at:%Y-%m-%d %H:%M}  {alert.title}")
        if alert.delivery == "waiting":
            print(f"    {alert.problem or 'Not delivered yet.'} `flywheel rollout --alert` tries again.")
