"""One conversation, step by step, with the evidence marked in its text."""

from dataclasses import dataclass

from flywheel.core.messages import Message
from flywheel.dashboard.formats import count, moment
from flywheel.dashboard.matches import whole_words
from flywheel.dashboard.transcript import marks_of, new_messages
from flywheel.dashboard.view import NotFoundError, Page, View, Visit
from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.judge import JUDGE
from flywheel.insights import conversations
from flywheel.insights.conversations import ReviewedStep
from flywheel.insights.listing import LONGEST_SEARCH
from flywheel.records import Finding, Step

_STEPS_AROUND = 30
_MESSAGES_A_STEP = 200
_SPELLINGS = 20  # of the phrase that was searched for


@dataclass(frozen=True, slots=True)
class Turn:
    """A step, and the messages that led to it."""

    number: int
    of: ReviewedStep
    messages: list[Message]
    messages_left_out: int
    marks: list[str]

    @property
    def findings(self) -> list[Finding]:
        return _checks_findings(self.of)


def conversation(visit: Visit) -> View:
    wanted = visit.required("id")
    if not (steps := conversations.conversation(visit.data, wanted)):
        raise NotFoundError("No conversation or step has that id. It may have been erased.")
    chosen = next((n for n, each in enumerate(steps) if each.step.id == wanted), None)
    if chosen is None:
        chosen = max(range(len(steps)), key=lambda n: _suspicion(steps[n]))
    label, prelabel = steps[chosen].label, steps[chosen].prelabel
    evidence = [
        *marks_of(_checks_findings(steps[chosen])),
        *_quotes(steps[chosen]),
        *whole_words(visit.query.get("q", "")[:LONGEST_SEARCH], _searched_texts(steps[chosen].step))[:_SPELLINGS],
    ]
    turns, has_user_replied = [], False
    for n in range(max(chosen - _STEPS_AROUND, 0), min(chosen + _STEPS_AROUND + 1, len(steps))):
        messages = new_messages(steps[n].step, steps[n - 1].step if n else None)
        # Evidence may quote anything that the chosen step saw, and what the user said next.
        marks = [] if has_user_replied else evidence
        has_user_replied |= n > chosen and any(message.role == "user" for message in messages)
        left_out = max(len(messages) - _MESSAGES_A_STEP, 0)
        turns.append(Turn(n + 1, steps[n], messages[left_out:], left_out, marks))
    focus = next(turn for turn in turns if turn.number == chosen + 1)
    classes = label.classes if label else (prelabel.error_class,) if prelabel and prelabel.error_class else ()
    names = [visit.data.taxonomy.current_name(name) for name in classes]
    first = steps[0].step
    when = f" from {moment(first.started_at)}" if first.started_at else f", stored on {moment(first.stored_at)}"
    return View(
        "conversation.html",
        "Conversation",
        {"steps": steps, "turns": turns, "focus": focus, "classes": names, "flagged": FLAGGED},
        lead=f"{count(len(steps), 'step')}{when} UTC. {_review_of(steps)} Personal details are stand-ins.",
        trail=[("Search", visit.url("/search"))],
    )


def _review_of(steps: list[ReviewedStep]) -> str:
    verdicts = [each.label.verdict for each in steps if each.label and each.label.source == "person"]
    if not verdicts:
        return "Nobody has reviewed it."
    part = "it whole" if len(verdicts) == len(steps) else f"{len(verdicts):,} of them"
    faults, undecided = verdicts.count("error"), verdicts.count("cannot_tell")
    found = count(faults, "fault") if faults else "no fault"
    return f"People reviewed {part}, and found {found}{f', with {undecided:,} undecided' if undecided else ''}."


def _searched_texts(step: Step) -> list[str]:
    calls = [text for call in step.calls for text in (call.name, call.arguments, call.result and call.result.content)]
    return [text for text in (*(message.text for message in step.messages[-1:]), step.text, *calls) if text]


def _checks_findings(step: ReviewedStep) -> list[Finding]:
    """The judge's are shown from its own answer, which has them whole."""
    return [finding for finding in step.prelabel.findings if finding.check != JUDGE] if step.prelabel else []


def _quotes(step: ReviewedStep) -> list[str]:
    return [text for mark in step.judgement.marks for text in (*mark.quotes, mark.policy)] if step.judgement else []


def _suspicion(step: ReviewedStep) -> float:
    if step.label:
        return 2 * (step.label.verdict == "error")
    return step.prelabel.p_error if step.prelabel else 0


PAGES = [Page("/conversation", conversation, section="/search")]
