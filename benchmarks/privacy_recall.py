"""What scrubbing finds, by type, and what the screen in front of the name model costs in recall.

    python benchmarks/privacy_recall.py DATA

DATA holds pii/presidio_synth.jsonl, pii/nano.jsonl and pii/wnut17.jsonl, with rows {id, text, spans}, and
traces/episodes.jsonl.gz and languages/*.jsonl.gz.
An identifier counts as found if all its letters and digits lie in a replaced span.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path

from default_models import name_model

from flywheel.access.keys import Key
from flywheel.core.files import json_records
from flywheel.privacy.kinds import PERSON
from flywheel.privacy.scrubber import Scrubber
from flywheel.privacy.settings import PrivacySettings
from flywheel.spans.chat_rows import steps_of_row

AGENT_STRINGS = Path(__file__).parent.parent / "tests/privacy/agent_strings.jsonl"
SAMPLES = AGENT_STRINGS.with_name("languages.txt")
TYPES = (
    *("PERSON", "EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE"),
    *("IP_ADDRESS", "PASSWORD", "STREET_ADDRESS"),
)


def rows_of(path):
    return [row for _, row in json_records(path)]


def marks_by_type(scrubber, rows):
    """Whether each labelled identifier was found. For addresses and unlabelled text, whether each character was."""
    marks = defaultdict(list)
    for row, (scrubbed, spans) in zip(rows, scrubber.texts([row["text"] for row in rows]), strict=True):
        text = row["text"]
        covered = {position for span in spans for position in range(span.start, span.end)}
        unlabelled = {position for position, char in enumerate(text) if char.isalnum()}
        for gold in row["spans"]:
            positions = [position for position in range(gold["start"], gold["end"]) if text[position].isalnum()]
            value = text[gold["start"] : gold["end"]]
            unlabelled.difference_update(positions)
            if gold["type"] == "STREET_ADDRESS":
                marks[gold["type"]] += [position in covered for position in positions]
            else:
                marks[gold["type"]].append(covered.issuperset(positions) and scrubbed.count(value) < text.count(value))
        marks["unlabelled"] += [position in covered for position in unlabelled]
    return marks


def share(marks):
    return f"{sum(marks)} of {len(marks)} ({sum(marks) / len(marks):.1%})"


def report_text(name, rows, screened, unscreened):
    marks = marks_by_type(screened, rows)
    print(name)
    for kind in (*TYPES, "unlabelled"):
        if marks[kind]:
            unit = " characters" if kind in ("STREET_ADDRESS", "unlabelled") else ""
            print(f"  {kind + unit:27} {share(marks[kind])}")
    lowered = [row | {"text": row["text"].lower()} for row in rows if len(row["text"].lower()) == len(row["text"])]
    people = [row for row in lowered if any(span["type"] == PERSON for span in row["spans"])]
    print(f"  {'PERSON, in lower case':27} {share(marks_by_type(screened, people)[PERSON])}")
    people = [row for row in rows if any(span["type"] == PERSON for span in row["spans"])]
    print(f"  {'PERSON, with no screen':27} {share(marks_by_type(unscreened, people)[PERSON])}")


def report_agent_strings(scrubber):
    rows = rows_of(AGENT_STRINGS)
    pairs = list(zip(rows, scrubber.texts([row["text"] for row in rows]), strict=True))
    print("agent_strings")
    print(f"  gone {share([value not in text for row, (text, _) in pairs for value in row['must_go']])}")
    print(f"  kept {share([value in text for row, (text, _) in pairs for value in row['must_stay']])}")


def report_language(name, rows, scrubber):
    """`must_go` lists a row's identifiers. One is gone if it no longer occurs, and whole if no letter of it stays."""
    if "messages" in rows[0]:
        results = scrubber.conversations([steps_of_row(row, name) for row in rows], {})
        said = ("\n".join(message.text for message in result.steps[-1].messages) for result in results)
        pairs = ((value, text) for row, text in zip(rows, said, strict=True) for value in row["must_go"])
        print(f"{name}: gone", share([not re.search(rf"\b{re.escape(value)}\b", text) for value, text in pairs]))
        return
    gone, whole, other = [], [], []
    for row, (scrubbed, spans) in zip(rows, scrubber.texts([row["text"] for row in rows]), strict=True):
        text, personal = row["text"], set()
        covered = {position for span in spans for position in range(span.start, span.end)}
        for value in row["must_go"]:
            places = {at for found in re.finditer(re.escape(value), text) for at in range(*found.span())}
            gone.append(value not in scrubbed and not covered.isdisjoint(places))
            whole.append(gone[-1] and all(at in covered or not text[at].isalnum() for at in places))
            personal |= places
        other += [at in covered for at in range(len(text)) if at not in personal]
    print(f"{name}: gone {share(gone)}, whole {share(whole)}, other characters replaced {share(other)}")


def report_languages(data, scrubber):
    for path in sorted(data.glob("languages/*.jsonl.gz")):
        report_language(path.name.partition(".")[0], rows_of(path)[1::2], scrubber)  # the others chose the thresholds
    samples = defaultdict(list)
    for line in SAMPLES.read_text().splitlines()[1:]:
        language, text = line.split(" ", 1)
        samples[language].append({"text": re.sub(r"[\[\]]", "", text), "must_go": re.findall(r"\[(.*?)\]", text)})
    for language, rows in samples.items():
        if any(row["must_go"] for row in rows):
            report_language(f"{language}, model-written", rows, scrubber)


def report_screen(episodes, screened, unscreened):
    conversations = [steps for episode in episodes if (steps := steps_of_row(episode, "episode"))]
    found, everything = (
        {
            entry.digest
            for result in scrubber.conversations(conversations, {})
            for entry in result.discoveries
            if entry.kind == PERSON
        }
        for scrubber in (screened, unscreened)
    )
    print(f"{len(conversations)} episodes")
    print(f"  name words that the screen lets through {share([digest in found for digest in everything])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=20, help="measure the screen on every Nth episode")
    parser.add_argument("--only-languages", action="store_true")
    options = parser.parse_args()
    key = Key(b"a key for benchmarks, which protects nothing")
    screened, unscreened = (
        Scrubber(key, PrivacySettings(), name_model(), screens=screens) for screens in (True, False)
    )
    report_languages(options.data, screened)
    if options.only_languages:
        return
    for name in ("presidio_synth", "nano", "wnut17"):
        report_text(name, rows_of(options.data / f"pii/{name}.jsonl"), screened, unscreened)
    report_agent_strings(screened)
    report_screen(rows_of(options.data / "traces/episodes.jsonl.gz")[:: options.every], screened, unscreened)


if __name__ == "__main__":
    main()
