"""The tables that the checks, the estimators and the simulator give."""

from pricing_pipeline.contracts.columns import (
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

REJECTED_ROWS = table(
    "rejected_rows",
    "Every data line that is not in logs or products.",
    file=text("Its path under raw/, with any sheet in brackets."),
    line=count("Its line in the file, or its row in the sheet or Parquet file."),
    reason=text("Why."),
    kind=text(
        "Only invalid and conflict count toward the limit.",
        among=("invalid", "conflict", "copy", "header", "return"),
    ),
    input=text("The table that it was meant for.", among=("logs", "products")),
    date=day("Its period, for a line that was valid on its own.", nullable=True),
)

HELD_OUT_ROWS = table(
    "held_out_rows",
    "Rows of logs whose sales the models ignore, because reward_rate found them in error.",
    date=day("The period."),
    product_id=PRODUCT,
    store_id=STORE,
)

DAILY_SALES = table(
    "daily_sales",
    "The whole shop's sales in each period, by log.",
    date=day("The period."),
    log=text("Whether the rows were randomised.", among=("history", "experiment")),
    rows=count("Rows of logs."),
    units=number("Units sold."),
    sessions=number("Visits, if every row has them.", nullable=True),
    multiplier=number("The mean of price over list price."),
)

PRICE_COVERAGE = table(
    "price_coverage",
    "How often each log charged each rung.",
    log=text("Whether the rows were randomised.", among=("history", "experiment")),
    multiplier=number("The rung; null for prices off the ladder.", nullable=True),
    rows=count("Rows of logs."),
)

POLICY_ESTIMATES = table(
    "policy_estimates",
    "What each candidate would have earned per randomised row.",
    policy=text("The candidate."),
    estimator=text("How it was estimated."),
    estimate=number("Mean reward per row; null if unsupported.", nullable=True),
    **interval("the estimate", nullable=True),
    effective_sample_size=number("In draws."),
    status=text("How far to trust it.", among=("ok", "unreliable", "unsupported")),
    reason=text("Why it is not ok.", nullable=True),
    reward=text("What is averaged."),
    logged_value=number("The mean reward of the prices that were charged.", nullable=True),
    horizon=text("one_step: the value of charging the price for a moment, not of holding it."),
)

_TOTALS = {
    "units": number("Expected units."),
    "revenue": number("Expected revenue."),
    "margin": number("Expected margin; null without costs.", nullable=True),
}

POLICY_VALUES = table(
    "policy_values",
    "What the fitted model expects each policy to earn over the horizon.",
    policy=text("The policy."),
    **_TOTALS,
    measure=MEASURE,
    **interval("the measure"),
    gain=number("The measure, less the rule's."),
    **interval("the gain", "gain_"),
    mean_multiplier=number("Over series and periods."),
    days=count("The horizon."),
    series=count("Series simulated."),
    evidence=EVIDENCE,
)

POLICY_PATHS = table(
    "policy_paths",
    "The same, period by period.",
    policy=text("The policy."),
    date=day("The period."),
    multiplier=number("The mean over series."),
    **_TOTALS,
    evidence=EVIDENCE,
)

SENSITIVITY = table(
    "sensitivity",
    "What choosing prices under a wrong model would cost, scored under the fitted one.",
    scenario=text("The wrong model."),
    regret=number("Money lost over the horizon."),
    regret_percent=number("As a percentage of what the right choice earns.", nullable=True),
    prices_changed=count("Series whose price differs."),
    description=text("The scenario in words."),
    measure=MEASURE,
    evidence=EVIDENCE,
)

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

PLAN_STATUS = table(
    "plan_status",
    "Whether there is a plan, in one row.",
    planned=flag("Whether price_plan has rows."),
    reason=text("Why not, and what would change that.", nullable=True),
)

VERDICT = table(
    "verdict",
    "The run's conclusion in words, in one row.",
    tone=text("plan, flat, caution or none."),
    headline=text("The recommendation."),
    gain=text("What it should earn, or why there is no plan."),
    evidence=text("What that rests on."),
    next_step=text("What to do now."),
)
