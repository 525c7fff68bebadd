"""Settle which rows the models may learn from, and take a first look at them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.checks.audit import LOG_CHECKS, check_logs
from pricing_pipeline.core.checks.proxy import pending_rows
from pricing_pipeline.core.contracts.tables import PRODUCT, STORE, count, day, number, table, text
from pricing_pipeline.core.market.ladder import rung_of
from pricing_pipeline.core.market.panel import Panel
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
_LOGS = np.array(["history", "experiment"])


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


def daily_sales(panel: Panel) -> pd.DataFrame:
    cell = 2 * panel.period + panel.randomised
    rows = np.bincount(cell)
    present = np.flatnonzero(rows)

    def total(values: Floats) -> Floats:
        return group_sum(cell, values)[present]

    return pd.DataFrame(
        {
            "date": panel.calendar.date_of(present // 2),
            "log": _LOGS[present % 2],
            "rows": rows[present],
            "units": total(panel.units * panel.as_logged),
            "sessions": total(panel.sessions * panel.as_logged),
            "multiplier": total(panel.multiplier) / rows[present],
        }
    )


def price_coverage(panel: Panel, ladder: Sequence[float]) -> pd.DataFrame:
    places = np.r_[np.nan, ladder]
    place = rung_of(panel.drawn_multiplier, panel.list_price, places[1:]) + 1
    rows = np.bincount(panel.randomised * len(places) + place, minlength=2 * len(places))
    table = pd.DataFrame({"log": _LOGS.repeat(len(places)), "multiplier": np.tile(places, 2), "rows": rows})
    return table[table.groupby("log")["rows"].transform("sum") > 0]
