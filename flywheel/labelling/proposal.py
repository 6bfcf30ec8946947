"""Proposing a tool policy from names, MCP annotations and what the traffic usually does."""

import json
import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from flywheel.core import wording
from flywheel.core.messages import Tool
from flywheel.core.outcomes import has_failed
from flywheel.core.policy import ToolPolicy, ToolRules, annotation, load_policy
from flywheel.core.progress import progress
from flywheel.labelling.policy_file import rules_text
from flywheel.records import Gap, Step
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

_MIN_CONVERSATIONS = 5
_USUALLY_CONFIRMED, _USUALLY_AFTER = 0.8, 0.9

_HEADER = """\
# A proposal: check each line, and keep the file as policy.yaml in the workspace.
# writes: it changes something. confirm: the user must agree first. after: tools that must have succeeded first.
format: 1
tools:
"""


@dataclass(slots=True)
class _Usage:
    """Of a tool's first call in each conversation."""

    tool: Tool | None = None
    conversations: int = 0
    confirmed: int = 0
    preceded_by: Counter[str] = field(default_factory=Counter)

    @property
    def usual_predecessors(self) -> set[str]:
        enough = max(_MIN_CONVERSATIONS, _USUALLY_AFTER * self.conversations)
        return {name for name, count in self.preceded_by.items() if count >= enough}


def propose_policy(workspace: Workspace) -> str:
    """The text of a policy.yaml. What the present file says is kept."""
    policy = load_policy(workspace.home)
    usage: dict[str, _Usage] = defaultdict(_Usage)
    for batch in progress("Reading", "batches", conversation_batches(workspace.store)):
        for conversation in batch:
            _observe(conversation, usage)
    names = sorted({name for name, own in usage.items() if own.tool or own.conversations} | set(policy.tools))
    rules = f"rules:\n{textwrap.indent(rules_text(policy.rules), '  ')}" if policy.rules else ""
    return _HEADER + "".join(_entry(name, usage, policy) for name in names) + rules


def _observe(conversation: list[Step], usage: dict[str, _Usage]) -> None:
    for tools in {id(step.tools): step.tools for step in conversation}.values():
        for tool in tools or ():
            usage[tool.name].tool = tool
    called: set[str] = set()
    succeeded: set[str] = set()
    for step in conversation:
        if Gap.HISTORY in step.gaps:
            return
        for call in step.calls:
            if call.name not in called and (step.tools is None or usage[call.name].tool):
                request = next((m.text for m in reversed(step.messages) if m.role == "user"), "")
                own = usage[call.name]
                own.conversations += 1
                own.confirmed += wording.agrees(request)
                own.preceded_by.update(succeeded)
            called.add(call.name)
            if not has_failed(call.result):
                succeeded.add(call.name)


def _entry(name: str, usage: dict[str, _Usage], policy: ToolPolicy) -> str:
    own, stated = usage[name], policy.tools.get(name, ToolRules())
    writes = policy.writes(name, own.tool)
    lines = [f"  {json.dumps(name, ensure_ascii=not name.isprintable())}:", f"writes: {json.dumps(writes)}"]
    if policy.states_confirmation(name):
        lines.append(f"confirm: {json.dumps(stated.confirm)}")
    elif writes and own.confirmed >= max(_MIN_CONVERSATIONS, _USUALLY_CONFIRMED * own.conversations):
        lines.append(f"confirm: true  # the user agreed first in {own.confirmed} of {own.conversations} conversations")
    elif writes and annotation(own.tool, "destructiveHint") is True:
        lines.append("confirm: true  # annotated as destructive")
    usual = own.usual_predecessors
    direct = sorted(usual.difference(*(usage[other].usual_predecessors for other in usual)))
    if "after" in stated.model_fields_set:
        lines.append(f"after: {json.dumps(stated.after)}")
    elif direct:
        count = min(own.preceded_by[other] for other in direct)
        lines.append(f"after: {json.dumps(direct)}  # so in {count} of {own.conversations} conversations")
    if policy.hands_over(name) or stated.hands_over is not None:
        lines.append(f"hands_over: {json.dumps(policy.hands_over(name))}")
    return "\n    ".join(lines) + "\n"
