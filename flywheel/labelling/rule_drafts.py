"""Drafting business rules with the judge's model, live or by batch file. A draft does nothing until it is accepted."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from flywheel.core.business_rules import BusinessRule
from flywheel.core.errors import FlywheelError
from flywheel.core.files import Refuse
from flywheel.core.json_values import as_dict, as_name
from flywheel.core.locks import locked
from flywheel.core.messages import to_json_list
from flywheel.core.policy import load_policy
from flywheel.core.progress import progress, say
from flywheel.core.rule_facts import Facts
from flywheel.core.section import validated
from flywheel.core.text import words
from flywheel.labelling.policy_file import add_rules
from flywheel.labelling.rule_requests import RuleRequest, prompt_form, prompt_of, rule_requests
from flywheel.models.completions import Completion, ask, json_field, read_batch_output, write_batch
from flywheel.models.llm import ProviderError
from flywheel.records import Step
from flywheel.store import rule_drafts
from flywheel.store.steps import conversation_batches, read_steps
from flywheel.workspace import Workspace

_REQUEST_PREFIX = "rules-"
_MAX_RULES, _MIN_SENTENCE_WORDS, _MAX_SENTENCE_CHARACTERS = 200, 3, 2000


@dataclass(slots=True)
class Drafted:
    answers: int = 0
    drafted: int = 0
    kept: list[str] = field(default_factory=list)
    known: int = 0  # equal to an accepted rule, or to another prompt's draft
    invalid: list[str] = field(default_factory=list)  # why each was dropped
    unanswered: list[str] = field(default_factory=list)  # why each request gave nothing


def export_requests(workspace: Workspace, path: Path, limit: int) -> int:
    requests = [(_request_id(request), to_json_list(request.messages)) for request in _requests(workspace, limit)]
    write_batch(path, workspace.settings.judge, requests)
    return len(requests)


def import_answers(workspace: Workspace, path: Path, refuse: Refuse) -> Drafted:
    drafted = Drafted()
    for request_id, completion in read_batch_output(path, refuse):
        step_id = request_id.removeprefix(_REQUEST_PREFIX)
        with workspace.store.reading() as connection:
            step = read_steps(connection, [step_id]).get(step_id) if request_id != step_id else None
        if step is None:
            drafted.unanswered.append("`policy draft --export` did not write it here, or its prompt was erased")
        elif completion is None:
            drafted.unanswered.append("the provider failed it")
        else:
            _keep_answer(workspace, step, completion, drafted)
    return drafted


def draft_live(workspace: Workspace, limit: int) -> Drafted:
    settings, drafted = workspace.settings.judge, Drafted()
    if not settings.model:
        raise FlywheelError(f"{workspace.settings_path}: [judge] names no model. Set one, or use --export FILE.")
    for request in progress("Drafting", "prompts", _requests(workspace, limit)):
        try:
            _keep_answer(workspace, request.step, ask(settings, to_json_list(request.messages)), drafted)
        except ProviderError as error:
            drafted.unanswered.append(str(error))
            if error.is_fatal:
                break
    return drafted


def read_drafts(workspace: Workspace) -> dict[str, BusinessRule]:
    with workspace.store.reading() as connection:
        return rule_drafts.read_drafts(connection)


def chosen(rules: Mapping[str, BusinessRule], rule_ids: Collection[str], kind: str) -> dict[str, BusinessRule]:
    if missing := [rule_id for rule_id in rule_ids if rule_id not in rules]:
        raise FlywheelError(f"there is no {kind} {missing[0]!r}. `flywheel policy test` lists the drafts and rules.")
    return {rule_id: rules[rule_id] for rule_id in rule_ids}


def accept_drafts(workspace: Workspace, rule_ids: Collection[str]) -> None:
    with locked(workspace.home / "locks" / "policy"):
        add_rules(workspace.home, chosen(read_drafts(workspace), rule_ids, "draft"))
        reject_drafts(workspace, rule_ids)


def reject_drafts(workspace: Workspace, rule_ids: Collection[str]) -> None:
    with workspace.store.writing() as connection:
        rule_drafts.delete_drafts(connection, chosen(rule_drafts.read_drafts(connection), rule_ids, "draft"))


def _requests(workspace: Workspace, limit: int) -> list[RuleRequest]:
    batches = progress("Reading", "batches", conversation_batches(workspace.store))
    requests = rule_requests(conversation for batch in batches for conversation in batch)
    if not requests:
        raise FlywheelError("no stored step has a system prompt. Ingest traces that do, or write rules in policy.yaml.")
    if len(requests) > limit:
        say(f"Taking the {limit:,} commonest of {len(requests):,} system prompts. --prompts N takes more.")
    return requests[:limit]


def _request_id(request: RuleRequest) -> str:
    return _REQUEST_PREFIX + request.step.id


def _keep_answer(workspace: Workspace, step: Step, completion: Completion, drafted: Drafted) -> None:
    """Its valid rules replace that prompt's earlier drafts. An answer that has none changes nothing."""
    entries = json_field(completion.text, "rules")
    if completion.is_cut or not isinstance(entries, list) or len(entries) > _MAX_RULES:
        reason = f"the answer is not a JSON list of up to {_MAX_RULES} rules"
        drafted.unanswered.append("the answer was cut off, so allow more tokens" if completion.is_cut else reason)
        return
    drafted.answers += 1
    valid = []
    for entry in map(as_dict, entries):
        drafted.drafted += 1
        name = "-".join(filter(str.isascii, words(as_name(entry.get("id")))))[:60].strip("-") or "rule"
        try:
            valid.append((name, _valid_rule(name, entry, step)))
        except FlywheelError as error:
            drafted.invalid.append(str(error))
    if valid:
        _store(workspace, step, valid, drafted)


def _valid_rule(name: str, entry: dict[str, Any], step: Step) -> BusinessRule:
    fields = {key: value for key, value in entry.items() if key != "id" and value not in (None, "")}
    # Half of an emoji is valid in a model's JSON, and cannot be stored.
    fields = json.loads(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))
    rule = validated(BusinessRule, fields | {"only_if_stated": True}, name)
    if len(words(rule.sentence)) < _MIN_SENTENCE_WORDS or len(rule.sentence) > _MAX_SENTENCE_CHARACTERS:
        raise FlywheelError(f"{name}: its sentence is too short or too long to be a citation.")
    if not Facts(step.messages).states(rule.sentence):
        raise FlywheelError(f"{name}: its sentence is not in the system prompt.")
    if step.tools is not None and not set(rule.tools) <= {tool.name for tool in step.tools}:
        raise FlywheelError(f"{name}: it names a tool that the agent lacks.")
    return rule


def _store(workspace: Workspace, step: Step, valid: list[tuple[str, BusinessRule]], drafted: Drafted) -> None:
    source = ascii([prompt_form(prompt_of(step)), sorted(tool.name for tool in step.tools or ())])
    prompt = hashlib.sha256(source.encode()).hexdigest()[:16]
    accepted = load_policy(workspace.home).rules
    with workspace.store.writing() as connection:
        rule_drafts.delete_drafts_of_prompt(connection, prompt)
        taken, new = rule_drafts.read_drafts(connection) | accepted, {}
        for name, rule in valid:
            if rule in taken.values():
                drafted.known += 1
            else:
                free = next(id for n in count(1) if (id := f"{name}-{n}" if n > 1 else name) not in taken)
                taken[free] = new[free] = rule
        rule_drafts.add_drafts(connection, step.conversation_id, prompt, new)
    drafted.kept += [rule_id for rule_id in new if rule_id not in drafted.kept]
