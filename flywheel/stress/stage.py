"""Making a set version of stress cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Tool
from flywheel.core.progress import progress
from flywheel.regression.cases import Case, Provenance, digest, hash_fraction
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.import_checks import problems_of
from flywheel.regression.sets import save_set
from flywheel.scoring.expectation import Expectation
from flywheel.stress import sources
from flywheel.stress.catalogue import ToolCatalogue
from flywheel.stress.dates import relative_dates
from flywheel.stress.kinds import KINDS
from flywheel.stress.offers import look_alike_added, tool_removed
from flywheel.stress.requests import from_schema, from_schema_without_detail, rare_combination
from flywheel.stress.values import other_values
from flywheel.stress.variants import Unsound
from flywheel.stress.withholding import detail_withheld
from flywheel.workspace import Workspace

_CHANGES: dict[str, Callable[[Case, str, ToolCatalogue, Random], Case]] = {
    "other_values": other_values,
    "relative_dates": relative_dates,
    "look_alike": look_alike_added,
    "tool_removed": tool_removed,
    "detail_withheld": detail_withheld,
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str = "stress"
    source: str | None = None
    tools: Sequence[str] = ()  # patterns; with no cluster either, the thinly covered tools
    cluster: str | None = None
    definitions: list[Tool] | None = None
    kinds: Sequence[str] = KINDS
    count: int = 2  # for each tool and kind
    seed: int = 0


@dataclass(frozen=True)
class Stress:
    version: str | None  # None: no case could be made
    cases: int
    from_schemas: int
    tools: dict[str, int]
    kinds: dict[str, int]
    skipped: dict[str, dict[str, int]]  # by kind and reason


def make_stress_set(workspace: Workspace, plan: Plan) -> Stress:
    if plan.count < 1:
        raise FlywheelError("--count must be 1 or more.")
    kinds = {kind: 0 for kind in KINDS if kind in plan.kinds}
    # Read under the lock, so that an erasure comes either before the sources are read or after the set is saved.
    with workspace.exclusively("sets"):
        cases = sources.source_cases(workspace, plan.source, plan.name)
        catalogue = ToolCatalogue(workspace, cases, plan.definitions)
        if not catalogue.offers:
            raise FlywheelError("No tool is known yet. Give your tool definitions with --tools FILE.")
        members, names = (
            sources.cluster_members(workspace, plan.cluster, cases, catalogue) if plan.cluster else ((), [])
        )
        names = sorted({*names, *sources.named_tools(plan.tools, catalogue)})
        if not (names := names or sources.thin_tools(workspace, cases, catalogue)):
            raise FlywheelError("No tool is thinly covered. Choose tools with --tool, or all with --tool '*'.")
        maker = _CaseMaker(plan, catalogue, cases, members, sources.seen_together(workspace, cases))
        for name in progress("Making stress cases", "tools", names):
            for kind in kinds:
                maker.add(name, kind)
        kept = TrainingLedger(workspace).untrained([case for _, _, case in maker.made.values()])
        version = save_set(workspace, plan.name, kept).version if kept else None
    kept_ids = {case.id for case in kept}
    tools = dict.fromkeys(names, 0)
    for name, kind, case in maker.made.values():
        if case.id in kept_ids:
            tools[name] += 1
            kinds[kind] += 1
        else:
            maker.skipped[kind]["it is a near-duplicate of fine-tuning data"] += 1
    skipped = {kind: dict(maker.skipped[kind].most_common()) for kind in kinds if maker.skipped[kind]}
    return Stress(version, len(kept), sum(not case.provenance.source_id for case in kept), tools, kinds, skipped)


class _CaseMaker:
    def __init__(
        self,
        plan: Plan,
        catalogue: ToolCatalogue,
        cases: list[Case],
        members: Collection[str],
        together: dict[str, set[str]],
    ) -> None:
        self._plan, self._catalogue, self._together = plan, catalogue, together
        self.made: dict[str, tuple[str, str, Case]] = {}  # by question, with the tool and the kind
        self.skipped: dict[str, Counter[str]] = defaultdict(Counter)
        self._members = members
        self._sources: dict[str, list[Case]] = defaultdict(list)
        for case in (case for case in cases if case.expect.answers):
            for name in case.tool_names:
                self._sources[name].append(case)

    def add(self, name: str, kind: str) -> None:
        """Real cases are varied first, a cluster's own before the others. The schema makes up the rest."""
        seed, wanted = f"{self._plan.seed} {kind} {name!a}", self._plan.count
        real = self._sources[name] if kind in _CHANGES else []
        for case in sorted(real, key=lambda c: (c.provenance.step_id not in self._members, hash_fraction(seed + c.id))):
            if wanted:
                wanted -= self._try(
                    name, kind, case.id, partial(self._vary, case, name, kind, Random(f"{seed} {case.id!a}"))
                )
        for number in range(wanted):
            self._try(name, kind, None, partial(self._invent, name, kind, Random(f"{seed} {number}")))

    def _vary(self, case: Case, name: str, kind: str, rng: Random) -> Case:
        if problems_of(case):
            raise Unsound("the case's own answer breaks its schema")
        # What was forbidden holds the old values.
        right = Expectation(case.expect.answers, allow_extra_calls=case.expect.allow_extra_calls)
        return _CHANGES[kind](case.model_copy(update={"expect": right}), name, self._catalogue, rng)

    def _invent(self, name: str, kind: str, rng: Random) -> Case:
        if kind == "rare_combination":
            return rare_combination(name, self._together.get(name, ()), self._catalogue, rng)
        if kind == "detail_withheld":
            return from_schema_without_detail(name, self._catalogue, rng)
        case = from_schema(name, self._catalogue, rng)
        return case if kind == "other_values" else _CHANGES[kind](case, name, self._catalogue, rng)

    def _try(self, name: str, kind: str, source_id: str | None, make: Callable[[], Case]) -> bool:
        try:
            case = make()
            if problems_of(case):
                raise Unsound("the variant would break the schema")
            if (question := digest([case.messages, case.tools])) in self.made:
                raise Unsound("the same variant was already made")
        except Unsound as reason:
            self.skipped[kind][str(reason)] += 1
            return False
        # No step id, or a candidate's other answer would be put to reviewers as one for the real step.
        provenance = Provenance(origin=f"stress:{kind}", source_id=source_id)
        marks = {"id": f"{kind}-{question[:10]}", "provenance": provenance, "synthetic": True, "critical": False}
        self.made[question] = name, kind, case.model_copy(update=marks | {"classes": ()})
        return True
