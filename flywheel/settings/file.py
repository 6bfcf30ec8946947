"""flywheel.toml: reading it, and writing the commented one that a new workspace starts with."""

import json
import textwrap
import tomllib
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from flywheel.core.errors import FlywheelError
from flywheel.core.section import Section, validated
from flywheel.privacy.settings import PrivacySettings
from flywheel.settings import sections
from flywheel.settings.dask import DaskSettings
from flywheel.settings.intake import IntakeSettings
from flywheel.settings.judge import JudgeSettings
from flywheel.settings.regression import RegressionSettings
from flywheel.statistics.settings import RateSettings


class Settings(Section):
    intake: IntakeSettings = IntakeSettings()
    privacy: PrivacySettings = PrivacySettings()
    labelling: sections.LabellingSettings = sections.LabellingSettings()
    judge: JudgeSettings = JudgeSettings()
    review: sections.ReviewSettings = sections.ReviewSettings()
    rate: RateSettings = RateSettings()
    regression: RegressionSettings = RegressionSettings()
    sandbox: sections.SandboxSettings = sections.SandboxSettings()
    rollout: sections.RolloutSettings = sections.RolloutSettings()
    dashboard: sections.DashboardSettings = sections.DashboardSettings()
    schedules: sections.ScheduleSettings = sections.ScheduleSettings()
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
        description = f"{spec.description}{' Not set by default. An example:' if is_example else ''}"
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
