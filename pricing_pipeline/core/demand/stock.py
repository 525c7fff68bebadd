"""How each series is supplied, as its logged stock shows.

Stock that rose by more than sales explain was delivered. A cycle runs from one such change to the next, and had as
much to sell as it sold and had left. Deliveries either fill the shelf to a level, or are of one size and add to it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import (
    Floats,
    Ints,
    group_any,
    group_codes,
    group_first,
    group_sum,
    ratio,
)
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.supply import SUPPLY_COLUMNS, Supply, share_met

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
        latest = cycles[cycles["delivered"] > 0].groupby("series").tail(_LATEST_DELIVERIES)
        latest = latest.assign(interval=latest.groupby("series")["period"].diff()).groupby("series")
        usual, spread = (each.reindex(everyone) for each in (latest.median(), latest.std()))
        shortest = latest["interval"].quantile(0.1).reindex(everyone)
        is_kept = ~everyone.isin(cycles.loc[cycles["delivered"] < 0, "series"])  # no stock vanished unsold
        adds_up = (spread["delivered"] < spread["supply"] / 2).to_numpy() & is_kept
        is_steady = (spread < _STEADY * usual)[["delivered", "supply"]].any(axis=1)
        is_routine = is_steady & (spread["interval"] < _STEADY * usual["interval"])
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
        """On those of the rows whose stock is known, and whose series has a limit or has sold out.

        Where deliveries add up, other prices would have left other stock, so all the series' rows are one cycle.
        """
        panel, adds_up = self.panel, usual.adds_up
        is_limited = ~np.isnan(usual.per_period) | group_any(panel.series, panel.stock == 0)
        limited = np.flatnonzero(is_limited[panel.series[rows]] & ~np.isnan(panel.stock[rows]))
        rows, of_row = rows[limited], np.zeros(len(panel.series) * bool(len(limited)), np.intp)
        if len(rows):
            of_row[self._rows] = np.cumsum(self._starts)
        cycle = group_codes(panel.series[rows], np.where(adds_up[panel.series[rows]], 0, of_row[rows]))
        last = rows[::-1][group_first(cycle[::-1])]
        supply = group_sum(cycle, panel.units[rows]) + panel.stock[last]
        return LoggedSupply(limited, cycle, supply, usual.shock * ~adds_up[panel.series[last]])

    @cached_property
    def _rows(self) -> Ints:
        is_known = ~np.isnan(self.panel.stock)
        return self.panel.by_series[is_known[self.panel.by_series]] if is_known.any() else np.zeros(0, np.intp)

    @cached_property
    def _changes(self) -> Floats:
        """Per row: in stock, beyond sales. NaN on a series' first."""
        stock, series = self.panel.stock[self._rows], self.panel.series[self._rows]
        change = np.diff(stock, prepend=np.nan) + self.panel.units[self._rows]
        return np.where(np.diff(series, prepend=-1) == 0, change, np.nan)

    @cached_property
    def _starts(self) -> np.ndarray:
        series, arrived = self.panel.series[self._rows], np.fmax(self._changes, 0)
        usual = ratio(group_sum(series, arrived**2), group_sum(series, arrived))
        return ~(np.abs(self._changes) <= _SMALLEST_DELIVERY * usual[series] + 1e-6)

    @property
    def _cycles(self) -> pd.DataFrame:
        panel, first = self.panel, np.flatnonzero(self._starts)
        last = self._rows[np.r_[first[1:], len(self._rows)] - 1]
        return pd.DataFrame(
            {
                "series": panel.series[last],
                "period": panel.period[self._rows[first]],
                "until": panel.period[last],
                "delivered": self._changes[first],
                "left": panel.stock[last],
                "supply": np.add.reduceat(panel.units[self._rows], first) + panel.stock[last],
            }
        )
