"""Run a policy through a model of the shop.

Sales are expectations, not samples. For a policy that does not draw its prices, one pass is exact.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Floats
from pricing_pipeline.market.shop import Shop
from pricing_pipeline.policies.protocol import Policy, State

LONGEST_HORIZON_DAYS = 1100


@dataclass(frozen=True)
class Run:
    """Arrays are (periods, series)."""

    shop: Shop
    multiplier: Floats
    units: Floats

    @property
    def price(self) -> Floats:
        return self.multiplier * self.shop.list_price

    @property
    def earned(self) -> Floats:
        """In the shop's measure: margin, or revenue."""
        return self.units * self.shop.earned_per_unit(self.price)

    def by_period(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "date": self.shop.calendar.date_of(np.arange(len(self.units))).astype("datetime64[us]"),
                "multiplier": self.multiplier.mean(axis=1),
                "units": self.units.sum(axis=1),
                "revenue": (self.units * self.price).sum(axis=1),
                "margin": (self.units * (self.price - self.shop.unit_cost)).sum(axis=1),
            }
        )


def run_policy(shop: Shop, policy: Policy, periods: int, seed: int = 0) -> Run:
    random = np.random.default_rng(seed)
    multiplier, units = np.empty((2, periods, len(shop.list_price)))
    reference = shop.reference
    for period in range(periods):
        choice = policy.choose(State(period, shop.list_price, reference))
        is_certain = len(choice.multipliers) == 1
        multiplier[period] = choice.multipliers[0] if is_certain else choice.draw(random.random(len(reference)))
        price = multiplier[period] * shop.list_price
        units[period] = shop.units(period, price, reference)
        reference = shop.next_reference(reference, price)
    return Run(shop, multiplier, units)
