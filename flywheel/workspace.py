"""The workspace: one folder with the settings, the store, the spool, sets and runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from flywheel.access.keys import Key, load_key
from flywheel.access.protection import protect
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked_in_turn
from flywheel.models.sources import ModelSource, model_source
from flywheel.settings.file import Settings, commented_defaults, read_settings
from flywheel.store.database import Store
from flywheel.store.spool import Spool

# These write about steps that they read earlier, and may take long. An erasure makes them start over.
YIELDING_STAGES = ("label", "draw", "review", "sets")


def workspace_home(home: Path | None = None) -> Path:
    return Path(home or os.environ.get("FLYWHEEL_HOME") or ".flywheel").expanduser().resolve()


class Workspace:
    def __init__(self, home: Path | None = None) -> None:
        self.home = workspace_home(home)
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        protect(self.home)
        self.settings_path = self.home / "flywheel.toml"
        if not self.settings_path.exists():
            write_atomically(self.settings_path, commented_defaults().encode(), replace=False)
        self.settings: Settings = read_settings(self.settings_path)
        self.store = Store(self.home / "store.duckdb")

    @cached_property
    def key(self) -> Key:
        return load_key(self.home)

    @property
    def name_model(self) -> ModelSource:
        return model_source(self.settings.privacy.name_model, self.home)

    @property
    def embedding_model(self) -> ModelSource:
        return model_source(self.settings.labelling.embedding_model, self.home)

    def open_spool(self) -> Spool:
        return Spool(self.home, self.settings.intake.late_seconds)

    def lock_path(self, name: str) -> Path:
        return self.home / "locks" / name

    @contextmanager
    def exclusively(self, stage: str) -> Iterator[None]:
        """Wait until no other process is in this stage, so that a command and a flow never do one job twice."""
        with (
            locked_in_turn(self.lock_path(stage)),
            self.store.until_erasure() if stage in YIELDING_STAGES else nullcontext(),
        ):
            yield
