"""Fits the head of the multilingual name model, flywheel/models/name_head.json.

    python benchmarks/name_head/fit.py [--without LANGUAGE ...] [--output FILE]

It needs Faker, Babel and Django. The examples are the sentences beside this file, filled with Faker's names, Babel's
places and fillers.txt. Django's translations add ordinary text with no names. No labelled corpus is used.
"""

import argparse
import json
import random
import re
from contextlib import suppress
from pathlib import Path

import babel
import django
import torch
from babel.messages.pofile import read_po
from faker import Faker
from transformers import AutoTokenizer

from flywheel.models.name_head import lower_layers, new_head
from flywheel.models.sources import MULTILINGUAL_BERT, NAME_HEAD_FILE, model_source

HERE = Path(__file__).parent
FILLINGS, FILLINGS_UNSPACED, PLAIN_TEXTS = 12, 36, 90
OTHER_SCRIPTS = {"ru", "uk", "el", "ar", "he", "hi", "th", "ko", "zh", "ja"}
UNSPACED = {"zh", "ja"}
CATALOGUES = {"zh": ("zh_Hans", "zh_Hant")}
NAME_SEPARATORS = {"zh": "·", "ja": "・"}
SLOT = re.compile(r"\{([PFLCOJ])\}|(\w+)\|")


def sections(path):
    found = {}
    for line in path.read_text().splitlines():
        if line.startswith("["):
            lines = found[tuple(line[1:-1].split())] = []
        elif not line.startswith("#"):
            lines.append(line)
    return found


SENTENCES = sections(HERE / "sentences.txt")
FILLERS = {heading: lines[0].split(", ") for heading, lines in sections(HERE / "fillers.txt").items()}


class Filler:
    def __init__(self, language, locales, foreign, dice):
        self.language, self.dice = language, dice
        self.own = [Faker(locale) for locale in locales]
        self.foreign = self.own if language in OTHER_SCRIPTS else foreign
        self.places = []
        for locale in map(babel.Locale.parse, (name.replace("_AA", "").replace("no_", "nb_") for name in locales)):
            self.places += [zone["city"] for zone in locale.time_zones.values() if "city" in zone]
            self.places += locale.territories.values()

    def listed(self, what):
        return FILLERS.get((self.language if self.language in OTHER_SCRIPTS else "Latin", what))

    def __call__(self, slot):
        dice = self.dice
        faker = dice.choice(self.own if dice.random() < 0.55 else self.foreign)
        if slot == "J":
            return dice.choice(self.own).job()
        if slot == "O":
            return dice.choice(self.listed("organisations") or FILLERS["Latin", "organisations"])
        if slot == "C":
            return dice.choice(dice.choice([self.places, self.places, self.listed("places") or self.places]))
        if (people := self.listed("people")) and dice.random() < (0.55 if self.language in UNSPACED else 0.25):
            names = dice.sample(people, 2)
            is_spelled_out = self.language != "ja" or all(re.fullmatch("[ァ-ー]+", name) for name in names)
            return NAME_SEPARATORS.get(self.language, " ").join(names) if slot == "P" and is_spelled_out else names[0]
        return self.invented(slot, faker)

    def invented(self, slot, faker):
        first, last = faker.first_name(), faker.last_name()
        if self.language in ("zh", "ko") or (self.language == "ja" and slot == "P"):
            return first if slot == "F" else last + first
        if slot == "P":
            return " ".join([first, *self.dice.choice([[], [], [], [faker.first_name()], [faker.last_name()]]), last])
        return first if slot == "F" else last


def filled(sentence, filler):
    """A text, and for each character whether it is a name's."""
    text, marks, done = "", [], 0
    for slot in SLOT.finditer(sentence):
        value = slot[2] or filler(slot[1])
        text += sentence[done : slot.start()] + value
        marks += [False] * (slot.start() - done) + [bool(slot[2]) or slot[1] in "PFL"] * len(value)
        done = slot.end()
    return text + sentence[done:], marks + [False] * (len(sentence) - done)


def plain_texts(language):
    texts = set()
    for catalogue in CATALOGUES.get(language, (language,)):
        for path in sorted(Path(django.__file__).parent.glob(f"**/locale/{catalogue}/LC_MESSAGES/django.po")):
            with path.open("rb") as file, suppress(ValueError):
                texts.update(message.string for message in read_po(file) if isinstance(message.string, str))
    return sorted(text for text in texts if 3 < len(text) < 120 and not re.search(r"[%{<\n]|Django", text))


def examples(seed=0):
    """Each is a language, a text and its marks. Some are in lower case or in capitals, as people type."""
    dice = random.Random(seed)
    Faker.seed(seed)
    foreign = [Faker(name) for language, *locales in SENTENCES if language not in OTHER_SCRIPTS for name in locales]
    for (language, *locales), sentences in SENTENCES.items():
        filler = Filler(language, locales, foreign, dice)
        times = FILLINGS_UNSPACED if language in UNSPACED else FILLINGS
        rows = [filled(line, filler) for line in sentences for _ in range(times if "{" in line else 3)]
        rows += [filled(f"{{{slot}}}", filler) for slot in "PPFCOJ" for _ in range(times // 3)]
        plain = plain_texts(language)
        rows += [(text, [False] * len(text)) for text in dice.sample(plain, min(len(plain), PLAIN_TEXTS))]
        # Rare words that open a sentence have a capital and several pieces, as names do.
        words = sorted({word for text in plain for word in re.findall(r"(?<= )\w{5,}\b.*", text) if word[0].islower()})
        openings = [text[0].upper() + text[1:] for text in dice.sample(words, min(len(words), PLAIN_TEXTS // 2))]
        rows += [(text, [False] * len(text)) for text in openings]
        for text, marks in rows:
            recased = dice.choice([str.lower] * 3 + [str] * 16 + [str.upper])(text)
            yield language, recased if len(recased) == len(text) else text, marks


def vectors(texts):
    """For each text, its tokens' offsets and vectors."""
    revision = model_source(MULTILINGUAL_BERT, HERE).revision
    tokenizer = AutoTokenizer.from_pretrained(MULTILINGUAL_BERT, revision=revision).backend_tokenizer
    model, encoded = lower_layers(MULTILINGUAL_BERT, revision), tokenizer.encode_batch(texts)
    results = {}
    for length in {len(encoding) for encoding in encoded}:
        numbers = [number for number, encoding in enumerate(encoded) if len(encoding) == length]
        with torch.no_grad(), torch.autocast("cpu"):
            batch = model(torch.tensor([encoded[number].ids for number in numbers])).last_hidden_state
        results.update(zip(numbers, batch.float(), strict=True))
    return [(encoding.offsets, results[number]) for number, encoding in enumerate(encoded)]


def fit(rows, tokens, epochs=10):
    torch.manual_seed(0)
    inputs = torch.cat([vector for _, vector in tokens])
    pairs = zip(rows, tokens, strict=True)
    targets = torch.tensor([float(any(row[2][start:end])) for row, (offsets, _) in pairs for start, end in offsets])
    head, starts = new_head(), range(0, len(inputs) - 64, 64)
    optimiser = torch.optim.AdamW(head.parameters(), 2e-3, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, epochs * len(starts) // 16)
    for _ in range(epochs):
        for chosen in torch.randperm(len(starts)).split(16):
            at = chosen[:, None] * 64 + torch.arange(64)
            noisy = inputs[at] * (torch.rand(len(at), 1, inputs.shape[1]) > 0.3) / 0.7
            loss = torch.nn.functional.binary_cross_entropy_with_logits(head(noisy.mT)[:, 0], targets[at])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return head


def save(head, path):
    weights = {name: tensor.double().round(decimals=4).tolist() for name, tensor in head.state_dict().items()}
    path.write_text(json.dumps(weights, separators=(",", ":")) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--without", nargs="*", default=[], help="languages to leave out, to measure on them")
    parser.add_argument("--output", type=Path, default=NAME_HEAD_FILE)
    options = parser.parse_args()
    rows = [row for row in examples() if row[0] not in options.without]
    save(fit(rows, vectors([text for _, text, _ in rows])), options.output)


if __name__ == "__main__":
    main()
