"""Which series, prices and periods the simulator studies cover."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.core.market.shop import AVERAGE_DAY, Measure, Shop
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.optimal import Optimum, solve
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.rules import ROUNDING, Menu, Rules

MOST_SERIES_SAMPLED = 100


@dataclass(frozen=True)
class PlanOptions:
    ladder: Sequence[float] = STANDARD_LADDER
    days: int = 180
    aim: Measure = "margin"
    start: Literal["today", "list"] = "today"
    within_evidence: bool = True
    rules: Rules = field(default_factory=Rules)


@dataclass(frozen=True)
class Scope:
    shop: Shop
    ladder: Floats
    rules: Rules
    periods: int
    conflicts: dict[str, str] = field(default_factory=dict)  # products left out, and why

    @cached_property
    def menu(self) -> Menu:
        return Menu.of(self.shop, self.ladder, self.rules)

    @cached_property
    def fixed(self) -> Schedule:
        return best_fixed(self.shop, self.menu, self.periods)

    @cached_property
    def beside_fixed(self) -> Shop:
        """For policies that price each series on its own: its neighbours hold their best fixed prices."""
        return self.shop.around(self.fixed.multipliers[-1]) if self.shop.has("category") else self.shop

    @cached_property
    def optimum(self) -> Optimum:
        """The induction sees a series' reference and no more. The full model has the last word, group by group."""
        shop, found = self.shop, solve(self.beside_fixed, self.menu, self.periods)
        if not (shop.has("category") or shop.has("earlier") or shop.supply):
            return found
        paths = found.policy.multipliers, self.fixed.multipliers
        worth = [shop.earned_along(path) + found.left_behind(shop, path) for path in paths]
        varying, constant = map(shop.groups.total, worth) if shop.has("category") else worth
        return replace(found, policy=Schedule("optimal", np.where(varying > constant, *paths)))

    @cached_property
    def today(self) -> Floats:
        """(periods, series): today's prices held, as multipliers."""
        return np.broadcast_to(self.shop.today_price / self.shop.list_price, (self.periods, len(self.shop.ids)))

    def only(self, series: Ints) -> Self:
        return replace(self, shop=self.shop.only(series))

    @cached_property
    def sample(self) -> "Scope":
        """Of the `sampled` series. A total is their sum, each times `shop.groups.stands_for`."""
        series, weight = self.sampled
        return self if len(series) == len(self.shop.ids) else replace(self, shop=self.shop.sample(series, weight))

    @cached_property
    def sampled(self) -> tuple[Ints, Floats]:
        """The series that costly studies run on, and how many series each stands for.

        All of them, or a systematic sample whose chances follow revenue.
        """
        shop = self.shop
        size = shop.units(AVERAGE_DAY, shop.list_price, shop.list_price) * shop.list_price + 1e-9
        # In order of category and price sensitivity, so that the sample spans both.
        return by_size(size, MOST_SERIES_SAMPLED, np.lexsort((shop.slopes["long_run"], shop.groups.group)))


def by_size(size: Floats, most: int, order: Ints | None = None) -> tuple[Ints, Floats]:
    """A systematic sample whose chances follow the sizes, and how many each of it stands for."""
    count = len(size)
    if count <= most:
        return np.arange(count), np.ones(count)
    chance, order = np.zeros(count), np.arange(count) if order is None else order
    for _ in range(most):
        is_sure = chance >= 1
        chance = np.where(is_sure, 1, size * (most - is_sure.sum()) / size[~is_sure].sum())
        if chance.max() <= 1:
            break
    chosen = np.unique(order[np.minimum(np.searchsorted(np.cumsum(chance[order]), np.arange(most) + 0.5), count - 1)])
    return chosen, 1 / np.minimum(chance[chosen], 1)


def scope_of(fit: DemandFit, options: PlanOptions) -> Scope:
    """The series on sale that the rules leave a price, and the rungs that the evidence covers."""
    model, rungs = fit.model, np.unique(np.array(options.ladder, float))
    if fit.has_positive_slope:
        raise NotIdentifiedError("In these logs sales rise with price, so a model of them would favour any rise.")
    if options.within_evidence:
        rungs = rungs[(rungs >= model.lowest_multiplier - ROUNDING) & (rungs <= model.highest_multiplier + ROUNDING)]
    if not len(rungs):
        raise NotIdentifiedError(
            f"The ladder has no rung between {model.lowest_multiplier:.2f} and {model.highest_multiplier:.2f} of list "
            "price, where the evidence lies. Set ladder under [plan]."
        )
    options.rules.require_known(fit.products["product_id"])
    shop = fit.revenue_shop if options.aim == "revenue" else fit.shop
    shop = shop.from_list() if options.start == "list" else shop
    shop = shop if options.within_evidence else shop.beyond_evidence()
    periods = shop.calendar.periods_in(options.days)
    shop = replace(shop, supply=shop.supply and replace(shop.supply, horizon=periods))
    menu = Menu.of(shop, rungs, options.rules)
    has_price = menu.open_after(shop.price).sum(axis=0) > 0
    conflicts = {
        shop.ids["product_id"].iloc[each]: conflict_of(shop, menu, rungs, each)
        for each in np.flatnonzero(~has_price).tolist()
    }
    if not has_price.any():
        raise NotIdentifiedError(next(iter(conflicts.values()), "No product is on sale at the end of the logs."))
    return Scope(shop.only(has_price) if conflicts else shop, rungs, options.rules, periods, conflicts)


def conflict_of(shop: Shop, menu: Menu, rungs: Floats, series: int) -> str:
    rules, list_price = menu.rules, shop.list_price[series]
    needs = [
        f"{name} {getattr(shop, name)[series]:.2f}"
        for name in ("min_price", "max_price")
        if not np.isnan(getattr(shop, name)[series])
    ]
    if rules.min_margin is not None:
        cost = shop.unit_cost[series]
        needs.append(
            f"min_margin {rules.min_margin:g} "
            + ("with no unit_cost" if np.isnan(cost) else f"on a cost of {cost:.2f}")
        )
    elif not rules.below_cost and list_price * rungs[0] < shop.break_even[series]:
        needs.append(f"its cost of {shop.break_even[series]:.2f}")
    if rules.price_endings:
        needs.append("price_endings")
    if menu.allowed[:, series].any():
        needs.append(f"max_step {rules.max_step:g} from its last price of {shop.price[series]:.2f}")
    return (
        f"The rules leave {shop.ids['product_id'].iloc[series]} no price: none of its rungs, from "
        f"{list_price * rungs[0]:.2f} to {list_price * rungs[-1]:.2f}, meets {' and '.join(needs)}. "
        "Loosen one, or exclude it."
    )
