"""Sales as a table of series by periods, in which a gap is told from a period that sold nothing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_count, group_sum
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.panel import Panel

_SELLS_EVERY_PERIOD = 6  # units; at this rate, a period with none is rare
_CELLS_PER_ROW, _CELLS_AT_LEAST = 5, 20_000_000  # beyond both, the rarest sellers are left out


@dataclass(frozen=True)
class Grid:
    """Each array is series by periods. Prices and costs stand through a gap."""

    calendar: Calendar
    ids: pd.DataFrame
    units: Floats  # zero where not known
    price: Floats
    cost: Floats
    is_logged: Bools
    is_known: Bools  # logged and trusted, or absent for want of a sale
    is_drawn: Bools
    sessions: Floats | None  # by period, if every row has them

    @classmethod
    def of(cls, panel: Panel) -> Self:
        rows = np.bincount(panel.series)
        most = max(_CELLS_AT_LEAST, _CELLS_PER_ROW * rows.sum()) // panel.n_periods
        kept = np.sort(np.argsort(-rows, kind="stable")[:most])
        place = np.full(panel.n_series, len(kept))
        place[kept] = np.arange(len(kept))
        cell = place[panel.series] * panel.n_periods + panel.period

        def spread(values: np.ndarray, blank: float, kind: type = np.float32) -> np.ndarray:
            table: np.ndarray = np.full((len(kept) + 1, panel.n_periods), blank, kind)
            table.ravel()[cell] = values
            return table[:-1]

        ids = panel.catalogue.iloc[kept].reset_index(drop=True)
        units, price = spread(panel.units, 0), spread(panel.price, np.nan)
        is_logged, store = ~np.isnan(price), codes_of(ids["store_id"])
        omits_zeros = ~(is_logged & (units == 0)).any(axis=1)
        omits_zeros &= units.sum(axis=1) < _SELLS_EVERY_PERIOD * is_logged.sum(axis=1)
        has_begun = np.logical_or.accumulate(is_logged, axis=1)
        is_known = np.where(is_logged, spread(panel.trusted, False, bool), omits_zeros[:, None] & has_begun)
        sold = sum_rows(store, units)
        is_busy = sold.sum(axis=1) >= 2 * _SELLS_EVERY_PERIOD * (sold > 0).sum(axis=1)
        is_known &= ~((sold == 0) & is_busy[:, None])[store]  # the store was shut
        return cls(
            calendar=panel.calendar,
            ids=ids,
            units=units * is_known,
            price=carried(price),
            cost=carried(spread(panel.unit_cost, np.nan)),
            is_logged=is_logged,
            is_known=is_known,
            is_drawn=spread(panel.randomised | panel.overridden, False, bool),
            sessions=None
            if np.isnan(panel.sessions).any()
            else group_sum(panel.period, panel.sessions * panel.trusted),
        )

    @property
    def n_periods(self) -> int:
        return self.units.shape[1]

    @property
    def week(self) -> int:
        """In periods."""
        return self.calendar.periods_in(7)

    @cached_property
    def store(self) -> Ints:
        return codes_of(self.ids["store_id"])

    @cached_property
    def product(self) -> Ints:
        return codes_of(self.ids["product_id"])

    @cached_property
    def category(self) -> Ints:
        return codes_of(self.ids["category"])

    @cached_property
    def has_cost(self) -> Bools:
        return ~np.isnan(self.cost[:, 0])

    @cached_property
    def net_share(self) -> Floats:
        """What is left of each series' price after tax, as a column."""
        return 1 / (1 + self.ids["tax_rate"].to_numpy(np.float32)[:, None])

    def first_day(self, period: Ints | int) -> np.ndarray:
        return self.calendar.date_of(np.asarray(period))

    def last_day(self, period: Ints | int) -> np.ndarray:
        return self.first_day(period + 1) - 1


def codes_of(names: pd.Series) -> Ints:
    return pd.factorize(names, use_na_sentinel=False)[0]


def sum_rows(codes: Ints, table: np.ndarray, groups: int = 0) -> Floats:
    shape = groups or group_count(codes), len(codes)
    return csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))), shape) @ table


def sum_weeks(table: np.ndarray, week: Ints) -> Floats:
    """Along the last axis, on which `week` does not fall."""
    return np.add.reduceat(table, np.flatnonzero(np.diff(week, prepend=week[0] - 1)), axis=-1, dtype=float)


def latest(flags: Bools) -> Ints:
    """For each cell, the last period up to it that is flagged in its row, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(flags.shape[1], dtype=np.int32), -1), axis=1)


def carried(table: Floats) -> Floats:
    """A blank takes the value before it, or else the row's first."""
    is_given = ~np.isnan(table)
    if is_given.all():
        return table
    return np.take_along_axis(table, np.maximum(latest(is_given), is_given.argmax(axis=1)[:, None]), axis=1)
