"""The tables that loading and the gate give."""

from pricing_pipeline.core.contracts.columns import (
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
        among=("invalid", "conflict", "copy", "header", "return"),
    ),
    input=text("The table that it was meant for.", among=("logs", "products")),
    date=day("Its period, for a line that was valid on its own.", nullable=True),
)

HELD_OUT_ROWS = table(
    "held_out_rows",
    "Rows of logs whose sales the models ignore, as they are in error, pending, or part of a week.",
    date=day("The period."),
    product_id=PRODUCT,
    store_id=STORE,
)

FILLED_ZEROS = table(
    "filled_zeros",
    "Rows of logs that no file has: periods in which an order export shows no sale of a product that was on sale.",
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
