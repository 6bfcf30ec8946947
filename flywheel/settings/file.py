"""flywheel.toml: reading it, and writing the commented one that a new workspace starts with."""

import json
import textwrap
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import to_jsonable_python

from flywheel.core.errors import FlywheelError
from flywheel.core.section import Section, validated
from flywheel.privacy.settings import PrivacySettings
from flywheel.settings.dashboard import DashboardSettings
from flywheel.settings.dask import DaskSettings
from flywheel.settings.intake import IntakeSettings
from flywheel.settings.labelling import LabellingSettings
from flywheel.settings.regression import RegressionSettings
from flywheel.settings.review import ReviewSettings
from flywheel.settings.rollout import RolloutSettings
from flywheel.settings.sandbox import SandboxSettings
from flywheel.statistics.settings import RateSettings


class ScheduleSettings(Section):
    """When `flywheel serve` runs each flow: five cron fields in UTC, or "" for only on request."""

    ingest: str = "*/2 * * * *"
    """Scrub and store the conversations that have gone idle in the spool."""
    label: str = "5,35 * * * *"
    """Pre-label and cluster new steps."""
    review: str = "*/15 * * * *"
    """Take answers from Argilla, and send it new draws."""
    promote: str = ""
    """Cut a set version from the labels. The regression flow does this too."""
    regression: str = "0 3 * * *"
    """Promote, replay the set against every candidate, and gate."""
    erase: str = "20 * * * *"
    """Apply privacy.retention_days, and finish erasures that wait for Argilla."""
    deployment: str = Field(default="default", pattern=r"^[\w-]+$")
    """The name of the flows' deployments. Give each workspace its own when they share a Prefect server."""
    prefect_port: int = Field(default=4200, ge=0, le=65535)
    """The local Prefect server's port on loopback, 0 for any free one. PREFECT_API_URL names a server of your own."""


class Settings(Section):
    intake: IntakeSettings = IntakeSettings()
    privacy: PrivacySettings = PrivacySettings()
    labelling: LabellingSettings = LabellingSettings()
    review: ReviewSettings = ReviewSettings()
    rate: RateSettings = RateSettings()
    regression: RegressionSettings = RegressionSettings()
    sandbox: SandboxSettings = SandboxSettings()
    rollout: RolloutSettings = RolloutSettings()
    dashboard: DashboardSettings = DashboardSettings()
    schedules: ScheduleSettings = ScheduleSettings()
    dask: DaskSettings = DaskSettings()


def read_settings(path: Path) -> Settings:
    try:
        return validated(Settings, tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except tomllib.TOMLDecodeError as error:
        raise FlywheelError(f"{path}: not valid TOML: {error}. Mend that line.") from None
    except UnicodeDecodeError:
        raise FlywheelError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def commented_defaults() -> str:
    lines = ["# Flywheel's settings. Each is shown with its default: remove its # to change it."]
    for name, section in Settings():
        lines += _section_lines(name, section)
    return "\n".join(lines) + "\n"


def _section_lines(name: str, section: Section) -> list[str]:
    lines = ["", "", f"[{name}]", *_comment(type(section).__doc__)]
    subsections = []
    for key, value in section:
        spec = type(section).model_fields[key]
        if isinstance(value, Section):
            subsections += _section_lines(f"{name}.{key}", value)
            continue
        is_example = bool(spec.examples) and not value
        shown = spec.examples[0] if spec.examples and is_example else value
        description = f"{spec.description}{' None by default. An example:' if is_example else ''}"
        lines += ["", *_comment(description), f"# {key} = {_toml(to_jsonable_python(shown))}"]
    return lines + subsections


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 116, initial_indent="## ", subsequent_indent="## ")


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
