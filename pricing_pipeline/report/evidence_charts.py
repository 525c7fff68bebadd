"""Charts of the logs and of the demand fits."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pricing_pipeline.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    chart,
    date_axis,
    error_bars,
    marked,
    short_numbers,
)
from pricing_pipeline.report.results import Results

_MOST_MARKERS = 14
_LOG_COLOURS = {"history": GREY, "experiment": BLUE}
_MOST_PRODUCTS_DRAWN = 60
_SALE_MULTIPLIER = 0.93


@chart
def sales_over_time(axes: Axes, results: Results) -> None:
    sales = results.daily_sales
    has_traffic = sales["sessions"].notna().all()
    sales = sales.assign(shown=100 * sales["units"] / sales["sessions"] if has_traffic else sales["units"])
    for log, rows in sales.groupby("log", sort=False):
        marker = "." if len(rows) <= _MOST_MARKERS else ""
        axes.plot(
            rows["date"],
            rows["shown"],
            color=_LOG_COLOURS[log],
            linewidth=1.2,
            marker=marker,
            label=log.title(),
        )
    errors = results.findings.query("check_name == 'reward_rate' and severity == 'error'")["date"]
    marks = (
        ((sales["log"] == "history") & (sales["multiplier"] < _SALE_MULTIPLIER), "Sale", ORANGE, "o", 10),
        (sales["date"].isin(errors), "Rows in error", RED, "x", 40),
    )
    for is_marked, label, colour, marker, size in marks:
        if is_marked.any():
            axes.scatter(
                sales["date"][is_marked],
                sales["shown"][is_marked],
                size,
                colour,
                marker=marker,
                label=label,
                zorder=3,
            )
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Units per 100 sessions" if has_traffic else "Units sold per period")
    axes.yaxis.set_major_formatter(short_numbers())
    date_axis(axes)


@chart
def price_coverage(axes: Axes, results: Results) -> None:
    coverage = results.price_coverage
    coverage = coverage[
        coverage["multiplier"].notna() | (coverage.groupby("multiplier", dropna=False)["rows"].transform("sum") > 0)
    ]
    logs = coverage.sort_values("multiplier", kind="stable").groupby("log", sort=False)
    width = 0.8 / len(logs)
    for number, (log, rows) in enumerate(logs):
        position = np.arange(len(rows)) + width * (number + 0.5) - 0.4
        share = 100 * rows["rows"] / rows["rows"].sum()
        bars = axes.bar(position, share, width, color=_LOG_COLOURS[log], label=log.title())
        axes.bar_label(bars, ["0" if count == 0 else "" for count in rows["rows"]], color=RED)
    labels = ["other" if pd.isna(rung) else f"{rung:.2f}" for rung in rows["multiplier"]]
    shown = slice(None, None, len(labels) // 10 + 1)
    axes.set_xticks(np.arange(len(labels))[shown], labels[shown])
    axes.set(xlabel="Price as a multiple of list", ylabel="Share of the log's rows (%)")
    axes.grid(axis="x", visible=False)


@chart
def three_fits(axes: Axes, results: Results) -> None:
    slopes = results.fit_comparison[results.fit_comparison["term"] == "long_run"]
    for position, row in enumerate(slopes.itertuples()):
        colour = BLUE if row.evidence == "randomised" else GREY
        axes.errorbar(row.estimate, position, xerr=row.ci_high - row.estimate, fmt="o", color=colour, capsize=4)
        axes.annotate(f"{row.estimate:+.2f}", (row.estimate, position), (0, 9), textcoords="offset points", ha="center")
    axes.axvline(0, color=INK, linewidth=0.8)
    if results.answer_key is not None:
        axes.axvline(results.answer_key["long_run"].mean(), color=GREEN, linestyle="--", label="The truth")
    axes.set_yticks(range(len(slopes)), [f"{row.fit.title()}\n({row.evidence})" for row in slopes.itertuples()])
    axes.set(ylim=(len(slopes) - 0.5, -0.6), xlabel=f"Long-run slope\n({results.slope_scale} per log price)")
    axes.margins(x=0.1)


@chart
def slopes_against_truth(axes: Axes, results: Results) -> None:
    both = results.demand_products.merge(results.answer_key, on="product_id", suffixes=("", "_true"))
    for term, colour, marker in (("long_run", BLUE, "o"), ("short_run", ORANGE, "^")):
        axes.scatter(
            both[f"{term}_true"],
            both[term],
            16,
            colour,
            marker=marker,
            label=term.replace("_", " ").capitalize(),
        )
    middle = both["long_run_true"].mean()
    axes.axline((middle, middle), slope=1, color=GREEN, linestyle="--", label="Exactly right")
    axes.set(xlabel="True slope (log-odds per log price)", ylabel="Estimated slope")


@chart
def memory(axes: Axes, results: Results) -> None:
    term, days = results.demand_parameters.set_index("term").loc["memory"], results.demand_model["period_days"].iloc[0]
    periods = np.arange(max(56 // days, 8) + 1)
    axes.fill_between(
        periods * days, 100 * term["ci_low"] ** periods, 100 * term["ci_high"] ** periods, color=BLUE, alpha=0.2, lw=0
    )
    axes.plot(periods * days, 100 * term["estimate"] ** periods, color=BLUE)
    axes.set(
        xlabel="Days since a rise in price",
        ylabel=marked("Share of the rise that\ncustomers still notice (%)", results),
    )


@chart
def calibration(axes: Axes, results: Results) -> None:
    bins = results.calibration
    axes.errorbar(
        100 * bins["predicted"], 100 * bins["observed"], 100 * error_bars(bins, "observed"), fmt="o", color=BLUE
    )
    axes.axline((0, 0), slope=1, color=GREEN, linestyle="--", label="Exactly right")
    axes.set(xlabel="Predicted change in units due to price (%)", ylabel=marked("Observed change (%)", results))


@chart
def product_slopes(axes: Axes, results: Results) -> None:
    slopes = results.demand_products.sort_values("long_run")
    shown = slopes.iloc[np.unique(np.linspace(0, len(slopes) - 1, _MOST_PRODUCTS_DRAWN).round().astype(int))]
    rank = 100 * (np.arange(len(shown)) + 0.5) / len(shown)
    axes.errorbar(
        rank, shown["long_run"], 2 * shown["long_run_std_error"], fmt="o", ms=3, color=BLUE, ecolor="#b9c0ca", lw=1
    )
    axes.set(
        xlabel="Products, most price-sensitive first (%)",
        ylabel=marked(f"Long-run slope\n({results.slope_scale})", results),
    )
