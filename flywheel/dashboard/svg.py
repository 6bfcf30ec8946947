"""What the charts are drawn with: escaped elements, round axes, and a frame with a legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

_MOST_STEPS = 5
_MOST_LABELS = 7


@dataclass(frozen=True, slots=True)
class Axis:
    ticks: list[float]

    @classmethod
    def around(cls, least: float, most: float) -> "Axis":
        """A few round numbers that span the values."""
        if most <= least:
            least, most = (0, most) if most > 0 else (least, least + 1)
        rough = (most - least) / _MOST_STEPS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
        first, last = math.floor(least / step + 1e-9), math.ceil(most / step - 1e-9)
        return cls([n * step for n in range(first, max(last, first + 1) + 1)])

    def down(self, value: float) -> float:
        """The value's distance from the top, in percent."""
        return 100 * (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0])


def percent_tick(rate: float) -> str:
    return f"{100 * rate:g}%"


def tag(element: str, /, *children: str, **attributes: object) -> Markup:
    """In an attribute's name, _ stands for -. One that is None is left out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{written}>{''.join(map(escape, children))}</{element}>")


def stretched(*children: str, **attributes: object) -> Markup:
    """Paths take no percentages, so they are drawn in a square of 100 that is stretched to fit."""
    return tag("svg", *children, viewBox="0 0 100 100", preserveAspectRatio="none", **attributes)


def labels_along(places: Sequence[float], labels: Sequence[str]) -> Markup:
    every = math.ceil(len(labels) / _MOST_LABELS) or 1
    texts = [
        tag("text", label, x=f"{place:.2f}%", y="100%", dy=18)
        for place, label in zip(places[::every], labels[::every], strict=True)
    ]
    return tag("g", *texts, class_=f"labels{' many' * (len(texts) > 4)}")


def frame(title: str, parts: Sequence[str], height: int, legend: Sequence[tuple[str, str]]) -> Markup:
    plot = tag("svg", *parts, height=height, role="group", aria_label=title, class_="plot")
    keys = [tag("span", name, class_=style) for name, style in legend]
    return tag("figure", plot, tag("figcaption", *keys), class_="chart")
