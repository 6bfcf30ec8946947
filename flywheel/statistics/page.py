"""The report as one HTML page that loads nothing."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from flywheel.statistics import wording
from flywheel.statistics.report import Report


def report_page(report: Report) -> str:
    source = files("flywheel.statistics").joinpath("page.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(source)
    return template.render(
        verdict=report["error_rate"]["verdict"],
        headline=wording.headline(report),
        facts=wording.facts(report),
        notes=wording.notes(report),
        tables=wording.tables(report),
    )
