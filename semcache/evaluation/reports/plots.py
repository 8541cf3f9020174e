"""Draw the reports' plots as SVG images that a page can carry inside itself.

The reports need only lines, bands and bars on two linear axes, for which a plotting library would
add some 100 MB to every install.
"""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import escape
from itertools import groupby
from typing import Literal, NamedTuple

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"
SOLID, DASHED, DOTTED = "none", "6 3", "1.5 2.5"  # as SVG's stroke-dasharray

# The layout, in pixels.
_WIDTH, _LEFT, _RIGHT, _BOTTOM = 520, 68, 500, 46
_ROW = 16  # the height of a row of text
_CHARACTER = 6.6  # the average width of a character

_MOST_STEPS = 7  # between the ticks of one axis
_CLOCK_STEPS = [60 * minutes for minutes in (5, 10, 15, 30, 60, 120, 180, 240, 360, 720, 1440)]

Point = tuple[float, float]


@dataclass
class Axis:
    """An axis, which grows to hold whatever is drawn and also the values in `include`.

    A "share" is shown as a percentage, and a "clock" shows seconds since the epoch as UTC. The
    ticks of a "count" are whole numbers. With `names`, the ticks are those names, at 0, 1, 2, ...
    """

    label: str
    unit: Literal["number", "count", "share", "clock"] = "number"
    include: Sequence[float] = ()
    names: Sequence[str] = ()

    def ticks(self, low: float, high: float) -> dict[float, str]:
        """Return round values from `low` to `high`, each with its text."""
        if self.names:
            return dict(enumerate(self.names))
        least = (high - low) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(least))
        steps = [factor * power for factor in (1, 2, 5, 10)]
        if self.unit == "clock":
            steps = [*_CLOCK_STEPS, steps[-1]]
        step = next(step for step in steps if step >= least * 0.999)
        if self.unit == "count":
            step = max(step, 1)
        first, last = math.ceil(round(low / step, 6)), math.floor(round(high / step, 6))
        return {at * step: self._text(at * step) for at in range(first, last + 1)}

    def _text(self, value: float) -> str:
        if self.unit == "clock":
            return f"{datetime.fromtimestamp(value, UTC):%H:%M}"
        return f"{100 * value:g}%" if self.unit == "share" else f"{value:g}"


class _Shape(NamedTuple):
    """An SVG element whose place is still in the data's units. Infinity is the plot's edge."""

    element: Literal["polyline", "polygon", "circle", "text"]
    points: Sequence[Point]
    style: str
    text: str = ""


@dataclass
class Plot:
    """Collects what is to be drawn, and scales it to fit in `image`. The y axis includes zero."""

    x: Axis
    y: Axis
    height: int = 310
    _shapes: list[_Shape] = field(default_factory=list, init=False)
    _legend: dict[str, str] = field(default_factory=dict, init=False)  # the style of each label

    def line(
        self,
        points: Iterable[tuple[float, float | None]],
        colour: str,
        label: str = "",
        *,
        dashes: str = SOLID,
        dots: bool = False,
        width: float = 2,
    ) -> None:
        """Join the points. A y of None leaves a gap, and a point between two gaps gets a dot."""
        style = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"'
        self._legend[label] = style
        for _, run in groupby(points, lambda point: point[1] is None):
            known = [(x, y) for x, y in run if y is not None]
            if len(known) > 1:
                self._shapes.append(_Shape("polyline", known, style))
            if dots or len(known) == 1:
                self._shapes += [_Shape("circle", [at], f'r="2" fill="{colour}"') for at in known]

    def band(self, spans: Iterable[tuple[float, Point | None]], colour: str) -> None:
        """Shade the range (low, high) that is given for each x. None leaves a gap."""
        for _, run in groupby(spans, lambda span: span[1] is None):
            known = [(x, span) for x, span in run if span is not None]
            outline = [(x, low) for x, (low, _) in known]
            outline += [(x, high) for x, (_, high) in reversed(known)]
            if outline:
                self._shapes.append(_Shape("polygon", outline, f'fill="{colour}" opacity="0.15"'))

    def bar(self, x: Point, y: Point, colour: str, label: str, opacity: float = 1) -> None:
        """Fill the rectangle that spans the ranges `x` and `y`."""
        (left, right), (bottom, top) = x, y
        corners = [(left, bottom), (left, top), (right, top), (right, bottom)]
        style = f'fill="{colour}" opacity="{opacity}" shape-rendering="crispEdges"'
        self._shapes.append(_Shape("polygon", corners, style))
        self._legend[label] = f'stroke="{colour}" stroke-width="9" opacity="{opacity}"'

    def horizontal(self, y: float, colour: str, label: str) -> None:
        """Draw a dashed line across the plot."""
        self.line([(-math.inf, y), (math.inf, y)], colour, label, dashes=DASHED, width=1.2)

    def vertical(self, x: float, colour: str, dashes: str = SOLID) -> None:
        """Draw a line from the bottom of the plot to its top."""
        self.line([(x, -math.inf), (x, math.inf)], colour, dashes=dashes, width=1.2)

    def note(self, x: float, y: float, text: str, *, anchor: str = "start") -> None:
        """Write small text just above a point. `anchor` is "start", "middle" or "end"."""
        style = f'dy="-5" font-size="10" text-anchor="{anchor}"'
        self._shapes.append(_Shape("text", [(x, y)], style, text))

    def image(self) -> str:
        """Return the plot as a data URL for an `img` tag."""
        parts, legend_bottom = self._draw_legend()
        top, bottom = legend_bottom + _ROW, self.height - _BOTTOM
        points = [point for shape in self._shapes for point in shape.points]
        x = _Scale.fit(self.x, [x for x, _ in points], start=_LEFT, end=_RIGHT)
        y = _Scale.fit(self.y, [0, *(y for _, y in points)], start=bottom, end=top)
        parts += self._draw_axes(x, y)
        parts += (_draw_shape(shape, x, y) for shape in self._shapes)
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {self.height}" '
            f'width="{_WIDTH}" height="{self.height}" font-family="sans-serif" font-size="12">'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
        )
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"

    def _draw_legend(self) -> tuple[list[str], float]:
        """Lay the labels out in rows above the plot. Also return where the last row ends."""
        parts: list[str] = []
        left, baseline = float(_LEFT), _ROW
        for label, style in self._legend.items():
            if not label:
                continue
            width = 40 + _CHARACTER * len(label)
            if parts and left + width > _WIDTH:
                left, baseline = _LEFT, baseline + _ROW
            parts.append(f'<path d="M{left:.1f} {baseline - 4}h20" {style}/>')
            parts.append(_text(left + 25, baseline, label))
            left += width
        return parts, baseline + 6

    def _draw_axes(self, x: "_Scale", y: "_Scale") -> list[str]:
        parts = []
        for value, text in self.y.ticks(y.low, y.high).items():
            parts.append(f'<path d="M{x.start} {y.pixel(value):.1f}H{x.end}" stroke="#e5e7eb"/>')
            parts.append(_text(x.start - 6, y.pixel(value) + 4, text, 'text-anchor="end"'))
        centred = 'text-anchor="middle"'
        for value, text in self.x.ticks(x.low, x.high).items():
            parts.append(f'<path d="M{x.pixel(value):.1f} {y.start}v4" stroke="black"/>')
            for row, words in enumerate(text.split(maxsplit=1), 1):
                parts.append(_text(x.pixel(value), y.start + 2 + row * _ROW, words, centred))
        frame = f'<path d="M{x.start} {y.end}V{y.start}H{x.end}" fill="none" stroke="black"/>'
        x_label = _text((x.start + x.end) / 2, self.height - 8, self.x.label, centred)
        y_label = _text(
            -(y.start + y.end) / 2, 14, self.y.label, f'{centred} transform="rotate(-90)"'
        )
        return [*parts, frame, x_label, y_label]


class _Scale(NamedTuple):
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def fit(cls, axis: Axis, values: list[float], start: float, end: float) -> "_Scale":
        """Cover the values with a margin, which never takes the axis below 0 or past 100%."""
        values = [value for value in (*values, *axis.include) if math.isfinite(value)]
        low, high = min(values, default=0), max(values, default=0)
        if high - low <= 1e-9 * abs(high):  # a single value
            high = low + 1
        margin = 0.04 * (high - low)
        limit = max(high, 1) if axis.unit == "share" else math.inf
        return cls(low - margin if low else 0, min(high + margin, limit), start, end)

    def pixel(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return self.start + min(max(share, 0), 1) * (self.end - self.start)


def _draw_shape(shape: _Shape, across: _Scale, up: _Scale) -> str:
    pixels = [(across.pixel(x), up.pixel(y)) for x, y in shape.points]
    x, y = pixels[0]
    if shape.element == "text":
        return _text(x, y, shape.text, shape.style)
    if shape.element == "circle":
        return f'<circle cx="{x:.1f}" cy="{y:.1f}" {shape.style}/>'
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
    return f'<{shape.element} points="{points}" {shape.style}/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'
