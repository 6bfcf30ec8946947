"""Whether whole conversations lose their identifiers, and keep what a replay needs.

    python benchmarks/privacy_episodes.py DATA

DATA holds traces/episodes.jsonl.gz, with chat rows. The keys of their JSON results and arguments serve as labels.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

from default_models import name_model

from flywheel.access.keys import Key
from flywheel.core.files import json_records
from flywheel.core.json_text import parse
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings
from flywheel.spans.chat_rows import steps_of_row

IDENTIFIERS = re.compile(r"(first|last|full)_name|email|dob|date_of_birth|address1|street|phone_number|user_id")
BUSINESS_VALUES = re.compile(
    r"(order|reservation|item|product)_id|flight_number|origin|destination|date|cabin|price|amount|status"
)


def keyed_values(text):
    waiting = [("", parse(text))]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]
        elif key:
            yield key, value


def payloads(steps):
    return [text for step in steps for call in step.calls for text in (call.arguments, result_text(call))]


def result_text(call):
    return call.result.content if call.result else ""


def context_of(step):
    return "\n".join(message.text for message in step.messages if message.role != "system")


def mark(raw, scrubbed, marks):
    everything = "\n".join([context_of(scrubbed[-1]), scrubbed[-1].text or "", *payloads(scrubbed)])
    returned = [pair for step in raw for call in step.calls for pair in keyed_values(result_text(call))]
    for value in {value for key, value in returned if IDENTIFIERS.fullmatch(key) and len(str(value)) > 2 and value}:
        marks["identifiers gone"].append(not re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", everything))
    for before, after in zip(payloads(raw), payloads(scrubbed), strict=True):
        for (key, old), (_, new) in zip(keyed_values(before), keyed_values(after), strict=True):
            if BUSINESS_VALUES.fullmatch(key):
                marks["business values kept"].append(json.dumps(old) == json.dumps(new))
    for before, after in zip(raw, scrubbed, strict=True):
        for old_call, new_call in zip(before.calls, after.calls, strict=True):
            pairs = zip(keyed_values(old_call.arguments), keyed_values(new_call.arguments), strict=True)
            marks["arguments still in their context"] += [
                new in context_of(after)
                for (_, old), (_, new) in pairs
                if isinstance(old, str) and old in context_of(before)
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    rows = json_records(parser.parse_args().data / "traces/episodes.jsonl.gz")
    conversations = [steps for place, row in rows if (steps := steps_of_row(row, place))]
    scrubber = Scrubber(Key(b"a key for benchmarks, which protects nothing"), PrivacySettings(), name_model())
    marks = defaultdict(list)
    for raw, result in zip(conversations, scrubber.conversations(conversations, {}), strict=True):
        mark(raw, result.steps, marks)
    print(f"{len(conversations)} conversations")
    for name, found in marks.items():
        print(f"  {name}: {sum(found):,} of {len(found):,} ({sum(found) / len(found):.2%})")


if __name__ == "__main__":
    main()
