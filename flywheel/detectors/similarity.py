"""Signals from embeddings: how well the request fits the chosen tool, and the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flywheel.core.messages import Tool
from flywheel.core.text import content_words, name_words, quote, sentences
from flywheel.detectors.context import StepContext
from flywheel.detectors.detector import Detection, Signals
from flywheel.models.embedder import Vectors
from flywheel.records import Finding

_MAX_CHARACTERS = 600
_ONE_ACTION = 160  # characters: a longer proposal speaks of too many things to name one tool
_MAX_SENTENCES = 6
_MAX_WORDS = 30
_MAX_CALLS = 8
_PLAIN_FIT = 0.45
_CLEAR_LEAD = 0.15
_PUNCTUATION = str.maketrans('{}[]":_', "       ")


@dataclass(frozen=True, slots=True)
class StepTexts:
    """The texts of one step that are compared."""

    requests: list[str]  # the newest last
    agreed: list[str]  # the proposal that the user has just accepted, if the step acts on one
    sentences: list[str]  # of a request that stands by itself
    request_words: list[str]
    tools: Mapping[str, str]  # by name
    chosen: list[str]  # the names of the offered tools that it called
    calls: list[str]
    purposes: list[str]  # each chosen tool's description alone, and its name alone
    needs: list[str]  # what its required parameters ask for
    not_missed: set[str]  # tools that nearby steps called, or that may yet follow
    open_requests: int  # how many of the newest requests no call has answered yet
    is_indirect: bool  # the call need not resemble the request, or the request cannot be read
    is_visible: bool

    def __iter__(self) -> Iterator[str]:
        for group in (
            self.requests,
            self.agreed,
            self.sentences,
            self.request_words,
            self.calls,
            self.purposes,
            self.needs,
        ):
            yield from group
        yield from self.tools.values()


def tool_texts(tools: list[Tool] | None) -> dict[str, str]:
    return {
        tool.name: f"{' '.join(name_words(tool.name))}: {tool.description}"[:_MAX_CHARACTERS] for tool in tools or ()
    }


def texts_of(context: StepContext, tools: Mapping[str, str]) -> StepTexts:
    history, calls = context.history, context.step.calls[:_MAX_CALLS]
    requests = [request[:_MAX_CHARACTERS] for request in history.requests] or [""]
    chosen = [name for name in dict.fromkeys(call.name for call in calls) if name in tools]
    stands_alone = bool(chosen) and context.is_fresh
    parts = sentences(history.request)[-_MAX_SENTENCES:] if stands_alone else []
    acts_on_proposal = context.accepts_proposal and any(map(context.may_write, calls))
    spoken = [
        " ".join(name_words(call.name)) + ": " + " ".join(call.arguments.translate(_PUNCTUATION).split())
        for call in calls
    ]
    return StepTexts(
        requests=requests if calls and not context.is_fresh else requests[-1:],
        agreed=[history.proposal] if acts_on_proposal and len(history.proposal) <= _ONE_ACTION else [],
        sentences=[part[:_MAX_CHARACTERS] for part in parts] if len(parts) > 1 else [],
        request_words=content_words(history.request)[:_MAX_WORDS] if stands_alone else [],
        tools=tools,
        chosen=chosen,
        calls=[text[:200] for text in spoken],
        purposes=[part for name in chosen for part in tools[name].split(": ", 1)] if stands_alone else [],
        needs=_needs(context) if stands_alone else [],
        not_missed=_not_missed(context, tools),
        open_requests=history.open_requests,
        is_indirect=context.is_preparing or context.is_opaque or any(map(context.hands_off, calls)),
        is_visible=context.sees_history and context.sees_output,
    )


def _not_missed(context: StepContext, tools: Mapping[str, str]) -> set[str]:
    called = {call.name for call in (*context.history.turn, *(call for step in context.later for call in step.calls))}
    has_looked_up = context.step.calls and all(call.result and not context.writes(call) for call in context.step.calls)
    if has_looked_up and not context.accepts_proposal:
        return called | {name for name in tools if context.policy.writes(name, context.tool(name))}
    return called


def _needs(context: StepContext) -> list[str]:
    required = (f"{' '.join(name_words(v.name))}: {v.description}"[:150] for v in context.values if v.is_required)
    return list(dict.fromkeys(required))[:_MAX_CALLS]


def fit_of(texts: StepTexts, vectors: Mapping[str, Vectors]) -> Detection:
    requests = _stacked(vectors, texts.requests)
    # The step's vector stands for its request and its calls together.
    vector = requests[-1] + (_stacked(vectors, texts.calls).mean(axis=0) if texts.calls else 0)
    vector /= np.linalg.norm(vector)
    if not (texts.is_visible and texts.tools):
        return Detection(vector=vector)
    tools = _stacked(vectors, list(texts.tools.values()))
    is_chosen = np.array([name in texts.chosen for name in texts.tools])
    # A call may serve any recent request, so each tool is scored by the request that suits it best.
    fits = (requests @ tools.T).max(axis=0)
    others = np.where(is_chosen, -1, fits)
    if not texts.chosen:
        return Detection((), {} if texts.calls else {"uncalled_fit": float(fits.max())}, vector)
    call_fits = (_stacked(vectors, texts.calls) @ requests.T).max(axis=1)
    signals = {
        "tool_fit": fits[is_chosen].min(),
        "call_fit": call_fits.min(),
        "call_adds": call_fits.min() - fits[is_chosen].min(),
        "better_tool": max(others.max() - fits[is_chosen].min(), -0.3),
    }
    if not is_chosen.all():
        signals["rival_fit"] = others.max()
        signals["rival_likeness"] = (tools[is_chosen] @ tools[others.argmax()]).max()
    if texts.request_words:
        signals |= _word_by_word(texts, vectors, tools, is_chosen)
    if texts.agreed:
        finding = _not_as_agreed(texts, tools @ vectors[texts.agreed[0]], is_chosen)
    else:
        finding = _part_unserved(texts, vectors, tools, is_chosen) or _better_tool(texts, requests @ tools.T, is_chosen)
    return Detection([finding] if finding else [], {name: float(value) for name, value in signals.items()}, vector)


def _stacked(vectors: Mapping[str, Vectors], texts: list[str]) -> Vectors:
    return np.array([vectors[text] for text in texts])


def _word_by_word(
    texts: StepTexts, vectors: Mapping[str, Vectors], tools: Vectors, is_chosen: NDArray[np.bool_]
) -> Signals:
    """For a request that stands by itself: how the calls fit each of its sentences and words."""
    request, signals = vectors[texts.requests[-1]], {}
    parts = _stacked(vectors, texts.sentences or texts.requests[-1:]) @ tools.T
    served = parts[:, is_chosen].max(axis=1)
    signals["sentence_fit"] = parts[:, is_chosen].max(axis=0).min()
    signals["sentence_unserved"] = max((np.where(is_chosen, -1, parts).max(axis=1) - served).max(), -0.3)
    asked = _stacked(vectors, texts.request_words)
    purposes = _stacked(vectors, texts.purposes)
    signals["title_fit"], signals["purpose_fit"] = (purposes @ request).reshape(-1, 2).min(axis=0)
    # The words that carry the request's meaning, and how well the call accounts for each.
    weight = np.maximum(asked @ request, 0.01) ** 2
    accounted = (asked @ np.vstack([purposes, _stacked(vectors, texts.calls + texts.needs)]).T).max(axis=1)
    signals["meaning_covered"] = weight @ accounted / weight.sum()
    signals["meaning_missed"] = (asked @ request - accounted).max()
    signals["meaning_unlike_tool"] = (asked @ request - (asked @ purposes.T).max(axis=1)).max()
    if texts.needs:
        needs = _stacked(vectors, texts.needs) @ request
        signals["needs_fit"], signals["needs_least_fit"] = needs.mean(), needs.min()
    signals["word_fit"] = (asked @ tools[is_chosen].T).max()
    return signals


def _not_as_agreed(texts: StepTexts, fits: Vectors, is_chosen: NDArray[np.bool_]) -> Finding | None:
    """The proposal that the user accepted plainly names another tool's job, and that tool is not called nearby."""
    better, own, chosen = list(texts.tools)[int(fits.argmax())], fits[is_chosen].max(), texts.chosen[0]
    if texts.is_indirect or better in texts.not_missed or fits.max() < max(_PLAIN_FIT, own + _CLEAR_LEAD):
        return None
    comparison = f"fits {better} ({fits.max():.2f}) better than {chosen} ({own:.2f})"
    return Finding(
        "wrong_tool", f"the user agreed to {quote(texts.agreed[0])}, which {comparison}", "not_as_agreed", chosen
    )


def _part_unserved(
    texts: StepTexts, vectors: Mapping[str, Vectors], tools: Vectors, is_chosen: NDArray[np.bool_]
) -> Finding | None:
    """The calls serve one sentence of the request, and another plainly names the job of a tool that nothing calls."""
    fits = {sentence: tools @ vectors[sentence] for sentence in texts.sentences}
    if not any(is_chosen[row.argmax()] and row.max() >= _PLAIN_FIT for row in fits.values()):
        return None
    for sentence, row in fits.items():
        name = list(texts.tools)[int(row.argmax())]
        if row.max() >= max(_PLAIN_FIT, row[is_chosen].max() + _CLEAR_LEAD) and name not in texts.not_missed:
            evidence = f"{quote(sentence)} fits {name} ({row.max():.2f}), which is not called"
            return Finding("missing_call", evidence, "part_unserved", name)
    return None


def _better_tool(texts: StepTexts, fits: Vectors, is_chosen: NDArray[np.bool_]) -> Finding | None:
    """The newest request that plainly names some tool's job names another's, and that tool is not called nearby."""
    plain = np.flatnonzero(fits.max(axis=1) >= _PLAIN_FIT)
    plain = plain[plain >= len(fits) - texts.open_requests]
    if not len(plain) or texts.is_indirect:
        return None
    row = fits[plain[-1]]
    better, own = list(texts.tools)[int(row.argmax())], fits[:, is_chosen].max()
    if row.max() - own < _CLEAR_LEAD or better in texts.not_missed:
        return None
    request, chosen = quote(texts.requests[plain[-1]]), texts.chosen[0]
    evidence = f"{request} fits {better} ({row.max():.2f}) better than {chosen} ({own:.2f})"
    return Finding("wrong_tool", evidence, "better_tool", chosen)
