"""The tables of a fitted demand model."""

from pricing_pipeline.core.contracts.tables import (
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
    "term": text("One of demand_terms that the shop clearly has, memory, weekend or a control."),
    "estimate": number("The catalogue's average. Slopes act on log-odds with traffic, else on log units."),
    "std_error": number("Allowing for shared shocks; 0 for a value that was given."),
    **interval("the estimate"),
    "evidence": EVIDENCE,
}

DEMAND_PARAMETERS = table("demand_parameters", "The terms of the chosen demand model.", **_TERMS)


DEMAND_MODEL = table(
    "demand_model",
    "The form of the chosen model, in one row.",
    family=text("binomial with traffic, else poisson."),
    anchor=text("How customers form their reference price."),
    memory=number("The share of the reference that lasts one period."),
    memory_source=text("estimated, settings, reference_price or unused."),
    plain=flag("Whether it is the plain GLM, as with pooled = true."),
    separates_switching=flag("Whether the prices can tell a product's own price from its category's."),
    cross_shrinkage=number("What the cross slope would gain if the term were taken as certain."),
    cross_variance_saved=number("And what its variance would."),
    pooled=flag("Whether all products share one set of slopes."),
    time_effects=flag("Whether each date has an intercept."),
    evidence=EVIDENCE,
    biased_by_overrides=flag("Whether drawn prices were overridden so often, or so unevenly, as to bias it."),
    lacks_zeros=flag("Whether periods that sold nothing seem to be left out, which flattens the slope."),
    rows=count("Rows that the slopes were fitted to."),
    draws=count("Draws among those rows, if they were randomised."),
    degrees_of_freedom=count("Of the t intervals: about the clusters less one."),
    weekend=number("The weekend's effect in recent weeks."),
    shock=number("The variance of a product's weekly shock to its score."),
    shared_level_variance=number("Uncertainty in the level of demand that all series share."),
    lowest_multiplier=number("The lowest multiple of list price in the evidence."),
    highest_multiplier=number("The highest."),
    next_date=day("The first period after the logs."),
    period_days=count("1 or 7."),
)

DEMAND_COVARIANCE = table(
    "demand_covariance",
    "The covariance of the terms' averages over products, weighted by revenue.",
    term=text("One term."),
    other_term=text("Another, or the same."),
    covariance=number("Allowing for shared shocks."),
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
    "Each product's response to its own price. demand_slopes has every term.",
    product_id=PRODUCT,
    category=text("Its category.", nullable=True),
    long_run=number("The lasting response to log price."),
    short_run=number("The extra response to the gap from the reference."),
    loss_extra=number("The further response to a price above the reference."),
    long_run_std_error=number("With the uncertainty that all products share."),
    weight=number("Its share of the revenue in the evidence."),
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
    list_price=number("Its list price today."),
    today_price=number("Its regular price: the last one, if that has stood undrawn, or else its list price."),
    base_price=number("The list price in its evidence, which the model's terms are relative to."),
    lowest_tested=number("The lowest price that the evidence covers."),
    highest_tested=number("The highest."),
    list_price_inferred=flag("Whether a logged price stands in for the list price."),
    unit_cost=number("Its cost today.", nullable=True),
    tax_rate=number("The tax that its price includes, as a share of the net price."),
    min_price=number("The lowest price allowed.", nullable=True),
    max_price=number("The highest price allowed.", nullable=True),
    price=number("The last price that it charged."),
    reference=number("The price that its customers now expect."),
    level=number("Its score at list price on a weekday."),
    level_variance=number("Of that score."),
    **{
        f"traffic_{weekday}": number(
            "Recent sessions on that weekday at list price; without traffic, its share of days with a row."
        )
        for weekday in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
    },
    share=number("Its weight in the price index of its category and store; 0 without neighbours."),
    today=number("Its demand in the coming week, over that of its recent rows."),
    season=count("Its curve in demand_outlook."),
    supply=number("Units supplied per period; null where no limit has shown.", nullable=True),
    supply_cycle=number("Periods between refills of its shelf; null where deliveries add up.", nullable=True),
    supply_variance=number("Of the units on the shelf after a refill."),
    stock_in_hand=number("Units left, where deliveries add up."),
    availability=number("The share of its recent sales that other gaps in supply have left it."),
    evidence=EVIDENCE,
)

DEMAND_TERMS = table(
    "demand_terms",
    "Every price term in the model, however unlikely.",
    term=text("Its name."),
    topic=text("price, reference, curve, category, earlier or visits."),
    meaning=text("In words."),
    chance=number("That the shop has it."),
    is_assumed=flag("Whether it is counted without being tested."),
    estimate=number("The catalogue's average slope, allowing for that chance."),
    std_error=number("Likewise."),
    differs=flag("Whether its slope differs by product or by category."),
    evidence=EVIDENCE,
)

DEMAND_SLOPES = table(
    "demand_slopes",
    "Each product's slope on each term, and the memory.",
    product_id=PRODUCT,
    term=text("The term."),
    slope=number("The product's."),
    recent_mean=number("Of what the slope multiplies, on the rows that give the product's level."),
)

DEMAND_DEPARTURES = table(
    "demand_departures",
    "The uncertainty in how each product's or category's slopes depart from the average.",
    product_id=text("The product; null on a category's rows.", nullable=True),
    category=text("The category, on its rows.", nullable=True),
    term=text("One term."),
    other_term=text("Another, or the same."),
    covariance=number("Between the departures in those two."),
)

DEMAND_OUTLOOK = table(
    "demand_outlook",
    "How season and trend move demand after the logs end. Further years repeat the last 52 weeks.",
    season=count("A curve, which series follow."),
    week=count("From 0, the first after the logs."),
    factor=number("Demand over that of week 0."),
)

DEMAND_RECENT_PRICES = table(
    "demand_recent_prices",
    "The last weeks' changes of price, where earlier prices bear on demand.",
    series=count("As in demand_series."),
    periods_ago=count("1 is the logs' last period."),
    multiplier=number("Of list price, from then on."),
)

DEMAND_MISFITS = table(
    "demand_misfits",
    "Each test that the model failed against the drawn prices, with a row per rung.",
    test=text("What was tested against which draws."),
    message=text("What it found."),
    multiplier=number("The rung."),
    effect=number("How far log demand at that held price lies above the model's, measured against list price."),
    std_error=number("Of that."),
)

FIT_TABLES = (
    DEMAND_PARAMETERS,
    DEMAND_MODEL,
    DEMAND_TERMS,
    DEMAND_COVARIANCE,
    DEMAND_DEPARTURES,
    DEMAND_ANCHORS,
    DEMAND_PRODUCTS,
    DEMAND_SLOPES,
    DEMAND_SERIES,
    DEMAND_OUTLOOK,
    DEMAND_RECENT_PRICES,
    DEMAND_MISFITS,
)
