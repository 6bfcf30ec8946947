"""Whether scrubbing changes what labelling says of a call: that it is valid, and that its arguments have a source.

    python benchmarks/privacy_calls.py DATA

DATA holds traces/calls.jsonl.gz, with chat rows.
"""

import argparse
from pathlib import Path

from default_models import name_model

from flywheel.access.keys import Key
from flywheel.core.files import json_records
from flywheel.core.messages import find_tool
from flywheel.core.schemas import violations
from flywheel.detectors.history import History
from flywheel.detectors.values import values_of
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings
from flywheel.spans.chat_rows import steps_of_row

ROWS_PER_BATCH = 1000


def verdicts(step):
    """For each call, its faults against the schema, and which of its values have no source."""
    history = History(set()).advanced_to(step.messages)
    for call in step.calls:
        tool, arguments = find_tool(step.tools, call.name), call.parsed_arguments()
        faults = tool and arguments and [(fault.error_class, fault.path) for fault in violations(tool, arguments)]
        yield faults, [value.is_sourceless for value in values_of(call, tool, history)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=3, help="take every Nth row")
    options = parser.parse_args()
    rows = [row for _, row in json_records(options.data / "traces/calls.jsonl.gz")][options.every - 1 :: options.every]
    conversations = [steps for row in rows if (steps := steps_of_row(row, "row"))]
    scrubber = Scrubber(Key(b"a key for benchmarks, which protects nothing"), PrivacySettings(), name_model())
    pairs = []
    for start in range(0, len(conversations), ROWS_PER_BATCH):
        batch = conversations[start : start + ROWS_PER_BATCH]
        for steps, result in zip(batch, scrubber.conversations(batch, {}), strict=True):
            for raw, scrubbed in zip(steps, result.steps, strict=True):
                pairs += zip(verdicts(raw), verdicts(scrubbed), strict=True)
    print(f"{len(pairs)} calls")
    print(f"  validity changed in  {sum(before[0] != after[0] for before, after in pairs)}")
    print(f"  grounding changed in {sum(before[1] != after[1] for before, after in pairs)}")


if __name__ == "__main__":
    main()
