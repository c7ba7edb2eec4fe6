"""Line charts as inline SVG."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uie_distill.evaluation.report.markup import Markup, build_element

_WIDTH, _HEIGHT = 360, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 346, 8, 184  # the plot area
_TICK_COUNT = 5  # intervals on an axis


class Point(NamedTuple):
    x: float
    y: float
    tooltip: str = ""  # a point with a tooltip gets a marker
    radius: float = 3


class Series(NamedTuple):
    name: str
    points: Sequence[Point]


class Axes(NamedTuple):
    """Both axes start at 0."""

    x_title: str
    x_max: float = 1
    y_max: float = 100

    def scale_x(self, x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / self.x_max, 1)

    def scale_y(self, y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * y / self.y_max, 1)


def round_axis_maximum(value: float) -> float:
    """Return the least maximum of at least `value` whose ticks are round numbers."""
    if value <= 0:
        return 1
    magnitude = 10.0 ** math.floor(math.log10(value))
    return next(factor * magnitude for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if factor * magnitude >= value)


def _draw_axes(axes: Axes) -> Iterator[Markup]:
    for index in range(_TICK_COUNT + 1):
        x_value = axes.x_max * index / _TICK_COUNT
        y_value = axes.y_max * index / _TICK_COUNT
        y = axes.scale_y(y_value)
        yield build_element("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="grid")
        yield build_element("text", f"{y_value:,g}", x=_LEFT - 6, y=y + 4, text_anchor="end")
        yield build_element("text", f"{x_value:,g}", x=axes.scale_x(x_value), y=_BOTTOM + 16, text_anchor="middle")
    yield build_element("text", axes.x_title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 4, text_anchor="middle")


def _draw_series(series: Series, axes: Axes) -> Iterator[Markup]:
    coordinates = " ".join(f"{axes.scale_x(point.x)},{axes.scale_y(point.y)}" for point in series.points)
    yield build_element("polyline", points=coordinates)
    for point in series.points:
        if point.tooltip or len(series.points) == 1:
            tooltip = build_element("title", point.tooltip)
            yield build_element("circle", tooltip, cx=axes.scale_x(point.x), cy=axes.scale_y(point.y), r=point.radius)


def build_chart(title: str, axes: Axes, all_series: Sequence[Series], has_diagonal: bool = False) -> Markup:
    shapes = list(_draw_axes(axes))
    if has_diagonal:
        shapes.append(build_element("line", x1=_LEFT, x2=_RIGHT, y1=_BOTTOM, y2=_TOP, class_="diagonal"))
    legend = []
    for index, series in enumerate(all_series):
        shapes.append(build_element("g", *_draw_series(series, axes), class_=f"series{index}"))
        legend.append(build_element("span", series.name, class_=f"series{index}"))
    image = build_element("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    caption = build_element("figcaption", build_element("h3", title), *legend)
    return build_element("figure", caption, image)
