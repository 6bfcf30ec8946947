"""Seeded faults in any episode, as a set of synthetic cases."""

import random
from collections.abc import Iterator, Sequence

from flywheel.core.errors import FlywheelError
from flywheel.episodes.promotion import EPISODES
from flywheel.episodes.script import EPISODE, Checks, Fault, FaultKind, Script, as_json
from flywheel.regression.cases import Case
from flywheel.regression.sets import PROMOTED, SetVersion, load_set, save_set
from flywheel.workspace import Workspace


def inject_faults(
    workspace: Workspace, source: str, name: str | None, kinds: Sequence[FaultKind], seed: int
) -> SetVersion:
    """One variant of each episode for each kind of fault. An episode's variants do not depend on the other episodes."""
    with workspace.exclusively("sets"):
        episodes = load_set(workspace, source)
        name = name or f"{episodes.name}-faults"
        if name in (episodes.name, EPISODES, PROMOTED):
            raise FlywheelError(f"The variants would replace the set {name}. Choose another --name.")
        cases = [variant for case in episodes.cases if case.kind == EPISODE for variant in _variants(case, kinds, seed)]
        if not cases:
            raise FlywheelError(
                f"The set {episodes.name} has no episode that needs a call and has no fault yet. Make one with "
                "`flywheel episodes promote` or `flywheel set import`."
            )
        return save_set(workspace, name, cases)


def _variants(case: Case, kinds: Sequence[FaultKind], seed: int) -> Iterator[Case]:
    script, checks = Script.model_validate(case.task), Checks.model_validate(case.checks)
    # Tools that a right candidate calls, or the fault would never be met.
    needed = {call.name for call in [*case.expect.answers[0], *checks.calls]}
    needed |= {rule.from_tool for rule in checks.carry if rule.to_tool in needed}
    needed |= {call.tool for call in script.recording if call.tool not in case.writes and call.result.strip()}
    # A fault would hide the refusal of a write, which the episode's right path may depend on.
    refused = {call.tool for call in [*script.mocks, *script.recording] if call.is_error and call.arguments}
    needed -= refused.intersection(case.writes)
    for kind in () if script.faults else dict.fromkeys(kinds):
        # An empty list is an answer that only a read would give.
        if tools := sorted(name for name in needed if kind != "empty" or name not in case.writes):
            fault = Fault(tool=random.Random(f"{seed} {case.id} {kind}").choice(tools), kind=kind, may_give_up=True)
            max_calls = None if checks.max_calls is None else checks.max_calls + 2  # a check and a retry
            changes = {
                "id": f"{case.id}-{kind}",
                "synthetic": True,
                "critical": False,
                "provenance": case.provenance.model_copy(update={"origin": f"fault:{kind}"}),
                "task": as_json(script.model_copy(update={"faults": [fault]})),
                "checks": as_json(checks.model_copy(update={"max_calls": max_calls})),
                "question": "",
            }
            yield Case.model_validate(dict(case) | changes)
