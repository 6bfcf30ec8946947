"""Scoring what an expectation leaves open: a new reply to a fault with no correction, and the words of a reply."""

from collections.abc import Sequence

from flywheel.core.messages import Call
from flywheel.detectors.checks import FLAGGED
from flywheel.models.llm import Reply
from flywheel.records import Step
from flywheel.regression.cases import Case
from flywheel.regression.runs import Opinion
from flywheel.scoring import speech
from flywheel.scoring.score import UNJUDGED, Mismatch, Score
from flywheel.scoring.scorer import Scorer, Situation, written_call


def score_step(case: Case, reply: Reply, opinion: Opinion | None, scorer: Scorer, situation: Situation) -> Score:
    """People's verdicts come first, then the detectors, which can only find a reply wrong, and then the judge."""
    score = scorer.score(case.expect, reply.calls, reply.text, situation)
    if score.failed or scorer.contract.bfcl_rules:
        return score
    if found := _open_mismatches(case, reply, scorer):
        score.is_forbidden = _is_rejected(case, reply)
        score.is_open = score.passed and not score.is_forbidden
        score.mismatches += found
        scorer.conclude(score)
    if opinion and score.outcome == UNJUDGED:
        _follow(opinion, score, scorer)
    return score


def as_step(case: Case, text: str | None, calls: Sequence[Call]) -> Step:
    """A reply as the detectors and the judge read it."""
    return Step(
        id=case.provenance.step_id or case.id,
        conversation_id=case.conversation_id,
        messages=case.messages,
        tools=case.tools,
        text=text,
        calls=tuple(calls),
        started_at=case.clock,
    )


def _is_rejected(case: Case, reply: Reply) -> bool:
    is_about_words = not reply.calls or not (case.expect.answers or case.expect.forbidden)
    return is_about_words and any(speech.is_same_text(reply.text or "", wrong) for wrong in case.expect.not_said)


def _open_mismatches(case: Case, reply: Reply, scorer: Scorer) -> list[Mismatch]:
    expect, text = case.expect, reply.text or ""
    if reply.calls and not case.lacks_answer:
        return []
    if not reply.calls and any(speech.is_same_text(text, right) for right in expect.said):
        return []
    if _is_rejected(case, reply) or (not reply.calls and speech.repeats_fault(expect, text, case.messages)):
        return [Mismatch(expect.forbidden_class or "false_statement", None, (), "anything but this known fault", text)]
    if not reply.calls and not any(character.isalnum() for character in text):
        return [speech.empty_reply()]
    if detected := _detected(case, reply, scorer):
        return detected
    if reply.calls:
        calls = [written_call(call, call.parsed_arguments()) for call in reply.calls]
        return [Mismatch(UNJUDGED, reply.calls[0].name, (), "a reply that somebody has accepted", calls, UNJUDGED)]
    origin = case.provenance.origin
    # A written case asks only that no call be made. A confirmed one of 0.1.0 has no text, but a refusal is suspect.
    is_suspect = origin in ("corrected", "fault") or (origin == "confirmed" and speech.refuses(text))
    if not (expect.said or case.lacks_answer or is_suspect):
        return []
    return list(filter(None, [speech.compare_said(expect.said, text, case.messages)]))


def _detected(case: Case, reply: Reply, scorer: Scorer) -> list[Mismatch]:
    findings = scorer.hard_findings(as_step(case, reply.text, reply.calls))
    # A check that also accuses a text known to be right is mistaken about this case.
    rights = case.expect.said if findings else ()
    mistaken = {finding.check for right in rights for finding in scorer.hard_findings(as_step(case, right, ()))}
    return [
        Mismatch(finding.error_class, None, (), f"no finding of the check {finding.check}", finding.evidence)
        for finding in findings
        if finding.check not in mistaken
    ]


def _follow(opinion: Opinion, score: Score, scorer: Scorer) -> None:
    """A mark below even odds leaves the reply unjudged."""
    if opinion.error_class is None:
        for mismatch in score.mismatches:
            mismatch.outcome = "pass" if mismatch.outcome == UNJUDGED else mismatch.outcome
    elif opinion.confidence >= FLAGGED:
        score.mismatches.append(Mismatch(opinion.error_class, None, (), "no mark from the judge", opinion.reason))
    else:
        return
    score.is_by_judge = True
    scorer.conclude(score)
