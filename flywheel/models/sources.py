"""Which model a setting names: a revision on the Hugging Face hub, or a folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
NAME_HEAD_FILE = Path(__file__).with_name("name_head.json")  # fitted on that model by benchmarks/name_head/fit.py

# The default models. A new revision would change what is scrubbed and how steps are scored.
_PINNED_REVISIONS = {
    "dslim/distilbert-NER": "dfa2838a127384aabb82ed7719e16dab84c42a2a",
    MULTILINGUAL_BERT: "3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
}


@dataclass(frozen=True, slots=True)
class ModelSource:
    name: str  # a hub id, or a folder's absolute path
    revision: str  # for a folder, a fingerprint of its files

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def key(self) -> str:
        """Names what is cached of this model and of its results."""
        return f"{Path(self.name).name}-{_short_hash([self.name, self.revision])}"


def model_source(setting: str, home: Path) -> ModelSource:
    """`setting` is a folder, absolute or within `home`, or else a hub id with an optional `@revision`."""
    folder = (home / Path(setting).expanduser()).resolve()
    if folder.is_dir():
        files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        stats = {str(file): (folder / file).stat() for file in files if not file.parts[0].startswith(".")}
        fingerprint = _short_hash([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()])
        return ModelSource(str(folder), fingerprint)
    name, _, revision = setting.partition("@")
    return ModelSource(name, revision or _PINNED_REVISIONS.get(name, "main"))


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
