"""Settle which rows the models may learn from."""

import numpy as np

from pricing_pipeline.core.checks.audit import LOG_CHECKS, check_logs
from pricing_pipeline.core.checks.proxy import pending_rows
from pricing_pipeline.core.contracts.columns import PRODUCT, STORE, count, day, number, table, text
from pricing_pipeline.core.studies.overview import daily_sales, price_coverage
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

HELD_OUT_ROWS = table(
    "held_out_rows",
    "Rows of logs whose sales the models ignore, as they are in error, pending, or part of a week.",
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


@segment_step(
    HELD_OUT_ROWS,
    DAILY_SALES,
    PRICE_COVERAGE,
    deps=["segment_files"],
    group="checks",
    checks=LOG_CHECKS,
    evidence={"reward_rate": "FROM held_out_rows"},
)
def held_out_rows(inputs: Inputs) -> Result:
    settings, panel = inputs.settings, inputs.unchecked_panel
    partial = panel.calendar.period_of(np.array(inputs.segment.partial_weeks, "datetime64[D]"))
    complete = ~np.isin(panel.period, partial) & ~pending_rows(panel, settings.experiment.reward_delay_days)
    panel, findings = check_logs(panel.trusting(complete), settings.ladder, settings.checks.accept_dates)
    rows = np.flatnonzero(~panel.trusted)
    held_out = panel.catalogue.iloc[panel.series[rows]].assign(date=panel.calendar.date_of(panel.period[rows]))
    tables = {
        "held_out_rows": held_out,
        "daily_sales": daily_sales(panel),
        "price_coverage": price_coverage(panel, settings.ladder),
    }
    return Result(tables, findings=findings)
