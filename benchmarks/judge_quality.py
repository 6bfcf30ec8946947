"""How well a judge tells wrong writes from right ones, among writes that the tool accepted.

    python benchmarks/judge_quality.py export WORKSPACE TRUTH BATCH
    python benchmarks/judge_quality.py score WORKSPACE TRUTH OUTPUT

WORKSPACE is a copy of one that holds an agent's conversations: `export` deletes all but those that it picks. TRUTH has
a line a conversation, {id, group, steps: [{index, verdict, kind}]}. Have BATCH answered into OUTPUT between the two.
"""

import argparse
import hashlib
import json
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from flywheel import api
from flywheel.core.files import json_records
from flywheel.detectors.checks import FLAGGED
from flywheel.store.deletion import delete_conversations
from flywheel.store.judgements import read_judgements
from flywheel.workspace import Workspace

ACCEPTED_WRITES = {"gold_write", "unwanted_write", "wrong_value"}
SOUND_SHARE = 1 / 3  # of the right writes, at least, come from conversations with no known fault
RESAMPLES = 2000


def is_held_out(truth: dict) -> bool:
    """The prompt was written on the other quarter of the groups."""
    return hashlib.sha256(str(truth["group"]).encode()).digest()[0] >= 64


def writes_of(truth: dict) -> dict[int, bool]:
    """By step index, whether each accepted write is wrong."""
    return {step["index"]: step["verdict"] == "fault" for step in truth["steps"] if step["kind"] in ACCEPTED_WRITES}


def pick(truths: list[dict], wanted: int, seed: int) -> set[str]:
    """Those with several writes come first, so that few are needed. Runaway loops get no further advantage."""
    held_out = [truth for truth in truths if is_held_out(truth) and writes_of(truth)]
    random.Random(seed).shuffle(held_out)
    picked, writes = set(), Counter()
    for truth in sorted(held_out, key=lambda truth: -min(sum(writes_of(truth).values()), 2)):
        if writes[True] < wanted and any(writes_of(truth).values()):
            picked.add(truth["id"])
            writes.update(writes_of(truth).values())
    needed = max(wanted - writes[False], wanted * SOUND_SHARE)
    for truth in sorted(held_out, key=lambda truth: -min(len(writes_of(truth)), 2)):
        if needed > 0 and all(step["verdict"] != "fault" for step in truth["steps"]):
            picked.add(truth["id"])
            writes.update(writes_of(truth).values())
            needed -= len(writes_of(truth))
    print(f"{len(picked)} conversations, with {writes[True]} wrong and {writes[False]} right writes")
    return picked


def export(workspace: Workspace, truths: list[dict], options: argparse.Namespace) -> None:
    picked = pick(truths, options.writes, options.seed)
    others = {step.conversation_id for step, _, _ in api.steps(workspace) if step.source_id not in picked}
    with workspace.store.writing() as connection:
        delete_conversations(connection, others)
    counts = api.judge(workspace, export=options.file, everything=True, again=True)
    print(f"{counts.requests} requests in {options.file.stat().st_size:,} bytes")


def figures(scores: np.ndarray, is_wrong: np.ndarray) -> tuple[float, float, float]:
    wrong, right = scores[is_wrong], scores[~is_wrong]
    auroc = mannwhitneyu(wrong, right).statistic / len(wrong) / len(right)
    return auroc, (wrong >= FLAGGED).mean(), (right >= FLAGGED).mean()


def report(name: str, scores: list[float], is_wrong: list[bool], groups: list[str], seed: int) -> None:
    """With 95% intervals from resampling whole groups."""
    values, truth, members = np.array(scores), np.array(is_wrong), defaultdict(list)
    for place, group in enumerate(groups):
        members[group].append(place)
    generator, clusters = random.Random(seed), list(members.values())
    samples = (np.concatenate(generator.choices(clusters, k=len(clusters))) for _ in range(RESAMPLES))
    resampled = [figures(values[sample], truth[sample]) for sample in samples if len(set(truth[sample])) == 2]
    columns = ("AUROC", "found", "false alarms"), figures(values, truth), *np.quantile(resampled, [0.025, 0.975], 0)
    print(f"{name}:", ", ".join("{} {:.3f} ({:.2f} to {:.2f})".format(*row) for row in zip(*columns, strict=True)))


def score(workspace: Workspace, truths: list[dict], options: argparse.Namespace) -> None:
    counts = api.judge(workspace, answers=options.file)
    print(counts)
    api.label(workspace)
    steps, by_id = list(api.steps(workspace)), {truth["id"]: truth for truth in truths}
    conversations = {step.conversation_id for step, _, _ in steps}
    with workspace.store.reading() as connection:
        judged = read_judgements(connection, conversations)
    writes = [(step, prelabel) for step, prelabel, _ in steps if step.index in writes_of(by_id[step.source_id])]
    is_wrong = [writes_of(by_id[step.source_id])[step.index] for step, _ in writes]
    groups = [json.dumps(by_id[step.source_id]["group"]) for step, _ in writes]
    unjudged = sum(step.id not in judged for step, _ in writes)
    print(f"{sum(is_wrong)} wrong and {is_wrong.count(False)} right writes in {len(set(groups))} groups")
    print(f"{unjudged} have no judgement, and score 0")
    confidences = [judged[step.id].confidence if step.id in judged else 0 for step, _ in writes]
    report("The judge", confidences, is_wrong, groups, options.seed)
    report("p_error", [prelabel.p_error for _, prelabel in writes], is_wrong, groups, options.seed)
    if counts.answered:
        tokens = counts.input_tokens / len(conversations), counts.output_tokens / len(conversations)
        print("Tokens a conversation: {:,.0f} in, {:,.0f} out".format(*tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["export", "score"])
    for name in ("workspace", "truth", "file"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--writes", type=int, default=75, help="the fewest wrong writes, and right ones, to pick")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    truths = [truth for _, truth in json_records(options.truth)]
    {"export": export, "score": score}[options.action](api.open_workspace(options.workspace), truths, options)


if __name__ == "__main__":
    main()
