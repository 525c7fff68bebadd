"""The demand equation, the reference update, and what is sold when supply is limited.

visits = traffic * exp(sum of slope * column, over the terms on visits)
score  = level + sum of slope * column, over the other terms
demand = visits * logistic(score)      binomial
       = visits * exp(score)           poisson

next reference = memory * reference + (1 - memory) * price, or with `lowest` the price if lower

The terms are in terms.py.

Between two deliveries, sales are the lesser of demand D and supply S. With the shortfall D - S normal, of mean
m and standard deviation s, the sales lost are s phi(m / s) + m Phi(m / s).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from scipy.special import ndtr

from pricing_pipeline.core.arrays import Bools, Floats, Ints

Anchor = Literal["none", "average", "loss_averse", "lowest"]
Family = Literal["binomial", "poisson"]
ANCHORS: tuple[Anchor, ...] = get_args(Anchor)

_LARGEST_SCORE = 60.0  # far beyond any shop, but a draw from a fit to a few rows can overflow
SUPPLY_COLUMNS = ("supply", "supply_cycle", "supply_variance", "stock_in_hand")
_USUAL_HORIZON_DAYS = 180


def next_reference(anchor: Anchor, memory: Floats | float, reference: Floats, price: Floats) -> Floats:
    """The reference one period on. For k periods at one price, pass `memory ** k`."""
    average = price + memory * (reference - price)
    return np.minimum(average, price) if anchor == "lowest" else average


def rate(family: Family, score: Floats) -> Floats:
    """Expected units per unit of exposure."""
    if family == "poisson":
        return np.exp(np.minimum(score, _LARGEST_SCORE))
    # SciPy's expit takes twice as long.
    odds = np.minimum(score, _LARGEST_SCORE, out=np.empty(np.shape(score)))
    np.exp(odds, out=odds)
    return np.divide(odds, odds + 1, out=odds)


def net_price(price: Floats, tax_rate: Floats) -> Floats:
    return price / (1 + tax_rate)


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
