"""Small charts of one figure or one series, for a table's cell or a card."""

from collections.abc import Sequence

from markupsafe import Markup

from flywheel.dashboard.svg import Axis, labels_along, percent_tick, stretched, tag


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
        if high > most:
            parts.append(tag("text", "›", x="100%", y=12, dx=5, class_="beyond"))
    if target is not None:
        parts.append(tag("line", x1=at(target), x2=at(target), y1=0, y2=16, class_="goal"))
    if estimate is not None:
        parts.append(tag("circle", cx=at(estimate), cy=8, r=4.5, class_="dot"))
    return tag("svg", *parts, height=16, class_=f"interval tone-{tone}", aria_hidden="true")


def ruler(estimate: float | None, low: float | None, high: float | None, target: float, tone: str) -> Markup:
    """The headline's interval on a scale of its own, with the side that meets the target shaded."""
    axis = Axis.around(0, min(max(1.05 * (high or 0), 2 * target), 1))
    places, goal = [100 - axis.down(tick) for tick in axis.ticks], 100 - axis.down(target)
    parts = [
        tag("rect", y=22, width="100%", height=20, rx=4, class_="track"),
        tag("rect", y=22, width=f"{goal:.2f}%", height=20, rx=4, class_="met"),
        labels_along(places, list(map(percent_tick, axis.ticks))),
    ]
    if low is not None and high is not None:
        start, end = (f"{100 - axis.down(bound):.2f}%" for bound in (low, high))
        parts.append(tag("line", x1=start, x2=end, y1=32, y2=32, class_="whisker"))
    parts.append(tag("line", x1=f"{goal:.2f}%", x2=f"{goal:.2f}%", y1=17, y2=44, class_="target"))
    anchor = "start" if goal < 10 else "end" if goal > 90 else "middle"
    parts.append(tag("text", f"Target {percent_tick(target)}", x=f"{goal:.2f}%", y=11, text_anchor=anchor))
    if estimate is not None:
        parts.append(tag("circle", cx=f"{100 - axis.down(estimate):.2f}%", cy=32, r=7, class_="dot"))
    return tag("svg", *parts, height=42, class_=f"plot ruler tone-{tone}", aria_hidden="true")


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
