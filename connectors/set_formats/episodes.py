from pathlib import Path
from typing import Any


class Episodes:
    title = "episodes in YAML"

    def recognises(self, path: Path, first: Any) -> bool:
        return False
