"""From conversations to each step's flags, signals and vector. Nothing here depends on labels or on the store."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from flywheel.core.policy import ToolPolicy
from flywheel.detectors.checks import RULES, Rule
from flywheel.detectors.context import Flag, scenes
from flywheel.detectors.signals import Signals, word_signals
from flywheel.detectors.similarity import fit_of, tool_texts, wording_of
from flywheel.models.embedder import Vectors
from flywheel.records import Step

# Given each text with the id of a conversation that holds it, gives each text's vector.
Embed = Callable[[Mapping[str, str]], Mapping[str, Vectors]]

_FLAGS_PER_CHECK = 3


@dataclass(frozen=True, slots=True)
class Examined:
    step: Step
    flags: list[Flag]
    signals: Signals
    vector: Vectors
    best_tool: str | None

    @property
    def checks(self) -> set[str]:
        return {flag.check for flag in self.flags}


def examine(
    conversations: Iterable[Sequence[Step]], policy: ToolPolicy, embed: Embed, own_rules: Sequence[Rule] = ()
) -> list[Examined]:
    pending = []
    owners: dict[str, str] = {}
    tool_lists: dict[int, dict[str, str]] = {}  # steps share their tool lists
    for conversation in conversations:
        for scene in scenes(conversation, policy):
            step = scene.step
            if id(step.tools) not in tool_lists:
                tool_lists[id(step.tools)] = tool_texts(step.tools)
            wording = wording_of(scene, tool_lists[id(step.tools)])
            owners |= dict.fromkeys(wording.texts(), step.conversation_id)
            flags = _few_of_each(flag for rule in (*RULES, *own_rules) for flag in rule(scene))
            pending.append((step, flags, word_signals(scene), wording))
    vectors = embed(owners)
    examined = []
    for step, flags, signals, wording in pending:
        fit = fit_of(wording, vectors)
        examined.append(
            Examined(step, [*flags, fit.flag] if fit.flag else flags, signals | fit.signals, fit.vector, fit.best_tool)
        )
    return examined


def _few_of_each(flags: Iterable[Flag]) -> list[Flag]:
    counts: Counter[tuple[str, str]] = Counter()
    kept = []
    for flag in dict.fromkeys(flags):
        counts[flag.check, flag.error_class] += 1
        if counts[flag.check, flag.error_class] <= _FLAGS_PER_CHECK:
            kept.append(flag)
    return kept
