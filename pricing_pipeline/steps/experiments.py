"""Design the next experiment, and compare ways of drawing its prices."""

from pricing_pipeline.core.contracts.stored import BANDIT_STUDY, SLOPES
from pricing_pipeline.core.contracts.tables import MEASURE, count, flag, number, table, text
from pricing_pipeline.core.experiments.bandit_study import bandit_regrets
from pricing_pipeline.core.experiments.design import Goal, design_experiment
from pricing_pipeline.core.experiments.planning import noise_of, planning_shop
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

EXPERIMENT_DESIGN = table(
    "experiment_design",
    "Experiments that the shop could run next, of which one is proposed.",
    chosen=flag("Whether this is the one proposed."),
    advised=flag("Whether it is also worth running: always, until there is a plan or where [design] sets a goal."),
    hold_days=count("How long each price is held."),
    weeks=count("How long it runs."),
    products=count("How many take part."),
    lowest=number("The ladder's lowest multiplier."),
    highest=number("Its highest."),
    std_error=number("Expected, of the long-run slope from this experiment alone."),
    precision=number("Half the width of its 95% interval."),
    gain_precision=number("Half the width of the 95% interval of a plan's gain, over its horizon."),
    worth=number("What the better prices that it leads to should add in a year, on average."),
    category_share=number("The chance that a category draws as one."),
    weekly_earnings=number("Of all the series on sale, for scale."),
    cost=number("Against the best fixed prices; against list prices where slopes are assumed."),
    cost_percent=number("Of what those prices earn on the products that take part.", nullable=True),
    meets_goal=flag("Whether it reaches the precision, or keeps to the budget."),
    settings=text("For the chosen one: the block to add to pricing.toml.", nullable=True),
    slopes=SLOPES,
    measure=MEASURE,
)


@segment_step(
    EXPERIMENT_DESIGN, deps=["segment_files", "held_out_rows", "demand_parameters"], group="experiments", aside=True
)
def experiment_design(inputs: Inputs) -> Result:
    inputs.require_on_sale()
    settings, panel = inputs.settings, inputs.panel
    shop, basis = planning_shop(panel, inputs.fit)
    goal = Goal(
        **dict(settings.design), horizon_days=settings.plan.days, is_the_users=bool(settings.design.model_fields_set)
    )
    designs = design_experiment(
        shop,
        basis,
        noise_of(panel, inputs.fit),
        settings.ladder,
        settings.rules.rules(),
        goal,
        settings.experiment.options,
        inputs.fit,
    )
    chosen = designs[designs["chosen"]].iloc[0]
    figures = {
        "length (weeks)": int(chosen["weeks"]),
        "precision (long-run slope, plus or minus)": float(chosen["precision"]),
        f"cost ({inputs.money(chosen['measure'])})": float(chosen["cost"]),
        f"worth ({inputs.money(chosen['measure'])}, in a year)": float(chosen["worth"]),
    }
    return Result({"experiment_design": designs}, figures)


_BANDIT_SECTION = """
<h2>Earning while learning</h2>
{% if r.bandit_study | length %}
{% set final = r.bandit_study[r.bandit_study.week == r.bandit_study.week.max()] %}
{% call part.figure(policies.bandit_regret(r)) %}
What each way of drawing prices loses to the best fixed prices over a year of weekly batches, in a simulated shop with
{{ final.slopes.iloc[0] }} slopes{% if "segment" in final %}, like the segment {{ final.segment.iloc[0] }}{% endif %}
{{- "" if r.is_bandit_study_current else ", as of an earlier run" }}.
{% endcall %}
{% call part.table(
    ["Loss in a year (%)", "Steady", "No floors", "Sales known 3 weeks late", "Drift", "Drift, old data faded"]
) %}
{% for strategy, under in final.groupby("strategy", sort=False) %}
<tr><td>{{ policies.STRATEGIES[strategy] }}</td>
{%- for loss in under.regret_percent %}<td>{{ "%.1f" | format(loss) }}</td>{% endfor %}</tr>
{% endfor %}
{% endcall %}
<p class="note">The first two columns differ by what floors and ceilings cost. They buy logs in which every price can
still be evaluated.</p>
{% else %}
<p class="empty">The study of bandit strategies runs on request: <code>pricing bandits DIR</code>.</p>
{% endif %}
"""


@segment_step(
    BANDIT_STUDY,
    deps=["segment_files", "held_out_rows", "demand_parameters"],
    group="experiments",
    on_request=True,
    section=_BANDIT_SECTION,
)
def bandit_study(inputs: Inputs) -> Result:
    shop, basis = planning_shop(inputs.panel, inputs.fit)
    regrets = bandit_regrets(shop, inputs.settings.experiment.options).assign(slopes=basis)
    last = regrets[(regrets["week"] == regrets["week"].max()) & (regrets["setting"] == "steady")]
    return Result(
        {"bandit_study": regrets},
        {f"{row.strategy} (% lost in a year)": float(row.regret_percent) for row in last.itertuples()},
    )
