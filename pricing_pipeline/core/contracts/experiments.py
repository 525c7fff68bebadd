"""The tables of experiments: the one proposed, the prices drawn, and the study of strategies."""

from pricing_pipeline.core.contracts.columns import (
    MEASURE,
    POSITIVE,
    PROBABILITY,
    PRODUCT,
    STORE,
    count,
    day,
    flag,
    number,
    table,
    text,
)

_SLOPES = text("fitted to randomised rows, or assumed for want of them.", among=("fitted", "assumed"))

EXPERIMENT_DESIGN = table(
    "experiment_design",
    "Experiments that the shop could run next, of which one is proposed.",
    chosen=flag("Whether this is the one proposed."),
    hold_days=count("How long each price is held."),
    weeks=count("How long it runs."),
    products=count("How many take part."),
    lowest=number("The ladder's lowest multiplier."),
    highest=number("Its highest."),
    std_error=number("Expected, of the long-run slope from this experiment alone."),
    precision=number("Half the width of its 95% interval."),
    cost=number("Against the best fixed prices; against list prices where slopes are assumed."),
    cost_percent=number("Of what those prices earn on the products that take part.", nullable=True),
    meets_goal=flag("Whether it reaches the precision, or keeps to the budget."),
    settings=text("For the chosen one: the block to add to pricing.toml.", nullable=True),
    slopes=_SLOPES,
    measure=MEASURE,
)

ASSIGNMENTS = table(
    "assignments",
    "Price decisions as they were drawn. Only `pricing assign` and its schedule draw; other runs just load them.",
    date=day("The first day of the hold."),
    until=day("Its last."),
    product_id=PRODUCT,
    store_id=STORE,
    multiplier=number("Of list price.", POSITIVE),
    price=number("To charge.", POSITIVE),
    assignment_prob=number("The probability with which it was drawn.", PROBABILITY),
    assignment_id=text("The draw."),
    assignment_probs=text("The probability of every multiplier, as JSON."),
    strategy=text("What set the probabilities."),
    seed=count("With the date, it fixes the draw."),
)

WITHDRAWN_ASSIGNMENTS = table(
    "withdrawn_assignments",
    "Price decisions that were withdrawn before their hold began.",
    **ASSIGNMENTS.columns,
    withdrawn_at=text("When, in UTC, as in its file's name."),
)

BANDIT_STUDY = table(
    "bandit_study",
    "What each way of drawing prices would lose over a year, in the simulator. It runs only on request.",
    setting=text("steady, no_floors, delay, drift or drift_discounted."),
    strategy=text("The strategy."),
    week=count("From 1."),
    regret=number("Lost so far to the best fixed prices."),
    regret_percent=number("As a percentage of what those earn in the whole year."),
    series=count("Series simulated."),
    slopes=_SLOPES,
    measure=MEASURE,
)
