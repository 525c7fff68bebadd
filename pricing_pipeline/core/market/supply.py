"""What is sold, when demand meets a limited supply.

Between two deliveries, sales are the lesser of demand D and supply S. With the shortfall D - S normal, of mean
m and standard deviation s, the sales lost are s phi(m / s) + m Phi(m / s).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from pricing_pipeline.core.arrays import Bools, Floats, Ints

SUPPLY_COLUMNS = ("supply", "supply_cycle", "supply_variance", "stock_in_hand")
_USUAL_HORIZON_DAYS = 180


def share_met(demand: Floats, supply: Floats, shock: Floats | float, supply_variance: Floats | float = 0.0) -> Floats:
    """Of the demand expected between two deliveries. `shock` is the relative variance of that expectation."""
    demand = np.maximum(demand, 1e-12)
    spread = np.sqrt(demand + shock * demand**2 + supply_variance)
    short = np.maximum((demand - supply) / spread, -30)
    lost = spread * (np.exp(-(short**2) / 2) / np.sqrt(2 * np.pi) + short * ndtr(short))
    return np.clip(1 - lost / demand, 0, 1) * (supply > 0)


@dataclass(frozen=True)
class Supply:
    """Each array has an entry per series."""

    per_period: Floats  # units; NaN is no limit
    cycle: Floats  # periods between deliveries; NaN where what is left over adds to the next
    variance: Floats  # of what a cycle has to sell
    in_hand: Floats  # left over so far, in that case
    availability: Floats  # the share of sales not lost to other gaps in supply
    shock: float = 0.0
    horizon: int = _USUAL_HORIZON_DAYS  # periods for which the stock in hand must last

    @classmethod
    def of(cls, table: Mapping[str, Floats], shock: float) -> Self:
        """From the columns of demand_series."""
        per_period, cycle, variance, in_hand = (np.asarray(table[name]) for name in SUPPLY_COLUMNS)
        return cls(per_period, cycle, variance, in_hand, np.asarray(table["availability"]), shock)

    @property
    def adds_up(self) -> Bools:
        return np.isnan(self.cycle) & ~np.isnan(self.per_period)

    def sold(self, demand: Floats, busyness: Floats | float) -> Floats:
        """`busyness` is the period's demand over that of an average one in its week."""
        cycle = np.where(np.isnan(self.cycle), self.horizon, self.cycle)
        supply = np.nan_to_num(self.per_period * cycle + self.in_hand, nan=np.inf)
        usual = demand / np.where((cycle > 1) & (busyness > 0), busyness, 1)
        # Weekly shocks average out over a long cycle.
        shock = self.shock * np.where(np.isnan(self.cycle), 0, 1)
        return demand * self.availability * share_met(usual * cycle, supply, shock, self.variance)

    def only(self, keep: Bools | Ints | slice) -> Self:
        arrays = {name: value[keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]
