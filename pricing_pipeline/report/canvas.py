"""Matplotlib figures as inline SVG, in one style."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import matplotlib as mpl
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.report.results import Results

_LETTERS_IN_A_LEGEND_ROW = 48
# From Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, GREY, INK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#767676", "#1d2430"

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a currency sign is not the start of an equation
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaee",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
    "legend.handlelength": 1.4,
}

Chart = Callable[Concatenate[Results, ...], Markup]


def chart(draw: Callable[Concatenate[Axes, Results, ...], None]) -> Chart:
    """Turns a function that draws on axes into one that returns the SVG."""

    @wraps(draw)
    def render(results: Results, *which: str) -> Markup:
        # The salt keeps element ids apart between the charts of one page.
        with mpl.rc_context(_STYLE | {"svg.hashsalt": repr((draw.__name__, which))}):  # type: ignore[arg-type]
            figure = Figure(figsize=(5.2, 3.2), dpi=72, layout="constrained")
            canvas = FigureCanvasSVG(figure)
            axes = figure.subplots()
            draw(axes, results, *which)
            if labels := axes.get_legend_handles_labels()[1]:
                figure.legend(
                    loc="outside upper center", ncols=4 if len("".join(labels)) < _LETTERS_IN_A_LEGEND_ROW else 3
                )
            svg = io.StringIO()
            # savefig would draw it twice.
            canvas.print_svg(svg, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        text = svg.getvalue()
        return Markup(text[text.index("<svg") :])  # Matplotlib has escaped every label

    return render


def date_axis(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_xlabel("Date")


def plain_log_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(short_numbers())
    axes.yaxis.set_minor_locator(NullLocator())


def short_numbers() -> FuncFormatter:
    def shorten(value: float, _: int) -> str:
        scale, suffix = next(
            pair for pair in ((1e9, "bn"), (1e6, "m"), (1e3, "k"), (1, "")) if abs(value) >= pair[0] or not pair[1]
        )
        return f"{value / scale:g}{suffix}"

    return FuncFormatter(shorten)


def in_money(label: str, results: Results) -> str:
    return f"{label} ({results.currency or 'money'})"


def marked(label: str, results: Results) -> str:
    return f"{label}\nobservational" if results.is_observational else label


def error_bars(table: pd.DataFrame, value: str, prefix: str = "") -> Floats:
    """(2, rows): from the value down, and up, to the ends of its interval."""
    bars = [table[value] - table[f"{prefix}ci_low"], table[f"{prefix}ci_high"] - table[value]]
    return np.fmax(np.array(bars), 0)
