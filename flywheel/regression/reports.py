"""A gate's result as terminal text, Markdown, JSON and JUnit XML. Trace text stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from flywheel.core.escaping import printable
from flywheel.regression.comparison import GateResult
from flywheel.regression.decision import Check, Decision, Verdict
from flywheel.regression.describing import describe
from flywheel.regression.early_ends import count_early_ends, early_end_lines
from flywheel.regression.results import CaseResult
from flywheel.regression.run_reports import percent
from flywheel.regression.runs import RunHeader

_LISTED_CASES = 25
_LISTED_ERRORS = 4
_LISTED_CHECKS = 8


def worst(results: Sequence[GateResult]) -> Verdict:
    verdicts = {result.verdict for result in results}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"


def _facts(result: GateResult) -> list[str]:
    """Counts and configured names only, so safe to show anywhere."""
    subset = {"all": "", "smoke": ", smoke subset", "some": ", part of the set"}[result.run.subset]
    early_ends = count_early_ends(pair for case in result.results for pair in case.scored)
    baseline_ends = count_early_ends(pair for case in result.baseline_results for pair in case.scored)
    differing = sum(case.unjudged > sum(count_early_ends(case.scored).values()) for case in result.unjudged)
    counts = {
        "Unjudged, so neither right nor wrong until somebody judges it": differing,
        "Replies that the judge decided": sum(score.is_by_judge for case in result.results for _, score in case.scored),
        "Failures with a valid answer, which review may yet accept": result.for_review,
        "Provider errors": result.provider_errors,
        "Episodes that left their recording, and neither passed nor failed": len(result.left_recording),
        "Cases with no answer in the baseline": len(result.results) - result.compared,
        "Erased cases": result.erased,
    }
    if result.run.repeats != result.baseline.repeats:
        counts["The runs differ in repeats. Tries compared for each case"] = min(
            result.run.repeats, result.baseline.repeats
        )
    kind = "synthetic cases" if all(case.case.synthetic for case in result.results) else "cases"
    return [
        f"Pass rate {percent(result.candidate_pass_rate)} on {result.run.started_at:%Y-%m-%d}, against "
        f"{percent(result.baseline_pass_rate)} for the baseline {result.baseline.candidate} on "
        f"{result.baseline.started_at:%Y-%m-%d}",
        f"{result.compared} {kind} of {result.run.set_name} {result.set_version}{subset}; contract {result.contract}",
        f"Replies: {_tally_text(result.results)}. The baseline's: {_tally_text(result.baseline_results)}",
        *filter(None, [power_line(result.decision)]),
        f"Newly broken: {len(result.broken)}; newly fixed: {len(result.fixed)}",
        *(f"{name}: {count}" for name, count in counts.items() if count),
        *early_end_lines(early_ends, result.run.settings.get("provider")),
        *early_end_lines(baseline_ends, result.baseline.settings.get("provider"), "Unjudged in the baseline"),
        *(
            f"Synthetic cases, which do not decide: {percent(apart.candidate_pass_rate)} of {apart.compared} pass, "
            f"against {percent(apart.baseline_pass_rate)}; newly broken: {len(apart.broken)}"
            for apart in filter(None, [result.synthetic])
        ),
    ]


def _tally(results: Sequence[CaseResult]) -> dict[str, int]:
    return {
        "right": sum(case.passes for case in results),
        "wrong": sum(len(case.failures) for case in results),
        "unjudged": sum(case.unjudged for case in results),
    }


def _tally_text(results: Sequence[CaseResult]) -> str:
    return ", ".join(f"{count} {name}" for name, count in _tally(results).items())


def power_line(decision: Decision) -> str | None:
    if decision.detectable_drop is None:
        return None
    return (
        f"Power: with {decision.conversations:,} conversations, a drop of about {100 * decision.detectable_drop:.0f} "
        "points would be caught four times in five"
    )


def differences(result: CaseResult) -> list[str]:
    errors = (error for _, score in result.scored if not score.passed for error in score.errors)
    return list(dict.fromkeys(printable(str(error)) for error in errors))


def case_text(result: CaseResult) -> str:
    blocks = {"Expected": describe(result.case).expected}
    blocks |= {f"Try {attempt.repeat + 1}": describe(result.case, attempt).actual for attempt in result.attempts}
    blocks[f"Passed {result.passes} of {len(result.attempts)}"] = differences(result)
    return "\n".join(
        "\n  ".join([title, *map(printable, "\n".join(lines).splitlines())]) for title, lines in blocks.items()
    )


def _sections(result: GateResult) -> dict[str, list[str]]:
    groups = {
        "Critical cases that failed": result.critical_failures,
        "Newly broken": result.broken,
        "Newly fixed, with the baseline's errors": result.fixed,
        "Unjudged": result.unjudged,
        "Left the recording": result.left_recording,
        "Synthetic cases, newly broken": result.synthetic.broken if result.synthetic else [],
    }
    sections: dict[str, list[str]] = {}
    for title, cases in groups.items():
        for case in cases[:_LISTED_CASES]:
            errors = [f"  {line}" for line in differences(case)[:_LISTED_ERRORS]]
            sections.setdefault(title, []).extend([printable(case.case.id), *errors])
        if len(cases) > _LISTED_CASES:
            sections[title].append(f"and {len(cases) - _LISTED_CASES} more, which `flywheel gate --json` lists")
    return sections


def _table(checks: Sequence[Check]) -> list[str]:
    shown = [check for check in checks if check.scope == "overall" or check.undecided or check.drop > 0]
    shown.sort(key=lambda check: (check.scope != "overall", not (check.failed or check.undecided), check.p_value))
    return [
        f"{'cases':>6} {'drop':>7} {'bound':>7} {'margin':>7} {'p':>8}",
        *(
            f"{c.cases:>6} {c.drop:>7.1%} {c.upper_bound:>7.1%} {c.margin:>7.1%} {c.p_value:>8.2g}  "
            f"{printable(c.title)}{'  FAILED' if c.failed else '  UNDECIDED' if c.undecided else ''}"
            for c in shown[:_LISTED_CHECKS]
        ),
    ]


def _blocks(result: GateResult) -> dict[str, list[str]]:
    checks = {"Largest drops": _table(result.decision.checks)} if result.decision.checks else {}
    return checks | _sections(result)


def _verdict(result: GateResult) -> str:
    return result.verdict.upper() + " (smoke subset only)" * result.is_smoke


def _shown(result: GateResult) -> str:
    return f"Against the baseline: {shown_by(result)}"


def shown_by(result: GateResult) -> str:
    """The smoke rule is no statistical test, so its pass shows nothing of the whole set."""
    return "unknown" if result.is_smoke and result.verdict == "pass" else result.decision.shown


def as_text(result: GateResult) -> str:
    lines = [f"{result.run.candidate}: {_verdict(result)}"]
    lines += [f"  {printable(line)}" for line in [_shown(result), *result.decision.reasons, *_facts(result)]]
    for title, block in _blocks(result).items():
        lines += ["", f"  {title}", *(f"    {line}" for line in block)]
    return "\n".join(lines) + "\n"


def as_markdown(result: GateResult) -> str:
    lines = [f"## `{result.run.candidate}`: {_verdict(result)}", "", *_fenced(result.decision.reasons), ""]
    lines += [f"- {fact}" for fact in [_shown(result), *_facts(result)]]
    lines += ["", "| Run | Cost | Input tokens | Output tokens | Latency p50 | p95 |", "| --- " * 6 + "|"]
    lines += [_cost_row("Baseline", result.baseline), _cost_row("Candidate", result.run)]
    for title, block in _blocks(result).items():
        lines += ["", f"### {title}", "", *_fenced(block)]
    return "\n".join(lines) + "\n"


def refusal_as_markdown(refusal: str) -> str:
    return "\n".join(["## NO VERDICT", "", *_fenced([refusal])]) + "\n"


def _cost_row(title: str, run: RunHeader) -> str:
    summary, latency = run.summary, run.summary["latency_ms"]
    cells = [(summary["cost"], "{:.4g}"), (summary["input_tokens"], "{:,}"), (summary["output_tokens"], "{:,}")]
    cells += [(latency["p50"], "{:,.0f} ms"), (latency["p95"], "{:,.0f} ms")]
    return f"| {title} | {' | '.join('unknown' if value is None else form.format(value) for value, form in cells)} |"


def _fenced(lines: Sequence[str]) -> list[str]:
    """Only inside a fence longer than any run of backticks is text inert in Markdown."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return [f"{fence}text", *map(printable, lines), fence]


def as_json(result: GateResult) -> dict[str, Any]:
    return {
        "candidate": result.run.candidate,
        **asdict(result.decision),
        "shown": shown_by(result),
        "replies": _tally(result.results),
        "baseline_replies": _tally(result.baseline_results),
        "run": result.run.id,
        "baseline": result.baseline.id,
        "set": {"name": result.run.set_name, "version": result.set_version, "subset": result.run.subset},
        "contract": result.contract,
        "cases": len(result.results),
        "compared": result.compared,
        "baseline_pass_rate": result.baseline_pass_rate,
        "candidate_pass_rate": result.candidate_pass_rate,
        "provider_errors": result.provider_errors,
        "unjudged": len(result.unjudged),
        "for_review": result.for_review,
        "stale": result.is_stale,
        "erased": result.erased,
        "critical_failures": [case_json(case) for case in result.critical_failures],
        "broken": [case_json(case) for case in result.broken],
        "fixed": [case_json(case) for case in result.fixed],
        "unjudged_cases": [case_json(case) for case in result.unjudged],
        "left_recording": [case_json(case) for case in result.left_recording],
        "synthetic": result.synthetic and as_json(result.synthetic),
    }


def case_json(result: CaseResult) -> dict[str, Any]:
    scores = sorted((score for _, score in result.scored), key=lambda score: (not score.failed, score.passed))
    return {
        "id": result.case.id,
        "kind": result.case.kind,
        "synthetic": result.case.synthetic,
        "step_id": result.case.provenance.step_id,
        "agent": result.case.provenance.agent,
        "tools": result.case.tool_names,
        "replies": len(result.scored),
        "passes": result.passes,
        "left_recording": result.left_recording,
        "provider_errors": result.provider_errors,
        "failures": len(result.failures),
        "unjudged": result.unjudged,
        "for_review": bool(result.for_review()),
        "errors": [error.to_json() for score in scores[:1] for error in score.errors],
    }


def as_junit(results: Sequence[GateResult], refusals: Sequence[str] = ()) -> str:
    """A suite for each candidate. Cases fail only when the gate does, so that the file and the exit code agree."""
    root = ElementTree.Element("testsuites")
    for result in results:
        name = f"flywheel.{result.run.candidate}"
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        test = ElementTree.SubElement(suite, "testcase", classname=name, name="gate")
        if result.verdict != "pass":
            message = printable(" ".join(result.decision.reasons))
            ElementTree.SubElement(test, "failure" if result.verdict == "fail" else "error", message=message)
        ElementTree.SubElement(test, "system-out").text = as_text(result)
        broken = {case.case.id for case in result.broken + result.critical_failures}
        fixed = {case.case.id: case for case in result.fixed}
        for case in result.results:
            id = case.case.id
            test = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(id))
            if id in fixed:
                lines = ["Newly fixed. The baseline's errors:", *differences(fixed[id])]
                ElementTree.SubElement(test, "system-out").text = "\n".join(lines)
            elif (case.left_recording or case.unjudged) and not case.failures:
                message = "unjudged" if case.unjudged else "left the recording"
                ElementTree.SubElement(test, "skipped", message=message).text = "\n".join(differences(case))
            elif case.failures or not case.scored:
                tag = "failure" if id in broken and result.verdict == "fail" else "skipped"
                message = "newly broken or critical" if id in broken else "not new" if case.scored else "provider error"
                ElementTree.SubElement(test, tag, message=message).text = "\n".join(differences(case))
        suite.set("tests", str(len(suite)))
        for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    for refusal in refusals:
        suite = ElementTree.SubElement(root, "testsuite", name="flywheel", tests="1", errors="1")
        test = ElementTree.SubElement(suite, "testcase", classname="flywheel", name="gate")
        ElementTree.SubElement(test, "error", message=printable(refusal))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def alert_lines(result: GateResult) -> list[str]:
    """What an alert may say. It leaves the machine, so it has no trace text, not even a tool's name."""
    failed = [check for check in result.decision.checks if check.failed]
    counts = {
        "Critical cases that failed": len(result.critical_failures),
        "Tools that got worse": sum(check.scope == "tool" for check in failed),
        "Classes that got worse": ", ".join(check.name for check in failed if check.scope == "class"),
    }
    facts = [*_facts(result), *(f"{name}: {count}" for name, count in counts.items() if count)]
    reasons = [] if result.verdict == "fail" else result.decision.reasons  # only those of a failure name tools
    return [*reasons, *facts, f"For the cases, run: flywheel gate {result.run.id}"]
