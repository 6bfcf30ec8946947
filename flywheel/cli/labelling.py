"""The labelling commands."""

from argparse import Namespace

from flywheel import api
from flywheel.cli.common import Commands, command, print_json
from flywheel.cli.rate import with_days
from flywheel.core.escaping import printable
from flywheel.core.progress import say


def register(commands: Commands) -> None:
    command(commands, "label", label, json_flag=True)
    listing = with_days(command(commands, "clusters", clusters, json_flag=True))
    listing.add_argument("--all", action="store_true", help="show more than the first 20 (JSON always has all)")
    command(commands, "taxonomy", taxonomy, json_flag=True)


def label(options: Namespace) -> None:
    """Pre-label and cluster the steps that are new or changed."""
    counts = api.label(api.open_workspace())
    if options.json:
        print_json(counts)
    elif not counts.steps:
        say("There are no steps to label. Store some with `flywheel ingest`.")
    else:
        say(
            f"Pre-labelled {counts.labelled:,} new or changed steps. Likely faults: {counts.flagged:,} of all "
            f"{counts.steps:,}. Clusters: {counts.clusters:,}, which `flywheel clusters` shows."
        )


def clusters(options: Namespace) -> None:
    """Show the clusters of faults and how to fix each, ranked by conversations affected and severity."""
    from flywheel.insights.cluster_list import list_clusters
    from flywheel.review.wording import rounded

    found = list_clusters(api.open_workspace(), options.days)
    if options.json:
        print_json(found)
        return
    shown = found if options.all else found[:20]
    for cluster in shown:
        trend = "no clear trend" if cluster.trend == "steady" else cluster.trend
        weight = cluster.severity if cluster.fault == "model" else f"the {cluster.fault}'s fault"
        notes = [cluster.error_class, weight, "NEW" if cluster.is_new else trend]
        conversations, faults = map(rounded, (cluster.estimated_conversations, cluster.estimated_faults))
        lines = [
            f"{cluster.name} [{', '.join(filter(None, notes))}]",
            f"  {cluster.id}. Estimated conversations: {conversations}. Estimated faults: {faults}.",
            f"  Stored conversations: {cluster.conversations:,}. "
            f"Stored steps: {cluster.confirmed:,} confirmed, {cluster.by_rule:,} by rule, {cluster.guessed:,} guessed.",
        ]
        lines += [f"  {example.step_id}: {example.evidence or 'no finding'}" for example in cluster.examples]
        lines += [f"  Fix: {cluster.lever}"] if cluster.lever else []
        print(*map(printable, lines), sep="\n", end="\n\n")
    if not found:
        say("There are no clusters in this window. `flywheel label` makes them, and --days looks further back.")
    elif len(shown) < len(found):
        say(f"--all shows the other {len(found) - len(shown):,}.")


def taxonomy(options: Namespace) -> None:
    """Show the error classes, with your own from taxonomy.yaml."""
    from flywheel.core.taxonomy import load_taxonomy

    loaded = load_taxonomy(api.open_workspace().home)
    if options.json:
        classes = {name: entry.model_dump() for name, entry in loaded.classes.items()}
        print_json({"version": loaded.version, "classes": classes})
        return
    print(f"Taxonomy version {loaded.version}")
    for name, entry in loaded.classes.items():
        print(f"\n{name} ({entry.severity}; the {entry.fault}'s fault)")
        print(f"  {entry.definition}\n  Example: {entry.example}\n  Fix: {entry.lever}")
