"""The tables that outlive a run, besides the inputs. The results are declared by their steps."""

import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import SET_APART
from pricing_pipeline.core.contracts.tables import (
    MEASURE,
    POSITIVE,
    PROBABILITY,
    PRODUCT,
    STORE,
    count,
    day,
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
        among=("invalid", "conflict", "copy", "header", "return", *SET_APART),
    ),
    input=text("The table that it was meant for.", among=("logs", "products")),
    date=day("Its period, for a line that was valid on its own.", nullable=True),
)

FILLED_ZEROS = table(
    "filled_zeros",
    "Rows of logs that no file has: periods in which an order export shows no sale of a product that was on sale.",
    date=day("The period."),
    product_id=PRODUCT,
    store_id=STORE,
)

ASSIGNMENTS = table(
    "assignments",
    "Price decisions as they were drawn, from the files in assignments/.",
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

ROLLOUTS = table(
    "rollouts",
    "Rollouts as they were drawn, in a row for each series and spell at one price.",
    date=day("The spell's first day."),
    until=day("Its last."),
    product_id=PRODUCT,
    store_id=STORE,
    arm=text("The holdout stays at today's price.", among=("plan", "holdout")),
    price=number("To charge.", POSITIVE),
    assignment_prob=number("The probability of that arm.", PROBABILITY),
    assignment_id=text("The group, or the pair of periods, that was drawn."),
    today_price=number("The price to go back to.", POSITIVE),
    plan_price=number("The price to adopt.", POSITIVE),
    washout_days=number("Of alternating periods: the days at the start of each that do not count.", nullable=True),
)

ROLLOUT_FORECASTS = table(
    "rollout_forecasts",
    "What the plan expected of each rollout, when it was drawn.",
    date=day("The period."),
    lift=number("Up to that date, as a share."),
)
ROLLOUT_ENDS = table("rollout_ends", "Rollouts that were ended.", date=day("The first day that does not count."))
# By what follows the date in the name of their file. In the database, each also has that date.
ROLLOUT_TABLES = {"": ROLLOUTS, "_forecast": ROLLOUT_FORECASTS, "_end": ROLLOUT_ENDS}

SLOPES = text("fitted to randomised rows, or assumed for want of them.", among=("fitted", "assumed"))

BANDIT_STUDY = table(
    "bandit_study",
    "What each way of drawing prices would lose over a year, in the simulator. It runs only on request.",
    setting=text("steady, no_floors, delay, drift or drift_discounted."),
    strategy=text("The strategy."),
    week=count("From 1."),
    regret=number("Lost so far to the best fixed prices."),
    regret_percent=number("As a percentage of what those earn in the whole year."),
    series=count("Series simulated."),
    slopes=SLOPES,
    measure=MEASURE,
)

RUNS = table(
    "runs",
    "Each run that published the warehouse. The current results are the latest's.",
    run_id=text("Dagster's id."),
    finished_at=pa.Column("datetime64[ns]", description="In UTC.", metadata={"sql_type": "TIMESTAMP"}),
    code_version=text("The release, and a digest of the source."),
    settings=text("As JSON, with the digest of each file that they name."),
    fingerprint=text("Equal for runs with the same files, settings and code."),
    log_rows=count("Rows of logs."),
    headline=text("Its verdict."),
)
