"""A model of the shop from some day on: all that a simulator or a policy needs to know."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.equation import Anchor, Family, next_reference, price_effect, price_terms, rate

Measure = Literal["margin", "revenue"]


@dataclass(frozen=True)
class Shop:
    """The last axis of every array is the series. Draws of the parameters add an axis before it."""

    calendar: Calendar  # period 0 is the first one simulated
    ids: pd.DataFrame  # product_id, store_id and category, indexed by the series' number in the logs
    measure: Measure
    family: Family
    anchor: Anchor
    memory: Floats | float
    weekend: float
    level: Floats
    slopes: dict[str, Floats]
    traffic: Floats  # (7, series): exposure by weekday
    list_price: Floats
    unit_cost: Floats
    min_price: Floats
    max_price: Floats
    price: Floats  # the last one charged
    reference: Floats  # on the first day
    competitor: float = 0.0  # an extra slope on prices above list, for asking what if

    def units(self, weekday: int, price: Floats, reference: Floats) -> Floats:
        """Expected units in a period that starts on that weekday."""
        return self.traffic[weekday] * rate(self.family, self._levels[weekday] + self._effect(price, reference))

    def units_along(self, prices: Floats) -> Floats:
        """Expected units when the prices along the first axis are charged in turn."""
        weekday = self.weekdays(len(prices)).reshape(-1, *[1] * (prices.ndim - 2))
        score = (
            self.level + self._weekend_lift[weekday, None] + self._effect(prices, self.references_along(prices)[:-1])
        )
        return self.traffic[weekday] * rate(self.family, score)

    def references_along(self, prices: Floats) -> Floats:
        """The reference before each of these prices, and after the last."""
        references = np.empty((len(prices) + 1, *np.broadcast_shapes(prices.shape[1:], np.shape(self.memory))))
        references[0] = self.reference
        for period, price in enumerate(prices):
            references[period + 1] = self.next_reference(references[period], price)
        return references

    def earned_along(self, multipliers: Floats) -> Floats:
        """What each series earns in all, in the shop's measure."""
        prices = multipliers * self.list_price
        return np.sum(self.units_along(prices) * self.earned_per_unit(prices), axis=0)

    def earned_per_unit(self, price: Floats) -> Floats:
        return price - self.unit_cost if self.measure == "margin" else price

    def next_reference(self, reference: Floats, price: Floats) -> Floats:
        return next_reference(self.anchor, self.memory, reference, price)

    def weekdays(self, periods: int) -> Ints:
        return self.calendar.weekday_of(np.arange(periods))

    def from_list(self) -> Self:
        """The same shop, had it always charged list price."""
        return replace(self, price=self.list_price, reference=self.list_price)

    def only(self, keep: Bools | Ints | slice) -> Self:
        """The same shop with fewer series."""
        arrays = {name: value[..., keep] for name, value in vars(self).items() if name in _PER_SERIES}
        slopes = {name: value[keep] for name, value in self.slopes.items()}
        return replace(self, **arrays, ids=self.ids.iloc[keep], slopes=slopes)

    def _effect(self, price: Floats, reference: Floats) -> Floats:
        terms = price_terms(self.anchor, price, self.list_price, reference)
        effect = price_effect(self.slopes, terms)
        return effect + self.competitor * np.maximum(terms["long_run"], 0) if self.competitor else effect

    @cached_property
    def _weekend_lift(self) -> Floats:
        return self.weekend * (np.arange(7) >= 5) * (self.calendar.period_days == 1)

    @cached_property
    def _levels(self) -> list[Floats]:
        return [self.level + lift for lift in self._weekend_lift]


STANDING = ("level", "list_price", "unit_cost", "min_price", "max_price", "price", "reference")
_PER_SERIES = (*STANDING, "traffic")
