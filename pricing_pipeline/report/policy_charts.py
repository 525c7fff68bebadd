"""Charts of what policies and experiments would earn."""

import numpy as np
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
    in_money,
    marked,
    plain_log_axis,
    short_numbers,
)
from pricing_pipeline.report.results import Results, label_of

_PATHS = {"rule": (GREY, ":"), "greedy": (ORANGE, "--"), "q_learning": (GREEN, "-."), "plan": (BLUE, "-")}
STRATEGIES = {
    "split": "A/B split",
    "epsilon_greedy": "Epsilon-greedy",
    "ucb1": "UCB1",
    "beta_thompson": "Thompson, by arm",
    "model_thompson": "Thompson, on the model",
}
_STYLES = ((GREY, ":"), (ORANGE, "--"), (GREEN, "-."), (RED, (0, (5, 1, 1, 1, 1, 1))), (BLUE, "-"))


@chart
def candidates(axes: Axes, results: Results) -> None:
    sustained = results.estimates_by("sustained")
    styles = (
        ("sustained", "Sustained", BLUE, "o", -0.2),
        ("doubly_robust", "One-step", ORANGE, "s", 0.05),
        ("ips", "One-step, IPS", GREY, "d", 0.3),
    )
    for estimator, label, colour, marker, shift in styles:
        rows = results.estimates_by(estimator)
        for is_ok, part in rows[rows["percent"].notna()].groupby(rows["status"] == "ok"):
            bars, fill = error_bars(part, "percent", "percent_"), colour if is_ok else "white"
            axes.errorbar(
                part["percent"], part.index + shift, xerr=bars, fmt=marker, color=colour, mfc=fill, ms=4, lw=1
            )
        axes.plot([], [], marker, color=colour, ms=4, label=label)
    for position in sustained.index[results.estimates_by("ips")["status"] == "unsupported"]:
        axes.text(0.02, position, "unsupported", va="center", color=GREY, transform=axes.get_yaxis_transform())
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(
        sustained.index, [label_of(row.policy)[:24] + "*" * row.in_sample for row in sustained.itertuples()]
    )
    axes.set(
        ylim=(len(sustained) - 0.4, -0.6), xlabel=f"{sustained['reward'][0].title()} against the logged prices (%)"
    )
    axes.figure.set_figheight(1.2 + 0.3 * len(sustained))  # type: ignore[union-attr]


@chart
def policy_gains(axes: Axes, results: Results) -> None:
    values = results.policy_values
    colours = np.where(values["policy"] == "plan", BLUE, "#b9c0ca")
    labels = [label_of(policy)[:24] for policy in values["policy"]]
    axes.barh(
        range(len(values)),
        values["change"],
        0.6,
        xerr=error_bars(values, "change", "change_"),
        color=colours,
        tick_label=labels,
    )
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel(marked(in_money(f"Simulated {values['measure'].iloc[0]} beyond today's prices", results), results))
    axes.xaxis.set_major_formatter(short_numbers())
    axes.grid(axis="y", visible=False)


@chart
def policy_paths(axes: Axes, results: Results) -> None:
    measure = results.policy_values["measure"].iloc[0]
    for policy, path in results.policy_paths.groupby("policy", sort=False):
        if policy in _PATHS:
            weekly = path.set_index("date")[measure].resample("7D").agg(["sum", "size"])
            whole, (colour, line) = weekly[weekly["size"] == weekly["size"].max()], _PATHS[policy]
            axes.plot(whole["sum"], line, color=colour, marker="." if len(whole) < 3 else "", label=label_of(policy))
    axes.set_ylabel(marked(in_money(f"Simulated {measure}\nper week", results), results))
    axes.yaxis.set_major_formatter(short_numbers())
    date_axis(axes)


@chart
def promotion_trap(axes: Axes, results: Results) -> None:
    for multiplier, path in results.promotion_trap.groupby("multiplier"):
        colour, line = (ORANGE, "--") if multiplier < 1 else (BLUE, "-") if multiplier > 1 else (GREY, ":")
        axes.plot(path["day"], path["percent_of_list"], line, color=colour, label=f"{multiplier:.2f} of list")
    measure = results.promotion_trap["measure"].iloc[0]
    axes.set(xlabel="Days since the price was set", ylabel=marked(f"Simulated {measure}\n(% of that at list)", results))


@chart
def regrets(axes: Axes, results: Results) -> None:
    table = results.plan_losses
    percent = table["regret_percent"].fillna(0)
    bars = axes.barh(
        table["description"].str.wrap(26), percent, 0.6, color=np.where(table["plausible"], BLUE, "#b9c0ca")
    )
    axes.bar_label(bars, fmt="%.1f%%", padding=3)
    axes.invert_yaxis()
    axes.set(xlim=(0, max(1.0, 1.25 * percent.max())), xlabel=marked("The plan's shortfall (%)", results))
    axes.grid(axis="y", visible=False)
    axes.figure.set_figheight(1.0 + 0.44 * len(table))  # type: ignore[union-attr]


@chart
def exploration(axes: Axes, results: Results) -> None:
    table = results.exploration_costs
    styles = zip((GREY, ORANGE, BLUE), "^so", strict=False)
    for (share, rows), (colour, marker) in zip(table.groupby("share_of_days"), styles, strict=False):
        axes.plot(range(len(rows)), rows["cost_percent"], marker=marker, color=colour, label=f"{share:.0%} of days")
    axes.set_xticks(range(len(rows)), [f"{row.lowest:.2f}\nto {row.highest:.2f}" for row in rows.itertuples()])
    axes.set(
        xlabel="Ladder (multiples of list price)",
        ylabel=marked(f"{table['measure'].iloc[0].title()} lost (%)", results),
    )
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))


@chart
def designs(axes: Axes, results: Results) -> None:
    table = results.experiment_design
    # The proposed row may use fewer products; its curve is drawn as the others are, for all of them.
    for_all = table["precision"] * (table["products"] / table["products"].max()) ** 0.5
    for (days, rows), (colour, line) in zip(table.groupby("hold_days"), _STYLES, strict=False):
        axes.plot(rows["weeks"], for_all[rows.index], color=colour, linestyle=line, label=f"{days}-day holds")
    chosen = table[table["chosen"]]
    axes.scatter(chosen["weeks"], chosen["precision"], 90, INK, marker="*", zorder=3)
    plain_log_axis(axes)
    axes.set(xlabel="Length of the experiment (weeks)", ylabel="Long-run slope known to\nwithin (95% interval)")


@chart
def bandit_regret(axes: Axes, results: Results) -> None:
    table = results.bandit_study[results.bandit_study["setting"] == "steady"]
    for (strategy, rows), (colour, line) in zip(table.groupby("strategy", sort=False), _STYLES, strict=False):
        axes.plot(rows["week"], rows["regret_percent"], color=colour, linestyle=line, label=STRATEGIES[strategy])
    axes.set(xlabel="Week", ylabel=f"Simulated {table['measure'].iloc[0]} lost so far\n(% of the year's best)")


@chart
def rollout(axes: Axes, results: Results) -> None:
    table = results.rollout_readings.set_index("date")[["lift", "ci_low", "ci_high", "forecast"]] * 100
    days = (table.index - results.rollout_status["start"].iloc[0]).days + 1
    (colour, _), (other, _) = _STYLES[:2]
    axes.fill_between(days, table["ci_low"], table["ci_high"], color=colour, alpha=0.15, linewidth=0)
    axes.plot(days, table["lift"], color=colour, marker=".", label="measured against the holdout")
    axes.plot(days, table["forecast"], color=other, linestyle="--", label="the plan's forecast")
    axes.axhline(0, color=INK, linewidth=0.8)
    # The first days' band is far wider than all that matters.
    shown = [0, *table[["lift", "forecast"]].stack().dropna(), *table.dropna(subset="ci_low").iloc[-1].dropna()]
    margin = 0.3 * (max(shown) - min(shown)) + 1
    axes.set(xlabel="Days since it began", ylabel="Lift so far (%)", ylim=(min(shown) - margin, max(shown) + margin))
