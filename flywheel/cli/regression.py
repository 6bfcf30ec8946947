"""The commands that run candidates and gate them."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from flywheel import api
from flywheel.cli import episodes, score, sets
from flywheel.cli.common import BAD_INPUT, GATE_FAILED, GATE_INCONCLUSIVE, Commands, command, group, print_json
from flywheel.cli.score import CONTRACT_HELP
from flywheel.cli.sets import SET_HELP
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.progress import say

_RUN_HELP = "a candidate (its latest run), a run's id, or a run's file"


def register(commands: Commands) -> None:
    sets.register(commands)
    episodes.register(commands)
    parser = command(commands, "run", run, json_flag=True, extra="gate")
    parser.add_argument("candidates", nargs="*", metavar="CANDIDATE", help="from flywheel.toml (default: all)")
    parser.add_argument("--set", help=SET_HELP)
    parser.add_argument("--smoke", action="store_true", help="only the stable smoke subset")
    parser.add_argument("--limit", type=_count, metavar="N", help="only N cases, the same ones each time")
    parser.add_argument("--max-characters", type=_count, metavar="N", help="only cases whose messages and tools fit")
    parser.add_argument("--case", action="append", default=[], metavar="ID", help="only this case; may be repeated")
    parser.add_argument("--cluster", metavar="ID", help="only this cluster's cases and the smoke subset")
    parser.add_argument("--repeats", type=_count, metavar="K", help="ask each case K times")
    parser.add_argument("--contract", metavar="NAME", help=CONTRACT_HELP)

    runs = group(commands, "runs", "List saved runs, and score them again.")
    command(runs, "list", list_runs, json_flag=True, extra="gate")
    parser = command(runs, "show", show_run, json_flag=True, extra="gate")
    parser.add_argument("run", help=_RUN_HELP)
    parser.add_argument("--set", help=f"{SET_HELP.partition(' (')[0]} (default: the run's version)")
    parser.add_argument("--contract", metavar="NAME", help=f"{CONTRACT_HELP} (default: the run's)")
    parser.add_argument("--case", metavar="ID", help="only this case, with what it expects and all that happened")

    baseline = group(commands, "baseline", "Name, show and export the run that the gate compares with.")
    parser = command(baseline, "set", set_baseline, extra="gate")
    parser.add_argument("run", help=_RUN_HELP)
    parser.add_argument("--set", metavar="NAME", help="the set, if the candidate has been run on several")
    command(baseline, "show", show_baselines, extra="gate")
    parser = command(baseline, "export", export_baseline, extra="gate")
    parser.add_argument("file", type=Path)
    parser.add_argument("--set", help=SET_HELP)

    parser = command(commands, "gate", gate, json_flag=True, extra="gate")
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"{_RUN_HELP} (default: every candidate)")
    parser.add_argument("--baseline", metavar="RUN", help="a baseline file, a run or a candidate, for this once")
    parser.add_argument("--set", help=f"{SET_HELP.partition(' (')[0]} (default: each set that it was run on)")
    parser.add_argument("--smoke", action="store_true", help="a verdict on the smoke subset alone")
    parser.add_argument("--contract", metavar="NAME", help=f"score both runs by this: {CONTRACT_HELP}")
    parser.add_argument("--cluster", metavar="ID", help="also show what the latest run mended in this cluster")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the report as Markdown")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write it as JUnit XML")
    score.register(commands)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("give a whole number from 1")
    return int(text)


def _say_once(error: FlywheelError, said: set[str]) -> None:
    if str(error) not in said:
        say(f"flywheel: {error}")
    said.add(str(error))


def run(options: Namespace) -> int:
    """Replay a set against candidates. An interrupted run resumes."""
    from flywheel.regression.baseline import extend_baseline, has_baseline
    from flywheel.regression.run_reports import run_text
    from flywheel.regression.runner import candidate_names

    workspace = api.open_workspace()
    finished, problems = [], set[str]()
    for name in options.candidates or candidate_names(workspace):
        try:
            header = api.run(
                workspace,
                name,
                cases=options.set,
                smoke=options.smoke,
                limit=options.limit,
                max_characters=options.max_characters,
                case_ids=options.case,
                cluster=options.cluster,
                repeats=options.repeats,
                contract=options.contract,
                extend_baseline=False,  # done last, since the baseline's candidate may be among these
            )
        except FlywheelError as error:  # one candidate's outage does not stop the others
            _say_once(error, problems)
            continue
        finished.append(header)
        if not options.json:
            print(run_text(header), flush=True)
            if options.cluster and has_baseline(workspace, header.set_name):
                print(api.cluster_outcome(workspace, options.cluster, header, cases=options.set))
    if finished:
        try:
            extend_baseline(workspace, finished[-1])
        except FlywheelError as error:  # the runs stand, and the gate will say what the baseline lacks
            say(f"flywheel: {error}")
    if options.json:
        print_json([header.model_dump(mode="json") for header in finished])
    elif finished and not options.set and not has_baseline(workspace, finished[0].set_name):
        say("There is no baseline yet. Name the candidate in production with `flywheel baseline set CANDIDATE`.")
    return BAD_INPUT if problems else 0


def list_runs(options: Namespace) -> None:
    """List the finished runs, oldest first."""
    from flywheel.regression import runs
    from flywheel.regression.run_reports import run_line

    headers = runs.list_runs(api.open_workspace())
    if options.json:
        print_json([header.model_dump(mode="json") for header in headers])
    else:
        for header in headers:
            print(run_line(header))


def show_run(options: Namespace) -> None:
    """Score a run's saved replies, perhaps by another contract, and list its errors. Nothing is asked again."""
    from flywheel.regression.gate import run_and_cases
    from flywheel.regression.reports import case_json, case_text, differences
    from flywheel.regression.results import score_run, scorer_for, summarise_run
    from flywheel.regression.run_reports import run_text
    from flywheel.scoring.contract import load_contract

    workspace = api.open_workspace()
    saved, cases = run_and_cases(workspace, options.run, options.set)
    header = saved.header
    header.contract = load_contract(options.contract) if options.contract else header.contract
    results = list(score_run(saved, cases.cases, scorer_for(workspace, header.contract)).values())
    if options.case and not (results := [result for result in results if result.case.id == options.case]):
        raise FlywheelError(f"The run has no case {options.case}. `flywheel set show` lists the set's cases.")
    header.summary, header.set_version = summarise_run(results, header.contract, header.repeats), cases.version
    if options.json:
        print_json(header.model_dump(mode="json") | {"rows": [case_json(result) for result in results]})
    elif options.case:
        print(case_text(results[0]))
    else:
        lines = [f"{printable(result.case.id)}: {line}" for result in results for line in differences(result)]
        print(*lines, run_text(header), sep="\n")


def set_baseline(options: Namespace) -> None:
    """Make a run the baseline of its set. Nothing else ever moves it."""
    from flywheel.regression.run_reports import run_line

    header = api.set_baseline(api.open_workspace(), options.run, set_name=options.set)
    print(f"The baseline is now {run_line(header)}")
    if header.subset != "all":
        say("That run has only part of the set, so no candidate can pass until `flywheel run` has added the rest.")
    if errors := sum(header.summary["provider_errors"].values()):
        say(f"That run has {errors} provider errors, which count against every candidate. Prefer a run with none.")
    if cut := sum(header.summary.get("early_ends", {}).values()):
        say(f"That run has {cut} cut or filtered replies, which count as right against every candidate. Prefer none.")


def show_baselines(options: Namespace) -> None:
    """Show each set's baseline."""
    from flywheel.regression.baseline import list_baselines
    from flywheel.regression.run_reports import run_text

    texts = [run_text(header) for header in list_baselines(api.open_workspace())]
    print("\n".join(texts) or "There is no baseline yet. Name one with `flywheel baseline set CANDIDATE`.")


def export_baseline(options: Namespace) -> None:
    """Write the baseline to a file, for `gate --baseline` in CI."""
    from flywheel.regression.baseline import load_baseline
    from flywheel.regression.runs import write_run
    from flywheel.regression.sets import find_set, note_export

    workspace = api.open_workspace()
    note_export(workspace, options.file)
    write_run(options.file, load_baseline(workspace, find_set(workspace, options.set)[0].name))


def gate(options: Namespace) -> int:
    """Compare runs with the baseline. Exits with 0 on a pass, 1 on a failure and 3 if inconclusive."""
    from flywheel.regression import gate, reports
    from flywheel.regression.runner import candidate_names

    workspace = api.open_workspace()
    results, problems = [], set[str]()
    for name in options.runs or candidate_names(workspace):
        for cases in [options.set] if options.set or options.baseline else gate.gated_sets(workspace, name):
            try:
                given = {"baseline": options.baseline, "cases": cases, "contract": options.contract}
                results.append(api.gate(workspace, name, smoke=options.smoke, **given))
            except FlywheelError as error:
                _say_once(error, problems)
    if not options.runs:  # the baseline's own run has nothing to show, unless its candidate has changed since
        results = [result for result in results if result.run.id != result.baseline.id or result.is_stale] or results
    verdict = reports.worst(results)
    compared = {"baseline": options.baseline, "cases": options.set, "contract": options.contract}
    names = (options.runs or dict.fromkeys(r.run.candidate for r in results)) if options.cluster and results else ()
    outcomes = [api.cluster_outcome(workspace, options.cluster, name, **compared) for name in names]
    if options.json:
        overall = "inconclusive" if problems and verdict == "pass" else verdict
        printed = {"verdict": overall, "gates": [reports.as_json(r) for r in results], "refused": sorted(problems)}
        print_json(printed | ({"clusters": outcomes} if outcomes else {}))
    else:
        print("\n".join(map(reports.as_text, results)), *(f"{outcome}\n" for outcome in outcomes), sep="", end="")
    # Written even with no verdict, or the files of an earlier pass would stand.
    markdown = "\n".join([*map(reports.as_markdown, results), *map(reports.refusal_as_markdown, sorted(problems))])
    for path, report in ((options.markdown, markdown), (options.junit, reports.as_junit(results, sorted(problems)))):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(report, encoding="utf-8")
    if verdict == "fail":
        return GATE_FAILED
    return BAD_INPUT if problems else GATE_INCONCLUSIVE if verdict == "inconclusive" else 0
