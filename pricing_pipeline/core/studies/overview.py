"""A first look at the logs, with no model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.market.ladder import rung_of
from pricing_pipeline.core.market.panel import Panel

_LOGS = np.array(["history", "experiment"])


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
            "units": total(panel.units),
            "sessions": total(panel.sessions),
            "multiplier": total(panel.multiplier) / rows[present],
        }
    )


def price_coverage(panel: Panel, ladder: Sequence[float]) -> pd.DataFrame:
    places = np.r_[np.nan, ladder]
    place = rung_of(panel.drawn_multiplier, panel.list_price, places[1:]) + 1
    rows = np.bincount(panel.randomised * len(places) + place, minlength=2 * len(places))
    table = pd.DataFrame({"log": _LOGS.repeat(len(places)), "multiplier": np.tile(places, 2), "rows": rows})
    return table[table.groupby("log")["rows"].transform("sum") > 0]
