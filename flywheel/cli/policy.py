"""The commands for policy.yaml: proposing the tool policy, and drafting, testing and accepting business rules."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, print_json
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.progress import say
from flywheel.core.tables import table_lines

if TYPE_CHECKING:
    from flywheel.core.business_rules import BusinessRule
    from flywheel.labelling.backtest import Backtest


def register(commands: Commands) -> None:
    proposing = command(commands, "policy", policy)
    proposing.add_argument("--save", action="store_true", help="write it to policy.yaml, if there is none yet")
    rules = proposing.add_subparsers(metavar="COMMAND")
    drafting = command(rules, "draft", draft, json_flag=True)
    batch = drafting.add_mutually_exclusive_group()
    batch.add_argument("--export", type=Path, metavar="FILE", help="write the requests as a batch file, and ask nobody")
    batch.add_argument("--import", type=Path, metavar="FILE", dest="answers", help="read that batch's output")
    drafting.add_argument("--prompts", type=_positive, default=10, metavar="N", help="the most to ask about (10)")
    testing = command(rules, "test", test, json_flag=True)
    testing.add_argument("ids", nargs="*", metavar="ID", help="show these in full, with examples")
    command(rules, "accept", accept).add_argument("ids", nargs="+", metavar="ID")
    command(rules, "reject", reject).add_argument("ids", nargs="+", metavar="ID")


def policy(options: Namespace) -> None:
    """Propose a tool policy from the stored traffic, or draft, test and accept business rules."""
    from flywheel.core.files import write_atomically
    from flywheel.labelling.proposal import propose_policy

    workspace = api.open_workspace()
    path = workspace.home / "policy.yaml"
    if not options.save:
        print(propose_policy(workspace), end="")
    elif path.exists():
        raise FlywheelError(f"{path} exists, and is left as it is. Drop --save, and copy the lines that you want.")
    else:
        write_atomically(path, propose_policy(workspace).encode(), replace=False)
        say(f"Wrote {path}. Check it, then run `flywheel label`.")


def draft(options: Namespace) -> int:
    """Have the judge's model draft business rules from the system prompts, and back-test them.

    The scrubbed prompts, the tools and the shapes of their results leave this machine.
    """
    from flywheel.labelling import rule_drafts
    from flywheel.labelling.backtest import backtest

    workspace = api.open_workspace()
    if options.export:
        count = rule_drafts.export_requests(workspace, options.export, options.prompts)
        say(f"Requests in {options.export}: {count:,}. Give the batch's output to `flywheel policy draft --import`.")
        if options.json:
            print_json({"requests": count})
        return 0
    problems: list[str] = []
    if options.answers:
        drafted = rule_drafts.import_answers(workspace, options.answers, problems.append)
    else:
        drafted = rule_drafts.draft_live(workspace, options.prompts)
    problems += [f"A request gave no rules: {reason.rstrip('.')}." for reason in drafted.unanswered]
    problems += ["No answer was found."] * (not problems and not drafted.answers)
    for line in [*problems, *(f"Dropped {reason}" for reason in drafted.invalid)]:
        say(printable(line))
    rules = {name: rule for name, rule in rule_drafts.read_drafts(workspace).items() if name in drafted.kept}
    tests = backtest(workspace, rules)
    if options.json:
        print_json(asdict(drafted) | {"rules": _as_json(rules, tests, rules)})
    elif rules:
        print(*_table(tests, rules), sep="\n")
    say(
        f"Rules drafted: {drafted.drafted:,}. Kept: {len(drafted.kept):,}. Invalid: {len(drafted.invalid):,}. "
        f"Already known: {drafted.known:,}."
        + " Read one with `flywheel policy test ID`. None acts until `flywheel policy accept ID`."
        * bool(rules)
    )
    return BAD_INPUT if problems else 0


def test(options: Namespace) -> None:
    """Back-test the drafts and the accepted rules on the stored traffic."""
    from flywheel.core.policy import load_policy
    from flywheel.labelling.backtest import backtest
    from flywheel.labelling.rule_drafts import chosen, read_drafts

    workspace = api.open_workspace()
    drafts, accepted = read_drafts(workspace), load_policy(workspace.home).rules
    rules = chosen(drafts | accepted, options.ids or [*accepted, *drafts], "draft or rule")
    tests, waiting = backtest(workspace, rules), drafts.keys() - accepted.keys()
    if options.json:
        print_json(_as_json(rules, tests, waiting))
    elif options.ids:
        for rule_id, rule in rules.items():
            print(*map(printable, _details(rule_id, rule, tests[rule_id])), sep="\n", end="\n\n")
    elif rules:
        print(*_table(tests, waiting), sep="\n")
    else:
        say("There are no business rules. Write some in policy.yaml, or run `flywheel policy draft`.")


def accept(options: Namespace) -> None:
    """Back-test drafts and add them to policy.yaml, from where they label steps and score candidates."""
    from flywheel.labelling.backtest import backtest
    from flywheel.labelling.rule_drafts import accept_drafts, chosen, read_drafts

    workspace = api.open_workspace()
    tests = backtest(workspace, chosen(read_drafts(workspace), options.ids, "draft"))
    accept_drafts(workspace, options.ids)
    print(*_table(tests, ()), sep="\n")
    say(f"Added to {workspace.home / 'policy.yaml'}. `flywheel label` applies the rules to the stored steps.")


def reject(options: Namespace) -> None:
    """Delete drafts."""
    from flywheel.labelling.rule_drafts import reject_drafts

    reject_drafts(api.open_workspace(), options.ids)
    say(f"Drafts deleted: {len(set(options.ids)):,}.")


def _as_json(
    rules: Mapping[str, "BusinessRule"], tests: Mapping[str, "Backtest"], drafts: Collection[str]
) -> list[dict[str, object]]:
    return [
        {"id": name, "is_draft": name in drafts, **rule.model_dump(), **asdict(tests[name])}
        for name, rule in rules.items()
    ]


def _table(tests: Mapping[str, "Backtest"], drafts: Collection[str]) -> Iterator[str]:
    rows = [["Rule", "State", "Calls", "Kept", "Broken", "Not evaluated", "People agree", "People disagree"]]
    for name, own in tests.items():
        counts = own.calls, own.kept, own.broken, own.unknown, own.agreed, own.disputed
        rows.append([name, "draft" if name in drafts else "accepted", *(f"{count:,}" for count in counts)])
    return table_lines(rows, right=range(2, 8), rule=True)


def _details(rule_id: str, rule: "BusinessRule", own: "Backtest") -> Iterator[str]:
    """The rule as YAML, with its figures as comments, so that the whole can be pasted into policy.yaml."""
    from flywheel.labelling.policy_file import rules_text

    yield from rules_text({rule_id: rule}).splitlines()
    if not own.calls:
        yield "# No stored step calls these tools. Check their names."
        return
    yield (
        f"# Calls: {own.calls:,}. Kept: {own.kept:,}. Not applicable: {own.not_applicable:,}. "
        f"Not evaluated: {own.unknown:,}. Broken: {own.broken:,}. Conversations with a break: {own.conversations:,}."
    )
    yield from (f"# Not evaluated ({count:,}): {reason}" for reason, count in own.reasons.items())
    if own.broken:
        yield f"# Of the broken, people labelled {own.agreed:,} an error and {own.disputed:,} right."
    for example in own.examples:
        yield f"# {example.step_id}{f' (labelled {example.verdict})' if example.verdict else ''}: {example.evidence}"


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("give a whole number above 0")
    return int(text)
