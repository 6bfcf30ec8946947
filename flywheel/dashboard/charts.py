"""Charts as SVG. Places across are percentages, so a chart fills any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from flywheel.dashboard.formats import number, percent
from flywheel.dashboard.svg import Axis, frame, labels_along, percent_tick, stretched, tag

Values = Sequence[float | None]
Format = Callable[[float], str]

_MOST_DOTS = 45
_BAND_ROOM = 2  # one day's vast interval must not flatten every other day
_TONES = ("accent", "teal", "orange", "pink", "sky", "neutral")


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    values: Values
    lows: Values = ()
    highs: Values = ()
    tone: str = ""  # by default, each series has the next colour
    is_stepped: bool = False  # each value holds for the whole width of its label


@dataclass(frozen=True, slots=True)
class Dot:
    name: str
    x: float
    y: float
    tone: str
    url: str | None


def line(
    title: str,
    labels: Sequence[str],
    series: Sequence[Series],
    *,
    target: float | None = None,
    from_zero: bool = True,
    height: int = 200,
) -> Markup:
    """Rates over evenly spaced labels, each with the band of its interval. None leaves a gap."""
    values = _known(*(each.values for each in series))
    bounds = _known(*(each.lows for each in series), *(each.highs for each in series))
    highest = max(_known(values, [target]), default=0)
    top = min(max([highest, *bounds]), _BAND_ROOM * highest or math.inf)
    axis = Axis.around(0 if from_zero else min(_known(values, bounds, [target]), default=0), top)
    places = _places(labels)
    parts = [_grid(axis, percent_tick), labels_along(places, labels)]
    parts += [tag("g", *_trace(each, places, axis), class_=f"tone-{tone}") for each, tone in _toned(series)]
    legend = [(each.name, f"tone-{tone}") for each, tone in _toned(series)]
    cut = ", cut off at the top" * (max(bounds, default=0) > axis.ticks[-1] * 1.001)
    legend += [(f"95% interval{cut}", f"tone-{tone} band") for each, tone in _toned(series) if each.highs][:1]
    if target is not None:
        y = f"{axis.down(target):.2f}%"
        parts.append(tag("line", x1=0, x2="100%", y1=y, y2=y, class_="target"))
        legend.append((f"Target {percent_tick(target)}", "tone-ink dashed"))
    return frame(title, [*parts, *_tooltips(labels, series, percent)], height, legend)


def bars(title: str, labels: Sequence[str], series: Sequence[Series], *, height: int = 160) -> Markup:
    """A column of counts for each label, with the series stacked."""
    totals = [sum(each.values[n] or 0 for each in series) for n in range(len(labels))]
    axis = Axis.around(0, max([*totals, 0]))
    places, thickness = _places(labels), min(70 / max(len(labels), 1), 6)
    parts = [_grid(axis, number), labels_along(places, labels)]
    for n, place in enumerate(places):
        total = 0.0
        for each, tone in _toned(series):
            below, total = axis.down(total), total + (each.values[n] or 0)
            box = {"x": place - thickness / 2, "y": axis.down(total), "width": thickness}
            box["height"] = below - box["y"]
            parts.append(tag("rect", **{key: f"{size:.2f}%" for key, size in box.items()}, class_=f"bar tone-{tone}"))
    legend = [(each.name, f"tone-{tone} solid") for each, tone in _toned(series)]
    return frame(title, [*parts, *_tooltips(labels, series, number)], height, legend if len(legend) > 1 else [])


def scatter(title: str, dots: Sequence[Dot], *, x_title: str, x_shown: Format) -> Markup:
    """Named dots, with a rate as their height."""
    rates = [dot.y for dot in dots]
    up = Axis.around(min(rates, default=0), max(rates, default=0))
    across = Axis.around(0, 1.1 * max((dot.x for dot in dots), default=0))
    parts = [
        _grid(up, percent_tick),
        labels_along([100 - across.down(x) for x in across.ticks], list(map(x_shown, across.ticks))),
    ]
    for dot in dots:
        place = 100 - across.down(dot.x)
        x, y = f"{place:.2f}%", f"{up.down(dot.y):.2f}%"
        side = {"dx": -11, "text_anchor": "end"} if place > 60 else {"dx": 11}
        circle = tag("circle", cx=x, cy=y, r=6, class_="dot")
        name = tag("text", dot.name[:32], x=x, y=y, dy=4, **side, class_="name")
        tip = f"{dot.name}\n{percent(dot.y)} at {x_shown(dot.x)}"
        parts.append(tag("a", circle, name, href=dot.url, data_tip=tip, class_=f"tone-{dot.tone}"))
    return frame(title, parts, 200, [(x_title, "axis-title")])


def _known(*lists: Values) -> list[float]:
    return [value for values in lists for value in values if value is not None]


def _toned(series: Sequence[Series]) -> list[tuple[Series, str]]:
    return [(each, each.tone or _TONES[n % len(_TONES)]) for n, each in enumerate(series)]


def _places(labels: Sequence[str]) -> list[float]:
    return [100 * (n + 0.5) / len(labels) for n in range(len(labels))]


def _grid(axis: Axis, shown: Format) -> Markup:
    parts, labels = [], list(map(shown, axis.ticks))
    if len(set(labels)) < len(labels):  # the steps are finer than the format
        labels = [f"{tick:g}" for tick in axis.ticks]
    for tick, label in zip(axis.ticks, labels, strict=True):
        y = f"{axis.down(tick):.2f}%"
        parts += [tag("line", x1=0, x2="100%", y1=y, y2=y), tag("text", label, x=-8, y=y, dy=4, text_anchor="end")]
    return tag("g", *parts, class_="grid-lines")


def _trace(series: Series, places: list[float], axis: Axis) -> Iterator[Markup]:
    def runs(*columns: Values) -> Iterator[list[int]]:
        found = groupby(range(len(columns[0])), lambda n: all(column[n] is not None for column in columns))
        return (list(run) for is_known, run in found if is_known)

    def points(run: list[int], values: Values) -> list[str]:
        # A lone interval needs a width too.
        reach = 50 / len(places) if series.is_stepped else min(25 / len(places), 1.5) * (len(run) == 1)
        return [
            f"{places[n] + side:.2f},{axis.down(values[n] or 0):.2f}" for n in run for side in sorted({-reach, reach})
        ]

    bands = [
        tag("polygon", points=" ".join(points(run, series.highs) + points(run, series.lows)[::-1]))
        for run in runs(series.lows, series.highs)
    ]
    lines = [tag("polyline", points=" ".join(points(run, series.values))) for run in runs(series.values)]
    yield stretched(*bands, *lines)
    for run in runs(series.values):
        if not series.is_stepped and (len(run) == 1 or len(places) <= _MOST_DOTS):
            for n in run:
                y = f"{axis.down(series.values[n] or 0):.2f}%"
                yield tag("circle", cx=f"{places[n]:.2f}%", cy=y, r=3.5, class_="dot")


def _tooltips(labels: Sequence[str], series: Sequence[Series], shown: Format) -> Iterator[Markup]:
    for n, label in enumerate(labels):
        tip, width = "\n".join([label, *(_reading(each, n, shown) for each in series)]), 100 / len(labels)
        yield tag("rect", x=f"{n * width:.2f}%", width=f"{width:.2f}%", height="100%", data_tip=tip)


def _reading(series: Series, n: int, shown: Format) -> str:
    value, low, high = (column[n] if column else None for column in (series.values, series.lows, series.highs))
    bounds = "" if low is None or high is None else f" ({shown(low)} to {shown(high)})"
    return f"{series.name}: {'unknown' if value is None else shown(value)}{bounds}"
