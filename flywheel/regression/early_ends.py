"""Scoring and reporting replies that are not whole: cut off, filtered, or with a call that the provider rejected."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from flywheel.core.json_values import as_dict
from flywheel.models.finish_reasons import (
    CALL_REJECTED,
    CONTEXT_FULL,
    CUT_OFF,
    FILTERED,
    early_end_of,
    finish_reason_of,
)
from flywheel.models.llm import Reply
from flywheel.regression.cases import STEP, Case
from flywheel.regression.kinds import kind_of
from flywheel.regression.transcript import Transcript
from flywheel.scoring.score import UNJUDGED, Mismatch, Score
from flywheel.scoring.scorer import Scorer

_TOKEN_LIMITS = {
    "openai": "max_completion_tokens (max_tokens on some servers)",
    "openai_responses": "max_output_tokens",
    "anthropic": "max_tokens",
}


def score_early_end(case: Case, reply: Reply, transcript: Transcript | None, scorer: Scorer) -> Score:
    """A rejected call fails. Any other such reply is unjudged, unless its task already had a wrong call."""
    if transcript:
        score = kind_of(case).judge(case, _until_early_end(transcript, reply), scorer)
        score.mismatches = [mismatch for mismatch in score.mismatches if mismatch.call]  # the rest was still to do
    else:
        due = min(map(len, case.expect.answers), default=0) if case.kind == STEP else 0
        score = Score([], due or None, 0)
    if reply.early_end == CALL_REJECTED:
        written = as_dict(as_dict(reply.raw).get("error")).get("failed_generation") or reply.finish_reason
        score.mismatches.append(Mismatch("malformed_call", None, (), "a call that the provider accepts", written))
    else:
        score.mismatches.append(Mismatch(UNJUDGED, None, (), "a whole reply", reply.finish_reason, UNJUDGED))
    score.outcome = "fail" if any(mismatch.outcome == "fail" for mismatch in score.mismatches) else UNJUDGED
    score.passed = False
    return score


def _until_early_end(transcript: Transcript, reply: Reply) -> Transcript:
    """Some saved tasks went on after such a reply, and what followed it shows nothing."""
    turns = transcript.turns
    last = next((n for n, turn in enumerate(turns) if early_end_of(finish_reason_of(turn.raw))), len(turns) - 1)
    kept = (*turns[:last], replace(turns[last], calls=(), user=None))
    return replace(transcript, turns=kept, ending=reply.early_end or transcript.ending)


def count_early_ends(scored: Iterable[tuple[Reply, Score]]) -> dict[str, int]:
    """How many replies are unjudged for each reason."""
    return dict(Counter(end for reply, score in scored if score.outcome == UNJUDGED and (end := reply.early_end)))


def early_end_lines(counts: Mapping[str, int], provider: str | None, title: str = "Unjudged") -> list[str]:
    limit = _TOKEN_LIMITS.get(provider or "", "the limit on output tokens")
    advice = {
        CUT_OFF: f"cut off. Raise {limit} in the candidate's parameters, or lower its reasoning effort.",
        CONTEXT_FULL: "cut off by a full context. Raise the server's context length, or run with --max-characters.",
        FILTERED: "stopped by the provider's content filter. Change that filter, in the account or in parameters.",
    }
    return [f"{title}: {count} {'reply' if count == 1 else 'replies'} {advice[end]}" for end, count in counts.items()]
