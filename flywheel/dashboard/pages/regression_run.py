"""One run beside the baseline, and one of its cases with the expected and the actual reply."""

from itertools import count
from typing import Any, NamedTuple

from flywheel.core.json_values import to_json
from flywheel.core.messages import Call
from flywheel.dashboard import formats
from flywheel.dashboard.gating import Gated, gated
from flywheel.dashboard.run_history import History, StoredRun, case_results, read_history
from flywheel.dashboard.view import NotFoundError, Page, View, Visit
from flywheel.regression.cases import STEP
from flywheel.regression.decision import Check
from flywheel.regression.describing import describe
from flywheel.regression.kinds import kind_of
from flywheel.regression.results import CaseResult
from flywheel.regression.runs import Attempt
from flywheel.scoring.expectation import Answer
from flywheel.scoring.score import ABSENT, Mismatch, Score

_CASES_A_PAGE, _MOST_CHECKS = 15, 8
_IN_A_DIFF = {"+": " added", "-": " removed"}
_LISTS = {
    "critical": "Critical",
    "broken": "Newly broken",
    "fixed": "Newly fixed",
    "unjudged": "Unjudged",
    "left_recording": "Left the recording",
    "failing": "All failing",
}
_QUALITIES = {
    "pass_rate": "Pass rate",
    "exact_match": "Exact match",
    "tool_selection": "Tool selection",
    "argument_f1": "Arguments (F1)",
    "safety": "Safe writes",
    "hallucination_rate": "Invented values or tools",
    "false_call_rate": "Calls where none was due",
}


class Side(NamedTuple):
    """The try that shows a run's result on a case: its first failure, if it has one."""

    result: CaseResult
    attempt: Attempt
    score: Score | None  # None after a provider error

    @property
    def errors(self) -> list[Mismatch]:
        return self.score.errors if self.score and not self.score.passed else []

    @property
    def differences(self) -> list[dict[str, Any]]:
        def shown(key: str, value: Any, error: Mismatch) -> Any:
            is_words = isinstance(value, str) and not error.path  # only an argument's value needs its quotes
            return _shown(value) if key in ("expected", "actual") and not is_words else value

        return [{key: shown(key, value, error) for key, value in error.to_json().items()} for error in self.errors]

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each with its style. A call that an error names stands out."""
        at_fault, numbers = {error.call for error in self.errors}, count(1)

        def style(line: str) -> str:
            if line.startswith(("  ", "says: ", "user: ")):
                return "detail" if line.startswith(" ") else "said"
            return "at-fault" if next(numbers) in at_fault else ""

        case, transcript = self.result.case, self.attempt.transcript
        lines, observed = describe(case, self.attempt).actual, kind_of(case).observed(transcript) if transcript else []
        changes = set(transcript.observations.get("changes", "").splitlines() if transcript else ())
        return [(style(line), line.lstrip()) for line in lines[: len(lines) - len(observed)]] + [
            ("observed" + _IN_A_DIFF.get(line[:1], "") * (line in changes), line or " ") for line in observed
        ]


def run_page(visit: Visit) -> View:
    history, run, baseline = _runs(visit, "id")
    [result] = gated(visit.workspace, history, [run], in_full=visit.is_shared)
    lists = _lists(result)
    chosen = visit.query["list"] if visit.query.get("list") in lists else next(iter(lists), "")
    page = visit.page_of(lists[chosen][1] if chosen else [], _CASES_A_PAGE)
    shown = [] if visit.is_shared else page.items
    # What was wrong with a fixed case is in the baseline's reply.
    runs = [run, baseline] if baseline and chosen.endswith("fixed") else [run]
    found = case_results(visit.workspace, runs, shown)[-1] if shown else {}
    header = run.header
    return View(
        "regression_run.html",
        header.candidate,
        {
            "run": run,
            "baseline": baseline,
            "is_baseline": baseline is None and header.set_name in history.baselines,
            "result": result,
            "checks": _largest_drops(result.decision.checks) if result and result.decision else [],
            "figures": _figures_beside(run, baseline),
            "lists": lists,
            "chosen": chosen,
            "cases": [_side(found[id]) for id in shown if id in found],
            "page": page,
        },
        f"Run of {formats.moment(header.ended_at)} UTC on the set {header.set_name}. "
        "Its scores describe that set, and are not the production rate.",
        trail=[("Regression", visit.url("/regression", set=header.set_name))],
    )


def case_page(visit: Visit) -> View:
    history, run, baseline = _runs(visit, "run")
    id, chosen = visit.required("id"), visit.query.get("list")
    after, *before = case_results(visit.workspace, [run, *filter(None, [baseline])], [id])
    if id not in after:
        raise NotFoundError("This run has no such case. It may have been erased.")
    case, side = after[id].case, _side(after[id])
    old = _side(before[0][id]) if before and id in before[0] else None
    at_fault = old if old and not side.errors else side
    errors = at_fault.errors
    lists = _lists(gated(visit.workspace, history, [run], in_full=False)[0]) if chosen else {}
    ids = lists[chosen][1] if chosen in lists else []

    def neighbour(offset: int) -> str | None:
        place = ids.index(id) + offset if id in ids else -1
        return visit.again(id=ids[place]) if 0 <= place < len(ids) else None

    step_id = case.provenance.step_id
    return View(
        "regression_case.html",
        ", ".join(case.tool_names) if case.kind == STEP else case.id,
        {
            "run": run,
            "baseline": baseline,
            "case": case,
            "is_step": case.kind == STEP,
            "expected": [("", line) for line in describe(case).expected],
            "side": side,
            "old": old,
            "errors": at_fault.differences,
            "calls_of": _calls_of,
            "expected_marks": [mark for error in errors for mark in _marks(error, error.expected, error.actual)],
            "actual_marks": [mark for error in errors for mark in _marks(error, error.actual, error.expected)],
        },
        f"{lists[chosen][0]}: {ids.index(id) + 1:,} of {len(ids):,}" if chosen and id in ids else "",
        trail=[
            ("Regression", visit.url("/regression", set=run.header.set_name)),
            (run.header.candidate, visit.url("/regression/run", id=run.header.id, list=chosen)),
        ],
        actions=[
            ("Open the conversation", visit.url("/conversation", id=step_id) if step_id else None),
            ("Previous", neighbour(-1)),
            ("Next", neighbour(1)),
        ],
    )


def _runs(visit: Visit, parameter: str) -> tuple[History, StoredRun, StoredRun | None]:
    """The run that the address names, and the baseline if that is another."""
    history = read_history(visit.workspace)
    if (run := history.find(visit.required(parameter))) is None:
        raise NotFoundError("There is no such run. `flywheel runs list` names those that there are.")
    baseline = history.baselines.get(run.header.set_name)
    return history, run, baseline if baseline and baseline.header.id != run.header.id else None


def _lists(result: Gated | None) -> dict[str, tuple[str, list[str]]]:
    """The title and the ids of each list that has any."""
    lists = {name: (_LISTS[name], ids) for name, ids in result.cases.items() if ids} if result else {}
    for name, (title, ids) in (_lists(result.synthetic) if result else {}).items():
        lists[f"synthetic-{name}"] = f"Synthetic, {title.lower()}", ids
    return lists


def _side(result: CaseResult) -> Side:
    failures = [id(score) for _, score in result.failures]
    tries = sorted(result.answered, key=lambda answered: (id(answered[1]) not in failures, answered[1].passed))
    return Side(result, *tries[0]) if tries else Side(result, result.attempts[0], None)


def _calls_of(answer: Answer) -> list[Call]:
    return [Call.of(call.name, "any arguments" if call.arguments is None else call.arguments) for call in answer]


def _is_call(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"name", "arguments"} and isinstance(value["name"], str)


def _shown(value: Any) -> str:
    return f"{value['name']} {_shown(value['arguments'])}" if _is_call(value) else to_json(value)


def _marks(error: Mismatch, value: Any, other: Any) -> list[str]:
    """The text to mark for one side of a difference: its value, or the argument that the other side lacks."""
    if value is not ABSENT and other is ABSENT and error.path:
        return [str(error.path[-1])]
    if _is_call(value):
        return [value["name"]]
    return [str(value)] if isinstance(value, str | int | float) else []


def _largest_drops(checks: list[Check]) -> list[Check]:
    shown = [check for check in checks if check.scope == "overall" or check.undecided or check.drop > 0]
    shown.sort(key=lambda check: (check.scope != "overall", not (check.failed or check.undecided), check.p_value))
    return shown[: max(_MOST_CHECKS, sum(check.failed for check in shown))]


def _figures_beside(run: StoredRun, baseline: StoredRun | None) -> list[tuple[str, str, str, str]]:
    """The kind of case if it is of one, a title, the baseline's figure and the run's."""
    after, before = _named_figures(run), _named_figures(baseline) if baseline else {}
    return [(*key, before.get(key, formats.UNDEFINED), figure) for key, figure in after.items()]


def _named_figures(run: StoredRun) -> dict[tuple[str, str], str]:
    quality = run.quality
    figures = {("", title): formats.percent(quality.get(name)) for name, title in _QUALITIES.items()}
    if (tries := run.header.repeats) > 1:
        figures["", f"Passes in one of {tries} tries"] = formats.percent(quality["pass_at_k"].get(str(tries)))
        figures["", f"Passes in all {tries} tries"] = formats.percent(quality["pass_all_k"].get(str(tries)))
    for kind, values in quality.get("kinds", {}).items():
        for name, value in values.items():
            key = f"{formats.words(kind)} cases", formats.words(name.removesuffix("_ms"))
            if name.endswith("_rate"):
                figures[key] = formats.percent(value)
            elif value is not None:
                figures[key] = f"{value:,.0f} ms" if name.endswith("_ms") else f"{round(value, 2):,g}"
    return {key: figure for key, figure in figures.items() if figure != formats.UNDEFINED}


PAGES = [
    Page("/regression/run", run_page, section="/regression", is_shared=True),
    Page("/regression/case", case_page, section="/regression"),
]
