"""The tables of the plan, and of what could go wrong with it."""

from pricing_pipeline.core.contracts.columns import (
    EVIDENCE,
    MEASURE,
    POSITIVE,
    PRODUCT,
    STORE,
    count,
    day,
    flag,
    interval,
    number,
    table,
    text,
)

_BASIS = {"measure": MEASURE, "evidence": EVIDENCE}

PRICE_PLAN = table(
    "price_plan",
    "The price to charge in each period of the horizon. Empty where the evidence does not allow a plan.",
    date=day("The period."),
    product_id=PRODUCT,
    store_id=STORE,
    multiplier=number("Of list price.", POSITIVE),
    price=number("To charge.", POSITIVE),
    evidence=EVIDENCE,
)

PLAN_SPELLS = table(
    "plan_spells",
    "The plan, in a row for each spell at one price, as in price_plan.csv.",
    date=day("The spell's first day."),
    until=day("Its last."),
    **{name: PRICE_PLAN.columns[name] for name in ("product_id", "store_id", "multiplier", "price", "evidence")},
)

PLAN_PRODUCTS = table(
    "plan_products",
    "The plan, in a row per series.",
    product_id=PRODUCT,
    store_id=STORE,
    category=text("The product's category.", nullable=True),
    list_price=number("Its list price."),
    last_price=number("The price before the plan."),
    first_price=number("The plan's first price."),
    lowest_price=number("Its lowest."),
    highest_price=number("Its highest."),
    mean_multiplier=number("Over the horizon."),
    changes=count("Changes of price after the first period."),
    edge=text("top or bottom, if it settles at an end of the ladder: the best price may lie beyond.", nullable=True),
    earned=number("What the model expects over the horizon."),
    gain=number("Beyond the rule."),
    **_BASIS,
)

PLAN_STATUS = table(
    "plan_status",
    "Whether there is a plan, and of what kind, in one row.",
    planned=flag("Whether price_plan has rows."),
    reason=text("Why not, and what would change that.", nullable=True),
    style=text("constant, unless high_low wins by more than the noise.", nullable=True),
    high_low_lead=number("What the optimal calendar earns beyond constant prices.", nullable=True),
    **interval("that lead", "lead_", nullable=True),
    lead_chance=number("The share of parameter draws in which it leads.", nullable=True),
    high_low_lead_percent=number("The lead, as a percentage.", nullable=True),
)

RULE_COSTS = table(
    "rule_costs",
    "What the optimal calendar would gain if one rule were lifted.",
    rule=text("The rule."),
    cost=number("Over the horizon."),
    series_affected=count("Series whose prices it changes."),
    **_BASIS,
)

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
    **_BASIS,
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
    **_BASIS,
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
    **_BASIS,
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
    **_BASIS,
)

PROMOTION_TRAP = table(
    "promotion_trap",
    "What each period earns after a cut, at list and after a rise.",
    multiplier=number("Held from the first day."),
    day=count("From 1."),
    earned=number("In that period."),
    percent_of_list=number("As a percentage of staying at list.", nullable=True),
    **_BASIS,
)

VERDICT = table(
    "verdict",
    "The run's conclusion in words, in one row.",
    tone=text("plan, flat, caution or none."),
    headline=text("The recommendation."),
    estimate=text("The best sustained estimate that is not in-sample.", nullable=True),
    gain=text("What the plan should earn, or why there is none."),
    evidence=text("What that rests on."),
    next_step=text("What to do now."),
)
