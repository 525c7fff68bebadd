"""What the shop's own tests and promotions earned, in words and charts."""

import pandas as pd
from matplotlib.axes import Axes

from pricing_pipeline.core.errors import counted
from pricing_pipeline.report.canvas import BLUE, GREY, chart, date_axis, short_numbers
from pricing_pipeline.report.results import Results

_WEEKS_SHOWN_BEFORE = 39


def tests_in_words(results: Results) -> list[str]:
    """The latest first."""
    lasts = results.test_results.drop_duplicates("test", keep="last").sort_values("start", ascending=False)
    return [reading_in_words(row) for _, row in lasts.iterrows()]


def reading_in_words(row: pd.Series) -> str:
    if row["status"] != "ok":
        return f"Your test '{row['test']}' cannot be read. {row['reason']}"

    def change(prefix: str) -> str:
        lift, low, high = (row[prefix + name] for name in ("lift", "ci_low", "ci_high"))
        unclear = ", so it may be chance" if low < 0 < high else ""
        return f"{lift:+z.1%} (likely {low:+z.1%} to {high:+z.1%}{unclear})"

    net = pd.notna(row["category_lift"]) and row["category_lift"] != row["lift"]
    return f"Your test '{row['test']}' changed {row['outcome']} by {change('')}" + (
        f" on its own products, and by {change('category_')} across their categories." if net else "."
    )


def promotions_in_words(results: Results) -> str | None:
    total = results.promotions_overall.iloc[0]
    if not total["promotions"]:
        return None
    found = counted(int(total["promotions"]), "promotion")
    if not total["measured"] > 0:
        return f"Your {found} cannot be measured, for want of clean weeks to compare with."
    which = f"Your {found}" if total["measured"] == total["promotions"] else f"{total['measured']:,.0f} of your {found}"
    gain, low, high, own = (results.money(total[name], "+") for name in ("gain", "ci_low", "ci_high", "own_gain"))
    holidays = " A sitewide sale's figure includes any holiday that it was held for." * bool(total["sitewide"])
    return (
        f"{which} changed {total['measure']} by {gain} in all (likely {low} to {high}); counting only the promoted "
        f"products while on offer gives {own}.{holidays}"
    )


@chart
def actual_and_expected(axes: Axes, results: Results, test: str, outcome: str) -> None:
    reading = results.test_results.set_index("test").loc[[test]].iloc[0]
    path = results.test_paths[(results.test_paths["test"] == test) & (results.test_paths["outcome"] == outcome)]
    path = path[path["date"] >= reading["start"] - pd.Timedelta(weeks=_WEEKS_SHOWN_BEFORE)].sort_values("date")
    axes.axvspan(reading["start"] - pd.Timedelta(days=3), path["date"].max(), color="#f4ecd8", label="the test")
    axes.plot(path["date"], path["expected"], "--", color=GREY, label="expected without it")
    axes.plot(path["date"], path["actual"], color=BLUE, label="actual")
    axes.set_ylabel(f"{outcome.title()} per week")
    axes.yaxis.set_major_formatter(short_numbers())
    date_axis(axes)
