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
from pricing_pipeline.core.market.shop import Measure, Shop
from pricing_pipeline.core.policies.rules import Menu, Rules

MOST_SERIES_SAMPLED = 100
_ROUNDING = 0.006  # how far short of a rung a price rounded to the cent may fall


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

    def only(self, series: Ints) -> Self:
        return replace(self, shop=self.shop.only(series))

    @cached_property
    def sampled(self) -> tuple[Ints, Floats]:
        """The series that costly studies run on, and how many series each stands for.

        All of them, or a systematic sample whose chances follow revenue.
        """
        shop, count = self.shop, len(self.shop.list_price)
        if count <= MOST_SERIES_SAMPLED:
            return np.arange(count), np.ones(count)
        size = sum(shop.units(day, shop.list_price, shop.list_price) for day in range(7)) * shop.list_price + 1e-9
        chance = np.zeros(count)
        for _ in range(MOST_SERIES_SAMPLED):
            is_sure = chance >= 1
            chance = np.where(is_sure, 1, size * (MOST_SERIES_SAMPLED - is_sure.sum()) / size[~is_sure].sum())
            if chance.max() <= 1:
                break
        # In order of price sensitivity, so that the sample spans it.
        order = np.argsort(shop.slopes["long_run"], kind="stable")
        marks = np.arange(MOST_SERIES_SAMPLED) + 0.5
        chosen = np.unique(order[np.minimum(np.searchsorted(np.cumsum(chance[order]), marks), count - 1)])
        return chosen, 1 / np.minimum(chance[chosen], 1)


def scope_of(fit: DemandFit, options: PlanOptions) -> Scope:
    """The series on sale that the rules leave a price, and the rungs that the evidence covers."""
    model, rungs = fit.model, np.unique(np.array(options.ladder, float))
    if fit.has_positive_slope:
        raise NotIdentifiedError("The fitted slope is positive, so the model would favour any rise in price.")
    if options.within_evidence:
        rungs = rungs[(rungs >= model.lowest_multiplier - _ROUNDING) & (rungs <= model.highest_multiplier + _ROUNDING)]
    if not len(rungs):
        raise NotIdentifiedError(
            f"The ladder has no rung between {model.lowest_multiplier:.2f} and {model.highest_multiplier:.2f} of list "
            "price, where the evidence lies. Set ladder under [plan]."
        )
    options.rules.require_known(fit.products["product_id"])
    shop = fit.revenue_shop if options.aim == "revenue" else fit.shop
    shop = shop.from_list() if options.start == "list" else shop
    menu = Menu.of(shop, rungs, options.rules)
    has_price = menu.open_after(shop.price).sum(axis=0) > 0
    conflicts = {
        shop.ids["product_id"].iloc[each]: conflict_of(shop, menu, rungs, each)
        for each in np.flatnonzero(~has_price).tolist()
    }
    if not has_price.any():
        raise NotIdentifiedError(next(iter(conflicts.values()), "No product is on sale at the end of the logs."))
    return Scope(
        shop.only(has_price) if conflicts else shop,
        rungs,
        options.rules,
        shop.calendar.periods_in(options.days),
        conflicts,
    )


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
    if rules.price_endings:
        needs.append("price_endings")
    if menu.allowed[:, series].any():
        needs.append(f"max_step {rules.max_step:g} from its last price of {shop.price[series]:.2f}")
    return (
        f"The rules leave {shop.ids['product_id'].iloc[series]} no price: none of its rungs, from "
        f"{list_price * rungs[0]:.2f} to {list_price * rungs[-1]:.2f}, meets {' and '.join(needs)}. "
        "Loosen one, or exclude it."
    )
