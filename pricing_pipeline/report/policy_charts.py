"""Charts of what policies would earn."""

from matplotlib.axes import Axes

from pricing_pipeline.report.canvas import BLUE, GREY, INK, ORANGE, chart, date_axis, in_money, short_numbers
from pricing_pipeline.report.results import Results

_POLICY_COLOURS = {"rule": GREY, "greedy": ORANGE, "fixed": BLUE}
_POLICY_LINES = {"rule": ":", "greedy": "--", "fixed": "-"}


def _marked(label: str, results: Results) -> str:
    return f"{label}\nobservational" if results.is_observational else label


@chart
def candidates(axes: Axes, results: Results) -> None:
    estimates = results.estimates[results.estimates["estimator"] == "ips"].reset_index()
    for status, fill in (("ok", BLUE), ("unreliable", "white")):
        rows = estimates[estimates["status"] == status]
        if len(rows):
            reach = (rows["ci_high"] - rows["estimate"]).fillna(0)
            label = "IPS" if status == "ok" else "IPS, unreliable"
            axes.errorbar(rows.index, rows["estimate"], reach, fmt="o", color=BLUE, mfc=fill, capsize=4, label=label)
    for position in estimates.index[estimates["status"] == "unsupported"]:
        axes.text(
            position,
            0.5,
            "unsupported",
            rotation=90,
            ha="center",
            va="center",
            color=GREY,
            transform=axes.get_xaxis_transform(),
        )
    axes.axhline(estimates["logged_value"][0], color=INK, linestyle="--", linewidth=1, label="Prices as logged")
    axes.set_xticks(estimates.index, estimates["policy"].str.removeprefix("constant_"))
    axes.set(xlim=(-0.5, len(estimates) - 0.5), xlabel="Price as a multiple of list")
    axes.set_ylabel(in_money(f"One-step {estimates['reward'][0]}\nper row", results))
    axes.yaxis.set_major_formatter(short_numbers())


@chart
def policy_gains(axes: Axes, results: Results) -> None:
    values = results.values[results.values["policy"] != "rule"]
    colours = [_POLICY_COLOURS[policy] for policy in values["policy"]]
    reach = values["gain_ci_high"] - values["gain"]
    axes.barh(values["policy"], values["gain"], 0.5, xerr=reach, color=colours, capsize=4)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel(_marked(in_money(f"Simulated {values['measure'].iloc[0]} beyond the rule's", results), results))
    axes.xaxis.set_major_formatter(short_numbers())
    axes.grid(axis="y", visible=False)


@chart
def policy_paths(axes: Axes, results: Results) -> None:
    measure = results.values["measure"].iloc[0]
    for policy, path in results.paths.groupby("policy", sort=False):
        weekly = path.set_index("date")[measure].resample("7D").agg(["sum", "size"])
        whole = weekly[weekly["size"] == weekly["size"].max()]
        marker = "." if len(whole) < 3 else ""
        axes.plot(whole["sum"], _POLICY_LINES[policy], color=_POLICY_COLOURS[policy], marker=marker, label=policy)
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    axes.set_ylabel(_marked(in_money(f"Simulated {measure}\nper week", results), results))
    axes.yaxis.set_major_formatter(short_numbers())
    date_axis(axes)


@chart
def regrets(axes: Axes, results: Results) -> None:
    table = results.sensitivity
    percent = table["regret_percent"].fillna(0)
    bars = axes.barh(table["description"].str.wrap(18), percent, 0.5, color=BLUE)
    axes.bar_label(bars, fmt="%.1f%%", padding=3)
    axes.invert_yaxis()
    axes.set(
        xlim=(0, max(1.0, 1.2 * percent.max())),
        xlabel=_marked(f"{table['measure'].iloc[0].title()} lost (%)", results),
    )
    axes.grid(axis="y", visible=False)
