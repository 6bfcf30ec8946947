"""Templates and the stylesheet."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from flywheel.core.escaping import spelled_out
from flywheel.dashboard import charts, formats, gauges, matches, transcript
from flywheel.dashboard.filters import CHOSEN, FILTER_NAMES
from flywheel.dashboard.navigation import SIDEBAR
from flywheel.dashboard.view import View, Visit
from flywheel.review.report import is_anecdote

STATIC = Path(__file__).with_name("static")


def render(template: str, **context: Any) -> Markup:
    page = _environment().get_template(template).render(context)
    return Markup(spelled_out(page))


def content_of(view: View, visit: Visit) -> Markup:
    return render(view.template, visit=visit, url=visit.url, **view.context)


def stylesheet() -> str:
    """Every stylesheet in static/ as one. base.css is first by its name."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.css")))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(STATIC.with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(formats.FILTERS)
    environment.tests["anecdote"] = is_anecdote
    environment.globals.update(charts=charts, gauges=gauges, transcript=transcript, sidebar=SIDEBAR, zip=zip)
    environment.globals.update(filter_names=FILTER_NAMES, chosen_filters=CHOSEN, matches=matches)
    for name in ("icons", "ui", "chat", "faults", "by_tool"):
        environment.globals[name] = environment.get_template(f"macros/{name}.html").module
    return environment
