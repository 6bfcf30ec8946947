"""The business rules of policy.yaml, as one detector."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from flywheel.core.business_rules import ERROR_CLASS, BusinessRule, RuleResult, check_calls
from flywheel.core.markers import lacks_earlier_messages
from flywheel.core.rule_facts import Facts
from flywheel.detectors.detector import Conversations, Detection, Detector
from flywheel.records import Finding, Gap, Step

_VERSION = 2  # raise this when the same rule would give another result


@dataclass(frozen=True)
class PolicyRules(Detector):
    rules: Mapping[str, BusinessRule]

    @property
    def name(self) -> str:
        return "policy"

    @property
    def version(self) -> str:
        rules = [(rule_id, rule.model_dump_json()) for rule_id, rule in self.rules.items()]
        return f"{_VERSION}-{hashlib.sha256(ascii(rules).encode()).hexdigest()[:16]}"

    def detect(self, conversations: Conversations) -> dict[str, Detection]:
        findings = defaultdict(list)
        for conversation in conversations:
            for step, result in check_conversation(self.rules, conversation):
                if result.outcome == "broken":
                    findings[step.id].append(self._finding(step, result))
        return {step_id: Detection(found) for step_id, found in findings.items()}

    def _finding(self, step: Step, result: RuleResult) -> Finding:
        tool, sentence = step.calls[result.call_index].name, " ".join(self.rules[result.rule_id].sentence.split())
        evidence = f'{tool} breaks "{sentence}"' + (f": {result.reason}" if result.reason else "")
        return Finding(ERROR_CLASS, evidence, f"policy/{result.rule_id}", tool, sentence)


def check_conversation(rules: Mapping[str, BusinessRule], steps: Sequence[Step]) -> Iterator[tuple[Step, RuleResult]]:
    failed = {call.result.content for step in steps for call in step.calls if call.result and call.result.is_error}
    has_cut_result = False
    for step in steps:
        is_whole = Gap.HISTORY not in step.gaps and Gap.MEDIA not in step.gaps and not has_cut_result
        facts = Facts(step.messages, step.started_at, is_whole and not lacks_earlier_messages(step.messages), failed)
        is_cut = Gap.OUTPUT in step.gaps or Gap.ARGUMENTS in step.gaps
        for result in check_calls(rules, step.calls, facts):
            yield step, replace(result, outcome="unknown", reason="the call is incomplete") if is_cut else result
        has_cut_result |= Gap.RESULTS in step.gaps
