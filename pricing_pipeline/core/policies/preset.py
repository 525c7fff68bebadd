"""Policies that need no model: their prices are settled in advance, or replay the logs'."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints
from pricing_pipeline.core.errors import InputError, did_you_mean, some_of
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.protocol import Choice, State

_YEAR_DAYS = 364


class Preset:
    """Reads nothing of the state that its own prices change, which spares the simulator tracking it."""


@dataclass(frozen=True)
class Constant(Preset):
    """Every product at one multiple of its list price."""

    multiplier: float

    def __post_init__(self) -> None:
        _require_positive([self.multiplier])

    @property
    def name(self) -> str:
        return f"constant_{np.format_float_positional(round(float(self.multiplier), 6), min_digits=2)}"

    def choose(self, state: State) -> Choice:
        return Choice.certain(self.multiplier)


@dataclass(frozen=True)
class ByCategory(Preset):
    """A multiplier for each category named. Other products stay at today's price."""

    multipliers: Mapping[str, float]
    name: str = "by_category"

    def __post_init__(self) -> None:
        _require_positive(self.multipliers.values())

    def choose(self, state: State) -> Choice:
        return _or_today(_look_up(self.multipliers, "category", state), state)


@dataclass(frozen=True)
class PriceList(Preset):
    """A price for each product named. Other products stay at today's."""

    prices: Mapping[str, float]
    name: str = "price_list"

    def __post_init__(self) -> None:
        _require_positive(self.prices.values())

    def choose(self, state: State) -> Choice:
        return _or_today(_look_up(self.prices, "product_id", state) / state.list_price, state)


@dataclass(frozen=True)
class PriceChange(Preset):
    """Today's prices, moved by a share: everywhere, or for the products and categories named, in the stores named."""

    share: float  # 0.05 is 5% more
    products: Sequence[str] = ()
    categories: Sequence[str] = ()
    stores: Sequence[str] = ()
    days: int | None = None  # after which prices go back, as in a promotion
    name: str = "price_change"

    def __post_init__(self) -> None:
        _require_positive([1 + self.share, 1 if self.days is None else self.days])
        for name in ("products", "categories", "stores"):
            named = getattr(self, name)
            object.__setattr__(self, name, tuple(map(str, [named] if isinstance(named, str) else named)))

    def covers(self, ids: pd.DataFrame) -> Bools:
        is_named = ids["product_id"].isin(self.products) | ids["category"].isin(self.categories)
        is_named |= not (self.products or self.categories)
        return (is_named & (ids["store_id"].isin(self.stores) | (not self.stores))).to_numpy()

    def choose(self, state: State) -> Choice:
        is_on = self.days is None or state.day < self.days
        return Choice.certain(state.today * (1 + self.share * is_on * self.covers(state.ids)))


@dataclass(frozen=True)
class Promotions(Preset):
    """List price, but for sitewide sales: on the given dates, or else at the end of each cycle of weeks."""

    multiplier: float = 0.85
    every_weeks: int = 5
    days: int = 7
    dates: Sequence[tuple[date, date]] = ()  # each sale's first and last day
    name: str = "promotions"

    def __post_init__(self) -> None:
        _require_positive([self.multiplier, self.every_weeks, self.days])

    def choose(self, state: State) -> Choice:
        cycle = 7 * self.every_weeks
        if self.dates:
            is_on = any(np.datetime64(first) <= state.date <= np.datetime64(last) for first, last in self.dates)
        else:
            is_on = state.day % cycle >= cycle - self.days
        return Choice.certain(self.multiplier if is_on else 1.0)


@dataclass(frozen=True)
class RandomMix(Preset):
    """Each series draws a multiplier with these probabilities, and holds it."""

    chances: Mapping[float, float]
    hold_days: int = 7
    name: str = "random_mix"

    def __post_init__(self) -> None:
        _require_positive([*self.chances, self.hold_days])
        if min(self.chances.values(), default=-1) < 0 or abs(sum(self.chances.values()) - 1) > 1e-6:
            raise InputError(f"The probabilities of '{self.name}' must not be negative, and must sum to 1.")

    def choose(self, state: State) -> Choice:
        multipliers, chances = np.array(list(self.chances.items()), float).T[..., None]
        return Choice(multipliers, chances, redraw=state.day % self.hold_days == 0)


@dataclass(frozen=True)
class Schedule(Preset):
    """A (periods, series) table of multipliers, repeated when it runs out."""

    name: str
    multipliers: Floats

    def choose(self, state: State) -> Choice:
        return Choice.certain(self.multipliers[state.period % len(self.multipliers)])


def require_known_names(policy: object, catalogue: pd.DataFrame) -> None:
    """A misspelt name would otherwise leave its products as they are, and give that policy's value instead."""
    named: dict[str, Iterable[str]] = {}
    if isinstance(policy, PriceList):
        named = {"product_id": policy.prices}
    elif isinstance(policy, ByCategory):
        named = {"category": policy.multipliers}
    elif isinstance(policy, PriceChange):
        named = {"product_id": policy.products, "category": policy.categories, "store_id": policy.stores}
    for column, names in named.items():
        known = set(catalogue[column].dropna())
        if unknown := [str(name) for name in names if str(name) not in known]:
            raise InputError(
                f"'{getattr(policy, 'name', '')}' names a {column.removesuffix('_id')} that the logs lack: "
                f"{some_of(unknown)}.{did_you_mean(unknown[0], known)}"
            )


def _or_today(multipliers: Floats, state: State) -> Choice:
    return Choice.certain(np.where(np.isnan(multipliers), state.today, multipliers))


def _look_up(values: Mapping[str, float], column: str, state: State) -> Floats:
    return state.ids[column].map({str(name): value for name, value in values.items()}).to_numpy(float)


def _require_positive(values: Iterable[object]) -> None:
    for value in values:
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"A policy's multipliers, prices and lengths must be numbers above 0, not {value!r}.")


def replay_history(panel: Panel, series: Ints, first_period: int, periods: int) -> Schedule:
    """Each series repeats the last whole weeks of its history, up to a year. With none it stays at list."""
    history = panel.by_series[(~panel.randomised & ~panel.amid_draws & ~np.isnan(panel.regular_price))[panel.by_series]]
    if not len(history):
        return Schedule("rule", np.ones((1, len(series))))
    owner, period, week = panel.series[history], panel.period[history], panel.calendar.periods_in(7)
    begin, end = owner.searchsorted(series), owner.searchsorted(series, "right")
    first, last = period[np.minimum(begin, len(history) - 1)], period[end - 1]
    # A gap at either end must not put a series out of step with sitewide sales.
    first = np.where(first - period.min() < week, period.min(), first)
    last = np.where(period.max() - last < week, period.max(), last)
    length = np.clip((last - first + 2 - (week == 1)) // week * week, week, panel.calendar.periods_in(_YEAR_DAYS))
    replayed = last - (last - first_period - np.arange(periods)[:, None]) % length
    # Series by series, which keeps the search in the processor's cache.
    row = (owner * panel.n_periods + period).searchsorted((series * panel.n_periods + replayed).T, "right").T - 1
    row = history[np.clip(row, begin, end - 1)]
    return Schedule("rule", np.where(end > begin, panel.price[row] / panel.regular_price[row], 1.0))
