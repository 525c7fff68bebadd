"""A year of weekly batches in the simulator, for each way of drawing prices.

Regret is expected margin lost to the best fixed prices. Every strategy meets the same random numbers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.experiments.assignment import distinct_rungs, probabilities
from pricing_pipeline.core.experiments.learning import evidence_for, learn
from pricing_pipeline.core.experiments.options import DrawOptions, Strategy
from pricing_pipeline.core.experiments.planning import simulated_panel
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.paths import sample_sales
from pricing_pipeline.core.policies.protocol import Choice
from pricing_pipeline.core.policies.rules import Menu, Rules

WEEKS, MOST_SERIES = 52, 40
_DRIFT = 2.5  # the long-run slopes are this many times steeper from the middle of the year
_RECHOOSE_EVERY = 8  # weeks; in between, the anchor and the memory stand, which saves most of the time


@dataclass(frozen=True)
class Setting:
    name: str
    changes: dict[str, float]  # to the draw's options
    drifts: bool = False


SETTINGS = (
    Setting("steady", {}),
    Setting("no_floors", {"floor": 0.0, "ceiling": 1.0}),
    Setting("delay", {"reward_delay_days": 21}),
    Setting("drift", {}, drifts=True),
    Setting("drift_discounted", {"discount": 0.97}, drifts=True),
)


def bandit_regrets(
    shop: Shop,
    options: DrawOptions,
    settings: Iterable[Setting] = SETTINGS,
    strategies: Iterable[Strategy] = get_args(Strategy),
) -> pd.DataFrame:
    """Cumulative regret by week. A larger shop is sampled evenly, and money is scaled up to match."""
    count = len(shop.ids)
    series = np.unique(np.linspace(0, count - 1, min(count, MOST_SERIES)).round().astype(np.intp))
    shop = shop.sample(series, np.ones(len(series))).from_list()
    shop = replace(shop, outlook=shop.outlook[:1])  # strategies are compared in a shop that stays as it is today
    menu, per_week = Menu.of(shop, np.array(options.ladder), Rules()), shop.calendar.periods_in(7)
    shop, menu = (each.only(menu.allowed.sum(axis=0) > 0) for each in (shop, menu))  # type: ignore[assignment]
    drifted = replace(shop, slopes=shop.slopes | {"long_run": _DRIFT * shop.slopes["long_run"]})
    tables = []
    for setting in settings:
        halves = (shop, drifted if setting.drifts else shop)
        shops = [halves[2 * week // WEEKS] for week in range(WEEKS)]
        fixed = [best_fixed(each, menu, WEEKS * per_week).multipliers[0] for each in halves]
        best = np.cumsum(_weekly_earnings(shops, [fixed[2 * week // WEEKS] for week in range(WEEKS)]))
        for strategy in strategies:
            tried = replace(options, strategy=strategy, hold_days=7, **setting.changes)  # type: ignore[arg-type]
            regret = best - np.cumsum(_weekly_earnings(shops, _play(shops, menu, tried)))
            figures = {
                "week": np.arange(1, WEEKS + 1),
                "regret": regret * count / len(shop.ids),
                "regret_percent": 100 * regret / best[-1],
            }
            tables.append(pd.DataFrame({"setting": setting.name, "strategy": strategy, **figures}))
    return pd.concat(tables, ignore_index=True).assign(series=len(shop.ids), measure=shop.measure)


def _play(shops: list[Shop], menu: Menu, options: DrawOptions) -> list[Floats]:
    """Each week's multipliers."""
    first, model = shops[0], ModelOptions()
    per_week, count = first.calendar.periods_in(7), len(first.ids)
    prices, units, sessions, chance = np.ones((4, (len(shops) + 1) * per_week, count))
    prices *= first.list_price  # a week at list opens the log, and teaches nothing
    is_open, now, chosen = distinct_rungs(menu, menu.allowed), first, []
    for week, shop in enumerate(shops):
        start, random = (week + 1) * per_week, np.random.default_rng([options.seed, week])
        panel = simulated_panel(first, prices[:start], units[:start], sessions[:start], chance[:start], per_week)
        panel, fit = evidence_for(panel, options, first.calendar.date_of(np.array([start]))[0]), None
        if options.strategy == "model_thompson":
            is_due = week < _RECHOOSE_EVERY or week % _RECHOOSE_EVERY == 0
            fit = learn(panel, ModelOptions() if is_due else model)
            if fit:
                model = ModelOptions(anchor=fit.anchor, memory=fit.model.memory, time_effects=fit.model.time_effects)
        uniforms = random.random(count)
        chances, _ = probabilities(panel, fit, menu, is_open, options, random)
        rung = Choice(menu.multipliers, chances).rung(uniforms)
        chosen.append(menu.at(rung))
        held, now = slice(start, start + per_week), replace(now, slopes=shop.slopes)
        prices[held], chance[held] = chosen[-1] * shop.list_price, chances[rung, np.arange(count)]
        if options.strategy != "split":
            units[held], sessions[held] = sample_sales(
                now, prices[held], np.random.default_rng([options.seed, week, 1])
            )
        now = now.after(prices[held])
    return chosen


def _weekly_earnings(shops: list[Shop], multipliers: list[Floats]) -> list[float]:
    now, earned = shops[0], []
    for shop, multiplier in zip(shops, multipliers, strict=True):
        now, path = replace(now, slopes=shop.slopes), np.tile(multiplier, (shop.calendar.periods_in(7), 1))
        earned.append(float(now.earned_along(path).sum()))
        now = now.after(path * shop.list_price)
    return earned
