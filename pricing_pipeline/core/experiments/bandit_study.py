"""A year of weekly batches in the simulator, for each way of drawing prices.

Regret is expected margin lost to the best fixed prices. Every strategy meets the same random numbers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.experiments.assignment import distinct_rungs
from pricing_pipeline.core.experiments.learning import evidence_for, learn, recency
from pricing_pipeline.core.experiments.options import DrawOptions, Strategy
from pricing_pipeline.core.experiments.planning import simulated_panel
from pricing_pipeline.core.experiments.strategies import Arms, bounded, wanted_by
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.paths import sample_sales
from pricing_pipeline.core.policies.protocol import Choice
from pricing_pipeline.core.policies.rules import Menu, Rules

WEEKS, MOST_SERIES = 52, 40
_DRIFT = 2.5  # the long-run slopes are this many times steeper from the middle of the year
_NEW_EVIDENCE, _MOST_WEEKS_BETWEEN_FITS = 0.5, 10  # the first is a share of what the last fit had
_WEEKS_TO_CHOOSE = 12  # after that the anchor and the memory stand, which halves the time of a fit
_SAMPLES = 100  # of each arm's posterior; a year of draws averages out their noise
_Fits = dict[object, DemandFit | None]  # by all that they depend on: a drift is not seen until mid-year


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
    tables, fits = [], _Fits()
    for setting in settings:
        halves = (shop, drifted if setting.drifts else shop)
        fixed = [best_fixed(each, menu, WEEKS * per_week).multipliers[0] for each in halves]
        best = _earned_so_far(halves, np.repeat(fixed, WEEKS // 2, axis=0))
        for strategy in strategies:
            tried = replace(options, strategy=strategy, hold_days=7, **setting.changes)  # type: ignore[arg-type]
            regret = best - _earned_so_far(halves, _Year(shop, menu, tried, fits).played(halves))
            figures = {
                "week": np.arange(1, WEEKS + 1),
                "regret": regret * count / len(shop.ids),
                "regret_percent": 100 * regret / best[-1],
            }
            tables.append(pd.DataFrame({"setting": setting.name, "strategy": strategy, **figures}))
    return pd.concat(tables, ignore_index=True).assign(series=len(shop.ids), measure=shop.measure)


class _Year:
    """One strategy's, with the log that it leaves. A week at list opens that, and teaches nothing."""

    def __init__(self, shop: Shop, menu: Menu, options: DrawOptions, fits: _Fits) -> None:
        self.shop, self.menu, self.options, self.fits = shop, menu, options, fits
        self.per_week, self.is_open = shop.calendar.periods_in(7), distinct_rungs(menu, menu.allowed)
        self.prices, self.units, self.sessions, self.chance = np.ones((4, (WEEKS + 1) * self.per_week, len(shop.ids)))
        self.prices *= shop.list_price
        self.rungs = np.zeros((WEEKS, len(shop.ids)), np.intp)
        self.category = pd.factorize(shop.ids["category"], use_na_sentinel=False)[0]
        self.model = ModelOptions()

    def played(self, halves: Sequence[Shop]) -> Floats:
        """(weeks, series) multipliers."""
        menu, options, now, series = self.menu, self.options, self.shop, np.arange(len(self.shop.ids))
        learns_in, names = self._weeks_of_learning(), self.shop.ids["product_id"]
        for week in range(WEEKS):
            random = np.random.default_rng([options.seed, week])
            uniforms = random.random(len(series))
            if week == 0 or week in learns_in:
                learn_from = self._fit if options.strategy == "model_thompson" else self._arms
                wanted = wanted_by(options, learn_from(week) if week else None, menu, self.is_open, random, _SAMPLES)
                chances = bounded(wanted, self.is_open, options.floor, options.ceiling, names)
            rung = self.rungs[week] = Choice(menu.multipliers, chances).rung(uniforms)
            held = slice((week + 1) * self.per_week, (week + 2) * self.per_week)
            self.prices[held], self.chance[held] = menu.at(rung) * now.list_price, chances[rung, series]
            if learns_in:
                now = replace(now, slopes=halves[1].slopes) if week == WEEKS // 2 else now
                random = np.random.default_rng([options.seed, week, 1])
                self.units[held], self.sessions[held] = sample_sales(now, self.prices[held], random)
                now = now.after(self.prices[held])
        return menu.at(self.rungs)

    def _weeks_of_learning(self) -> Sequence[int]:
        """A fit takes a hundred times as long as a week, so it waits until a fair part of its evidence is new."""
        options, first = self.options, self.options.reward_delay_days // 7 + 1
        if options.strategy != "model_thompson":
            return range(first, WEEKS if options.strategy != "split" else 0)
        weeks = [first]
        while weeks[-1] < WEEKS:
            known = np.prod(recency(np.arange(7 * (weeks[-1] - first + 1)), options), axis=0).sum() / 7
            weeks.append(weeks[-1] + min(int(np.ceil(_NEW_EVIDENCE * known)), _MOST_WEEKS_BETWEEN_FITS))
        return weeks

    def _fit(self, week: int) -> DemandFit | None:
        end, shop, options = (week + 1) * self.per_week, self.shop, self.options
        log = [each[:end] for each in (self.prices, self.units, self.sessions, self.chance)]
        if (key := (np.array(log).tobytes(), options.discount, options.reward_delay_days)) not in self.fits:
            prices, units, sessions, chance = log
            panel = simulated_panel(shop, prices, units, sessions, chance, self.per_week)
            self.fits[key] = learn(evidence_for(panel, options, shop.calendar.date_of(np.array([end]))[0]), self.model)
        if (fit := self.fits[key]) and week >= _WEEKS_TO_CHOOSE:
            self.model = ModelOptions(anchor=fit.anchor, memory=fit.model.memory, time_effects=fit.model.time_effects)
        return fit

    def _arms(self, week: int) -> Arms:
        shop, rungs = self.shop, np.arange(len(self.is_open))[:, None, None]
        age = np.arange(week * self.per_week)[::-1] * shop.calendar.period_days
        weight = np.prod(recency(age, self.options), axis=0) * (age >= self.options.reward_delay_days)
        weight, rows = weight.reshape(week, -1), slice(self.per_week, (week + 1) * self.per_week)
        is_binomial, was_drawn = shop.family == "binomial", self.rungs[:week] == rungs
        units, sessions = (each[rows].reshape(*weight.shape, -1) for each in (self.units, self.sessions))
        weekly = [np.einsum("wd,wds->ws", weight, each) for each in (units, sessions if is_binomial else units**0)]
        totals = (np.sum(was_drawn * each, axis=1) for each in (*weekly, weight[:, :1]))
        margin = shop.earned_per_unit(self.menu.multipliers * shop.list_price)
        seen = Arms(is_binomial, *totals, unit_margin=margin)  # type: ignore[misc]
        return seen.with_prior(self.category, has_traffic=is_binomial)


def _earned_so_far(halves: Sequence[Shop], multipliers: Floats) -> Floats:
    """By week, from (weeks, series)."""
    shop, earned = halves[0], []
    prices = (multipliers * shop.list_price).repeat(shop.calendar.periods_in(7), axis=0)
    for half, charged in zip(halves, np.split(prices, 2), strict=True):
        shop = replace(shop, slopes=half.slopes)
        earned.append(shop.units_along(charged) * shop.earned_per_unit(charged))
        shop = shop.after(charged)
    return np.cumsum(np.reshape(earned, (WEEKS, -1)).sum(axis=1))
