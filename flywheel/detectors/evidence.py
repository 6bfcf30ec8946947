"""The findings that prove one step wrong by themselves. They need no model, so every install finds the same."""

from collections.abc import Sequence

from flywheel.core.policy import ToolPolicy
from flywheel.detectors.builtin import RULES
from flywheel.detectors.checks import HARD, prior_weight
from flywheel.detectors.context import step_contexts
from flywheel.detectors.detector import Detector
from flywheel.detectors.policy_rules import PolicyRules
from flywheel.records import Finding, Step


def hard_findings(policy: ToolPolicy, user_rules: Sequence[Detector], step: Step) -> list[Finding]:
    findings = [finding for context in step_contexts([step], policy) for rule in RULES for finding in rule(context)]
    for detector in [PolicyRules(policy.rules), *user_rules]:
        findings += [finding for detection in detector.detect([[step]]).values() for finding in detection.findings]
    return [finding for finding in dict.fromkeys(findings) if prior_weight(finding.check) >= HARD]
