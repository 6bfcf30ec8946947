"""The command that shows and chooses the judge's examples."""

from argparse import Namespace

from flywheel import api
from flywheel.cli.common import Commands, command
from flywheel.core.escaping import printable


def register(commands: Commands) -> None:
    change = command(commands, "judge-examples", judge_examples).add_mutually_exclusive_group()
    change.add_argument("--update", action="store_true", help="choose them anew from the answers that overruled it")
    change.add_argument("--clear", action="store_true", help="send none")


def judge_examples(options: Namespace) -> None:
    """Show or choose the reviewed steps that the judge gets as examples."""
    from flywheel.core.progress import say
    from flywheel.labelling.judge_examples import current_edition, renew_examples

    workspace = api.open_workspace()
    is_changed = (options.update or options.clear) and renew_examples(workspace, clear=options.clear)
    edition = current_edition(workspace)
    for step_id, example in edition.examples.items():
        verdict = f"a fault {example.error_class}".strip() if example.is_fault else "sound"
        lines = [f"{step_id}: {verdict}", *example.excerpt.splitlines(), *example.note.splitlines()]
        print(*map(printable, lines), sep="\n  ", end="\n\n")
    if edition.examples:
        state = "Chose" if is_changed else "The judge has"
        say(
            f"{state} these examples, edition {edition.number}. They are sent with each new request, and what is "
            "already judged is not asked again."
        )
    elif options.update:
        say("The judge has no examples, since no reviewer has overruled it.")
    else:
        say("The judge has no examples. `flywheel judge-examples --update` takes a few answers that overruled it.")
