"""How far each of other tools' servers has been read."""

import json

from flywheel.core.files import write_atomically
from flywheel.workspace import Workspace


class Bookmark:
    def __init__(self, workspace: Workspace, *source: str | None) -> None:
        # A URL may hold a password.
        name = workspace.key.pseudonym("bookmark", json.dumps(source))
        self._path = workspace.home / f"{name}.bookmark"

    def read(self) -> str | None:
        return self._path.read_text() if self._path.exists() else None

    def write(self, place: str) -> None:
        write_atomically(self._path, place.encode())
