"""Policies that choose prices from a model of the shop."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_pipeline.arrays import Bools, Floats
from pricing_pipeline.market.shop import Shop
from pricing_pipeline.policies.preset import Schedule
from pricing_pipeline.policies.protocol import Choice, State


@dataclass(frozen=True)
class Greedy:
    """The price that earns most today, whatever it does to tomorrow's reference."""

    shop: Shop
    ladder: Floats
    name: str = "greedy"

    def choose(self, state: State) -> Choice:
        price = self.ladder[:, None] * state.list_price
        earned = self.shop.units(state.period, price, state.reference) * self.shop.earned_per_unit(price)
        return Choice.certain(_best_rung(earned, self._allowed, self.ladder))

    @cached_property
    def _allowed(self) -> Bools:
        return self.shop.allows(self.ladder)


def best_fixed(shop: Shop, ladder: Floats, periods: int) -> Schedule:
    """The one multiplier per series that earns most when held for all the periods."""
    price = ladder[:, None] * shop.list_price
    reference, units = shop.reference, np.zeros_like(price)
    for period in range(periods):
        units += shop.units(period, price, reference)
        reference = shop.next_reference(reference, price)
    return Schedule("fixed", _best_rung(units * shop.earned_per_unit(price), shop.allows(ladder), ladder)[None])


def _best_rung(earned: Floats, allowed: Bools, ladder: Floats) -> Floats:
    """Of rungs that earn the same, as for a product that never sells, the nearest to list."""
    order = np.argsort(np.abs(ladder - 1), kind="stable")
    return ladder[order][np.where(allowed, earned.round(6), -np.inf)[order].argmax(axis=0)]
