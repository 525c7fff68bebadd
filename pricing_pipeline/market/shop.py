"""A model of the shop from some day on: all that a simulator or a policy needs to know."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Bools, Floats
from pricing_pipeline.market.calendar import Calendar
from pricing_pipeline.market.equation import Anchor, Family, next_reference, price_terms, rate
from pricing_pipeline.market.ladder import shelf_price, within_limits

Measure = Literal["margin", "revenue"]


@dataclass(frozen=True)
class Shop:
    """The last axis of every array is the series."""

    calendar: Calendar  # period 0 is the first one simulated
    ids: pd.DataFrame  # product_id and store_id, indexed by the series' number in the logs
    measure: Measure
    family: Family
    anchor: Anchor
    memory: float
    weekend: float
    level: Floats
    slopes: dict[str, Floats]
    traffic: Floats  # (7, series): exposure by weekday
    list_price: Floats
    unit_cost: Floats
    min_price: Floats
    max_price: Floats
    reference: Floats  # on the first day

    def units(self, period: int, price: Floats, reference: Floats) -> Floats:
        """Expected units sold in the period."""
        at = np.array(period)
        terms = price_terms(self.anchor, price, self.list_price, reference)
        score = self.level + self.weekend * self.calendar.is_weekend(at)
        score = score + sum(self.slopes[name] * value for name, value in terms.items())
        return self.traffic[self.calendar.weekday_of(at)] * rate(self.family, score)

    def earned_per_unit(self, price: Floats) -> Floats:
        return price - self.unit_cost if self.measure == "margin" else price

    def next_reference(self, reference: Floats, price: Floats) -> Floats:
        return next_reference(self.anchor, self.memory, reference, price)

    def allows(self, ladder: Floats) -> Bools:
        """(rungs, series): whether the product's limits permit the rung."""
        return within_limits(shelf_price(self.list_price, ladder[:, None]), self.min_price, self.max_price)

    def only(self, keep: Bools) -> Self:
        """The same shop with fewer series."""
        arrays = {name: value[..., keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        slopes = {name: value[keep] for name, value in self.slopes.items()}
        return replace(self, **arrays, ids=self.ids[keep], slopes=slopes)  # type: ignore[arg-type]
