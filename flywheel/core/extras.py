"""The optional dependencies, and what to say when they are not installed."""

from importlib.util import find_spec
from typing import Literal

from flywheel.core.errors import FlywheelError

Extra = Literal["gate", "server"]

_GATE = ("duckdb", "httpx", "jsonschema", "numpy", "orjson", "pydantic", "tokenizers", "tqdm", "yaml")
_MODULES = {"gate": _GATE, "server": (*_GATE, "prefect", "presidio_analyzer", "pyarrow", "transformers")}


def require_extra(extra: Extra) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise FlywheelError(f'this needs the {extra} extra. In a checkout of Flywheel, run: pip install ".[{extra}]"')
