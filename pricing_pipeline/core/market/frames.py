"""From the frames of logs and products to a panel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, group_any, group_codes, group_first, group_sum, text_codes
from pricing_pipeline.core.contracts.inputs import PRODUCT_HISTORY, PRODUCTS, SHARED_DRAW
from pricing_pipeline.core.contracts.tables import empty
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.market.calendar import Calendar, require_days_or_weeks
from pricing_pipeline.core.market.ladder import Recorded
from pricing_pipeline.core.market.list_prices import Rows
from pricing_pipeline.core.market.overrides import without_overrides
from pricing_pipeline.core.market.panel import Panel

NO_PRODUCTS, NO_HISTORY = empty(PRODUCTS), empty(PRODUCT_HISTORY)


def build_panel(
    logs: pd.DataFrame, products: pd.DataFrame, history: pd.DataFrame = NO_HISTORY, controls: Sequence[str] = ()
) -> Panel:
    """From frames that already meet their contracts."""
    if logs.empty:
        raise InputError("The logs have no rows. Supply at least one, with date, product_id, price and units.")
    day, dates = pd.factorize(logs["date"].to_numpy())
    require_days_or_weeks(dates)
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

    rows = Rows(calendar, catalogue["product_id"], series, period)

    def filled(name: str) -> tuple[Floats, Floats]:
        return rows.as_of(column(name), listed[name].to_numpy(float), history[history["field"] == name])

    price, units, probability = column("price"), column("units"), column("assignment_prob")
    assigned, is_drawn = column("assigned_multiplier"), probability < 1
    (list_price, listed["list_price"]), (unit_cost, listed["unit_cost"]) = filled("list_price"), filled("unit_cost")
    listed["tax_rate"] = np.nan_to_num(listed["tax_rate"].to_numpy(float))
    if (has_coupons := is_drawn & (column("display_price") > price)).any():
        # Shoppers respond to the price on display. What coupons took off it is a cost of selling.
        paid, price = price, np.where(has_coupons, column("display_price"), price)
        unit_cost = unit_cost + (price - paid) / (1 + listed["tax_rate"][series])
    regular_price, listed["list_price_inferred"] = list_price, np.isnan(listed["list_price"])
    if listed["list_price_inferred"].any():
        *found, today = rows.inferred(price, is_drawn, assigned)
        list_price, regular_price = (np.where(np.isnan(list_price), each, list_price) for each in found)
        listed["list_price"] = np.where(listed["list_price_inferred"], today, listed["list_price"])
    has_stock = "stock" in logs and "stock" not in controls
    assignment, draw_names = text_codes(logs["assignment_id"], order)
    panel = Panel(
        calendar=calendar,
        catalogue=pd.DataFrame(listed | dict(catalogue)),
        series=series,
        period=period,
        price=price,
        list_price=rows.held_since_the_draws(list_price, is_drawn),
        regular_price=regular_price,
        unit_cost=unit_cost,
        units=units,
        sessions=column("sessions"),
        stock=_stock(column("stock"), units, series) if has_stock else np.broadcast_to(np.nan, len(series)),
        proxy=column("proxy_units"),
        probability=probability,
        assigned=assigned,
        assignment=assignment,
        is_shared=np.array([SHARED_DRAW in name for name in draw_names], bool),
        recorded=Recorded.of(logs["assignment_probs"], order),
        supplied_reference=column("reference_price"),
        controls={name: _control(column(name)) for name in controls},
        trusted=np.ones(len(series), bool),
    )
    return without_overrides(_with_even_arms(panel) if panel.has_repeated_key else panel)


def _with_even_arms(panel: Panel) -> Panel:
    """For a test with a price per visitor: each price's row is scaled to an even share of the period's visitors.

    Every row of a period is then as likely as another, and is a draw of its own.
    """
    cell = group_codes(panel.period, panel.series)
    arms = np.bincount(cell)[cell]
    if not ((panel.sessions > 0) & panel.randomised)[arms > 1].all():
        return panel
    share = np.where(
        arms > 1, arms * panel.sessions / group_sum(cell, np.nan_to_num(panel.sessions)).clip(1e-9)[cell], 1
    )
    return replace(
        panel,
        units=panel.units / share,
        sessions=panel.sessions / share,
        probability=np.where(arms > 1, 1 / arms, panel.probability),
        assignment=np.where(arms > 1, panel.assignment.max() + 1 + np.arange(len(cell)), panel.assignment),
        is_shared=None,
        recorded=Recorded.of(pd.Series([None] * len(cell), dtype="str"), slice(None)),
        as_logged=share,
    )


def _control(values: Floats) -> Floats:
    """Rows from files that lack it take its mean."""
    is_unknown = np.isnan(values)
    return np.where(is_unknown, 0 if is_unknown.all() else np.nanmean(values), values) if is_unknown.any() else values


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
