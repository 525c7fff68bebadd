"""Charts of the next experiment, and of ways to draw its prices."""

from matplotlib.axes import Axes

from pricing_pipeline.report.canvas import BLUE, GREEN, GREY, INK, ORANGE, RED, chart, plain_log_axis
from pricing_pipeline.report.results import Results

STRATEGIES = {
    "split": "A/B split",
    "epsilon_greedy": "Epsilon-greedy",
    "ucb1": "UCB1",
    "beta_thompson": "Thompson, by arm",
    "model_thompson": "Thompson, on the model",
}
_STYLES = ((GREY, ":"), (ORANGE, "--"), (GREEN, "-."), (RED, (0, (5, 1, 1, 1, 1, 1))), (BLUE, "-"))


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
