"""Charts as SVG. Places across are percentages, so a chart fills any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from flywheel.dashboard.formats import percent
from flywheel.dashboard.svg import Axis, frame, percent_tick, stretched, tag

Values = Sequence[float | None]
Format = Callable[[float], str]

_MOST_DOTS = 45
_MOST_LABELS = 7
_BAND_ROOM = 2.5  # one day's vast interval must not flatten every other day
_TONES = ("accent", "teal", "orange", "pink", "sky", "neutral")


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    values: Values
    lows: Values = ()
    highs: Values = ()
    tone: str = ""  # by default, each series has the next colour
    is_dashed: bool = False


@dataclass(frozen=True, slots=True)
class Dot:
    name: str
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    tone: str = "accent"
    url: str | None = None


def line(
    title: str,
    labels: Sequence[str],
    series: Sequence[Series],
    *,
    target: float | None = None,
    target_name: str = "Target",
    shown: Format = percent,
    from_zero: bool = True,
    height: int = 200,
) -> Markup:
    """Lines over evenly spaced labels, each with the band of its interval. None leaves a gap."""
    values = _known(*(each.values for each in series), [target])
    bounds = _known(*(each.lows for each in series), *(each.highs for each in series))
    top = min(max(values + bounds, default=0), _BAND_ROOM * max(values, default=0) or math.inf)
    axis = Axis.around(0 if from_zero else min(values + bounds, default=0), top)
    places = [100 * (n + 0.5) / len(labels) for n in range(len(labels))]
    parts = [_grid(axis, shown), _labels(places, labels)]
    for each, tone in _toned(series):
        parts.append(tag("g", *_trace(each, places, axis), class_=f"tone-{tone}{' dashed' * each.is_dashed}"))
    if target is not None:
        y = f"{axis.down(target):.2f}%"
        parts.append(tag("line", x1=0, x2="100%", y1=y, y2=y, class_="target"))
    for n, (place, label) in enumerate(zip(places, labels, strict=True)):
        tip = "\n".join([label, *(_reading(each, n, shown) for each in series)])
        width = 100 / len(labels)
        parts.append(tag("rect", x=f"{place - width / 2:.2f}%", width=f"{width:.2f}%", height="100%", data_tip=tip))
    legend = [(each.name, f"tone-{tone}{' dashed' * each.is_dashed}") for each, tone in _toned(series)]
    legend += [("95% interval", f"tone-{_toned(series)[0][1]} band")] if bounds else []
    legend += [] if target is None else [(f"{target_name} {_ticks(shown)(target)}", "tone-ink dashed")]
    return frame(title, parts, height, legend)


def bars(
    title: str, labels: Sequence[str], series: Sequence[Series], *, shown: Format = "{:,.0f}".format, height: int = 160
) -> Markup:
    """A column for each label, with the series stacked."""
    axis = Axis.around(0, max((sum(each.values[n] or 0 for each in series) for n in range(len(labels))), default=0))
    width = 100 / max(len(labels), 1)
    places, thickness = [(n + 0.5) * width for n in range(len(labels))], min(0.7 * width, 6)
    parts = [_grid(axis, shown), _labels(places, labels)]
    for n, (place, label) in enumerate(zip(places, labels, strict=True)):
        total = 0.0
        for each, tone in _toned(series):
            below, total = axis.down(total), total + (each.values[n] or 0)
            box = {"x": place - thickness / 2, "y": axis.down(total), "width": thickness}
            box["height"] = below - box["y"]
            parts.append(tag("rect", **{key: f"{size:.2f}%" for key, size in box.items()}, class_=f"bar tone-{tone}"))
        tip = "\n".join([label, *(_reading(each, n, shown) for each in series)])
        parts.append(tag("rect", x=f"{n * width:.2f}%", width=f"{width:.2f}%", height="100%", data_tip=tip))
    return frame(title, parts, height, [(each.name, f"tone-{tone} solid") for each, tone in _toned(series)])


def scatter(
    title: str, dots: Sequence[Dot], *, x_title: str, x_shown: Format, shown: Format = percent, height: int = 200
) -> Markup:
    """Named dots, each with the whisker of its interval."""
    heights = _known(*([dot.y, dot.low, dot.high] for dot in dots))
    up = Axis.around(min(heights, default=0), max(heights, default=0))
    across = Axis.around(0, 1.1 * max((dot.x for dot in dots), default=0))
    parts = [_grid(up, shown), _labels([100 - across.down(x) for x in across.ticks], list(map(x_shown, across.ticks)))]
    for dot in dots:
        place = 100 - across.down(dot.x)
        x, y = f"{place:.2f}%", f"{up.down(dot.y):.2f}%"
        marks = [tag("circle", cx=x, cy=y, r=6, class_="dot")]
        if dot.low is not None and dot.high is not None:
            ends = {"y1": f"{up.down(dot.low):.2f}%", "y2": f"{up.down(dot.high):.2f}%"}
            marks.insert(0, tag("line", x1=x, x2=x, **ends, class_="whisker"))
        side = {"dx": -11, "text_anchor": "end"} if place > 60 else {"dx": 11}
        marks.append(tag("text", dot.name[:32], x=x, y=y, dy=4, **side, class_="name"))
        tip = f"{dot.name}\n{shown(dot.y)} at {x_shown(dot.x)}"
        parts.append(tag("a", *marks, href=dot.url, data_tip=tip, class_=f"tone-{dot.tone}"))
    return frame(title, parts, height, [(x_title, "axis-title")])


def interval(
    estimate: float | None,
    low: float | None,
    high: float | None,
    *,
    most: float,
    least: float = 0,
    target: float | None = None,
    tone: str = "accent",
) -> Markup:
    """An estimate in its interval, for a table's cell. Give every row the same scale, and the figures beside it."""

    def at(value: float) -> str:
        return f"{100 * min(max((value - least) / (most - least or 1), 0), 1):.2f}%"

    parts = [tag("line", x1=0, x2="100%", y1=8, y2=8, class_="track")]
    if low is not None and high is not None:
        parts.append(tag("line", x1=at(low), x2=at(high), y1=8, y2=8, class_="range"))
    if target is not None:
        parts.append(tag("line", x1=at(target), x2=at(target), y1=0, y2=16, class_="goal"))
    if estimate is not None:
        parts.append(tag("circle", cx=at(estimate), cy=8, r=4.5, class_="dot"))
    return tag("svg", *parts, height=16, class_=f"interval tone-{tone}", aria_hidden="true")


def meter(part: float | None, tone: str = "accent") -> Markup:
    """A part of a whole, from 0 to 1, as a bar."""
    filled = tag("rect", width=f"{100 * min(max(part or 0, 0), 1):.1f}%", height=6, rx=3, class_="bar")
    track = tag("rect", width="100%", height=6, rx=3, class_="track")
    return tag("svg", track, filled, height=6, class_=f"meter tone-{tone}", aria_hidden="true")


def sparkline(values: Sequence[float], tone: str = "accent") -> Markup:
    top, width = max(values, default=0) or 1, 100 / max(len(values), 1)
    columns = "".join(
        f"M{(n + 0.5) * width:.1f} 100v-{max(100 * value / top, 4):.0f}" for n, value in enumerate(values)
    )
    path = tag("path", d=columns, stroke_width=f"{min(0.7 * width, 8):.2f}")
    return stretched(path, class_=f"sparkline tone-{tone}", aria_hidden="true")


def _known(*lists: Values) -> list[float]:
    return [value for values in lists for value in values if value is not None]


def _toned(series: Sequence[Series]) -> list[tuple[Series, str]]:
    return [(each, each.tone or _TONES[n % len(_TONES)]) for n, each in enumerate(series)]


def _ticks(shown: Format) -> Format:
    return percent_tick if shown is percent else shown


def _grid(axis: Axis, shown: Format) -> Markup:
    parts, last = [], None
    for tick in axis.ticks:
        y, label = f"{axis.down(tick):.2f}%", _ticks(shown)(tick)
        if label != last:
            parts += [tag("line", x1=0, x2="100%", y1=y, y2=y), tag("text", label, x=-8, y=y, dy=4, text_anchor="end")]
        last = label
    return tag("g", *parts, class_="grid-lines")


def _labels(places: Sequence[float], labels: Sequence[str]) -> Markup:
    every = math.ceil(len(labels) / _MOST_LABELS) or 1
    texts = [
        tag("text", label, x=f"{place:.2f}%", y="100%", dy=18)
        for place, label in zip(places[::every], labels[::every], strict=True)
    ]
    return tag("g", *texts, class_=f"labels{' many' * (len(texts) > 4)}")


def _trace(series: Series, places: list[float], axis: Axis) -> Iterator[Markup]:
    def runs(*columns: Values) -> Iterator[list[int]]:
        found = groupby(range(len(columns[0])), lambda n: all(column[n] is not None for column in columns))
        return (list(run) for is_known, run in found if is_known)

    def points(run: list[int], values: Values, reach: float = 0) -> list[str]:
        pairs = [(places[n], values[n]) for n in run]
        pairs = [(pairs[0][0] - reach, pairs[0][1]), *pairs, (pairs[-1][0] + reach, pairs[-1][1])]
        return [f"{x:.2f},{axis.down(y or 0):.2f}" for x, y in pairs]

    reach = min(25 / max(len(places), 1), 1.5)  # so that a lone interval has a width
    bands = [
        tag("polygon", points=" ".join(points(run, series.highs, reach) + points(run, series.lows, reach)[::-1]))
        for run in runs(series.lows, series.highs)
    ]
    lines = [tag("polyline", points=" ".join(points(run, series.values))) for run in runs(series.values)]
    yield stretched(*bands, *lines)
    for run in runs(series.values):
        if len(run) == 1 or (len(places) <= _MOST_DOTS and not series.is_dashed):
            for n in run:
                y = f"{axis.down(series.values[n] or 0):.2f}%"
                yield tag("circle", cx=f"{places[n]:.2f}%", cy=y, r=3.5, class_="dot")


def _reading(series: Series, n: int, shown: Format) -> str:
    value, low, high = (column[n] if column else None for column in (series.values, series.lows, series.highs))
    bounds = "" if low is None or high is None else f" ({shown(low)} to {shown(high)})"
    return f"{series.name}: {'unknown' if value is None else shown(value)}{bounds}"
