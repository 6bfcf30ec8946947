"""Getting a run's unjudged replies settled: by the judge at once, and by people at the next review."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json
from flywheel.core.progress import progress, say
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.detectors.judge_answers import read_answer
from flywheel.detectors.judge_windows import Question, questions
from flywheel.labelling.judge_budget import Budget
from flywheel.models.completions import Completion
from flywheel.models.llm import ProviderError, Reply, Request, open_connector
from flywheel.models.retries import RetryingClient
from flywheel.records import Step, Usage
from flywheel.regression.cases import STEP, Case, digest
from flywheel.regression.open_replies import as_step
from flywheel.regression.results import CaseResult, score_run
from flywheel.regression.runs import Attempt, Opinion, Run, baselines_folder, read_run
from flywheel.review import alternatives
from flywheel.review.corrections import canonical
from flywheel.scoring.score import UNJUDGED
from flywheel.scoring.scorer import Scorer
from flywheel.workspace import Workspace

# A model words its replies anew in each run, so only the most decisive of them are worth people's time.
_MAX_TEXTS_FOR_REVIEW = 50

Results = Mapping[str, CaseResult]


def baseline_results(workspace: Workspace, set_name: str, results: Results, scorer: Scorer) -> Results:
    """On the cases that this run did not pass. A baseline that is missing or damaged is the gate's to report."""
    cases = [result.case for result in results.values() if result.passes < len(result.scored)]
    path = baselines_folder(workspace) / f"{set_name}.jsonl"
    try:
        baseline: Run | None = read_run(path) if cases and path.exists() else None
    except FlywheelError:
        baseline = None
    return score_run(baseline, cases, scorer) if baseline else {}


def urgency(result: CaseResult, baseline: Results) -> int:
    """0 for a critical case, 1 if a verdict may show a break, 2 if it may show a mend, and 3 otherwise."""
    old = baseline.get(result.case.id)
    return 0 if result.case.critical else 3 if not old else 1 if old.passes else 2 if old.failures else 3


def ask_people(workspace: Workspace, candidate: str, results: Results, baseline: Results) -> None:
    """Replies that people accept join their cases at the next promotion."""
    proposals = [
        alternatives.Proposal(result.case.provenance.step_id or "", reply.calls, text, rank)
        for result in results.values()
        for rank in [urgency(result, baseline)]
        for reply in result.for_review()
        for text in [None if reply.calls else reply.text]
    ]
    texts = sorted((each for each in proposals if not each.calls), key=lambda each: each.urgency)
    chosen = [each for each in proposals if each.calls] + texts[:_MAX_TEXTS_FOR_REVIEW]
    if chosen and (asked := alternatives.ask(workspace, chosen)):
        say(f"Valid but different answers of {candidate} that the next review push will ask people about: {asked}")


def ask_judge(workspace: Workspace, results: Results, baseline: Results, is_erased: Callable[[Case], bool]) -> bool:
    """Save the judge's opinion in each unjudged attempt, within its daily budget. Says whether any was added."""
    if not workspace.settings.judge.model:
        return False
    # The same reply gets the same opinion in both runs, so that the judge's own noise is not taken for a change.
    known = {_key(a, a.reply): a.opinion for old in baseline.values() for a in old.attempts if a.reply and a.opinion}
    waiting: list[tuple[str, Attempt]] = []
    steps: dict[str, Step] = {}
    cases: dict[str, Case] = {}
    for result in sorted(results.values(), key=lambda result: urgency(result, baseline)):
        for attempt, score in result.answered if result.case.kind == STEP else ():
            if score.outcome == UNJUDGED and (reply := attempt.reply) and not (reply.early_end or attempt.opinion):
                waiting.append((key := _key(attempt, reply), attempt))
                if key not in known:
                    steps[key], cases[key] = as_step(result.case, reply.text, reply.calls), result.case
    try:
        known |= _opinions(workspace, steps, lambda key: is_erased(cases[key])) if steps else {}
    except FlywheelError as error:  # such as a missing key. The run stands without the judge.
        say(f"The judge could not be asked: {error}")
    for key, attempt in waiting:
        attempt.opinion = known.get(key)
    if left := sum(key not in known for key, _ in waiting):
        say(f"Replies that stay unjudged, since the judge's budget ran out or it gave no usable answer: {left}")
    return left < len(waiting)


def _key(attempt: Attempt, reply: Reply) -> str:
    return digest([attempt.question, reply.text, canonical(reply.calls)])


def _opinions(workspace: Workspace, steps: Mapping[str, Step], is_erased: Callable[[str], bool]) -> dict[str, Opinion]:
    settings, taxonomy = workspace.settings.judge, load_taxonomy(workspace.home)
    asked = [
        (key, question)
        for key, step in steps.items()
        for question in questions([step], taxonomy, window_tokens=settings.window_tokens)
    ]
    found = {}
    with (
        closing(open_connector(settings)) as model,
        ThreadPoolExecutor(settings.concurrency) as pool,
        progress("Asking the judge", "replies", total=len(asked)) as bar,
    ):
        ask = partial(_answer, RetryingClient(model, settings), settings.parameters)
        for start in range(0, len(asked), settings.concurrency):
            batch = [each for each in asked[start : start + settings.concurrency] if not is_erased(each[0])]
            estimates = _charge(workspace, [question for _, question in batch])
            paid = batch[: len(estimates)]
            answers = list(pool.map(ask, [question for _, question in paid]))
            _settle_charges(workspace, estimates, answers)
            for (key, question), answer in zip(paid, answers, strict=True):
                if answer and (opinion := _read(answer, steps[key], question, taxonomy, settings.model)):
                    found[key] = opinion
            bar.update(len(batch))
            if len(paid) < len(batch) or (batch and not any(answers)):
                break
    return found


def _charge(workspace: Workspace, asked: Sequence[Question]) -> list[Usage]:
    """The estimates of as many of the first questions as today's budget pays for."""
    estimates = []
    with workspace.store.writing() as connection:
        budget = Budget.of(connection, workspace.settings.judge, "", None)
        for question in asked:
            if budget.affords(usage := Usage(question.tokens, budget.output_tokens)) < 1:
                break
            budget.charge(usage)
            estimates.append(usage)
        budget.save(connection)
    return estimates


def _settle_charges(workspace: Workspace, estimates: Sequence[Usage], answers: Sequence[Completion | None]) -> None:
    with workspace.store.writing() as connection:
        budget = Budget.of(connection, workspace.settings.judge, "", None)
        for estimate, answer in zip(estimates, answers, strict=True):
            if answer and answer.usage:
                budget.charge(answer.usage, instead_of=estimate)
        budget.save(connection)


def _answer(client: RetryingClient, parameters: Json, question: Question) -> Completion | None:
    try:
        return Completion.of(client.complete(Request(question.messages, [], parameters))[0])
    except ProviderError as error:
        say(f"The judge did not answer: {error}")
        return None


def _read(answer: Completion, step: Step, question: Question, taxonomy: Taxonomy, judge: str) -> Opinion | None:
    for judgement in read_answer(answer, [step], question.step_ids, taxonomy).judgements:
        if mark := max(judgement.marks, key=lambda mark: mark.confidence, default=None):
            return Opinion(judge=judge, error_class=mark.error_class, confidence=mark.confidence, reason=mark.reason)
        if not question.is_shortened:  # what was left out may hold the fault
            return Opinion(judge=judge)
    return None
