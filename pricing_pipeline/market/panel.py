"""Logs and products as arrays: the form in which every model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Bools, Floats, Ints, group_any, group_first
from pricing_pipeline.errors import InputError
from pricing_pipeline.market.calendar import Calendar
from pricing_pipeline.market.equation import Anchor, next_reference
from pricing_pipeline.market.recorded import Recorded


@dataclass(frozen=True)
class Panel:
    """Each array has an entry per log row, in order of period and then series. NaN is unknown."""

    calendar: Calendar
    catalogue: pd.DataFrame  # a row per series: ids, category, price limits, list_price_inferred
    series: Ints
    period: Ints
    price: Floats
    list_price: Floats
    unit_cost: Floats
    units: Floats
    sessions: Floats
    proxy: Floats
    probability: Floats
    assignment: Ints  # -1 where the log names no draw
    recorded: Recorded
    supplied_reference: Floats
    controls: dict[str, Floats]
    trusted: Bools  # rows whose sales may be learned from; the others still move the reference
    fade: Floats | None = None  # what each row still counts for, where old evidence is discounted

    @property
    def n_series(self) -> int:
        return len(self.catalogue)

    @property
    def n_periods(self) -> int:
        return int(self.period[-1]) + 1

    @cached_property
    def product_of_series(self) -> Ints:
        return pd.factorize(self.catalogue["product_id"])[0]

    @cached_property
    def products(self) -> pd.DataFrame:
        """The catalogue's first row for each product."""
        return self.catalogue.drop_duplicates("product_id", ignore_index=True)

    @cached_property
    def category_of_product(self) -> Ints:
        return pd.factorize(self.products["category"], use_na_sentinel=False)[0]

    @cached_property
    def has_supplied_reference(self) -> bool:
        return not np.isnan(self.supplied_reference).all()

    @cached_property
    def multiplier(self) -> Floats:
        return self.price / self.list_price

    @cached_property
    def randomised(self) -> Bools:
        return self.probability < 1

    @cached_property
    def first_row(self) -> Ints:
        return group_first(self.series)

    @cached_property
    def last_row(self) -> Ints:
        """Each series' latest row."""
        last = np.zeros(self.n_series, np.intp)
        np.maximum.at(last, self.series, np.arange(len(self.series)))
        return last

    def periods(self) -> Iterator[tuple[int, slice]]:
        """Each period that has rows, with those rows."""
        bounds = np.searchsorted(self.period, np.arange(self.n_periods + 1)).tolist()
        return ((period, slice(a, b)) for period, (a, b) in enumerate(pairwise(bounds)) if b > a)

    def reference_prices(self, anchor: Anchor, memory: float, prices: Floats | None = None) -> Floats:
        """The reference that each row's customers held. Through a gap, the last price stays."""
        prices, reference = self.price if prices is None else prices, self.list_price.copy()
        if anchor == "none":
            return reference
        decay = memory ** np.arange(self.n_periods)
        for rows, before, elapsed in self._steps:
            reference[rows] = next_reference(anchor, decay[elapsed], reference[before], prices[before])
        return reference

    @cached_property
    def _steps(self) -> list[tuple[Ints, Ints, Ints]]:
        """Per period: the rows whose series was seen before, those earlier rows, and periods since."""
        latest = np.full(self.n_series, -1)
        steps = []
        for period, span in self.periods():
            rows, before = np.arange(span.start, span.stop), latest[self.series[span]]
            seen = before >= 0
            steps.append((rows[seen], before[seen], period - self.period[before[seen]]))
            latest[self.series[span]] = rows
        return steps


def build_panel(logs: pd.DataFrame, products: pd.DataFrame, controls: Sequence[str] = ()) -> Panel:
    """From frames that already meet their contracts."""
    if logs.empty:
        raise InputError("The logs have no rows. Supply at least one, with date, product_id, price and units.")
    dates = logs["date"].to_numpy()
    calendar = Calendar.of(dates)
    series, catalogue = _number_series(logs)
    period = calendar.period_of(dates)
    order = np.argsort(period * len(catalogue) + series, kind="stable")
    series, period = series[order], period[order]
    catalogue = catalogue.merge(products, on="product_id", how="left")

    def column(name: str) -> Floats:
        return logs[name].to_numpy(float)[order]

    def filled(name: str) -> Floats:
        return _fill(column(name), series, catalogue.pop(name).to_numpy(float))

    price, probability = column("price"), column("assignment_prob")
    list_price, unit_cost = filled("list_price"), filled("unit_cost")
    unlisted = np.isnan(list_price)
    catalogue["list_price_inferred"] = group_any(series, unlisted)
    if unlisted.any():
        usual = _usual_prices(series[unlisted], price[unlisted], probability[unlisted] < 1)
        list_price = np.where(unlisted, usual.reindex(catalogue.index).to_numpy()[series], list_price)
    return Panel(
        calendar=calendar,
        catalogue=catalogue,
        series=series,
        period=period,
        price=price,
        list_price=list_price,
        unit_cost=unit_cost,
        units=column("units"),
        sessions=column("sessions"),
        proxy=column("proxy_units"),
        probability=probability,
        assignment=pd.factorize(logs["assignment_id"])[0][order],
        recorded=Recorded.of(logs["assignment_probs"], order),
        supplied_reference=column("reference_price"),
        controls={name: column(name) for name in controls},
        trusted=np.ones(len(series), bool),
    )


def _number_series(logs: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    product, products = pd.factorize(logs["product_id"], sort=True)
    store, stores = pd.factorize(logs["store_id"], sort=True, use_na_sentinel=False)
    series, pairs = pd.factorize(product * len(stores) + store, sort=True)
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


def _usual_prices(series: Ints, price: Floats, randomised: Bools) -> pd.Series:
    """Each series' most common non-randomised price, the higher of a tie; else its median."""
    rows = pd.DataFrame({"series": series, "price": price})
    counts = rows[~randomised].value_counts(sort=False).reset_index().sort_values(["count", "price"])
    most_common = counts.groupby("series")["price"].last()
    return most_common.combine_first(rows.groupby("series")["price"].median())
