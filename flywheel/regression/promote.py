"""Turning labelled steps into a set version."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from flywheel.core.policy import load_policy
from flywheel.core.taxonomy import load_taxonomy
from flywheel.records import Label, Step
from flywheel.regression.cases import Case, Provenance, digest, hash_fraction
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.labelled import cannot_replay, labelled_steps
from flywheel.regression.near_duplicates import NearDuplicates
from flywheel.regression.outlines import Outline
from flywheel.regression.sets import PROMOTED, current_versions, find_set, save_set, stored_cases
from flywheel.review import alternatives
from flywheel.scoring.expectation import Answer, Expectation, answer_of
from flywheel.store.case_sources import labelled_step_versions, read_outlines, replace_outlines
from flywheel.workspace import Workspace

GIVEN = "given"  # the origin of a case whose expectations came with its trace. Those are never thinned out.

# With these faults the tool itself was the mistake, so other arguments would not mend it.
_TOOL_CHOICE_FAULTS = frozenset({"wrong_tool", "unknown_tool", "unneeded_call", "wrong_refusal"})
_SPOKEN_FAULTS = frozenset({"false_success", "false_statement"})
_ORIGINS_BY_PRIORITY = ("corrected", "confirmed", "fault")
_OUTLINE_VERSION = 1  # raise this when the same step and label would give another outline

_Verdicts = dict[str, list[alternatives.Alternative]]  # by step id


@dataclass(frozen=True)
class Promotion:
    version: str | None  # None: no label makes a case yet
    is_new: bool
    cases: int
    origins: dict[str, int]
    left_out: dict[str, int]  # by reason


def promote(workspace: Workspace) -> Promotion:
    """Cut a version of the production set. If nothing has changed, it is the same version."""
    with workspace.exclusively("sets"):
        left_out: Counter[str] = Counter()
        verdicts: _Verdicts = defaultdict(list)
        for verdict in alternatives.verdicts(workspace):
            if verdict.accepted is not None:
                verdicts[verdict.step_id].append(verdict)
        outlines = _outlines(workspace, verdicts, left_out)
        chosen = _chosen(workspace, PROMOTED, list(outlines.values()), left_out)
        made = _labelled_cases(workspace, [name for name, one in outlines.items() if one.id in chosen], verdicts)
        return _save(workspace, PROMOTED, [case for _, case in made if isinstance(case, Case)], left_out)


def cut_version(workspace: Workspace, name: str, cases: list[Case], left_out: Counter[str]) -> Promotion:
    """Call it under `workspace.exclusively("sets")`."""
    chosen = _chosen(workspace, name, list(map(Outline.of, cases)), left_out)
    return _save(workspace, name, [case for case in cases if case.id in chosen], left_out)


def _chosen(workspace: Workspace, name: str, cases: list[Outline], left_out: Counter[str]) -> set[str]:
    is_trained = TrainingLedger(workspace).trained_test()
    kept = _without_training_share(workspace, cases)
    kept = [case for case in kept if not is_trained(case.conversation_id, case.leak_signature)]
    left_out["kept for fine-tuning"] = len(cases) - len(kept)
    members = (
        {entry.id for entry in find_set(workspace, name)[0].live} if name in current_versions(workspace) else set()
    )
    labelled = [case for case in kept if case.origin != GIVEN]
    balanced = _balanced(labelled, members, workspace.settings.regression.sets.cases_per_group, left_out)
    return {case.id for case in kept if case.origin == GIVEN} | {case.id for case in balanced}


def _save(workspace: Workspace, name: str, cases: list[Case], left_out: Counter[str]) -> Promotion:
    previous = current_versions(workspace).get(name)
    version = save_set(workspace, name, cases).version if cases or previous else None
    origins = Counter(sorted(case.provenance.origin for case in cases))
    return Promotion(version, version != previous, len(cases), dict(origins), dict(+left_out))


def is_critical(workspace: Workspace, names: Iterable[str]) -> bool:
    patterns = workspace.settings.regression.sets.critical
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _without_training_share(workspace: Workspace, cases: list[Outline]) -> list[Outline]:
    """A conversation that a set has ever held cannot be trained on, so holding it back would only lose its cases."""
    if not (share := workspace.settings.regression.sets.training_share):
        return cases
    tested = {case.conversation_id for case in stored_cases(workspace)}
    tested |= {case.conversation_id for case in cases if case.critical}
    return [case for case in cases if case.conversation_id in tested or hash_fraction(case.conversation_id) >= share]


def _outlines(workspace: Workspace, verdicts: _Verdicts, left_out: Counter[str]) -> dict[str, Outline]:
    """By step id. Only a step that is newly labelled, or has changed, is read for this."""
    critical = workspace.settings.regression.sets.critical
    recipe = digest([_OUTLINE_VERSION, load_taxonomy(workspace.home).version, critical])
    with workspace.store.reading() as connection:
        keys = {
            step_id: f"{version} {recipe} {digest(ascii(verdicts[step_id])) if step_id in verdicts else ''}"
            for step_id, version in labelled_step_versions(connection).items()
        }
        known = read_outlines(connection, keys)
    new = {
        step_id: (Outline.of(case).to_text(), None) if isinstance(case, Case) else (None, case)
        for step_id, case in _labelled_cases(workspace, keys.keys() - known.keys(), verdicts)
    }
    if new:
        rows = [{"step_id": id, "key": keys[id], "outline": text, "left_out": why} for id, (text, why) in new.items()]
        with workspace.store.writing() as connection:
            replace_outlines(connection, rows)
    found = known | new
    left_out.update(sorted(why for _, why in found.values() if why))
    return {step_id: Outline.from_text(text) for step_id, (text, _) in found.items() if text}


def _labelled_cases(
    workspace: Workspace, step_ids: Collection[str], verdicts: _Verdicts
) -> Iterator[tuple[str, Case | str]]:
    """Each step's id, with its case or why it makes none."""
    taxonomy, policy = load_taxonomy(workspace.home), load_policy(workspace.home)
    for step, label in labelled_steps(workspace, step_ids) if step_ids else ():
        is_fault = label.verdict == "error"
        classes = sorted({taxonomy.current_name(name) for name in label.classes if is_fault})
        faults = tuple(filter(taxonomy.blames_model, classes))
        if cannot_replay(step, label):
            yield step.id, "gaps prevent replay"
        elif not step.tools:
            yield step.id, "no tools were offered"
        elif classes and not faults:
            yield step.id, "not the model's fault"
        elif not (expect := _expectation(step, label, faults)):
            yield step.id, "no call to expect or forbid"
        else:
            _add_verdicts(expect, verdicts.get(step.id, []), is_ordered="order_swap" in faults)
            names = [step.id, *faults, *(call.name for a in expect.answers + expect.forbidden for call in a)]
            tools = {tool.name: tool for tool in step.tools}
            case = Case(
                id=digest(step.id)[:12],
                conversation_id=step.conversation_id,
                provenance=_provenance(step, label),
                classes=faults,
                critical=is_critical(workspace, names),
                clock=step.started_at or step.stored_at,
                expect=expect,
                messages=step.messages,
                tools=step.tools,
                writes=tuple(name for name, tool in tools.items() if policy.writes(name, tool)),
            )
            yield step.id, case


def _add_verdicts(expect: Expectation, verdicts: list[alternatives.Alternative], *, is_ordered: bool) -> None:
    answers = [(answer, verdict) for verdict in verdicts if (answer := answer_of(verdict.calls)) is not None]
    for answer, verdict in sorted(answers, key=repr):
        if verdict.text:
            (expect.said if verdict.accepted else expect.not_said).append(verdict.text)
        if verdict.accepted and answer not in expect.answers:
            expect.answers.append(_in_order(answer) if is_ordered else answer)
        elif answer and not verdict.accepted:
            expect.forbidden.append(answer)


def _expectation(step: Step, label: Label, faults: tuple[str, ...]) -> Expectation | None:
    made = answer_of(step.calls)
    said = [] if step.calls else [step.text or ""]
    if label.verdict == "ok":
        return None if made is None else Expectation([made], said=said)
    is_swap = "order_swap" in faults
    fault_class = faults[0] if faults else None
    forbidden = [] if made is None else [_in_order(made) if is_swap else made]
    if label.correction is not None:
        right = answer_of(label.correction)
        if right is None:
            return None
        answer = _in_order(right) if is_swap else right
        return Expectation([answer], [] if right == made else forbidden, fault_class, not_said=[] if right else said)
    if step.calls and step.text and faults and _SPOKEN_FAULTS.issuperset(faults):
        return Expectation(forbidden_class=fault_class, not_said=[step.text])
    if said and faults and "missing_call" not in faults:  # saying it better may need no call either
        return Expectation(forbidden_class=fault_class, not_said=said)
    if made and len(made) == 1 and not _TOOL_CHOICE_FAULTS.isdisjoint(faults):
        forbidden = [[replace(made[0], arguments=None)]]
    return Expectation([], forbidden, fault_class)


def _in_order(answer: Answer) -> Answer:
    return [replace(call, step=number) for number, call in enumerate(answer)]


def _provenance(step: Step, label: Label) -> Provenance:
    return Provenance(
        origin="confirmed" if label.verdict == "ok" else "fault" if label.correction is None else "corrected",
        step_id=step.id,
        source_id=step.source_id,
        model=step.model,
        prompt_version=step.prompt_version,
        agent=step.agent,
        labelled_by=label.author,
        label_source=label.source,
        taxonomy_version=label.taxonomy_version,
    )


def _balanced(cases: list[Outline], members: set[str], limit: int, left_out: Counter[str]) -> list[Outline]:
    """Cases of the last version keep their place, so that a baseline stays useful.

    Every conversation gives a case before any gives a second, since the gate's power grows with conversations.
    """

    def merit(case: Outline) -> tuple[bool, bool, int, float]:
        rank = _ORIGINS_BY_PRIORITY.index(case.origin)
        return not case.critical, case.id not in members, rank, hash_fraction(case.id)

    taken: Counter[str] = Counter()
    turns = {}
    for case in sorted(cases, key=merit):
        turns[case.id] = taken[case.conversation_id]
        taken[case.conversation_id] += 1

    def priority(case: Outline) -> tuple[float, ...]:
        is_ordinary, is_new, *rest = merit(case)
        return is_ordinary, is_new, turns[case.id], *rest

    seen: dict[object, NearDuplicates] = defaultdict(NearDuplicates)
    sizes: Counter[tuple[str, str]] = Counter()
    kept = []
    for case in sorted(cases, key=priority):
        if sizes[case.group] >= limit and not case.critical:
            left_out["its tool and class have enough cases"] += 1
            continue
        alike, question = seen[case.tool_names, case.has_answers], case.signature
        if question in alike:
            left_out["near-duplicate"] += 1
            continue
        alike.add(question)
        sizes[case.group] += 1
        kept.append(case)
    return kept
