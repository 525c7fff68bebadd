"""How each series is supplied, as its logged stock shows.

Stock that rose by more than sales explain was delivered. A cycle runs from one such change to the next, and had as
much to sell as it sold and had left. Deliveries either fill the shelf to a level, or are of one size and add to it.
Stock that fell over periods with no row was sold in them, and a delivery just after such a gap has no sure size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import (
    Bools,
    Floats,
    Ints,
    group_any,
    group_codes,
    group_first,
    group_sum,
    ratio,
)
from pricing_pipeline.core.market.equation import SUPPLY_COLUMNS, Supply, share_met
from pricing_pipeline.core.market.panel import Panel

_SMALLEST_DELIVERY = 0.25  # of the series' usual one; less is a return or a recount
_LATEST_DELIVERIES = 12
_STEADY = 0.1  # the relative spread of sizes or of intervals that still counts as a routine
_DAYS_TO_RULE_OUT_DELIVERIES = 56


@dataclass(frozen=True)
class LoggedSupply:
    limited: Ints  # positions among some rows
    cycle: Ints  # of each of those
    supply: Floats  # of each cycle
    shock: Floats
    unseen: float  # the share of those series' periods that had demand and no row

    def share_met(self, demand: Floats) -> Floats:
        """Of each row's demand."""
        share = np.ones(len(demand))
        share[self.limited] = share_met(group_sum(self.cycle, demand[self.limited]), self.supply, self.shock)[
            self.cycle
        ]
        return share


@dataclass(frozen=True)
class Stock:
    panel: Panel

    def supplies(self) -> dict[str, Floats]:
        """For each series, the first four fields of a Supply. One that has given no sign of a limit has none."""
        panel, none = self.panel, np.full(self.panel.n_series, np.nan)
        if not len(self._rows):
            return dict(zip(SUPPLY_COLUMNS, (none, none, *np.zeros((2, len(none)))), strict=True))
        cycles, everyone = self._cycles, pd.RangeIndex(panel.n_series)
        latest = _latest(cycles[cycles["delivered"] > 0]).groupby("series")
        usual, spread = (each.reindex(everyone) for each in (latest.median(), latest.std()))
        shortest = latest["interval"].quantile(0.1).reindex(everyone)
        is_kept = ~everyone.isin(cycles.loc[cycles["delivered"] < 0, "series"])  # no stock vanished unsold
        adds_up = (spread["delivered"] < spread["supply"] / 2).to_numpy() & is_kept
        is_steady = (spread < _STEADY * usual)[["delivered", "supply"]].any(axis=1)
        # Gaps can hide whole deliveries, so they make steady intervals look uneven.
        is_routine = is_steady & ((spread["interval"] < _STEADY * usual["interval"]) | (self._share_unseen > 0))
        has_sold_out = group_any(panel.series, panel.stock == 0)

        ends = cycles.groupby("series").agg(first=("period", "min"), last=("until", "max"), left=("left", "last"))
        ends = ends.reindex(everyone)
        days = (ends["last"] - ends["first"] + 1) * panel.calendar.period_days
        is_last_lot = (usual["delivered"].isna() & (days >= _DAYS_TO_RULE_OUT_DELIVERIES)).to_numpy()
        # Deliveries that come when stock runs low can come as often as they ever have.
        per_period = usual["delivered"].where(adds_up, usual["supply"]) / shortest.where(adds_up, usual["interval"])
        per_period = per_period.where(is_routine | has_sold_out).mask(is_last_lot, 0.0)
        lasts = adds_up | is_last_lot
        columns = (
            per_period,
            usual["interval"].mask(lasts),
            (spread["supply"] ** 2 * ~lasts).fillna(0),
            (ends["left"] * lasts).fillna(0),
        )
        return {name: each.to_numpy(float) for name, each in zip(SUPPLY_COLUMNS, columns, strict=True)}

    def as_logged(self, rows: Ints, usual: Supply) -> "LoggedSupply":
        """On those of the rows up to a count of stock, whose series has a limit or has sold out.

        Where deliveries add up, other prices would have left other stock, so all the series' rows are one cycle.
        """
        panel, adds_up = self.panel, usual.adds_up
        is_limited = ~np.isnan(usual.per_period) | group_any(panel.series, panel.stock == 0)
        limited = np.flatnonzero(is_limited[panel.series[rows]])
        numbers = self._cycle_of_row[rows[limited]] if len(limited) else limited
        limited, numbers = limited[numbers > 0], numbers[numbers > 0]
        rows = rows[limited]
        cycle = group_codes(panel.series[rows], np.where(adds_up[panel.series[rows]], 0, numbers))
        last = rows[::-1][group_first(cycle[::-1])]
        series, unseen = panel.series[last], self._share_unseen[panel.series[last]]
        supply = group_sum(cycle, panel.units[rows]) + np.nan_to_num(panel.stock[last]) * (1 - unseen)
        return LoggedSupply(limited, cycle, supply, usual.shock * ~adds_up[series], unseen.sum() / max(len(last), 1))

    @cached_property
    def has_gaps_with_demand(self) -> Bools:
        """Per series: whether periods with no row sold something, or came while it was sold out."""
        was_empty = np.roll(self.panel.stock[self._rows], 1) == 0
        series, is_gap = self.panel.series[self._rows], self._since_count[1] > 0
        return group_any(series, is_gap & (was_empty | self._sells_in_gaps), self.panel.n_series)

    @cached_property
    def _share_unseen(self) -> Floats:
        absent = group_sum(self.panel.series[self._rows], 1.0 * self._since_count[1], self.panel.n_series)
        return absent / (absent + np.bincount(self.panel.series)) * self.has_gaps_with_demand

    @cached_property
    def _rows(self) -> Ints:
        is_known = ~np.isnan(self.panel.stock)
        return self.panel.by_series[is_known[self.panel.by_series]] if is_known.any() else np.zeros(0, np.intp)

    @cached_property
    def _since_count(self) -> tuple[Floats, Ints, Ints]:
        """Per row, since its series' last count: units sold, open periods with no row, and rows with no count."""
        panel, rows = self.panel, self._rows
        if not len(rows):
            return np.zeros(0), rows, rows
        weekday = panel.calendar.weekday_of(np.arange(panel.n_periods))
        opened = np.cumsum(np.isin(weekday, weekday[np.flatnonzero(np.bincount(panel.period))]))[panel.period[rows]]
        place = np.flatnonzero(~np.isnan(panel.stock[panel.by_series]))
        sold, periods, logged = (
            np.diff(each, prepend=0) for each in (np.cumsum(panel.units[panel.by_series])[place], opened, place)
        )
        goes_on = np.diff(panel.series[rows], prepend=-1) == 0
        return np.where(goes_on, sold, panel.units[rows]), (periods - logged) * goes_on, (logged - 1) * goes_on

    @cached_property
    def _unexplained(self) -> Floats:
        """Per row: the change in stock, beyond logged sales. NaN on a series' first."""
        change = np.diff(self.panel.stock[self._rows], prepend=np.nan) + self._since_count[0]
        return np.where(np.diff(self.panel.series[self._rows], prepend=-1) == 0, change, np.nan)

    @cached_property
    def _sells_in_gaps(self) -> Bools:
        """Per row: whether its series' stock falls unsold far more often over a gap than otherwise."""
        series, is_gap, fell = self.panel.series[self._rows], self._since_count[1] > 0, self._unexplained < -1e-6
        in_gaps, otherwise = (
            ratio(group_sum(series, fell & each), group_sum(series, each)) for each in (is_gap, ~is_gap)
        )
        return (in_gaps > 2 * otherwise)[series]

    @cached_property
    def _changes(self) -> Floats:
        """Per row: what was delivered, or vanished."""
        was_sold = self._sells_in_gaps & (self._since_count[1] > 0) & (self._unexplained < 0)
        return np.where(was_sold, 0.0, self._unexplained)

    @cached_property
    def _starts(self) -> np.ndarray:
        series, arrived = self.panel.series[self._rows], np.fmax(self._changes, 0)
        usual = ratio(group_sum(series, arrived**2), group_sum(series, arrived))
        return ~(np.abs(self._changes) <= _SMALLEST_DELIVERY * usual[series] + 1e-6)

    @property
    def _cycle_of_row(self) -> Ints:
        """From 1. A row with no count goes with its series' next; 0 where none follows."""
        numbers = np.full(len(self.panel.series), np.nan)
        numbers[self._rows] = np.cumsum(self._starts)
        return pd.Series(numbers).groupby(self.panel.series).bfill().fillna(0).to_numpy(np.intp)

    @property
    def _cycles(self) -> pd.DataFrame:
        panel, first = self.panel, np.flatnonzero(self._starts)
        last = self._rows[np.r_[first[1:], len(self._rows)] - 1]
        sold, absent, uncounted = self._since_count
        sold, unseen = sold + np.nan_to_num(self._changes - self._unexplained), absent * self._sells_in_gaps + uncounted
        return pd.DataFrame(
            {
                "series": panel.series[last],
                "period": panel.period[self._rows[first]],
                "until": panel.period[last],
                "delivered": self._changes[first],
                "left": panel.stock[last],
                "supply": np.add.reduceat(sold, first) + panel.stock[last],
                "is_sure": unseen[first] == 0,
            }
        )


def _latest(deliveries: pd.DataFrame) -> pd.DataFrame:
    """With the interval before each. Only those of a sure size, where a series has enough."""
    by_series = deliveries.groupby("series")
    is_wanted = deliveries["is_sure"] | (by_series["is_sure"].transform("sum") < 3)
    latest = deliveries.assign(number=by_series.cumcount())[is_wanted].groupby("series").tail(_LATEST_DELIVERIES)
    since = latest.groupby("series")[["period", "number"]].diff()
    return latest.assign(interval=since["period"] / since["number"])
