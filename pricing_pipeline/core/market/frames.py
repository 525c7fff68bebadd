"""From the frames of logs and products to a panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_codes, group_first, text_codes
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.recorded import Recorded


def build_panel(logs: pd.DataFrame, products: pd.DataFrame, controls: Sequence[str] = ()) -> Panel:
    """From frames that already meet their contracts."""
    if logs.empty:
        raise InputError("The logs have no rows. Supply at least one, with date, product_id, price and units.")
    day, dates = pd.factorize(logs["date"].to_numpy())
    calendar = Calendar.of(dates)
    series, catalogue = _number_series(logs)
    period = calendar.period_of(dates)[day]
    key = period * len(catalogue) + series
    order = slice(None) if (key[1:] > key[:-1]).all() else np.argsort(key, kind="stable")
    series, period = series[order], period[order]
    position = pd.Index(products["product_id"]).get_indexer(catalogue["product_id"])
    listed = {name: values.array.take(position, allow_fill=True) for name, values in products.items()}

    def column(name: str) -> Floats:
        values = logs[name].to_numpy(float)
        return np.broadcast_to(np.nan, len(values)) if np.isnan(values).all() else values[order]

    def filled(name: str) -> Floats:
        return _fill(column(name), series, listed.pop(name).to_numpy(float))

    price, units, probability = column("price"), column("units"), column("assignment_prob")
    list_price, unit_cost = filled("list_price"), filled("unit_cost")
    listed["tax_rate"] = np.nan_to_num(listed["tax_rate"].to_numpy(float))
    has_stock = "stock" in logs and "stock" not in controls
    unlisted = np.isnan(list_price)
    catalogue = pd.DataFrame(listed | dict(catalogue) | {"list_price_inferred": group_any(series, unlisted)})
    if unlisted.any():
        usual = _usual_prices(series[unlisted], price[unlisted], probability[unlisted] < 1, len(catalogue))
        list_price = np.where(unlisted, usual[series], list_price)
    return Panel(
        calendar=calendar,
        catalogue=catalogue,
        series=series,
        period=period,
        price=price,
        list_price=list_price,
        unit_cost=unit_cost,
        units=units,
        sessions=column("sessions"),
        stock=_stock(column("stock"), units, series) if has_stock else np.broadcast_to(np.nan, len(series)),
        proxy=column("proxy_units"),
        probability=probability,
        assignment=text_codes(logs["assignment_id"], order)[0],
        recorded=Recorded.of(logs["assignment_probs"], order),
        supplied_reference=column("reference_price"),
        controls={name: column(name) for name in controls},
        trusted=np.ones(len(series), bool),
    )


def _stock(logged: Floats, units: Floats, series: Ints) -> Floats:
    """A count below zero, or one that is never above it, is a stock that nobody tracks.

    A blank is filled where the counts around it agree with the sales between them, or either shows an empty shelf.
    """
    if np.isnan(logged).all():
        return logged
    stock = np.where((logged >= 0) & group_any(series, logged > 0)[series], logged, np.nan)
    if not np.isnan(stock).any():
        return stock
    sold = pd.Series(units).groupby(series).cumsum()
    supplied = (stock + sold).groupby(series)
    least, most = (each.to_numpy() - sold.to_numpy() for each in (supplied.ffill(), supplied.bfill()))
    inferred = np.where((least == 0) | (most == 0), 0.0, np.where(least == most, least, np.nan))
    return np.where(np.isnan(stock), inferred, stock)


def _number_series(logs: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    product, products = pd.factorize(logs["product_id"], sort=True)
    store, stores = pd.factorize(logs["store_id"], sort=True, use_na_sentinel=False)
    pair = product * len(stores) + store
    series = group_codes(pair)
    pairs = pair[group_first(series)]
    ids = {"product_id": products[pairs // len(stores)], "store_id": stores[pairs % len(stores)]}
    return series, pd.DataFrame(ids)


def _fill(logged: Floats, series: Ints, from_products: Floats) -> Floats:
    """A blank takes the series' last logged value, else the product's, else the next logged one."""
    blank = np.isnan(logged)
    if blank.all():
        return from_products[series]
    if not blank.any():
        return logged
    by_series = pd.Series(logged).groupby(series)
    return by_series.ffill().fillna(pd.Series(from_products[series])).fillna(by_series.bfill()).to_numpy()


def _usual_prices(series: Ints, price: Floats, randomised: Bools, count: int) -> Floats:
    """Each series' most common non-randomised price, the higher of a tie; else its median."""
    rank, prices = pd.factorize(price, sort=True)
    pairs, rows = np.unique((series * len(prices) + rank)[~randomised], return_counts=True)
    best = np.full(count, -1)
    np.maximum.at(best, pairs // len(prices), rows * len(prices) + pairs % len(prices))
    usual = prices[best % len(prices)]
    if (only_drawn := (best < 0)[series]).any():
        medians = pd.Series(price[only_drawn]).groupby(series[only_drawn]).median()
        usual[medians.index] = medians
    return usual
