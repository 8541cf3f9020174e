import base64
import math
from xml.etree import ElementTree

import pytest

from semcache.evaluation.reports.plots import BLUE, RED, Axis, Plot


def drawn(plot, element):
    svg = ElementTree.fromstring(base64.b64decode(plot.image().partition(",")[2]))
    return svg.findall(f"{{*}}{element}")


def pixels(shape):
    return [tuple(map(float, point.split(","))) for point in shape.get("points").split()]


@pytest.mark.parametrize(
    ("axis", "low", "high", "texts"),
    [
        (Axis(""), 0.69, 1.0, "0.7 0.75 0.8 0.85 0.9 0.95 1"),
        (Axis(""), 0, 3.1e-5, "0 5e-06 1e-05 1.5e-05 2e-05 2.5e-05 3e-05"),
        (Axis("", "share"), 0, 1, "0% 20% 40% 60% 80% 100%"),
        (Axis("", "count"), 0, 2.1, "0 1 2"),
        (Axis("", "clock"), 3500, 7300, "01:00 01:10 01:20 01:30 01:40 01:50 02:00"),
        (Axis("", names=["exact", "guard"]), -0.4, 1.4, "exact guard"),
    ],
)
def test_ticks_are_round_values(axis, low, high, texts):
    assert list(axis.ticks(low, high).values()) == texts.split()


def test_a_point_lies_level_with_its_tick():
    plot = Plot(Axis("x"), Axis("y", "share"))
    plot.line([(0, 0.2), (10, 1.0)], BLUE)
    [line] = drawn(plot, "polyline")
    ticks = {text.text: text for text in drawn(plot, "text")}
    for (x, y), across, up in zip(pixels(line), ("0", "10"), ("20%", "100%"), strict=True):
        assert x == float(ticks[across].get("x"))
        assert y == pytest.approx(float(ticks[up].get("y")) - 4)


def test_a_missing_value_is_a_gap_and_a_lone_one_a_dot():
    plot = Plot(Axis("x"), Axis("y"))
    plot.line(enumerate([1, 2, None, 3, None, None, 4, 5, 6]), BLUE)
    plot.band(enumerate([(0, 1), (0, 2), None, (1, 2), (1, 3)]), BLUE)
    assert [len(pixels(line)) for line in drawn(plot, "polyline")] == [2, 3]
    assert (len(drawn(plot, "circle")), len(drawn(plot, "polygon"))) == (1, 2)


@pytest.mark.parametrize("unit", ["number", "count", "share", "clock"])
@pytest.mark.parametrize("values", [[], [None], [0], [0, 0], [1, 1], [1e-12, 2e-12], [-3, 1e9]])
def test_any_data_stays_inside_the_image(unit, values):
    plot = Plot(Axis("x", unit), Axis("y", unit))
    plot.line([(value or 0, value) for value in values], BLUE)
    plot.horizontal(0, RED, "budget")
    plot.note(0, math.inf, "top")
    for line in drawn(plot, "polyline"):
        assert all(0 < x < 520 and 0 < y < plot.height for x, y in pixels(line))


def test_labels_are_escaped_and_a_long_legend_wraps():
    plot, labels = Plot(Axis("x"), Axis("y")), [f"<b> & mode number {at}" for at in range(5)]
    for label in labels:
        plot.bar((0, 1), (0, 1), BLUE, label)
    legend = [text for text in drawn(plot, "text") if text.text in labels]
    assert len(legend) == 5 and len({text.get("y") for text in legend}) > 1
