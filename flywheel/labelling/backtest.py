"""What business rules would have said of the stored traffic, and how far people's labels agree."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from flywheel.core.business_rules import BusinessRule, RuleResult
from flywheel.core.progress import progress
from flywheel.core.text import quote
from flywheel.detectors.policy_rules import check_conversation
from flywheel.records import Step, Verdict
from flywheel.store.labels import current_labels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Example:
    step_id: str
    evidence: str
    verdict: Verdict | None  # a person's


@dataclass(slots=True)
class Backtest:
    """Counts of calls, which are not weighted for sampling."""

    calls: int = 0
    kept: int = 0
    broken: int = 0
    not_applicable: int = 0
    unknown: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # why it could not be evaluated, the commonest first
    conversations: int = 0  # in which it was broken
    agreed: int = 0  # broken, in a step that people called an error
    disputed: int = 0  # broken, in a step that people called right
    examples: list[Example] = field(default_factory=list)  # of different conversations, the disputed first


def backtest(workspace: Workspace, rules: Mapping[str, BusinessRule]) -> dict[str, Backtest]:
    tests = {rule_id: Backtest() for rule_id in rules}
    for batch in progress("Back-testing", "batches", conversation_batches(workspace.store) if rules else ()):
        results = [list(check_conversation(rules, conversation)) for conversation in batch]
        accused = {step.id for own in results for step, result in own if result.outcome == "broken"}
        with workspace.store.reading() as connection:
            labels = current_labels(connection, accused)
        verdicts = {step_id: label.verdict for step_id, label in labels.items() if label.source == "person"}
        for own in results:
            _count_conversation(own, verdicts, tests)
    for test in tests.values():
        test.reasons = dict(Counter(test.reasons).most_common())
    return tests


def _count_conversation(
    results: list[tuple[Step, RuleResult]], verdicts: Mapping[str, Verdict], tests: dict[str, Backtest]
) -> None:
    examples: dict[str, Example] = {}
    for step, result in results:
        test, verdict = tests[result.rule_id], verdicts.get(step.id)
        test.calls += 1
        setattr(test, result.outcome, getattr(test, result.outcome) + 1)
        if result.outcome == "unknown":
            test.reasons[result.reason] = test.reasons.get(result.reason, 0) + 1
        elif result.outcome == "broken":
            test.agreed += verdict == "error"
            test.disputed += verdict == "ok"
            if verdict == "ok" or result.rule_id not in examples:
                call = step.calls[result.call_index]
                evidence = f"{call.name}: {result.reason or quote(call.arguments, 160)}"
                examples[result.rule_id] = Example(step.id, evidence, verdict)
    for rule_id, example in examples.items():
        test = tests[rule_id]
        test.conversations += 1
        test.examples = sorted([*test.examples, example], key=lambda each: each.verdict != "ok")[:_EXAMPLES]
