"""The tables of a fitted demand model."""

from pricing_pipeline.core.contracts.columns import (
    EVIDENCE,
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

_TERMS = {
    "term": text("long_run, short_run, loss_extra, memory, weekend or a control."),
    "estimate": number("The catalogue's average. Slopes act on log-odds with traffic, else on log units."),
    "std_error": number("Cluster-robust; 0 for a value that was given."),
    **interval("the estimate"),
    "evidence": EVIDENCE,
}

DEMAND_PARAMETERS = table("demand_parameters", "The terms of the chosen demand model.", **_TERMS)

FIT_COMPARISON = table(
    "fit_comparison",
    "The naive, history and experiment fits side by side.",
    fit=text("Which rows, and whether products have intercepts.", among=("naive", "history", "experiment")),
    **_TERMS,
)

DEMAND_MODEL = table(
    "demand_model",
    "The form of the chosen model, in one row.",
    family=text("binomial with traffic, else poisson."),
    anchor=text("How customers form their reference price."),
    memory=number("The share of the reference that lasts one period."),
    memory_source=text("estimated, settings, reference_price or unused."),
    pooled=flag("Whether all products share one set of slopes."),
    time_effects=flag("Whether each date has an intercept."),
    evidence=EVIDENCE,
    lacks_zeros=flag("Whether periods that sold nothing seem to be left out, which flattens the slope."),
    rows=count("Rows that the slopes were fitted to."),
    draws=count("Draws among those rows, if they were randomised."),
    degrees_of_freedom=count("Of the t intervals: clusters less one."),
    weekend=number("The weekend's effect in recent weeks."),
    shared_level_variance=number("Uncertainty in the level of demand that all series share."),
    lowest_multiplier=number("The lowest multiple of list price in the evidence."),
    highest_multiplier=number("The highest."),
    next_date=day("The first period after the logs."),
    period_days=count("1 or 7."),
)

DEMAND_COVARIANCE = table(
    "demand_covariance",
    "The covariance of the terms.",
    term=text("One term."),
    other_term=text("Another, or the same."),
    covariance=number("Cluster-robust."),
)

DEMAND_ANCHORS = table(
    "demand_anchors",
    "Each anchor that was tried.",
    anchor=text("The anchor."),
    memory=number("Its best memory.", nullable=True),
    long_run=number("Its average long-run slope, where anchors were compared.", nullable=True),
    deviance=number("Above the best fit's, allowing for overdispersion."),
    bic=number("Above the lowest."),
    chosen=flag("Whether it is the model's."),
    plausible=flag("Whether the data fails to rule it out."),
    evidence=EVIDENCE,
)

DEMAND_PRODUCTS = table(
    "demand_products",
    "Each product's slopes.",
    product_id=PRODUCT,
    long_run=number("The lasting response to log price."),
    short_run=number("The extra response to the gap from the reference."),
    loss_extra=number("The further response to a price above the reference."),
    long_run_std_error=number("With the uncertainty that all products share."),
    own_long_run_variance=number("Of its departure from the catalogue's slope."),
    own_short_run_variance=number("Likewise."),
    own_covariance=number("Between those two departures."),
    in_fit=flag("Whether its own rows were fitted; otherwise it borrows its slopes."),
    evidence=EVIDENCE,
)

DEMAND_SERIES = table(
    "demand_series",
    "Where each series stands when the logs end.",
    series=count("Its position among the series, by product and store."),
    product_id=PRODUCT,
    store_id=STORE,
    category=text("The product's category.", nullable=True),
    on_sale=flag("Whether it has recent rows, and so is simulated."),
    list_price=number("Its latest list price."),
    list_price_inferred=flag("Whether a logged price stands in for the list price."),
    unit_cost=number("Its latest cost.", nullable=True),
    min_price=number("The lowest price allowed.", nullable=True),
    max_price=number("The highest price allowed.", nullable=True),
    price=number("The last price that it charged."),
    reference=number("The price that its customers now expect."),
    level=number("Its score at list price on a weekday."),
    level_variance=number("Of that score."),
    **{
        f"mean_{term}": number(f"The recent mean of what {term} multiplies.")
        for term in ("long_run", "short_run", "loss_extra", "memory")
    },
    **{
        f"traffic_{weekday}": number("Recent sessions on that weekday; without traffic, its share of days with a row.")
        for weekday in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
    },
    evidence=EVIDENCE,
)

FIT_TABLES = (
    DEMAND_PARAMETERS,
    DEMAND_MODEL,
    DEMAND_COVARIANCE,
    DEMAND_ANCHORS,
    DEMAND_PRODUCTS,
    DEMAND_SERIES,
)

BACKTEST = table(
    "backtest",
    "How well a fit without the last weeks predicts them, beside a baseline that ignores price.",
    first_date=day("The first period held out."),
    rows=count("Rows held out."),
    model_deviance=number("Per row."),
    baseline_deviance=number("Per row."),
    model_error=number("Mean absolute error in units."),
    baseline_error=number("Mean absolute error in units."),
    improvement=number("The share of the baseline's deviance that the model removes."),
    **interval("that share", "improvement_", nullable=True),
    evidence=EVIDENCE,
)

CALIBRATION = table(
    "calibration",
    "The held-out rows, in bins of the change that the model expected price to make.",
    rows=count("In the bin."),
    predicted=number("Units relative to the baseline's, less 1."),
    observed=number("The same for the units sold."),
    **interval("the observed change", nullable=True),
    evidence=EVIDENCE,
)
