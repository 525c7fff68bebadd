"""Dates on which the logs lack some of a rollout's sales, told apart from those on which its prices sold nothing.

A feed that fails and a price that nobody pays can both leave no rows. A gap is the feed's if what it is in has sold
much as usual on the rollout's other days, and it has ended or is still short.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_count
from pricing_pipeline.core.experiments.rollout import KEYS
from pricing_pipeline.core.market.panel import Panel

USUAL_DAYS = 56
_FEWEST_UNITS = 10  # a period; what sells fewer may sell none by chance
_AS_USUAL = 0.5
_LONGEST_SILENCE_DAYS, _LONGEST_ABSENCE_DAYS = 7, 28  # the second, in logs that have a row where nothing sold
_WORTH_LEAVING_OUT = 0.02  # of an arm's usual units


def missing_units(panel: Panel, rollout: pd.DataFrame, last: pd.Timestamp, *, omits_zeros: bool) -> pd.DataFrame:
    """By date up to `last`, and arm: the `usual` units, those in `holes`, and those `unlogged` for no known cause."""
    start, calendar = rollout["date"].min(), panel.calendar
    ends = calendar.period_of(np.array([start - pd.Timedelta(days=USUAL_DAYS), last], "datetime64[D]")).clip(0)
    dates = pd.DatetimeIndex(calendar.date_of(np.arange(ends[0], ends[1] + 1)))
    arm_of = panel.catalogue.merge(rollout.sort_values("date").drop_duplicates(KEYS), "left", KEYS)["arm"].to_numpy()
    is_in_view = (panel.period >= ends[0]) & (panel.period <= ends[1])

    def tables(rows: Bools, column_of: Ints, *values: Floats | Bools) -> list[pd.DataFrame]:
        column = group_codes(column_of[panel.series[rows]])
        width = group_count(column)
        cell = (panel.period[rows] - ends[0]) * width + column
        sums = (np.bincount(cell, each[rows], len(dates) * width).reshape(len(dates), width) for each in values)
        return [pd.DataFrame(each, dates) for each in sums]

    def judged(units: pd.DataFrame, is_gap: pd.DataFrame, fewest: int, *, may_be_real: bool) -> pd.DataFrame:
        is_after, weekday = dates >= start, dates.day_of_week
        usual = units[~is_after].groupby(weekday[~is_after]).median().reindex(weekday).set_axis(dates)
        has_sold = ~is_gap & (units > 0) & is_after[:, None]
        level = units[has_sold].sum() / usual[has_sold].sum()
        still_sells = (level >= _AS_USUAL) | (level.isna() & (not may_be_real))
        is_open = is_gap[::-1].cummin()[::-1]
        longest = _LONGEST_SILENCE_DAYS if may_be_real else _LONGEST_ABSENCE_DAYS
        is_lasting = is_open & (is_open.sum() * calendar.period_days > longest)
        is_beyond_chance = ~(usual * level < fewest)
        is_hole = ~is_lasting & ((is_beyond_chance & still_sells.to_numpy()) | ~is_after[:, None])
        lacked = usual.where(is_gap & (usual >= fewest) & (units.cumsum() > 0))
        parts = {"usual": usual, "holes": lacked.where(is_hole), "unlogged": lacked.where(~is_hole & (units == 0))}
        return pd.DataFrame({name: each.sum(axis=1) for name, each in parts.items()})

    found = {}
    for arm in ("plan", "holdout"):
        if not (rows := is_in_view & (arm_of == arm)[panel.series]).any():
            continue
        sold = panel.units * panel.as_logged
        units, logged, in_stock = tables(rows, panel.group_of_series, sold, rows, panel.stock != 0)
        is_absent = (logged == 0) & (in_stock.where(logged > 0).ffill() != 0)
        whole = units.sum(axis=1).to_frame()
        is_silent = (whole == 0) & (is_absent | (in_stock > 0)).any(axis=1).to_numpy()[:, None]
        views = [
            judged(units, is_absent, _FEWEST_UNITS, may_be_real=omits_zeros),
            judged(whole, is_silent, _FEWEST_UNITS, may_be_real=True),
        ]
        if (is_doubted := rows & ~panel.trusted).any():
            rows &= np.isin(panel.series, panel.series[is_doubted])
            units, doubted = tables(rows, np.arange(panel.n_series), sold, is_doubted)
            views.append(judged(units, doubted > 0, 0, may_be_real=True))
        found[arm] = pd.concat(views).groupby(level=0).max()
    return pd.concat(found, names=["arm", "date"]) if found else pd.DataFrame()


def faulty_dates(parts: Iterable[pd.DataFrame], start: pd.Timestamp) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """From the segments' `missing_units`: the dates to leave out, and those on which a gap counts as no sale."""
    if not (parts := [each for each in parts if len(each)]):
        return pd.DatetimeIndex([]), pd.DatetimeIndex([])
    units = pd.concat(parts).groupby(["arm", "date"]).sum()
    holes, unlogged = ((units[name] / units["usual"]).unstack("arm") for name in ("holes", "unlogged"))
    dates = pd.DatetimeIndex(holes.index)
    # Where some category has no row on most days, that is how the shop sells.
    everyday = _WORTH_LEAVING_OUT + 3 * holes[dates < start].quantile(0.75).fillna(0)
    is_hole, is_unlogged = ((each > everyday).any(axis=1).to_numpy() for each in (holes, unlogged))
    return dates[is_hole], dates[is_unlogged & ~is_hole & (dates >= start)]
