"""What a model or a person is told of a cluster. It is made from the seen part alone."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flywheel.core.messages import Message, Tool
from flywheel.detectors.judge_transcript import call_text, shortened
from flywheel.fixing.changes import Results, is_right
from flywheel.fixing.split import Part
from flywheel.regression.cases import Case
from flywheel.regression.describing import describe
from flywheel.regression.prompts import as_asked
from flywheel.settings.regression import Candidate
from flywheel.store.labels import current_labels
from flywheel.store.prelabels import read_prelabels
from flywheel.workspace import Workspace

_FAULTS_SHOWN, _SOUND_SHOWN, _MESSAGES_SHOWN = 12, 4, 8
_MESSAGE_LENGTH = 600
# An id, a date or an address: four or more characters, with a digit or an @ among them.
_VALUE = re.compile(r"(?<![\w@.-])(?=[\w.-]*[\d@])\w[\w@.-]{2,}\w")


@dataclass(frozen=True)
class Brief:
    text: str
    prompt: str  # the cluster's most common system prompt
    tools: dict[str, Tool]
    values: set[str]  # that only the conversations hold

    def quotes_a_value(self, text: str) -> bool:
        return not self.values.isdisjoint(_VALUE.findall(text.casefold()))


def write_brief(workspace: Workspace, seen: Part, candidate: Candidate, before: Results) -> Brief:
    asked = [as_asked(case, case.messages, candidate) for case in seen.members]
    prompts = Counter(messages[0].text if messages[0].is_instruction else "" for messages, _ in asked)
    prompt = prompts.most_common(1)[0][0]
    tools = {tool.name: tool for _, offered in asked for tool in offered}
    # The faults that the baseline still makes come first.
    faults = sorted(seen.members, key=lambda case: case.id in before and is_right(before[case.id]))[:_FAULTS_SHOWN]
    sound = [case for case in seen.others if case.id in before and is_right(before[case.id])][:_SOUND_SHOWN]
    notes = _notes(workspace, faults)
    cases = [
        f"# Faults ({len(faults)} of {len(seen.members)})",
        *(_case_text(case, before, notes[case.id]) for case in faults),
        *(["# Right already, and to stay so"] if sound else []),
        *(_case_text(case, before, []) for case in sound),
    ]
    definitions = "\n".join(json.dumps(tool.definition, ensure_ascii=False) for tool in tools.values())
    variants = f" (the most common of {len(prompts)})" * (len(prompts) > 1)
    setup = [f"# System prompt{variants}", _fenced(prompt), "# Tools", _fenced(definitions)]
    in_cases, in_setup = (set(_VALUE.findall("\n".join(part).casefold())) for part in (cases, setup))
    return Brief("\n\n".join(setup + cases) + "\n", prompt, tools, in_cases - in_setup)


def _notes(workspace: Workspace, cases: Sequence[Case]) -> dict[str, list[str]]:
    """By case id. The cluster's own name is left out, since it may quote an unseen conversation."""
    steps = {case.provenance.step_id or "": case for case in cases}
    with workspace.store.reading() as connection:
        labels, prelabels = current_labels(connection, steps), read_prelabels(connection, steps)
    notes = {}
    for step_id, case in steps.items():
        findings = prelabels[step_id].findings if step_id in prelabels else ()
        said = [", ".join(case.classes), labels[step_id].note if step_id in labels else None]
        said += [text for finding in findings[:3] for text in (finding.evidence, finding.cause)]
        notes[case.id] = list(dict.fromkeys(filter(None, said)))
    return notes


def _case_text(case: Case, before: Results, notes: Sequence[str]) -> str:
    history = [message for message in case.messages if not message.is_instruction]
    lines = ["(earlier messages left out)"] * (len(history) > _MESSAGES_SHOWN)
    lines += map(_message_text, history[-_MESSAGES_SHOWN:])
    described = describe(case, before[case.id].attempts[0] if case.id in before else None)
    expected = ["not known, since nobody has corrected it", *described.expected[1:]]
    expected = expected if case.lacks_answer else described.expected
    for title, texts in (("EXPECTED", expected), ("GOT", described.actual), ("FAULT", notes)):
        lines += (f"{title}: {shortened(text, _MESSAGE_LENGTH)}" for text in texts)
    return _fenced("\n".join(lines))


def _message_text(message: Message) -> str:
    text = " ".join(filter(None, [message.shown_text, *map(call_text, message.calls)]))
    return f"{message.role}: {shortened(text, _MESSAGE_LENGTH)}"


def _fenced(text: str) -> str:
    """With a fence that no trace text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
