"""What a fit expects of prices that come after it, and whether the sales bear it out."""

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.experiments.rollout import KEYS, alternates
from pricing_pipeline.core.market.shop import Shop

_LEAST_DRIFT = 0.06  # of a whole shop's earnings, from what was forecast a few weeks before
_STANDARD_ERRORS, _TIMES_THE_USUAL_CHANGE = 3, 3


def forecast_earnings(shop: Shop, rollout: pd.DataFrame) -> pd.DataFrame:
    """By date: what the model expects of the plan's arm at the rollout's `price`, and at `today_price`."""
    dates = pd.date_range(rollout["date"].min(), rollout["until"].max(), freq=f"{shop.calendar.period_days}D")
    rows = _placed(rollout, shop, dates)
    is_counted = _path(rows, rows["arm"].eq("plan"), len(dates), np.zeros(len(shop.ids)))
    if alternates(rollout):
        first_counted = (rows["date"] - dates[0]).dt.days + rows["washout_days"]
        is_counted *= (dates - dates[0]).days.to_numpy()[:, None] >= _path(rows, first_counted, len(dates), shop.price)
    prices = {name: _path(rows, rows[name], len(dates), shop.list_price) for name in ("price", "today_price")}
    earned = {name: shop.units_along(each) * shop.earned_per_unit(each) * is_counted for name, each in prices.items()}
    return pd.DataFrame({name: each.sum(axis=1) for name, each in earned.items()}, dates)


def against_forecast(fit: DemandFit, logs: pd.DataFrame) -> pd.DataFrame:
    """By date: what the rows since the fit earned, what it expected at their prices, and the variance of that.

    Both are at the fit's costs, so that only sales can part them.
    """
    shop = fit.shop
    dates = pd.date_range(shop.calendar.start, logs["date"].max(), freq=f"{shop.calendar.period_days}D")
    rows = _placed(logs[logs["date"].isin(dates)], shop, dates)
    prices, cells = _path(rows, rows["price"], len(dates), shop.price), (rows["period"], rows["series"])
    units, per_unit = shop.units_along(prices)[cells], shop.earned_per_unit(prices)[cells]
    a_week = 7 / shop.calendar.period_days
    figures = {
        "earned": rows["units"] * per_unit,
        "forecast": units * per_unit,
        "variance": (units + fit.model.shock * a_week * units**2) * per_unit**2,
    }
    return (
        pd.DataFrame(figures).groupby(rows["date"]).sum().assign(measure=shop.measure, days=shop.calendar.period_days)
    )


def tolerance_of(by_date: pd.DataFrame, days: int, weekly_sales: Floats) -> float:
    """How far the total of so many days may lie from its forecast, in money, before they count as having parted.

    A shop whose `weekly_sales` moved a lot before the plan gets more, and so does part of a week.
    """
    gaps, changes = by_date["earned"] - by_date["forecast"], np.abs(np.diff(np.log(weekly_sales)))
    variance = np.fmax(by_date["variance"].sum(), gaps.var() * len(gaps))
    drift = max(_LEAST_DRIFT, _TIMES_THE_USUAL_CHANGE * np.median(changes) if len(changes) else 0) * max(7 / days, 1)
    return float(drift * abs(by_date["forecast"].sum()) + _STANDARD_ERRORS * np.sqrt(variance))


def _placed(rows: pd.DataFrame, shop: Shop, dates: pd.DatetimeIndex) -> pd.DataFrame:
    rows = rows.merge(shop.ids[KEYS].assign(series=np.arange(len(shop.ids))), on=KEYS)
    return rows.assign(period=dates.searchsorted(rows["date"]))


def _path(rows: pd.DataFrame, values: pd.Series, periods: int, otherwise: Floats) -> Floats:
    """(periods, series): each value holds until the series' next."""
    table = np.full((periods, len(otherwise)), np.nan)
    table[rows["period"], rows["series"]] = values
    table = pd.DataFrame(table).ffill().to_numpy()
    return np.where(np.isnan(table), otherwise, table)
