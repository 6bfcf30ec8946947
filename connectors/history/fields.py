"""Ids, times and metadata, as JSON, CSV, Parquet and Python's `str` write them."""

import hashlib
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from flywheel.core.attributes import CONSENT
from flywheel.core.errors import FlywheelError
from flywheel.core.identity import as_consent
from flywheel.core.json_text import parse, parse_loosely
from flywheel.core.json_values import Json, as_dict, as_name, to_json
from flywheel.spans.records import Attributes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = TypeAdapter(datetime)
_AGENT_FIELDS = ("lc_agent_name", "langgraph_checkpoint_ns", "lc_tool_call_id")
_MOST_MILLISECONDS = 10**14


def listed(value: Json, key: str, is_record: Callable[[Json], bool]) -> list[Json] | None:
    """The records of a page."""
    items = value.get(key)
    if isinstance(items, list) and any(isinstance(item, dict) and is_record(item) for item in items):
        return list(map(as_dict, items))
    return [] if items == [] and not value.keys().isdisjoint(("meta", "next_cursor", "cursors")) else None


def filled(record: Json) -> Json:
    """Without a table's empty cells."""
    return {key: value for key, value in record.items() if value not in (None, "") and value == value}


def object_in(value: Any) -> Json:
    return as_dict(parse_loosely(value))


def unpacked(value: Any) -> Any:
    """The list or object that text holds, perhaps encoded twice. Other text stays text."""
    if isinstance(value, str) and value.startswith('"') and isinstance(text := parse(value), str):
        value = text
    return parsed if isinstance(parsed := parse_loosely(value), list | dict) else value


def name_of(value: Any) -> str:
    """A table with empty cells turns whole numbers into floats."""
    return as_name(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def hex_id(value: Any, digits: int) -> str:
    """An OpenTelemetry id stays as it is. Any other is hashed, since an application may have made it from a name."""
    text = name_of(value)
    if re.fullmatch(f"[0-9a-f]{{{digits}}}", bare := text.replace("-", "").lower()):
        return bare
    return text and hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:digits]


def required_id(record: Json, name: str, digits: int) -> str:
    if not (found := hex_id(record.get(name), digits)):
        raise FlywheelError(f"{name} is missing. Export that field too.")
    return found


def times_of(record: Json, attributes: Attributes, start: str = "start_time") -> tuple[int, int]:
    try:
        began = _nanoseconds(record.get(start))
        return began, _nanoseconds(record["end_time"]) if "end_time" in record else began
    except (ValueError, OverflowError):
        if CONSENT in attributes and not as_consent(attributes[CONSENT]):
            return 0, 0  # a refusal must not be lost with its record
        raise FlywheelError(
            f"{start} or end_time is not a time such as 2026-01-31T09:30:00Z. Give the file as it was exported."
        ) from None


def _nanoseconds(value: Any) -> int:
    if isinstance(value, int) and value > _MOST_MILLISECONDS:
        return value // 1000 * 1000 if value > 1000 * _MOST_MILLISECONDS else value * 1000
    time = _TIME.validate_python(value.strip().removesuffix(" UTC") if isinstance(value, str) else value)
    if (since := (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) < timedelta(0):
        raise ValueError
    return since // timedelta(microseconds=1) * 1000


def said_in(metadata: Json) -> Attributes:
    """Flywheel's own attributes, such as consent, and what names the agent. The rest of the metadata is not kept."""
    attributes = {key: value for key, value in metadata.items() if key.startswith("flywheel.")}
    if "flywheel_consent" in metadata:
        attributes[CONSENT] = metadata["flywheel_consent"]
    if agent := {key: metadata[key] for key in _AGENT_FIELDS if metadata.get(key)}:
        attributes["metadata"] = to_json(agent)
    return attributes
