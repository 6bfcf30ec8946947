"""Scrubbing and storing: the only way into the store for traces, and for what people write about them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from flywheel.access.keys import Key
from flywheel.intake.erased_users import without_erased
from flywheel.intake.rescrubbing import add_discoveries
from flywheel.models.conversion import converted_model
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.vault import Entry
from flywheel.records import Label, Step
from flywheel.store.contents import delete_unused_contents
from flywheel.store.database import Connection
from flywheel.store.rescrubbing import conversations_by_step, has_text_only_in
from flywheel.store.steps import StepBatch, read_conversations
from flywheel.store.vaults import add_vault_entries, read_vaults
from flywheel.workers import map_for
from flywheel.workspace import Workspace

if TYPE_CHECKING:
    from flywheel.privacy.scrubber import Scrubbed, Scrubber, Vaults

# Held from reading the vaults until adding to them, so that two processes never give one value two stand-ins.
LOCK = "scrub"
_WORKER_TURN = threading.Lock()  # a Dask worker may have several threads, and a Scrubber is for one


def load_scrubber(workspace: Workspace) -> "Scrubber":
    """One for each process, so that the model is loaded once and a sentence is read once."""
    settings = _settings_of(workspace).model_dump_json()
    return _scrubber(workspace.key, settings, converted_model("name", workspace.name_model))


def _settings_of(workspace: Workspace) -> PrivacySettings:
    """With whole paths, since a scrubber knows no workspace."""
    settings, home = workspace.settings.privacy, workspace.home.resolve()

    def resolved(entry: str) -> str:
        path = home / Path(entry).expanduser()
        return str(path) if path.exists() else entry

    recognizers = list(map(resolved, settings.presidio_recognizers))
    model = resolved(settings.multilingual_model)
    return settings.model_copy(update={"multilingual_model": model, "presidio_recognizers": recognizers})


@lru_cache(maxsize=2)
def _scrubber(key: Key, settings_json: str, name_model: Path) -> "Scrubber":
    from flywheel.privacy.scrubber import Scrubber

    return Scrubber(key, PrivacySettings.model_validate_json(settings_json), name_model)


def scrub_and_store(workspace: Workspace, conversations: Iterable[Sequence[Step]]) -> int:
    """Scrub raw conversations and store them, all or none. Returns how many of their steps were new or changed.

    Raises UnavailableError if the name model is missing or fails, or the Dask cluster is down.
    """
    joined: dict[str, list[Step]] = defaultdict(list)
    for steps in conversations:
        for step in steps:
            joined[step.conversation_id].append(step)
    if not joined:
        return 0
    key = workspace.key
    model = converted_model("name", workspace.name_model)
    with workspace.exclusively(LOCK):
        allowed = without_erased(workspace, joined)
        with workspace.store.reading() as connection:
            vaults = read_vaults(connection, [key.pseudonym("conversation", raw) for raw in joined])
        scrub = partial(_scrub, key, _settings_of(workspace), vaults)
        return store_scrubbed(workspace, map_for(workspace)(scrub, model, allowed))


def _scrub(
    key: Key, settings: PrivacySettings, vaults: "Vaults", model: Path, raw: Sequence[Sequence[Step]]
) -> list["Scrubbed"]:
    with _WORKER_TURN:
        return _scrubber(key, settings.model_dump_json(), model).conversations(raw, vaults)


def store_scrubbed(workspace: Workspace, results: Sequence["Scrubbed"]) -> int:
    """Store what a Scrubber returned, in one transaction. The caller has held LOCK since it read the vaults."""
    batch = StepBatch(step for result in results for step in result.steps)
    resent = {step.id for result in results for step in result.steps}
    with workspace.store.writing() as connection:
        # Reading a long conversation again is spared where nothing stored of it can hold what was discovered.
        spared = {
            item.conversation_id: item.discoveries
            for item in results
            if item.unaffected and has_text_only_in(connection, item.conversation_id, item.unaffected)
        }
        if spared:
            add_vault_entries(connection, spared)
        late = {item.conversation_id: item.discoveries for item in results if item.conversation_id not in spared}
        rewritten = add_discoveries(workspace, connection, late)
        count = batch.store(connection)
        if rewritten:
            _store_rewritten(connection, [step for step in rewritten if step.id not in resent])
    return count


def _store_rewritten(connection: Connection, steps: list[Step]) -> None:
    StepBatch(steps).store(connection)
    delete_unused_contents(connection)


def scrub_labels(workspace: Workspace, labels: Sequence[Label]) -> list[Label]:
    """Scrub notes and corrections. Stand-ins stay, and an identifier first seen here also leaves the stored steps."""
    numbers = [number for number, label in enumerate(labels) if label.note or label.correction]
    results = list(labels)
    if not numbers:
        return results
    scrubber = load_scrubber(workspace)
    with workspace.exclusively(LOCK):
        with workspace.store.reading() as connection:
            conversation_of = conversations_by_step(connection, [labels[number].step_id for number in numbers])
            stored = read_conversations(connection, set(conversation_of.values()))
            vaults = read_vaults(connection, stored)
        groups = defaultdict(list)
        for number in numbers:
            groups[conversation_of.get(labels[number].step_id, "")].append(number)
        discoveries: dict[str, list[Entry]] = {}
        for name, group in groups.items():
            scrubbed, found = scrubber.labels(
                [labels[number] for number in group], name, stored.get(name, []), vaults.get(name, [])
            )
            for number, label in zip(group, scrubbed, strict=True):
                results[number] = label
            if found and name:
                discoveries[name] = found
        if discoveries:
            with workspace.store.writing() as connection:
                if rewritten := add_discoveries(workspace, connection, discoveries):
                    _store_rewritten(connection, rewritten)
    return results
