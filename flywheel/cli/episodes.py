"""The commands that make sets of episodes."""

from argparse import Namespace
from typing import Final

from flywheel import api
from flywheel.cli.common import Commands, command, group, print_json

_FAULTS: Final = ("timeout", "error", "empty")


def register(commands: Commands) -> None:
    episodes = group(commands, "episodes", "Make sets of whole conversations, and inject faults into them.")
    command(episodes, "promote", promote, json_flag=True)
    parser = command(episodes, "inject", inject, json_flag=True, extra="gate")
    parser.add_argument("set", nargs="?", default="episodes", help="a set that has episodes (default: episodes)")
    parser.add_argument("--name", help="the new set's name (default: SET-faults)")
    parser.add_argument("--fault", action="append", choices=_FAULTS, help="only this kind; may be repeated")
    parser.add_argument("--seed", type=int, default=0, help="picks the tool that fails (default: 0)")


def promote(options: Namespace) -> None:
    """Cut a version of the set `episodes` from conversations that are confirmed or came with expected actions."""
    from flywheel.episodes.promotion import promote_episodes

    done = promote_episodes(api.open_workspace())
    if options.json:
        print_json(done)
        return
    if done.version is None:
        print(
            "No conversation makes an episode yet. People must confirm its writes and its last step, or its chat row "
            "must have metadata.expected_actions."
        )
    else:
        print(f"{'New' if done.is_new else 'Unchanged'} version {done.version} of episodes: {done.cases} cases")
    for reason, count in done.left_out.items():
        print(f"Left out {count}: {reason}")


def inject(options: Namespace) -> None:
    """Make a synthetic set in which one call of each episode times out, fails or finds nothing."""
    from flywheel.episodes.injection import inject_faults

    made = inject_faults(api.open_workspace(), options.set, options.name, options.fault or _FAULTS, options.seed)
    if options.json:
        print_json({"name": made.name, "version": made.version, "cases": len(made.cases)})
    else:
        print(f"Version {made.version} of {made.name}: {len(made.cases)} synthetic cases")
