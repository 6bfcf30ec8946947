"""Scrubbing beside stock Presidio, and how its time and memory grow.

    python benchmarks/scrub_speed.py DATA --spacy-model en_core_web_lg

DATA holds traces/episodes.jsonl.gz. Stock Presidio is its default analyzer with spaCy's large model (an installed
name, or a folder that holds config.cfg), run once on each message. It keeps nothing between messages, so it gets
every Nth episode and its time is scaled by characters. Flywheel gets all of them, with nothing cached. Each
measurement has a process of its own, and loading the models is left out of both sides.
"""

import argparse
import json
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from default_models import name_model

from flywheel.access.keys import Key
from flywheel.core.files import json_records
from flywheel.core.telemetry import turn_off_telemetry
from flywheel.privacy.settings import PrivacySettings
from flywheel.spans.chat_rows import steps_of_row

EPISODES_PER_BATCH = 100
SIZES = (10_000, 100_000, 1_000_000)


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def new_scrubber(threads=1):
    from flywheel.privacy.scrubber import Scrubber

    return Scrubber(
        Key(b"a key for benchmarks, which protects nothing"), PrivacySettings(threads=threads), name_model()
    )


def text_of(message):
    calls = [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return "\n".join([message.get("content") or "", *calls])


def characters(episodes):
    return sum(len(text_of(message)) for episode in episodes for message in episode["messages"])


def time_presidio(episodes, model):
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NlpEngineProvider

    configuration = NlpEngineProvider().nlp_configuration | {"models": [{"lang_code": "en", "model_name": model}]}
    analyzer = AnalyzerEngine(nlp_engine=NlpEngineProvider(nlp_configuration=configuration).create_engine())
    analyzer.analyze("Ada Byron, ada@example.com", "en")
    start = time.process_time()
    for episode in episodes:
        for message in episode["messages"]:
            analyzer.analyze(text_of(message), "en")
    return time.process_time() - start


def time_flywheel(episodes, threads):
    conversations = [steps for episode in episodes if (steps := steps_of_row(episode, "episode"))]
    scrubber = new_scrubber(threads)
    cpu, wall = time.process_time(), time.perf_counter()
    for start in range(0, len(conversations), EPISODES_PER_BATCH):
        scrubber.conversations(conversations[start : start + EPISODES_PER_BATCH], {})
    return time.process_time() - cpu, time.perf_counter() - wall


def invented_records(dice):
    """Customers without end, no two alike, so that nothing is answered from a cache."""

    def name():
        return "".join(dice.choice("bcdfghklmnprstvz") + dice.choice("aeiou") for _ in range(3)).title()

    while True:
        first, last = name(), name()
        yield {
            "first_name": first,
            "last_name": last,
            "email": f"{first}.{last}@mail.test".lower(),
            "phone": f"415-{dice.randrange(200, 999)}-{dice.randrange(1000, 9999)}",
            "order_id": f"A-{dice.randrange(10**6)}",
        }


def message_of(kind, size, dice):
    prose = (
        "Order {order_id} has not come yet, although the confirmation said that it would be here last week. "
        "Please ask {first_name} {last_name}. You can write to {email}, or call {phone} in the afternoon. "
        "If {order_id} cannot be found by the end of the month, I would like my money back."
    )
    pieces, length, records = [], 0, invented_records(dice)
    while length < size:
        pieces.append(json.dumps(next(records)) if kind == "JSON" else prose.format(**next(records)))
        length += len(pieces[-1])
    return f"[{', '.join(pieces)}]" if kind == "JSON" else " ".join(pieces)


def time_sizes(kind):
    scrubber, dice, costs = new_scrubber(), random.Random(0), []
    scrubber.texts([message_of(kind, 1000, dice)])
    for size in SIZES:
        messages = [message_of(kind, size, dice) for _ in range(max(1, SIZES[1] // size))]
        start = time.process_time()
        for message in messages:
            scrubber.texts([message])
        costs.append((time.process_time() - start) / sum(map(len, messages)))
    return costs


def memory_over_time(batches):
    scrubber, dice, sizes = new_scrubber(), random.Random(0), []
    for _ in range(batches):
        scrubber.texts([message_of("JSON", 1000, dice) for _ in range(100)] + [message_of("prose", 2000, dice)])
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    return sizes


def verdict(is_met):
    return "met" if is_met else "MISSED"


def compare(episodes, options):
    sample = episodes[:: options.every]
    stock = alone(time_presidio, sample, options.spacy_model) * characters(episodes) / characters(sample)
    cpu, wall = alone(time_flywheel, episodes, 0)
    print(f"{len(episodes)} episodes, {characters(episodes) / 1e6:.1f} MB with each message once")
    print(f"  stock Presidio  {stock:.1f} CPU-seconds, from {len(sample)} episodes")
    print(f"  Flywheel        {cpu:.1f} CPU-seconds, {wall:.1f} s on the clock")
    print(f"  {stock / cpu:.1f} times faster per CPU-second (target 5: {verdict(stock / cpu >= 5)})")


def growth():
    for kind in ("JSON", "prose"):
        costs = alone(time_sizes, kind)
        shown = ", ".join(f"{size // 1000} KB {cost * 1e6:.1f}" for size, cost in zip(SIZES, costs, strict=True))
        ratio = costs[-1] / costs[0]
        print(f"{kind}, microseconds a character: {shown}; ratio {ratio:.2f} (target 2: {verdict(ratio <= 2)})")


def memory():
    sizes = alone(memory_over_time, 45)
    middle, last = max(sizes[15:30]), max(sizes[30:])
    is_flat = last <= 1.05 * middle
    print(f"Resident MB by thirds of a run: {max(sizes[:15]):.0f}, {middle:.0f}, {last:.0f} (flat: {verdict(is_flat)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--spacy-model", default="en_core_web_lg")
    parser.add_argument("--every", type=int, default=8, help="give stock Presidio every Nth episode")
    parser.add_argument("--only", choices=("presidio", "growth", "memory"))
    options = parser.parse_args()
    turn_off_telemetry()
    if options.only in (None, "presidio"):
        compare([row for _, row in json_records(options.data / "traces/episodes.jsonl.gz")], options)
    if options.only in (None, "growth"):
        growth()
    if options.only in (None, "memory"):
        memory()


if __name__ == "__main__":
    main()
