"""Scoring a run's saved replies, under its own contract or another."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import Any

import numpy as np

from flywheel.core.messages import Tool
from flywheel.core.policy import load_policy
from flywheel.core.taxonomy import load_taxonomy
from flywheel.detectors.evidence import hard_findings
from flywheel.detectors.user_rules import user_rules
from flywheel.models.llm import Reply
from flywheel.models.similarity import cosine_similarity
from flywheel.models.sources import model_source
from flywheel.regression.cases import STEP, Case
from flywheel.regression.early_ends import count_early_ends, score_early_end
from flywheel.regression.kinds import Judged, kind_of
from flywheel.regression.open_replies import score_step
from flywheel.regression.runs import Attempt, Run
from flywheel.scoring.contract import Contract, load_contract
from flywheel.scoring.score import LEFT_RECORDING, UNJUDGED, Score, mean, summarise
from flywheel.scoring.scorer import Scorer, Situation, schema_mismatches
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class CaseResult:
    case: Case
    attempts: list[Attempt]
    scored: list[tuple[Reply, Score]]

    @property
    def answered(self) -> list[tuple[Attempt, Score]]:
        replied = (attempt for attempt in self.attempts if attempt.reply)
        return [(attempt, score) for attempt, (_, score) in zip(replied, self.scored, strict=True)]

    @property
    def passes(self) -> int:
        return sum(score.passed for _, score in self.scored)

    @property
    def provider_errors(self) -> int:
        return len(self.attempts) - len(self.scored)

    @property
    def failures(self) -> list[tuple[Reply, Score]]:
        return [(reply, score) for reply, score in self.scored if score.failed]

    @property
    def left_recording(self) -> int:
        return sum(score.outcome == LEFT_RECORDING for _, score in self.scored)

    @property
    def unjudged(self) -> int:
        return sum(score.outcome == UNJUDGED for _, score in self.scored)

    def for_review(self) -> list[Reply]:
        """Valid replies that did not pass and that no person has ruled out, so that they may be right too."""
        if self.case.kind != STEP or not self.case.provenance.step_id:
            return []
        return [
            reply
            for reply, score in self.scored
            if not (score.passed or score.is_forbidden or reply.early_end)
            if reply.calls or (score.is_open and (reply.text or "").strip())
            if not schema_mismatches(reply.calls, self.case.situation)
        ]


def contract_for(workspace: Workspace, name: str | None = None) -> Contract:
    """The named contract, or else the workspace's."""
    return load_contract(name) if name else load_contract(workspace.settings.regression.contract, workspace.home)


def scorer_for(workspace: Workspace, contract: Contract) -> Scorer:
    model = model_source(workspace.settings.regression.similarity_model, workspace.home)
    policy, rules = load_policy(workspace.home), user_rules(workspace.home / "rules", load_taxonomy(workspace.home))
    return Scorer(contract, partial(cosine_similarity, model), policy, partial(hard_findings, policy, rules))


def score_run(run: Run, cases: Sequence[Case], scorer: Scorer) -> dict[str, CaseResult]:
    """The result of each case that the run asked just as it stands, by case id."""
    attempts = run.by_case()
    results = {}
    tools: dict[int, tuple[dict[str, Tool] | None, frozenset[str]]] = {}
    for case in cases:
        asked = attempts.get((case.id, case.question))
        if not asked:
            continue
        if case.kind == STEP:
            # Many cases share one list of tools, and indexing it costs more than scoring.
            if id(case.tools) not in tools:
                offered = case.situation.tools
                tools[id(case.tools)] = offered, scorer.writes_among(offered or {})
            offered, writes = tools[id(case.tools)]
            situation = Situation(offered, writes.union(case.writes), case.messages, case.clock)
        scored = []
        for attempt in asked:
            if not (reply := attempt.reply):
                continue
            if reply.early_end:
                scored.append((reply, score_early_end(case, reply, attempt.transcript, scorer)))
            elif case.kind == STEP:
                scored.append((reply, score_step(case, reply, attempt.opinion, scorer, situation)))
            elif attempt.transcript:
                scored.append((reply, kind_of(case).judge(case, attempt.transcript, scorer)))
        results[case.id] = CaseResult(case, asked, scored)
    return results


def summarise_run(results: Sequence[CaseResult], contract: Contract, repeats: int) -> dict[str, Any]:
    """Figures with no trace text. Provider errors are counted apart, and so are synthetic cases."""
    attempts = [attempt for result in results for attempt in result.attempts]
    usages = [attempt.reply.usage for attempt in attempts if attempt.reply and attempt.reply.usage]
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    latencies = [attempt.latency_ms for attempt in attempts if attempt.latency_ms is not None]
    synthetic = [result for result in results if result.case.synthetic]
    return {
        **_quality([result for result in results if not result.case.synthetic], contract, repeats),
        **({"synthetic": _quality(synthetic, contract, repeats) | _by_origin(synthetic)} if synthetic else {}),
        **_by_agent([result for result in results if not result.case.synthetic]),
        "provider_errors": dict(Counter(attempt.error for attempt in attempts if attempt.error)),
        "early_ends": count_early_ends(pair for result in results for pair in result.scored),
        "input_tokens": sum(usage.input_tokens or 0 for usage in usages) if usages else None,
        "output_tokens": sum(usage.output_tokens or 0 for usage in usages) if usages else None,
        "cost": sum(costs) if costs else None,
        "latency_ms": {f"p{p}": float(np.percentile(latencies, p)) if latencies else None for p in (50, 90, 95, 99)},
    }


def _quality(results: Sequence[CaseResult], contract: Contract, repeats: int) -> dict[str, Any]:
    counts = [(len(result.scored), result.passes) for result in results]
    tries = range(1, repeats + 1)
    # The unbiased estimates from n tries with c passes: that some of k tries pass, and that all k do.
    return {
        "cases": len(results),
        "judges_calls": any(result.case.judges_calls for result in results),
        **summarise([score for result in results for _, score in result.scored], contract.weights),
        "pass_at_k": {str(k): mean(1 - comb(n - c, k) / comb(n, k) for n, c in counts if n >= k) for k in tries},
        "pass_all_k": {str(k): mean(comb(c, k) / comb(n, k) for n, c in counts if n >= k) for k in tries},
        **({"kinds": kinds} if (kinds := _figures_by_kind(results)) else {}),
    }


def _by_origin(results: Sequence[CaseResult]) -> dict[str, Any]:
    return {"origins": _pass_rates(results, "origin")}


def _by_agent(results: Sequence[CaseResult]) -> dict[str, Any]:
    return {"agents": agents} if len(agents := _pass_rates(results, "agent")) > 1 else {}


def _pass_rates(results: Sequence[CaseResult], field: str) -> dict[str, Any]:
    """For each value of that field of the cases' provenance."""
    groups = defaultdict(list)
    for result in results:
        groups[getattr(result.case.provenance, field) or "(not recorded)"].append(result)
    return {
        name: {"cases": len(group), "pass_rate": mean(score.passed for result in group for _, score in result.scored)}
        for name, group in sorted(groups.items())
    }


def _figures_by_kind(results: Sequence[CaseResult]) -> dict[str, dict[str, float | None]]:
    by_kind: dict[str, list[Judged]] = defaultdict(list)
    for result in (result for result in results if result.case.kind != STEP):
        for attempt, score in result.answered:
            if attempt.transcript:
                by_kind[result.case.kind].append((result.case, attempt.transcript, score))
    return {name: _figures(judged) for name, judged in sorted(by_kind.items())}


def _figures(judged: Sequence[Judged]) -> dict[str, float | None]:
    transcripts = [transcript for _, transcript, _ in judged]
    latencies = {
        "call": [turn.latency_ms for transcript in transcripts for turn in transcript.turns],
        "task": [transcript.latency_ms for transcript in transcripts],
    }
    return {
        "attempts": len(judged),
        "pass_rate": mean(score.passed for _, _, score in judged),
        **kind_of(judged[0][0]).figures(judged),
        "calls_per_task": mean(len(transcript.calls) for transcript in transcripts),
        **{f"{name}_p{p}_ms": float(np.percentile(ms, p)) for name, ms in latencies.items() for p in (50, 95)},
    }
