"""How well reasons in words are grouped: python benchmarks/cluster_quality.py, in a workspace that a judge has read.

Where the judge gave both a reason and a sentence of the policy, the sentence is the truth, and only the reason is
clustered. One mark counts for each conversation and sentence, since a judge repeats itself within a conversation.
"""

from collections import Counter
from math import comb

from flywheel import api
from flywheel.detectors.policy_sentences import policy_sentence
from flywheel.labelling import clustering
from flywheel.labelling.clustering import Cause, assign
from flywheel.labelling.embeddings import load_embedder
from flywheel.store.judgements import judgement_versions, read_judgements
from flywheel.store.steps import conversation_batches


def cited_causes(workspace):
    """Pairs of a reason and its sentence."""
    with workspace.store.reading() as connection:
        judged = list(judgement_versions(connection))
        judgements = read_judgements(connection, judged)
    found = {}
    for step in (step for batch in conversation_batches(workspace.store, judged) for steps in batch for step in steps):
        for mark in judgements[step.id].marks if step.id in judgements else ():
            if sentence := policy_sentence(step, mark.policy):
                cause = Cause(mark.error_class, "judge", step.calls[0].name if step.calls else "", mark.reason)
                found.setdefault((step.conversation_id, sentence), (cause, sentence))
    return list(found.values())


def agreement(truth, clusters):
    """Of the pairs in one cluster, the share with one cause. Of the pairs with one cause, the share in one cluster."""
    both, together, due = (
        sum(comb(count, 2) for count in Counter(each).values())
        for each in (zip(truth, clusters, strict=True), clusters, truth)
    )
    return f"{len(set(clusters))} clusters, precision {both / max(together, 1):.2f}, recall {both / max(due, 1):.2f}"


def report(causes, truth, embed):
    print(f"{len(causes)} reasons, with {len(set(truth))} causes")
    print("By class and tool:", agreement(truth, [(cause.error_class, cause.subject) for cause in causes]))
    texts = [cause.text for cause in causes]
    vectors, founders = dict(zip(texts, embed(texts), strict=True)), {cause: cause.key for cause in causes}
    for clustering.ALIKE_REASONS in (0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7):
        clusters = assign(founders, {}, vectors)
        print(f"By reason, at {clustering.ALIKE_REASONS}:", agreement(truth, [clusters[cause] for cause in causes]))


if __name__ == "__main__":
    opened = api.open_workspace()
    report(*zip(*cited_causes(opened), strict=True), load_embedder(opened).embed)
