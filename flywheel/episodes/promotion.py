"""Turning whole conversations into a set of episodes."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from flywheel.core.json_values import as_text
from flywheel.core.messages import Call
from flywheel.core.policy import ToolPolicy, load_policy
from flywheel.core.progress import progress
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.episodes.judging import judge
from flywheel.episodes.recorded import Recorded, Unusable, recorded
from flywheel.episodes.script import EPISODE, Checks, Mock, as_json, changes_state
from flywheel.records import Label, Step
from flywheel.regression.cases import Case, Provenance, digest
from flywheel.regression.promote import GIVEN, Promotion, cut_version, is_critical
from flywheel.regression.results import contract_for, scorer_for
from flywheel.scoring.expectation import Expectation, ExpectedCall, literal
from flywheel.scoring.same_calls import compared
from flywheel.scoring.scorer import arguments_of
from flywheel.store.case_sources import conversations_with_expectations
from flywheel.store.labels import current_labels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

EPISODES = "episodes"
_CONFIRMED = "confirmed"
ORIGINS = (GIVEN, _CONFIRMED)


class _Action(BaseModel):
    name: str
    arguments: dict[str, Any]
    result: Any = None  # what the tool answers, if the recorded agent never made this call

    @field_validator("arguments", mode="before")
    @classmethod
    def _parsed(cls, arguments: Any) -> Any:
        return json.loads(arguments) if isinstance(arguments, str) else arguments


class _Given(BaseModel):
    """In a chat row's metadata, so that it is scrubbed with the conversation, to the same stand-ins."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    expected_actions: list[_Action]
    expected_outputs: list[str] | None = None


def promote_episodes(workspace: Workspace) -> Promotion:
    """Cut a version of the set of episodes. If nothing has changed, it is the same version."""
    with workspace.exclusively("sets"):
        left_out: Counter[str] = Counter()
        policy, taxonomy = load_policy(workspace.home), load_taxonomy(workspace.home)
        scorer = scorer_for(workspace, contract_for(workspace))
        cases = []
        for steps, labels in _conversations(workspace):
            try:
                recording = recorded(steps)
                case = _case(recording, labels, policy, taxonomy)
                if case.provenance.origin != GIVEN and not judge(case, recording.transcript, scorer).passed:
                    raise Unusable("the recording fails its own checks")
            except Unusable as reason:
                left_out[str(reason)] += 1
            else:
                names = [*(step.id for step in steps), *(call.name for call in case.expect.answers[0])]
                cases.append(case.model_copy(update={"critical": is_critical(workspace, names)}))
        return cut_version(workspace, EPISODES, cases, left_out)


def _conversations(workspace: Workspace) -> Iterator[tuple[list[Step], Mapping[str, Label]]]:
    with workspace.store.reading() as connection:
        ids = conversations_with_expectations(connection)
    with progress("Reading conversations", "conversations", total=len(ids)) as bar:
        for batch in conversation_batches(workspace.store, ids):
            with workspace.store.reading() as connection:
                labels = current_labels(connection, [step.id for steps in batch for step in steps])
            yield from ((steps, labels) for steps in batch)
            bar.update(len(batch))


def _case(recording: Recorded, labels: Mapping[str, Label], policy: ToolPolicy, taxonomy: Taxonomy) -> Case:
    first, last = recording.steps[0], recording.steps[-1]
    tools = {tool.name: tool for tool in first.tools or ()}
    writes = tuple(name for name, tool in tools.items() if changes_state(policy, name, tool))
    script, label, says = recording.script(policy), labels.get(last.id), []
    if is_given := "expected_actions" in last.metadata:
        given = _given(last.metadata)
        if any(action.name not in tools for action in given.expected_actions):
            raise Unusable("an expected action names a tool that was not offered")
        actions = [(a, ExpectedCall(a.name, literal(compared(a.arguments)))) for a in given.expected_actions]
        due, calls, says = [call for _, call in actions if call.name in writes], [], given.expected_outputs or []
        mocks = [
            Mock(tool=call.name, arguments=call.arguments, result=as_text(action.result))
            for action, call in actions
            if action.result is not None
        ]
        script = script.model_copy(update={"mocks": mocks})
    else:
        made = _confirmed_calls(recording, labels, writes, taxonomy)
        due = [_expected(call, policy) for call in made if call.name in writes]
        # With no write to expect, a candidate that did nothing would pass.
        calls = [_expected(call, policy) for call in made if policy.hands_over(call.name) or not due]
        if not due and not calls:
            raise Unusable("no call to expect")
    order = [[needed, name] for name in tools for needed in policy.prerequisites(name)]
    checks = Checks(calls=calls, order=order, confirm=list(filter(policy.needs_confirmation, tools)), says=says)
    return Case(
        id=digest([EPISODE, first.conversation_id])[:12],
        kind=EPISODE,
        conversation_id=first.conversation_id,
        provenance=Provenance(
            origin=GIVEN if is_given else _CONFIRMED,
            source_id=first.source_id,
            model=first.model,
            prompt_version=first.prompt_version,
            agent=first.agent,
            **({} if is_given or not label else {"labelled_by": label.author, "label_source": label.source}),
        ),
        clock=first.started_at or first.stored_at,
        expect=Expectation([due]),
        messages=first.messages,
        tools=first.tools or [],
        writes=writes,
        task=as_json(script),
        checks=as_json(checks),
    )


def _given(metadata: dict[str, Any]) -> _Given:
    try:
        return _Given.model_validate(metadata)
    except ValidationError:
        raise Unusable("expected_actions is not a list of {name, arguments}, or expected_outputs of texts") from None


def _confirmed_calls(
    recording: Recorded, labels: Mapping[str, Label], writes: Sequence[str], taxonomy: Taxonomy
) -> list[Call]:
    """People must confirm each write, and the last step, which shows that nothing was left undone."""
    confirmed = []
    for step, turn in zip(recording.steps, recording.transcript.turns, strict=True):
        label = labels.get(step.id)
        if label and label.verdict == "error" and label.source != "model":
            classes = [taxonomy.current_name(name) for name in label.classes]
            if not classes or any(map(taxonomy.blames_model, classes)):
                raise Unusable("a step is labelled faulty")
        succeeded = [call for call in turn.calls if call.result and not call.result.is_error]
        if any(call.result is None for call in turn.calls):
            raise Unusable("it ends in the middle of a call")
        if label and (label.source, label.verdict) == ("person", "ok"):
            confirmed += succeeded
        elif step is recording.steps[-1] or any(call.name in writes for call in succeeded):
            raise Unusable("a write or the last step is not confirmed")
    return confirmed


def _expected(call: Call, policy: ToolPolicy) -> ExpectedCall:
    arguments = None if policy.hands_over(call.name) else arguments_of(call)
    return ExpectedCall(call.name, arguments and literal(compared(arguments)))
