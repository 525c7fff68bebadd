"""What a demand term may ask about prices, and the answers along a path, or at a price that is held.

logged_prices.py gives the answers on the rows of the logs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Literal, get_args

import numpy as np

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.market.groups import Groups

Moment = Literal["log_price", "square", "cube", "gap"]
Averaged = Literal["log_price", "discount"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)
POWERS: dict[Moment, int] = {"log_price": 1, "square": 2, "cube": 3}  # of log price
REMEMBERED_DAYS = 56  # how far back a simulation knows the prices before it


def discount(log_price: Floats) -> Floats:
    return np.maximum(-log_price, 0.0)


def power(values: Floats, exponent: int) -> Floats:
    """NumPy's own is many times slower above a square."""
    return reduce(np.multiply, [values] * exponent)


class Prices(ABC):
    multiplier: Floats  # of list price

    @cached_property
    def log_price(self) -> Floats:
        return np.log(self.multiplier)

    @property
    def square(self) -> Floats:
        return self.log_price**2

    @property
    def cube(self) -> Floats:
        return power(self.log_price, 3)

    @property
    def discount(self) -> Floats:
        return discount(self.log_price)

    @cached_property
    def gap(self) -> Floats:
        """The log of price over reference."""
        return self._gap()

    @abstractmethod
    def _gap(self) -> Floats: ...

    @abstractmethod
    def earlier(self, days: int) -> Floats:
        """The log price then."""

    @abstractmethod
    def moving_average(self, what: Averaged, daily_memory: float) -> Floats:
        """An exponential average over the periods before."""

    @abstractmethod
    def category_mean(self, what: Moment) -> Floats:
        """Over the series' category and store, itself included, by share. Zero for a series that is alone there."""


@dataclass
class PathPrices(Prices):
    """The first axis is the period, and the last the series."""

    multiplier: Floats
    references: Callable[[], Floats]  # over list price
    before: Floats  # (periods, series) log prices, the latest last
    groups: Groups
    period_days: int
    _means: dict[Moment, Floats] = field(default_factory=dict)

    def _gap(self) -> Floats:
        return self.log_price - np.log(self.references())

    def earlier(self, days: int) -> Floats:
        lag, shifted = days // self.period_days, np.empty(self.log_price.shape)
        opening = self.before[-lag:][: len(shifted)]
        shifted[:lag] = np.expand_dims(opening, tuple(range(1, shifted.ndim - 1)))
        shifted[lag:] = self.log_price[:-lag]
        return shifted

    def moving_average(self, what: Averaged, daily_memory: float) -> Floats:
        memory, values = daily_memory**self.period_days, getattr(self, what)
        weights = (1 - memory) * memory ** np.arange(len(self.before))[::-1]
        weights[0] += 1 - weights.sum()
        average = np.empty(values.shape)
        average[0] = weights @ (discount(self.before) if what == "discount" else self.before)
        for period in range(1, len(values)):
            average[period] = memory * average[period - 1] + (1 - memory) * values[period - 1]
        return average

    def category_mean(self, what: Moment) -> Floats:
        if what not in self._means:
            self._means[what] = self.groups.mean(getattr(self, what))
        return self._means[what]


@dataclass
class HeldPrices(Prices):
    """One period, with the other series' prices given.

    Unless `is_new`, the price has always stood, so that a discount pays at once for what it borrows from later.
    """

    multiplier: Floats
    reference: Floats | float  # over list price
    share: Floats | float
    others: Mapping[Moment, Floats]  # their part of each of the category's means; none is at list price
    is_new: bool = False

    def _gap(self) -> Floats:
        return self.log_price - np.log(self.reference)

    def earlier(self, days: int) -> Floats:
        return self.log_price * (not self.is_new)

    def moving_average(self, what: Averaged, daily_memory: float) -> Floats:
        return getattr(self, what) * (not self.is_new)

    def category_mean(self, what: Moment) -> Floats:
        return self.others.get(what, 0.0) + self.share * getattr(self, what)
