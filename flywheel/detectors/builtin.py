"""The built-in checks and signals, as one detector: they share a conversation's history and embeddings."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from flywheel.core.policy import ToolPolicy
from flywheel.detectors import followup_checks, form_checks, grounding_checks, record_checks, sequence_checks
from flywheel.detectors.context import step_contexts
from flywheel.detectors.detector import Conversations, Detection, Detector
from flywheel.detectors.signals import word_signals
from flywheel.detectors.similarity import fit_of, texts_of, tool_texts
from flywheel.models.embedder import Vectors

# Raise this when a finding or a signal changes, also through core/. tests/detectors/test_version.py checks it.
VERSION = 5

RULES = (
    *form_checks.RULES,
    *grounding_checks.RULES,
    *record_checks.RULES,
    *sequence_checks.RULES,
    *followup_checks.RULES,
)


@dataclass(frozen=True)
class BuiltinChecks(Detector):
    policy: ToolPolicy
    # Given each text with the id of a conversation that holds it, gives each text's vector.
    embed: Callable[[Mapping[str, str]], Mapping[str, Vectors]]
    embedding_model: str = ""  # names what `embed` uses, if the results are to be cached

    @property
    def name(self) -> str:
        return "builtin"

    @property
    def version(self) -> str:
        settings = self.policy.model_dump_json() + self.embedding_model
        return f"{VERSION}-{hashlib.sha256(settings.encode()).hexdigest()[:16]}"

    def detect(self, conversations: Conversations) -> dict[str, Detection]:
        pending = []
        owners: dict[str, str] = {}
        tool_lists: dict[int, dict[str, str]] = {}  # steps share their tool lists
        for conversation in conversations:
            for context in step_contexts(conversation, self.policy):
                step = context.step
                if id(step.tools) not in tool_lists:
                    tool_lists[id(step.tools)] = tool_texts(step.tools)
                texts = texts_of(context, tool_lists[id(step.tools)])
                owners |= dict.fromkeys(texts, step.conversation_id)
                findings = [finding for rule in RULES for finding in rule(context)]
                pending.append((step.id, findings, word_signals(context), texts))
        vectors = self.embed(owners)
        detections = {}
        for step_id, findings, signals, texts in pending:
            fit = fit_of(texts, vectors)
            detections[step_id] = Detection([*findings, *fit.findings], signals | fit.signals, fit.vector)
        return detections
