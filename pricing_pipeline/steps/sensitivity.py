"""Ask what it would cost if the model were wrong."""

from pricing_pipeline.core.contracts.tables import BASIS, count, flag, number, table, text
from pricing_pipeline.core.studies.scenarios import scenarios_of
from pricing_pipeline.core.studies.sensitivity import exploration_costs, promotion_trap, study_sensitivity
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

SENSITIVITY = table(
    "sensitivity",
    "What choosing prices under one model would cost, when another is true.",
    scenario=text("The other model."),
    regret=number("Money lost over the horizon."),
    regret_percent=number("As a percentage of what the right choice earns.", nullable=True),
    prices_changed=count("Series whose prices differ."),
    description=text("The scenario in words."),
    chosen_under=text("The model that sets the prices."),
    scored_under=text("The model taken as true."),
    **BASIS,
)

POLICY_REGRETS = table(
    "policy_regrets",
    "Each policy under each model.",
    policy=text("A policy, or best_for_ the scenario that it was chosen under."),
    model=text("fitted, or a scenario."),
    plausible=flag("Whether the data leaves that model open."),
    earned=number("Over the horizon."),
    regret=number("Short of the best under that model."),
    regret_percent=number("As a percentage of that best.", nullable=True),
    **BASIS,
)

ROBUSTNESS = table(
    "robustness",
    "The safest policy, and the competitor that would undo the plan, in one row.",
    safest_policy=text("The one whose worst regret over the plausible models is smallest."),
    safest_worst_regret=number("That regret."),
    plan_worst_regret=number("The plan's."),
    competitor_slope=number("The extra slope above list at which the plan only ties with the rule.", nullable=True),
    competitor_share_lost=number("The extra share of demand that this takes at 10% above list.", nullable=True),
    series=count("Series that the sensitivity study ran on."),
    **BASIS,
)

EXPLORATION_COSTS = table(
    "exploration_costs",
    "What a random price on some days costs, against the plan.",
    share_of_days=number("On which the price is drawn."),
    lowest=number("The ladder's lowest multiplier."),
    highest=number("Its highest."),
    is_own_ladder=flag("Whether this is the ladder of the settings."),
    cost=number("Over the horizon."),
    cost_percent=number("Of what the plan earns.", nullable=True),
    **BASIS,
)

PROMOTION_TRAP = table(
    "promotion_trap",
    "What each period earns after a cut, at list and after a rise.",
    multiplier=number("Held from the first day."),
    day=count("From 1."),
    earned=number("In that period."),
    percent_of_list=number("As a percentage of staying at list.", nullable=True),
    **BASIS,
)


@segment_step(
    SENSITIVITY,
    POLICY_REGRETS,
    ROBUSTNESS,
    EXPLORATION_COSTS,
    PROMOTION_TRAP,
    deps=["segment_files", "held_out_rows", "demand_parameters"],
    group="decisions",
)
def sensitivity(inputs: Inputs) -> Result:
    lineup, settings = inputs.lineup, inputs.settings
    scenarios = scenarios_of(
        inputs.panel, lineup.fit, lineup.scope, settings.model.options, settings.simulator.start == "list"
    )
    tables = study_sensitivity(lineup, list(scenarios))
    tables |= {
        "exploration_costs": exploration_costs(lineup, settings.ladder),
        "promotion_trap": promotion_trap(lineup),
    }
    worst = tables["sensitivity"].nlargest(1, "regret").iloc[0]
    regret = f"worst regret ({inputs.money(worst['measure'])}, over {settings.plan.days} days)"
    return Result(tables, {"evidence": lineup.fit.model.evidence, regret: float(worst["regret"])})
