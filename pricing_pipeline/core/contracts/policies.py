"""The tables that the estimators and the simulator give."""

from pricing_pipeline.core.contracts.columns import (
    EVIDENCE,
    MEASURE,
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

_POLICY = text("The policy.")
_TOTALS = {
    "units": number("Expected units."),
    "revenue": number("Expected revenue."),
    "margin": number("Expected margin; null without costs.", nullable=True),
}

POLICY_ESTIMATES = table(
    "policy_estimates",
    "What each candidate would have earned per randomised row, from the logs.",
    policy=_POLICY,
    estimator=text("How it was estimated.", among=("ips", "snips", "direct", "doubly_robust", "sustained")),
    estimate=number("Mean reward per row; null if unsupported.", nullable=True),
    **interval("the estimate", nullable=True),
    effective_sample_size=number("In draws."),
    status=text("How far to trust it.", among=("ok", "unreliable", "unsupported")),
    reason=text("Why it is not ok.", nullable=True),
    horizon=text("one_step values charging the price for a moment; sustained, holding it."),
    largest_weight=number("Of any row.", nullable=True),
    logged_value=number("The mean reward of the prices that were charged.", nullable=True),
    difference=number("The estimate, less the logged value.", nullable=True),
    **interval("the difference", "difference_", nullable=True),
    percent=number("The difference, as a percentage of the logged value.", nullable=True),
    **interval("the percentage", "percent_", nullable=True),
    logs_less_model=number("What the logs earned at these prices, beyond the model's expectation.", nullable=True),
    logs_less_model_reach=number("Half the width of its 95% interval.", nullable=True),
    reward=text("What is averaged."),
    anchor=text("The anchor that the estimate relies on, if any.", nullable=True),
    in_sample=flag("Whether the policy was learned from these logs, so that they cannot confirm it."),
)

POLICY_VALUES = table(
    "policy_values",
    "What the fitted model expects each policy to earn over the horizon.",
    policy=_POLICY,
    **_TOTALS,
    measure=MEASURE,
    **interval("the measure"),
    gain=number("The measure, less the rule's."),
    **interval("the gain", "gain_"),
    chance_to_beat_rule=number("The share of parameter draws in which it gains.", nullable=True),
    left_behind=number("What its last reference prices are worth later, beyond ones at list.", nullable=True),
    mean_multiplier=number("Over series and periods."),
    days=count("The horizon."),
    series=count("Series simulated; fewer than the rule's where a sample was scaled up."),
    runs=count("1 where the value is exact; otherwise sampled paths of prices."),
    sustained_percent=number("From the logs: its sustained estimate, over the logged prices'.", nullable=True),
    **interval("that percentage", "sustained_percent_", nullable=True),
    sustained_status=text("That estimate's status.", nullable=True),
    basis=text("Always model: this is a statement about the fitted model."),
    evidence=EVIDENCE,
)

POLICY_PATHS = table(
    "policy_paths",
    "What the model expects of each policy, period by period.",
    policy=_POLICY,
    date=day("The period."),
    multiplier=number("The mean over series."),
    **_TOTALS,
    evidence=EVIDENCE,
)

POLICY_PRODUCTS = table(
    "policy_products",
    "What the model expects of each policy, series by series.",
    policy=_POLICY,
    product_id=PRODUCT,
    store_id=STORE,
    **_TOTALS,
    evidence=EVIDENCE,
)

Q_LEARNING_PRICES = table(
    "q_learning_prices",
    "What Q-learning charges in each state.",
    policy=_POLICY,
    product_id=PRODUCT,
    store_id=STORE,
    reference_from=number("The band of reference over list price; null is open.", nullable=True),
    reference_to=number("Its upper end.", nullable=True),
    multiplier=number("What it charges there."),
    evidence=EVIDENCE,
)
