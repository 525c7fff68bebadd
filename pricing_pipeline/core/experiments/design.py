"""Propose the next experiment: its ladder, probabilities, hold, weeks and products.

A design's standard error is that of the demand fit itself, worked out on prices drawn as the
design would draw them, with memory unknown and the noise that the shop's own logs show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, group_codes, t_quantile
from pricing_pipeline.core.demand.glm import Effects
from pricing_pipeline.core.demand.linearised import Cells, Linearised
from pricing_pipeline.core.demand.mixed import Mixed, Spread
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.experiments.planning import simulated_panel
from pricing_pipeline.core.experiments.units import taking_part
from pricing_pipeline.core.experiments.worth import Worth
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.protocol import Choice
from pricing_pipeline.core.policies.rules import Menu, Rules

_AT_THE_EDGE, _MANY_AT_THE_EDGE = 0.01, 0.25  # of list price; of the series
_HOLD_DAYS = (1, 7, 14, 28)
_WEEKS = (6, 8, 12, 16, 24, 36, 52)
_FEWEST_HOLDS, _DRAWS_OF_A_RUNG = 3, 25
_FEWEST_PRODUCTS, _CATEGORIES_FOR_A_CATALOGUE = 40, 15  # to stand for a larger catalogue
_SERIES_DRAWN = 120  # a small catalogue is repeated up to this, so that one odd draw does not decide
_FEWEST_CATEGORIES, _CATEGORY_SHARE = 3, 0.5
_DOUBT_BEFORE_ANY_DRAW = 1.0  # the standard error of the assumed slope
_DAYS_OF_USE = 365  # of what an experiment shows
_SPREAD = 0.35  # how far products' slopes are taken to differ


@dataclass(frozen=True)
class Goal:
    """With a budget, the most precise design within it. Otherwise the shortest that is precise enough."""

    precision: float = 0.5  # half the width of the long-run slope's 95% interval
    budget: float | None = None
    gain_precision: float | None = None  # the same for the plan's gain, in money; it takes the place of `precision`
    horizon_days: int = 180  # of that gain
    is_the_users: bool = False  # then an experiment is advised whatever it is worth


def design_experiment(
    shop: Shop,
    basis: str,
    noise: tuple[float, float],
    ladder: Sequence[float],
    rules: Rules,
    goal: Goal,
    options: DrawOptions | None = None,
    fit: DemandFit | None = None,
) -> pd.DataFrame:
    """A row for each hold and length, of which one is `chosen`."""
    rungs, baseline = np.array(ladder, float), np.ones(len(shop.ids))
    options, doubt, tested = options or DrawOptions(), _DOUBT_BEFORE_ANY_DRAW, (1.0, 1.0)
    if basis == "fitted":
        tested = (fit.model.lowest_multiplier, fit.model.highest_multiplier) if fit else (rungs[0], rungs[-1])
        doubt = _doubt_of(fit) if fit else doubt
        baseline = best_fixed(
            shop, Menu.of(shop, rungs, replace(rules, max_step=None)), shop.calendar.periods_in(180)
        ).multipliers[0]
        rungs = _widened(rungs, baseline, tested)
    # The ends say most about the slope, and the rungs between keep every price open to evaluation.
    chances = np.where(np.isin(rungs, rungs[[0, -1]]), 2.0, 1.0)
    chances = (chances / chances.sum()).round(4)
    menu = Menu.of(shop, rungs, rules)
    if not options.category_share and _mix(shop.ids, shop.ids, options)[0]:
        options = replace(options, category_share=_CATEGORY_SHARE)
    takes_part = taking_part(shop.ids, np.ones(len(shop.ids), bool), replace(options, product_count=None))
    eligible = np.flatnonzero(takes_part & (menu.allowed.sum(axis=0) > 1) & ~menu.is_excluded)
    if not len(eligible):
        raise NotIdentifiedError("The rules leave no product that takes part two prices to compare.")
    ids, products = shop.ids.iloc[eligible], shop.ids["product_id"].iloc[eligible].nunique()
    stores, draws_of_a_product = len(eligible) / products, len(eligible) / products if options.unit == "series" else 1
    # A product's stores share its shocks, so they average out only over separate draws.
    noise = noise[0], noise[1] * stores / draws_of_a_product
    category_share, moved_together = _mix(ids, shop.ids, options)
    table = _Trial.of(shop, menu, chances, baseline, noise, eligible).designs().assign(products=products)
    table[["std_error", "precision"]] /= np.sqrt(moved_together)
    unseen = _SPREAD**2 / products  # products left out have slopes of their own
    table = _on_fewer(table, min(options.product_count or products, products), unseen)

    worth = Worth.of(shop, menu, baseline, doubt, tested)
    money = worth.gain_per_slope * goal.horizon_days
    if goal.gain_precision:
        goal = replace(goal, precision=goal.gain_precision / max(money, 1e-9))
    fewest = _FEWEST_PRODUCTS
    if category_share or options.unit == "category":
        fewest = max(fewest, products * _CATEGORIES_FOR_A_CATALOGUE // ids["category"].nunique(dropna=False))
    table = _with_choice(table, goal, chances.min() * draws_of_a_product, fewest, unseen)
    table = _with_advice(table, worth, is_needed=goal.is_the_users or basis != "fitted")
    chosen = table[table["chosen"]].iloc[0]
    settings = _settings_block(rungs, chances, chosen, category_share, is_everything=chosen["products"] == products)
    return table.assign(
        gain_precision=money * table["precision"],
        category_share=category_share,
        weekly_earnings=7 * worth.today[len(worth.today) // 2],
        lowest=rungs[0],
        highest=rungs[-1],
        settings=pd.Series(settings, table.index).where(table["chosen"]),
        slopes=basis,
        measure=shop.measure,
    )


@dataclass(frozen=True)
class _Trial:
    shop: Shop
    menu: Menu
    chances: Floats
    baseline: Floats
    noise: tuple[float, float]
    scale: float  # series in the shop for each one here

    @classmethod
    def of(
        cls, shop: Shop, menu: Menu, chances: Floats, baseline: Floats, noise: tuple[float, float], eligible: Ints
    ) -> Self:
        count = max(_SERIES_DRAWN // len(eligible) * len(eligible), _SERIES_DRAWN)
        drawn, scale = (
            eligible[np.linspace(0, len(eligible), count, endpoint=False).astype(np.intp)],
            len(eligible) / count,
        )
        return cls(shop.sample(drawn, np.full(count, scale)), menu.only(drawn), chances, baseline[drawn], noise, scale)

    def designs(self) -> pd.DataFrame:
        shortest = max(self.shop.calendar.period_days, self.menu.rules.min_hold_days)
        holds = [days for days in _HOLD_DAYS if days >= shortest] or [7 * -(-shortest // 7)]
        return pd.DataFrame([row for days in holds for row in self._lengths(days)])

    def _lengths(self, hold_days: int) -> list[dict[str, float]]:
        shop, periods_in = self.shop, self.shop.calendar.periods_in
        hold, count = periods_in(hold_days), len(self.baseline)
        lengths = sorted(
            {-(-7 * weeks // hold_days) * hold_days // 7 for weeks in _WEEKS if 7 * weeks >= _FEWEST_HOLDS * hold_days}
        )
        periods, choice = (
            periods_in(7 * lengths[-1]),
            Choice(self.menu.multipliers, self.chances[:, None] * self.menu.allowed),
        )
        uniforms = np.random.default_rng(0).random((-(-periods // hold), count))
        prices = np.array([choice.draw(each) for each in uniforms]).repeat(hold, axis=0)[:periods] * shop.list_price
        units, steady = shop.units_along(prices), np.broadcast_to(self.baseline * shop.list_price, prices.shape)
        usual = np.cumsum(np.sum(shop.units_along(steady) * shop.earned_per_unit(steady), axis=1))
        lost = usual - np.cumsum(np.sum(units * shop.earned_per_unit(prices), axis=1))
        rows = []
        for weeks in lengths:
            end = periods_in(7 * weeks)
            std_error = self._std_error(prices[:end], units[:end], hold)
            rows.append(
                {
                    "hold_days": hold_days,
                    "weeks": weeks,
                    "std_error": std_error,
                    "precision": t_quantile(weeks - 1) * std_error,
                    "cost": self.scale * lost[end - 1],
                    "cost_percent": 100 * lost[end - 1] / usual[end - 1] if usual[end - 1] > 0 else np.nan,
                }
            )
        return rows

    def _std_error(self, prices: Floats, units: Floats, hold: int) -> float:
        shop = self.shop
        traffic = shop.visits_only().units_along(prices)
        panel = simulated_panel(shop, prices, units, traffic, np.full(prices.shape, 0.5), hold)
        variance = units * (1 - units / np.maximum(traffic, 1e-12)) if shop.family == "binomial" else units
        sample = Sample(
            panel,
            np.arange(prices.size),
            Outcome(shop.family, units.ravel(), traffic.ravel()),
            Effects(group_codes(panel.series)),
        )
        form = Form(shop.anchor, float(shop.memory))
        terms = sample.price_terms(form)
        if shop.anchor != "none":
            usual = Response(form, {name: shop.slopes[name].mean(keepdims=True) for name in terms})
            terms["memory"] = usual.memory_column(sample.prices(form), np.zeros_like(sample.product))
        linearised = Linearised(Cells(sample), np.maximum(variance.ravel(), 1e-12), *self.noise)
        parts = [(name, linearised.split(column)) for name, column in terms.items()]
        spreads = {Spread("product", ((name, 1.0),)): _SPREAD**2 for name in ("long_run", "short_run")}
        mixed, count = Mixed(linearised.sums(parts, parts[0][1]), spreads), prices.shape[1]
        return float(np.sqrt(mixed.covariance_of_average(np.full(count, 1 / count))[0, 0] / self.scale))


def _doubt_of(fit: DemandFit) -> float:
    """The standard error of the slope when a whole category moves."""
    half_width = fit.slope_across_evidence(with_category=True)[1]
    return max(half_width / t_quantile(fit.model.degrees_of_freedom), 1e-3)


def _mix(taking: pd.DataFrame, everything: pd.DataFrame, options: DrawOptions) -> tuple[float, float]:
    """How often a category should draw as one, and the share of its series' variation in price that is then common.

    That common part alone shows what happens when a whole category moves, as it does in a plan.
    """
    keys = ["category", "store_id"]
    size, moving = (
        taking.join(each.dropna(subset="category").groupby(keys, dropna=False).size().rename("size"), on=keys)[
            "size"
        ].fillna(1)
        for each in (everything, taking)
    )
    if not options.can_split_categories or taking.loc[size > 1, "category"].nunique() < _FEWEST_CATEGORIES:
        return 0.0, 1.0
    share = options.category_share or _CATEGORY_SHARE
    return share, float(np.mean((share * moving + 1 - share) / size))


def _widened(rungs: Floats, best: Floats, tested: tuple[float, float]) -> Floats:
    """By a step at an end that has been tested, and where a quarter or more of the best prices sit."""
    if len(rungs) < 2:
        return rungs
    below = (
        [2 * rungs[0] - rungs[1]]
        if np.mean(best <= rungs[0] + _AT_THE_EDGE) >= _MANY_AT_THE_EDGE and 2 * rungs[0] > rungs[1]
        else []
    )
    above = [2 * rungs[-1] - rungs[-2]] if np.mean(best >= rungs[-1] - _AT_THE_EDGE) >= _MANY_AT_THE_EDGE else []
    below *= bool(tested[0] <= rungs[0] + _AT_THE_EDGE)
    above *= bool(tested[1] >= rungs[-1] - _AT_THE_EDGE)
    return np.round([*below, *rungs, *above], 6)


def _on_fewer(designs: pd.DataFrame, products: int, unseen: float) -> pd.DataFrame:
    share = products / designs["products"]
    wider = np.sqrt(1 / share + unseen * (1 / share - 1) / designs["std_error"] ** 2)
    return designs.assign(
        **designs[["std_error", "precision"]].mul(wider, axis=0), cost=designs["cost"] * share, products=products
    )


def _with_choice(table: pd.DataFrame, goal: Goal, rarest: float, fewest: int, unseen: float) -> pd.DataFrame:
    """Daily holds are shown and never chosen. The chosen row takes no more products than its goal needs.

    `rarest` is how often a product draws the least likely rung in one hold, over all its stores.
    """
    options = table[table["hold_days"] > 1].sort_values(["weeks", "precision"])
    everything, error = table["products"].max(), table["std_error"].copy()
    # Estimates from the logs need each rung drawn often enough, which favours shorter holds.
    for_every_rung = np.ceil(_DRAWS_OF_A_RUNG / (rarest * 7 * table["weeks"] / table["hold_days"]))
    if (for_every_rung[options.index] <= everything).any():
        options = options[for_every_rung[options.index] <= everything]
    if goal.budget is None:
        enough = options[options["precision"] <= goal.precision]
        chosen = enough.index[0] if len(enough) else options["precision"].idxmin()
        share = (error[chosen] ** 2 + unseen) / (
            (error[chosen] * goal.precision / table.loc[chosen, "precision"]) ** 2 + unseen
        )
        needed = max(np.ceil(everything * share), for_every_rung[chosen], fewest)
    else:
        shares = np.minimum(goal.budget / options["cost"].clip(lower=1e-9), 1)
        chosen = (options["precision"] / np.sqrt(shares)).idxmin()
        needed = max(np.floor(everything * shares[chosen]), 1)
    # Leaving out a few products saves too little to be worth it.
    products = int(everything if needed >= everything * (1 if goal.budget else 0.8) else needed)
    table.loc[[chosen]] = _on_fewer(table.loc[[chosen]], products, unseen)
    meets = (
        table["precision"] <= goal.precision * (1 + 1e-9)
        if goal.budget is None
        else table["cost"] <= goal.budget * (1 + 1e-9)
    )
    return table.assign(chosen=table.index == chosen, meets_goal=meets)


def _with_advice(table: pd.DataFrame, worth: Worth, *, is_needed: bool) -> pd.DataFrame:
    """Unless it is needed, a chosen design that does not pay gives way to the one that pays best, if any does."""
    table = table.assign(worth=_DAYS_OF_USE * table["std_error"].map(worth.of_knowing))
    net = (table["worth"] - table["cost"])[table["hold_days"] > 1]
    if not is_needed and net[table["chosen"]].iloc[0] <= 0 < net.max():
        table["chosen"] = table.index == net.idxmax()
    return table.assign(advised=table["chosen"] & (is_needed or net.max() > 0))


def _settings_block(
    rungs: Floats, chances: Floats, chosen: pd.Series, category_share: float, is_everything: bool
) -> str:
    lines = [
        "[experiment]",
        'strategy = "split"',
        f"ladder = {rungs.tolist()}",
        f"probabilities = {chances.tolist()}",
        f"floor = {min(0.02, chances.min())}",
        f"hold_days = {chosen['hold_days']}",
        f"weeks = {chosen['weeks']}",
        *([f"category_share = {category_share}"] if category_share else []),
        *([] if is_everything else [f"product_count = {chosen['products']}"]),
    ]
    return "\n".join(lines) + "\n"
