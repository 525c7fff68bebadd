"""The shop's rules, and the menu of prices that they leave each series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints
from pricing_pipeline.core.errors import InputError, did_you_mean, refuse_first
from pricing_pipeline.core.market.ladder import shelf_price, within_limits
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.preset import Constant
from pricing_pipeline.core.policies.protocol import Choice, Policy, State, learns

LONGEST_HOLD_DAYS = 91
_CENT = 0.0101
ROUNDING = 0.006  # of list price: how far short of a rung a price rounded to the cent may fall


@dataclass(frozen=True)
class Rules:
    """Minimum and maximum prices come with the products."""

    min_margin: float | None = None  # as a share of the price, net of tax
    max_step: float | None = None  # from one period to the next, as a share of list price
    min_hold_days: int = 1
    price_endings: Sequence[float] = ()  # such as 0.49 and 0.99
    exclude: Sequence[str] = ()  # products that stay at today's price, and out of the plan
    below_cost: bool = False  # whether a draw or a plan may sell at a loss; a negative min_margin says so too

    def __post_init__(self) -> None:
        faults = {
            "min_margin must be below 1, such as 0.3": self.min_margin is not None and not self.min_margin < 1,
            "max_step must be above 0, such as 0.05": self.max_step is not None and not self.max_step > 0,
            f"min_hold_days must be from 1 to {LONGEST_HOLD_DAYS}": not 1 <= self.min_hold_days <= LONGEST_HOLD_DAYS,
            "price_endings must be from 0 to 0.99": not all(0 <= ending <= 0.99 for ending in self.price_endings),
            "exclude must be a list of product ids": isinstance(self.exclude, str),
        }
        refuse_first(faults)
        object.__setattr__(self, "exclude", tuple(map(str, self.exclude)))

    def require_known(self, product_ids: pd.Series) -> None:
        known = set(product_ids) if self.exclude else set()
        for product in self.exclude:
            if product not in known:
                raise InputError(f"exclude names '{product}', which is not in the logs.{did_you_mean(product, known)}")


@dataclass(frozen=True)
class Menu:
    """The rungs as each series may charge them. The last axis of every array is the series."""

    rules: Rules
    hold: int  # periods
    list_price: Floats
    lowest: Floats  # price; NaN is no limit
    highest: Floats
    is_excluded: Bools
    multipliers: Floats  # (rungs, series)
    allowed: Bools  # (rungs, series), whatever was charged before

    @classmethod
    def of(cls, shop: Shop, ladder: Floats, rules: Rules) -> Self:
        # With no cost, no price can be shown to meet a margin floor.
        break_even = np.nan_to_num(shop.break_even, nan=np.inf)
        floor = np.nan if rules.min_margin is None else break_even / (1 - rules.min_margin)
        lowest, list_price = np.fmax(shop.min_price, floor), shop.list_price
        multipliers = np.repeat(ladder[:, None], len(list_price), axis=1)
        allowed = within_limits(shelf_price(list_price, multipliers), lowest, shop.max_price)
        if rules.price_endings:
            # An ending moves a rung, but never past the ends of the ladder.
            bounds = (
                np.fmax(lowest, shelf_price(list_price, ladder[0])),
                np.fmin(shop.max_price, shelf_price(list_price, ladder[-1])),
            )
            prices, allowed = _with_endings(multipliers * list_price, rules.price_endings, *bounds)
            multipliers = np.where(allowed, prices / list_price, multipliers)
        is_excluded = (
            shop.ids["product_id"].isin(rules.exclude).to_numpy() if rules.exclude else np.zeros(len(list_price), bool)
        )
        # These two bind the pipeline's own choices, and not the policies that a user asks about.
        price, slack = shelf_price(list_price, multipliers), ROUNDING * list_price + _CENT / 2
        is_tested = within_limits(price, shop.lowest_tested - slack, shop.highest_tested + slack)
        is_tested |= (ladder == 1)[:, None]
        pays = ~(price < shop.break_even - 1e-9) | rules.below_cost | (rules.min_margin is not None)
        is_left_alone = allowed.any(axis=0) & ~(allowed & is_tested & pays).any(axis=0)
        allowed, is_excluded = allowed & is_tested & pays, is_excluded | is_left_alone
        hold = shop.calendar.periods_in(rules.min_hold_days)
        multipliers = np.where(is_excluded, shop.today_price / list_price, multipliers)
        return cls(rules, hold, list_price, lowest, shop.max_price, is_excluded, multipliers, allowed | is_excluded)

    @property
    def has_memory(self) -> bool:
        """Whether what may be charged depends on what was."""
        return self.hold > 1 or self.rules.max_step is not None

    @property
    def binds(self) -> bool:
        return replace(self.rules, below_cost=False) != Rules() or not (
            np.isnan(self.lowest).all() and np.isnan(self.highest).all()
        )

    def within_step(self, multiplier: Floats, last: Floats) -> Bools:
        step = np.inf if self.rules.max_step is None else self.rules.max_step
        return (np.abs(multiplier - last) <= step + _CENT / 2 / self.list_price) | self.is_excluded

    def open_after(self, last_price: Floats) -> Bools:
        """(rungs, series)"""
        return self.allowed & self.within_step(self.multipliers, last_price / self.list_price)

    def permits(self, multiplier: Floats, last_price: Floats) -> Bools:
        """For any multiplier, on the ladder or off it."""
        price = shelf_price(self.list_price, multiplier)
        permitted = within_limits(price, self.lowest, self.highest)
        if self.rules.price_endings:
            permitted &= np.isin(np.round(price * 100) % 100, np.round(np.array(self.rules.price_endings) * 100))
        return permitted & self.within_step(multiplier, last_price / self.list_price) & ~self.is_excluded

    def best(self, worth: Floats, allowed: Bools) -> Ints:
        """The rung worth most. Of equals, as for a product that never sells, the nearest to list."""
        worth = np.where(allowed, worth, -np.inf)
        top = worth.max(axis=0)
        is_top = worth >= top - 1e-12 * np.abs(top) - 1e-7
        return np.where(is_top, np.abs(self.multipliers - 1), np.inf).argmin(axis=0)

    def at(self, rung: Ints) -> Floats:
        return self.multipliers[rung, np.arange(len(self.list_price))]

    def only(self, keep: Bools | Ints | slice) -> Self:
        arrays = {name: value[..., keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Obedient:
    policy: Policy
    menu: Menu

    @property
    def name(self) -> str:
        return self.policy.name

    @property
    def learns(self) -> bool:
        return learns(self.policy)

    def choose(self, state: State) -> Choice:
        menu, choice = self.menu, self.policy.choose(state)
        last, is_open = state.last_price / state.list_price, menu.open_after(state.last_price)
        nearest = np.array(
            [menu.at(menu.best(-np.abs(menu.multipliers - wish), is_open)) for wish in choice.multipliers]
        )
        allowed = np.where(menu.permits(choice.multipliers, state.last_price), choice.multipliers, nearest)
        # From a price off the ladder no rung may be in reach, and then the price stays.
        is_stuck = ~is_open.any(axis=0) & (allowed == nearest)
        return choice._replace(multipliers=np.where((state.held < menu.hold) | is_stuck, last, allowed))


@dataclass(frozen=True)
class EndedRung(Constant):
    """A rung of the ladder, as price endings move it."""

    ladder: Sequence[float]
    endings: Sequence[float]

    def choose(self, state: State) -> Choice:
        bounds = (shelf_price(state.list_price, self.ladder[end]) for end in (0, -1))
        prices, found = _with_endings(self.multiplier * state.list_price, self.endings, *bounds)
        return Choice.certain(np.where(found, prices / state.list_price, self.multiplier))


def obeying(policy: Policy, menu: Menu) -> Policy:
    """The policy, with each price that the rules forbid moved to the nearest that they allow."""
    return _Obedient(policy, menu) if menu.binds else policy


def _with_endings(prices: Floats, endings: Sequence[float], lowest: Floats, highest: Floats) -> tuple[Floats, Bools]:
    """The nearest price within the bounds that has one of the endings, and whether there is one nearby."""
    options = np.round([np.floor(prices) + whole + ending for whole in (-1, 0, 1) for ending in endings], 2)
    distance = np.where(within_limits(options, lowest, highest) & (options > 0), np.abs(options - prices), np.inf)
    return np.take_along_axis(options, distance.argmin(axis=0)[None], axis=0)[0], np.isfinite(distance.min(axis=0))
