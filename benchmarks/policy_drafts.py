"""How many wrong writes the drafted rules find, and how many right ones they accuse.

    python benchmarks/policy_drafts.py TRUTH

Run it in a workspace that holds the conversations and the drafts of `flywheel policy draft`. TRUTH has a line for each
conversation: {id, domain, steps: [{index, verdict, kind}]}. All drafts are applied, unedited.
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

from flywheel import api
from flywheel.core.files import json_records
from flywheel.detectors.policy_rules import check_conversation
from flywheel.labelling.rule_drafts import read_drafts
from flywheel.store.steps import conversation_batches

GROUPS = {"unwanted_write": "wrong", "wrong_value": "wrong", "rejected_write": "refused", "gold_write": "right"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    truth = {row["id"]: row for _, row in json_records(parser.parse_args().truth)}
    workspace = api.open_workspace()
    drafts = read_drafts(workspace)
    totals, by_rule, seconds = defaultdict(Counter), defaultdict(Counter), 0.0
    for steps in (steps for batch in conversation_batches(workspace.store) for steps in batch):
        row, started = truth[steps[0].source_id], time.process_time()
        results = list(check_conversation(drafts, steps))
        seconds += time.process_time() - started
        total = totals[row["domain"]]
        total.update(result.outcome for _, result in results)
        total.update(conversations=1, evaluations=len(results) - sum(r.outcome == "not_applicable" for _, r in results))
        for known in row["steps"]:
            group = GROUPS.get(known["kind"], f"other {known['verdict']}")
            broken = {r.rule_id for step, r in results if step.index == known["index"] and r.outcome == "broken"}
            total.update({group: 1, f"{group} accused": bool(broken)})
            for rule_id in broken:
                by_rule[row["domain"], rule_id][group] += 1
    for domain, total in sorted(totals.items()):
        print(f"{domain}: {total['conversations']} conversations")
        print(f"  not evaluated: {total['unknown']} of {total['evaluations']}")
        for group in ("wrong", "refused", "right", "other fault", "other good", "other unknown"):
            print(f"  {group}: {total[f'{group} accused']} of {total[group]} accused")
    for (domain, rule_id), counts in sorted(by_rule.items()):
        print(f"{domain} {rule_id}: {dict(counts)}")
    print(f"{len(drafts)} rules; {1000 * seconds / len(truth):.0f} ms of CPU a conversation")


if __name__ == "__main__":
    main()
