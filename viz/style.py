"""What all the figures share: colours, the title, and saving. None of it touches pyplot."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gpusim.errors import TraceError, printable
from gpusim.trace.archive import writing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, SKY, ORANGE, RED = "#0072B2", "#56B4E9", "#E69F00", "#D55E00"
GREEN, YELLOW, PURPLE = "#009E73", "#F0E442", "#CC79A7"
INK, GREY, RULE, PAPER = "#1a1a1a", "#5f5f5f", "#c8c8c8", "#f3f3f3"

NEEDED: dict[str, Any] = {"facecolor": BLUE, "edgecolor": "white", "linewidth": 0.6}
WASTED: dict[str, Any] = {
    "facecolor": "#f9dfa6",
    "edgecolor": ORANGE,
    "hatch": "////",
    "linewidth": 0,
}

# Each with the metadata that is left out, so that a figure always gives the same bytes.
FORMATS = {".png": {"Software": None}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_MARGIN, _TITLE_LINE, _NOTE_LINE, _LEGEND_LINE = 0.12, 0.25, 0.18, 0.24  # inches


def text(words: str, most: int = 200) -> str:
    """Users' text as Matplotlib must be given it, so that it never reads it as a formula."""
    words = printable(" ".join(words.split()))
    return (words if len(words) <= most else f"{words[: most - 3]}...").replace("$", r"\$")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def require_format(path: str | PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise TraceError(f"a plot is saved as {', '.join(FORMATS)}, and {path} is none of those")
    return suffix


class Plot(Figure):
    """A Matplotlib figure whose title states its `finding`. A notebook shows it inline."""

    finding = ""
    ceiling = 0.0  # inches from the bottom to just under the title

    def render(self, suffix: str = ".png", dpi: int = 130) -> bytes:
        """The same figure gives the same bytes."""
        data = io.BytesIO()
        with matplotlib.rc_context({"svg.hashsalt": "gpusim", "hatch.linewidth": 0.6}):
            self.savefig(data, format=suffix[1:], dpi=dpi, metadata=FORMATS[suffix])
        return data.getvalue()

    def save(self, path: str | PathLike[str], dpi: int = 130) -> None:
        """As PNG, SVG or PDF, by the file's suffix."""
        data = self.render(require_format(path), dpi)
        with writing(path) as file:
            file.write(data)

    def _repr_png_(self) -> bytes:
        return self.render(dpi=100)

    def _repr_html_(self) -> None:
        return None


def new_plot(
    finding: str,
    notes: Iterable[str],
    width: float,
    height: float,
    legend: dict[str, dict[str, Any]] | None = None,
) -> Plot:
    """`height` is that of the axes with their labels. The title and the legend come on top."""
    title = textwrap.wrap(text(finding, 300), int(width * 9.2))
    notes = [line for note in notes for line in textwrap.wrap(text(note), int(width * 14))]
    widest = max(map(len, legend or [""])) / 14 + 0.6
    columns = max(int((width - 0.3) / widest), 1)
    below = -(-len(legend or ()) // columns) * _LEGEND_LINE + 0.08 * bool(legend)
    above = _MARGIN + _TITLE_LINE * len(title) + _NOTE_LINE * len(notes) + 0.08
    total = above + height + below
    plot = Plot(figsize=(width, total), facecolor="white")
    plot.set_layout_engine("constrained", rect=(0.004, below / total, 0.988, height / total))
    plot.finding, plot.ceiling, top = finding, below + height, total - _MARGIN
    for lines, step, look in (
        (title, _TITLE_LINE, {"fontsize": 12.5, "fontweight": "bold", "color": INK}),
        (notes, _NOTE_LINE, {"fontsize": 9, "color": GREY}),
    ):
        for line in lines:
            plot.text(_MARGIN / width, top / total, line, None, va="top", **look)
            top -= step
    if legend:
        handles = [Patch(label=label, **look) for label, look in legend.items()]
        plot.legend(handles=handles, loc="lower center", ncols=columns, frameon=False, fontsize=9)
    return plot


def label(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(text(x), fontsize=9, color=INK)
    axes.set_ylabel(text(y), fontsize=9, color=INK)
    axes.tick_params(labelsize=8, length=2, color=RULE, labelcolor=INK)
    for side, spine in axes.spines.items():
        spine.set(color=RULE, visible=side in ("left", "bottom"))


def write(axes: Axes, x: float, y: float, words: str, size: float, color: str = INK) -> None:
    """Centred, in a place that the layout need not make room for."""
    axes.text(
        x, y, words, ha="center", va="center_baseline", size=size, color=color, in_layout=False
    )
