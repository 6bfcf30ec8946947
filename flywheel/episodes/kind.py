"""Episodes as a kind of case."""

from collections.abc import Sequence

from flywheel.core.section import validated
from flywheel.episodes.judging import EpisodeScore, judge
from flywheel.episodes.recovery import STRATEGIES
from flywheel.episodes.script import Checks, Script
from flywheel.episodes.world import EpisodeWorld
from flywheel.regression.cases import Case
from flywheel.regression.describing import alternative_lines, answer_lines
from flywheel.regression.kinds import Judged
from flywheel.regression.results import contract_for, scorer_for
from flywheel.regression.transcript import CALL_LIMIT, TURN_LIMIT, Transcript
from flywheel.scoring.score import LEFT_RECORDING, mean
from flywheel.workspace import Workspace


class Episodes:
    judge = staticmethod(judge)

    def check(self, workspace: Workspace, cases: Sequence[Case]) -> None:
        for case in cases:
            validated(Script, case.task, f"The episode {case.id}")
            validated(Checks, case.checks, f"The episode {case.id}")

    def open(self, workspace: Workspace, case: Case) -> EpisodeWorld:
        return EpisodeWorld(case, scorer_for(workspace, contract_for(workspace)))

    def figures(self, judged: Sequence[Judged]) -> dict[str, float | None]:
        scores = [score for _, _, score in judged if isinstance(score, EpisodeScore)]
        endings = [transcript.ending for _, transcript, _ in judged]
        strategies = [recovery.strategy for score in scores for recovery in score.recoveries]
        return {
            "task_success_rate": mean(score.is_done for score in scores),
            "left_recording_rate": mean(ending == LEFT_RECORDING for ending in endings),
            "limit_rate": mean(ending in (TURN_LIMIT, CALL_LIMIT) for ending in endings),
            "order_rate": mean(score.in_order for score in scores),
            "carried_values_rate": mean(score.carried for score in scores),
            "failed_calls": len(strategies),
            "recovery_rate": mean(strategy is not None for strategy in strategies),
            **{f"{name}_rate": mean(strategy == name for strategy in strategies) for name in STRATEGIES},
            "repeated_writes": sum("repeated_call" in score.classes for score in scores),
        }

    def expected(self, case: Case) -> list[str]:
        checks = Checks.model_validate(case.checks)
        lines = alternative_lines(case.expect.answers, "no write") + answer_lines(checks.calls)
        lines += [f"order: {', then '.join(chain)}" for chain in checks.order]
        lines += [f"the user confirms before {tool}" for tool in checks.confirm]
        lines += [f"{c.to_tool}.{c.to_path} comes from {c.from_tool}.{c.from_path}".rstrip(".") for c in checks.carry]
        lines += [f"says: {words}" for words in checks.says]
        lines += [f"{name}: {limit:g}" for name, limit in checks if name.startswith("max_") and limit is not None]
        return lines + [f"recovers: {fault.kind} in {fault.tool}" for fault in Script.model_validate(case.task).faults]

    def observed(self, transcript: Transcript) -> list[str]:
        succeeded = transcript.observations["succeeded"]
        return [
            f"injected in call {fault['call']}: {fault['kind']}"
            + (", though the write took effect" if fault["call"] in succeeded else "")
            for fault in transcript.observations["faults"]
        ]
