"""Draws plots in one style, as images that a page can carry inside itself."""

import base64
import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"


def new_plot(x: str, y: str, height: float = 3.1) -> Axes:
    """Return labelled axes on a new figure. Keep users' text in the page, and out of a plot."""
    axes = Figure(figsize=(5.2, height), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e7eb")
    return axes


def image(axes: Axes) -> str:
    """Return the plot as a data URL for an `img` tag, with a legend if anything has a label."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "semcache", "svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
