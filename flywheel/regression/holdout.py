"""What was exported for fine-tuning, recorded so that no later set tests a model on it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from flywheel.core.files import write_atomically
from flywheel.core.messages import Message
from flywheel.regression.cases import Case, hash_fraction
from flywheel.regression.near_duplicates import NearDuplicates, signature
from flywheel.regression.sets import FORMAT, check_format, read_document, sets_folder, write_document
from flywheel.workspace import Workspace


def is_unseen(conversation_id: str) -> bool:
    """The half that a fix is tested on. It rests on the id alone, so no call and no new case moves a conversation."""
    # Salted, since training_share uses the plain hash, and would otherwise take the whole seen half.
    return hash_fraction(f"unseen {conversation_id}") >= 0.5


def leak_signature(messages: Sequence[Message]) -> bytes:
    """The same question with another order number would still leak, so numbers do not count here."""
    return signature(messages, ignore_numbers=True)


class TrainingLedger:
    """Conversation ids and signatures, with no text. Change it under `workspace.exclusively("sets")`."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = sets_folder(workspace) / "training.json"
        self._signatures: dict[str, list[str]] = {}
        self._files: dict[str, dict[str, str]] = {}  # by exported file: each line's hash, and its conversation id
        if self._path.exists():
            check_format(record := read_document(self._path), self._path)
            self._signatures = record["conversations"]
            self._files = record.get("files", {})

    def untrained(self, cases: Sequence[Case]) -> list[Case]:
        if not self._signatures:
            return list(cases)
        is_trained = self.trained_test()
        return [case for case in cases if not is_trained(case.conversation_id, leak_signature(case.messages))]

    def trained_test(self) -> Callable[[str, bytes], bool]:
        """Of a case's conversation id and its `leak_signature`."""
        trained = NearDuplicates()
        for signatures in self._signatures.values():
            for text in signatures:
                trained.add(bytes.fromhex(text))
        return lambda name, own: bool(self._signatures) and (name in self._signatures or own in trained)

    def remember(self, signatures: dict[str, set[bytes]], files: Mapping[Path, Sequence[tuple[str, bytes]]]) -> None:
        """`files` holds each exported file's lines, as (conversation id, line)."""
        for path, lines in files.items():
            self._files.setdefault(str(path.resolve()), {}).update({_hash(line): owner for owner, line in lines})
        for conversation_id, new in signatures.items():
            known = self._signatures.get(conversation_id, [])
            self._signatures[conversation_id] = sorted({*known, *(item.hex() for item in new)})
        self._save()

    def forget(self, conversation_ids: Collection[str]) -> None:
        """Their lines leave the exported files too."""
        for name, owners in self._files.items():
            theirs = {line for line, owner in owners.items() if owner in conversation_ids}
            if theirs and (path := Path(name)).is_file():
                with path.open("rb") as file:
                    write_atomically(path, b"".join(line for line in file if _hash(line) not in theirs))
            self._files[name] = {line: owner for line, owner in owners.items() if line not in theirs}
        if [self._signatures.pop(id) for id in conversation_ids if id in self._signatures]:
            self._save()

    def _save(self) -> None:
        write_document(self._path, {"format": FORMAT, "conversations": self._signatures, "files": self._files})


def _hash(line: bytes) -> str:
    return sha256(line.strip()).hexdigest()[:20]
