from pathlib import Path
from typing import Any


class HumanEval:
    title = "HumanEval problems"

    def recognises(self, path: Path, first: Any) -> bool:
        return False
