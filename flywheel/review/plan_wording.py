"""The review plan in words, for the terminal and for the dashboard."""

from typing import TYPE_CHECKING

from flywheel.review.wording import counted, target_text, verdict_text

if TYPE_CHECKING:
    from flywheel.statistics.planning import Plan


def plan_text(plan: "Plan", target: float, draw_options: str = "") -> str:
    lines = [plan_headline(plan, target)]
    if plan.unanswered:
        lines.append(f"{plan.unanswered:8,}  drawn already, and waiting for an answer")
    if plan.cannot_tell:
        lines.append(f'{plan.cannot_tell:8,}  answered "cannot tell" or disputed, to be decided')
    if plan.budget:
        lines.append(f"{plan.budget:8,}  from `flywheel review draw --budget {plan.budget}{draw_options}`:")
        lines.append(f"{'':10}{plan.audit:,} at random and {plan.targeted:,} that the labeller doubts")
    if 0 < plan.from_not_reached < plan.budget:
        lines.append(f"{'':10}{plan.from_not_reached:,} of them from steps that no answered audit has reached")
    if plan.conversations:
        command = f"flywheel review draw --conversations {plan.conversations}{draw_options}"
        lines.append(f"{'':10}or, in place of that draw, `{command}`")
    return "\n".join(lines + plan_caveats(plan, target))


def plan_headline(plan: "Plan", target: float) -> str:
    outcome = verdict_text(plan.expected_verdict, target)
    if plan.labels_needed == 0:
        return f"No more labels are needed: the rate {outcome}."
    if plan.labels_needed is None:
        return (
            "Reviewing every stored step is not expected to settle it. Store more traffic, by ingesting more or "
            "raising the sample rate, or widen the window with --days."
        )
    return f"About {counted(plan.labels_needed, 'more label')} should show that the rate {outcome}:"


def plan_caveats(plan: "Plan", target: float) -> list[str]:
    """What the plan assumes, and what it would take to show the target if that is not the verdict it expects."""
    if plan.clean_audits_to_meet is None:  # there is a verdict, or no step
        return []
    said = [f"This assumes that {_assumption(plan)}."] if plan.labels_needed else []
    goal = f"Showing that it is under {target_text(target)}"
    if plan.labels_to_meet is None:
        said.append(
            f"{goal} takes more traffic than this window has, and at least {plan.clean_audits_to_meet:,} "
            "audited calls with no fault."
        )
    elif plan.expected_verdict != "meets_target" or plan.labels_to_meet < (plan.labels_needed or 0):
        said.append(f"{goal} takes at least {counted(plan.labels_to_meet, 'more label')}, with no fault among them.")
    return said


def _assumption(plan: "Plan") -> str:
    audits = "audits find no fault that the labeller missed"
    if plan.trusts_labeller:
        others = audits if plan.assumes_clean_audits else "other answers go on as they have so far"
        return f"the steps that the labeller doubts are faulty as often as it predicts, and that {others}"
    if plan.assumes_clean_audits:
        return audits + (", which is the best case" if plan.expected_verdict == "meets_target" else "")
    return "answers go on as they have so far, so there is about an even chance of needing more"
