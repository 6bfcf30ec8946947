"""Whether pre-labels travel to another agent: python benchmarks/labelling_agents.py DATA

Each agent, and then each domain of the support agent, is scored with weights that were fitted without it. The weights
for a new request are the shipped ones, which saw none of these conversations. Steps are not scrubbed.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from labelling_data import ACCEPTED_WRITES, Bag, Corpus, load_agents
from labelling_fit import fit_ongoing, scores_of
from labelling_quality import unlabelled_p
from sklearn.metrics import roc_auc_score

from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.model import load_model


def main(agents: dict[str, Corpus]) -> None:
    every = [bag for agent in agents.values() for bag in agent.bags]
    for name, agent in agents.items():
        report(f"{name}, unseen", agent, [bag for other in agents.keys() - {name} for bag in agents[other].bags])
        report(f"{name}, as shipped", agent, every)
        report_checks(agent)
    for domain in ("airline", "retail"):
        unseen = agents["support"].where(lambda bag, own=domain: bag.stratum == own)
        report(f"{domain}, unseen", unseen, [bag for bag in every if bag.stratum != domain])


def report(title: str, scored: Corpus, seen: list[Bag]) -> None:
    model = replace(load_model(), ongoing=fit_ongoing(seen))
    p_error = unlabelled_p(scored.steps, scores_of(model, scored.steps))
    sound, faulty = (p_error[[bag.is_bad is verdict for bag in scored.bags]] >= FLAGGED for verdict in (False, True))
    areas, faults = [], []
    for domain in {bag.stratum for bag in scored.bags}:
        rows = [i for i, bag in enumerate(scored.bags) if bag.stratum == domain and bag.error_class in ACCEPTED_WRITES]
        truth = [scored.bags[row].is_bad for row in rows]
        if len(set(truth)) == 2:
            areas.append(roc_auc_score(truth, p_error[rows]))
            faults.append(sum(truth))
    print(
        f"{title}: flagged {sound.mean():.1%} of {len(sound)} sound steps and {faulty.mean():.1%} of {len(faulty)} "
        f"faults; AUROC {np.average(areas, weights=faults):.3f} on {sum(faults)} wrong accepted writes"
    )


def report_checks(agent: Corpus) -> None:
    counts = Counter((check, bag.is_bad) for bag in agent.bags for check in bag.steps[0].checks)
    for check in sorted({check for check, is_bad in counts if is_bad is not None}):
        print(f"  {check}: {counts[check, True]} faults, {counts[check, False]} sound steps")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(load_agents(Path(sys.argv[1])))
