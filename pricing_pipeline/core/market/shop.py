"""A model of the shop from some day on: all that a simulator or a policy needs to know.

It can be asked in two ways. `units_along` steps every series together through a path of prices, and is the model
in full. `units` and `earned` value one period of each series with its neighbours' prices given, by `around`, which
is what a policy with a table or a search per series can use.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, ratio
from pricing_pipeline.core.market.calendar import SATURDAY, WEEKS_A_YEAR, Calendar
from pricing_pipeline.core.market.equation import Anchor, Family, Supply, net_price, next_reference, rate
from pricing_pipeline.core.market.groups import Groups
from pricing_pipeline.core.market.prices import MOMENTS, POWERS, HeldPrices, Moment, PathPrices, Prices, power
from pricing_pipeline.core.market.terms import Topic, price_effect, term_named

Measure = Literal["margin", "revenue"]
AVERAGE_DAY = 7  # in place of a weekday
_BOUNDS = ("min_price", "max_price", "lowest_tested", "highest_tested")
STANDING = ("level", "list_price", "base_price", "unit_cost", "tax_rate", *_BOUNDS, "price", "today_price", "reference")
_PER_SERIES = (*STANDING, "traffic", "outlook", "before")
_NUDGE = 1e-6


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
    slopes: dict[str, Floats]  # by the name of the term
    groups: Groups
    traffic: Floats  # (7, series): exposure by weekday, at list price
    outlook: Floats  # (weeks, series): what season and trend multiply demand by; its last year repeats
    list_price: Floats  # today's, which policies' multipliers are of
    base_price: Floats  # the one in the evidence, which the terms are relative to
    unit_cost: Floats
    tax_rate: Floats
    min_price: Floats
    max_price: Floats
    lowest_tested: Floats
    highest_tested: Floats
    price: Floats  # the last one charged
    today_price: Floats  # the regular one, which gains are measured against
    reference: Floats  # on the first day
    before: Floats  # (periods, series): the latest log multipliers
    supply: Supply | None = None
    competitor: float = 0.0  # an extra slope on prices above list, for asking what if
    penalty: tuple[Floats, Floats] | None = None  # multipliers, and what to take off log demand at each
    days_on: int = 0  # since the outlook began
    # Set by `around`: the neighbours' part of the category's means, and what they earn per unit of the series' own.
    others: dict[Moment, Floats] = field(default_factory=dict)
    spillover: dict[Moment, Floats] = field(default_factory=dict)

    def units_along(self, prices: Floats) -> Floats:
        """Expected units when the prices along the first axis are charged in turn."""
        along = PathPrices(
            prices / self.base_price,
            lambda: self.references_along(prices)[:-1] / self.base_price,
            self.before,
            self.groups,
            self.calendar.period_days,
        )
        period = np.arange(len(prices)).reshape(-1, *[1] * (prices.ndim - 2))
        week, known = (self.days_on + period * self.calendar.period_days) // 7, len(self.outlook)
        repeated = known - 1 - (known - 1 - week) % min(known, WEEKS_A_YEAR)
        return self._sold(self.calendar.weekday_of(period), along, self.outlook[np.minimum(week, repeated)])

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

    def after(self, prices: Floats) -> Self:
        """The shop once these (periods, series) prices have been charged."""
        days = len(prices) * self.calendar.period_days
        return replace(
            self,
            calendar=replace(self.calendar, start=self.calendar.start + np.timedelta64(days, "D")),
            days_on=self.days_on + days,
            price=prices[-1],
            reference=self.references_along(prices)[-1],
            before=np.vstack([self.before, np.log(prices / self.base_price)])[len(prices) :],
        )

    def units(self, weekday: int, price: Floats, reference: Floats) -> Floats:
        """Expected units in a period that starts on that weekday."""
        return self._sold(weekday, self._held(price, reference), self._usual_outlook)

    def earned(self, weekday: int, price: Floats, reference: Floats) -> Floats:
        """By the series in that period, and by its neighbours because of its price."""
        own = self.units(weekday, price, reference) * self.earned_per_unit(price)
        return own + self._busyness[weekday] * self.spilled(price, reference) if self.spillover else own

    def spilled(self, price: Floats, reference: Floats) -> Floats:
        """What the neighbours earn in an average period, beyond what they would with this series at list price."""
        held = self._held(price, reference)
        return sum((slope * getattr(held, what) for what, slope in self.spillover.items()), np.zeros(()))

    def earned_holding(self, multipliers: Floats) -> Floats:
        """By each series in an average period, once every series has long held these multipliers."""
        price = multipliers * self.list_price
        return self._beside(multipliers).units(AVERAGE_DAY, price, price) * self.earned_per_unit(price)

    def around(self, multipliers: Floats, importance: Floats | float = 1.0) -> Self:
        """The shop as each series meets it while the others hold these multipliers.

        What a series' price does to the others' earnings, each times its `importance`, is taken to first order.
        """
        if not self.has("category"):
            return self
        shop, price, groups = self._beside(multipliers), multipliers * self.list_price, self.groups
        worth, units = importance * self.earned_per_unit(price), shop.units(AVERAGE_DAY, price, price)
        spillover: dict[Moment, Floats] = {}
        for what in MOMENTS:
            nudged = replace(shop, others=shop.others | {what: shop.others.get(what, np.zeros(())) + _NUDGE})
            slope = worth * (nudged.units(AVERAGE_DAY, price, price) - units) / _NUDGE
            spillover[what] = groups.share * (groups.total(slope) / groups.stands_for - slope)
        return replace(shop, spillover=spillover)

    def has(self, topic: Topic) -> bool:
        return any(term_named(name).topic == topic for name in self.slopes)

    @property
    def break_even(self) -> Floats:
        return self.unit_cost * (1 + self.tax_rate)

    def unit_margin(self, price: Floats) -> Floats:
        return net_price(price, self.tax_rate) - self.unit_cost

    def earned_per_unit(self, price: Floats) -> Floats:
        return self.unit_margin(price) if self.measure == "margin" else price

    def next_reference(self, reference: Floats, price: Floats) -> Floats:
        return next_reference(self.anchor, self.memory, reference, price)

    def weekdays(self, periods: int) -> Ints:
        return self.calendar.weekday_of(np.arange(periods))

    def visits_only(self) -> Self:
        """The shop whose units are this one's exposure."""
        slopes = {name: slope for name, slope in self.slopes.items() if term_named(name).on_visits}
        level = np.zeros_like(self.level)
        return replace(self, family="poisson", level=level, weekend=0.0, slopes=slopes, supply=None, competitor=0.0)

    def from_list(self) -> Self:
        """The same shop, had it always charged list price."""
        before = np.broadcast_to(np.log(self.list_price / self.base_price), self.before.shape)
        return replace(
            self, price=self.list_price, today_price=self.list_price, reference=self.list_price, before=before
        )

    def beyond_evidence(self) -> Self:
        """The same shop, with no price ruled out for being untested."""
        return replace(self, lowest_tested=0 * self.list_price, highest_tested=np.inf * self.list_price)

    def only(self, keep: Bools | Ints | slice) -> Self:
        """The same shop with fewer series. Along a path, the others stay at list price."""
        arrays = {name: getattr(self, name)[..., keep] for name in _PER_SERIES}
        for name in ("slopes", "others", "spillover"):
            arrays[name] = {key: value[..., keep] for key, value in getattr(self, name).items()}
        supply = self.supply and self.supply.only(keep)
        return replace(self, **arrays, ids=self.ids.iloc[keep], groups=self.groups.only(keep), supply=supply)

    def sample(self, series: Ints, stands_for: Floats) -> Self:
        """A small shop that behaves as this one: each series moves its category's prices as all that it stands for."""
        return replace(self.only(series), groups=self.groups.sample(series, stands_for))

    def _beside(self, multipliers: Floats) -> Self:
        log_price, groups = np.log(multipliers * (self.list_price / self.base_price)), self.groups
        moments = {what: power(log_price, exponent) for what, exponent in POWERS.items()}
        return replace(self, others={what: groups.mean(each) - groups.share * each for what, each in moments.items()})

    def _held(self, price: Floats, reference: Floats) -> HeldPrices:
        multiplier, expected = price / self.base_price, reference / self.base_price
        return HeldPrices(multiplier, expected, self.groups.share, self.others)

    def _sold(self, weekday: Ints | int, prices: Prices, outlook: Floats) -> Floats:
        traffic, weekend = self._week
        score = self.level + weekend[weekday] + price_effect(self.slopes, prices)
        if self.competitor:
            score = score + self.competitor * np.maximum(prices.log_price, 0)
        visits = price_effect(self.slopes, prices, on_visits=True)
        if self.penalty:
            visits = visits - np.interp(prices.multiplier, *self.penalty)
        demand = traffic[weekday] * outlook * np.exp(visits) * rate(self.family, score)
        return self.supply.sold(demand, self._busyness[weekday]) if self.supply else demand

    @cached_property
    def _week(self) -> tuple[Floats, Floats]:
        """Traffic and the weekend's effect: on each weekday, and then on the average day."""
        days = np.arange(7) if self.calendar.period_days == 1 else self.weekdays(1)
        weekend = self.weekend * (np.arange(7)[:, None] >= SATURDAY) * (len(days) > 1)
        traffic, weekend = (np.vstack([each, each[days].mean(axis=0)]) for each in (self.traffic, weekend))
        return traffic, weekend

    @cached_property
    def _busyness(self) -> Floats:
        """Demand at list price on each of those days, over the average day's."""
        traffic, weekend = self._week
        demand = traffic * rate(self.family, np.atleast_2d(self.level).mean(axis=0) + weekend)
        return ratio(demand, demand[AVERAGE_DAY])

    @cached_property
    def _usual_outlook(self) -> Floats:
        return self.outlook[: WEEKS_A_YEAR // 2].mean(axis=0)
