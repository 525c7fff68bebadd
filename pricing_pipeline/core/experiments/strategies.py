"""Each rung's probability: what a strategy wants, then floors and ceilings. Arrays are (rungs, series)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.demand.outcome import CERTAIN
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.sample import sales_of
from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.core.evaluation.simulator import Uncertainty
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.market.draws import draws_of
from pricing_pipeline.core.market.equation import net_price
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import AVERAGE_DAY
from pricing_pipeline.core.policies.model_based import best_settled
from pricing_pipeline.core.policies.rules import Menu

_SAMPLES = 400
_PRIOR_EXPOSURE = 10.0  # sessions, or a tenth as many periods without traffic


@dataclass(frozen=True)
class Arms:
    """What each series' randomised rows show of each rung, plus a prior from its category."""

    is_binomial: bool
    units: Floats
    exposure: Floats
    draws: Floats
    unit_margin: Floats

    @classmethod
    def of(cls, panel: Panel, multipliers: Floats, unit_margin: Floats) -> Self:
        sales = sales_of(panel, panel.randomised)
        rows = np.flatnonzero(panel.randomised & panel.trusted & (sales.exposure > 0))
        series = panel.series[rows]
        on_arm = charges(panel.drawn_multiplier[rows], multipliers[:, series], panel.list_price[rows])
        opens_draw = np.zeros(len(rows))
        opens_draw[group_first(group_codes(draws_of(panel, rows), series))] = 1
        units, exposure, draws = (
            group_sum(series, on_arm * values, panel.n_series)
            for values in (
                sales.units[rows],
                sales.exposure[rows],
                opens_draw * (1 if panel.recency_weight is None else panel.recency_weight[rows]),
            )
        )
        category, has_traffic = panel.category_of_product[panel.product_of_series], bool((sales.exposure > 1).any())
        seen = cls(sales.family == "binomial", units, exposure, draws, unit_margin)
        return seen.with_prior(category, has_traffic=has_traffic)

    def with_prior(self, category: Ints, *, has_traffic: bool) -> Self:
        units, exposure = self.units, self.exposure

        def pooled(values: Floats) -> Floats:
            return group_sum(category, values)[..., category]

        own = ratio(units.sum(axis=0), exposure.sum(axis=0))
        usual = np.where(own > 0, own, ratio(pooled(units.sum(axis=0)), pooled(exposure.sum(axis=0))))
        lift = (pooled(units) + 1) / (pooled(exposure * own) + 1)
        prior = np.clip(usual * lift, 0.01, 0.99 if self.is_binomial else np.inf)
        strength = _PRIOR_EXPOSURE if has_traffic else _PRIOR_EXPOSURE / 10
        return replace(self, units=units + strength * prior, exposure=exposure + strength)

    @property
    def mean_margin(self) -> Floats:
        return self.units / self.exposure * self.unit_margin


def wanted_by(
    options: DrawOptions,
    learned: DemandFit | Arms | None,
    menu: Menu,
    is_open: Bools,
    random: np.random.Generator,
    samples: int = _SAMPLES,
) -> Floats:
    """In proportion to each rung's probability. With nothing learned, that is the split."""
    if learned is None:
        return np.array(options.probabilities or np.ones(len(is_open)))[:, None] * is_open
    if isinstance(learned, DemandFit):
        return model_thompson(learned, menu, is_open, random)
    if options.strategy == "epsilon_greedy":
        return epsilon_greedy(learned, is_open, options.epsilon)
    return ucb1(learned, is_open) if options.strategy == "ucb1" else beta_thompson(learned, is_open, random, samples)


def epsilon_greedy(arms: Arms, is_open: Bools, epsilon: float) -> Floats:
    return (1 - epsilon) * _share_best(arms.mean_margin[None], is_open) + epsilon * is_open / is_open.sum(axis=0)


def ucb1(arms: Arms, is_open: Bools) -> Floats:
    """Margins are scaled to at most 1 within a series, and a draw is one pull."""
    scaled = ratio(arms.mean_margin, np.abs(arms.mean_margin).max(axis=0))
    bonus = np.sqrt(2 * np.log(np.maximum(arms.draws.sum(axis=0), 2)) / np.maximum(arms.draws, 1e-12))
    return _share_best((scaled + bonus)[None], is_open)


def beta_thompson(arms: Arms, is_open: Bools, random: np.random.Generator, samples: int) -> Floats:
    """Beta posteriors of conversion, or gamma ones of units where there is no traffic, times the unit margin."""
    shape = (samples, *arms.units.shape)
    if arms.is_binomial:
        rate = random.beta(arms.units, arms.exposure - arms.units, shape)
    else:
        rate = random.gamma(arms.units, 1 / arms.exposure, shape)
    return _share_best(rate * arms.unit_margin, is_open)


def model_thompson(fit: DemandFit, menu: Menu, is_open: Bools, random: np.random.Generator) -> Floats:
    """Each rung is scored by the margin of holding it once customers expect it, the neighbours' margin included.

    They are taken to hold their best prices.
    """
    shop = fit.shop_of(fit.series.index, "margin")
    # A series with no sales to go by takes the level of its category, or of the shop.
    known = pd.Series(shop.level).where(np.abs(shop.level) < CERTAIN)
    level = known.fillna(known.groupby(shop.ids["category"].to_numpy(), dropna=False).transform("median")).fillna(
        known.median()
    )
    traffic = np.where(shop.traffic.any(axis=0), shop.traffic, np.median(shop.traffic) or 1.0)
    # One with no cost gets the split, and what it sells is worth nothing to its neighbours.
    cost = np.where(np.isnan(shop.unit_cost), net_price(shop.list_price, shop.tax_rate), shop.unit_cost)
    shop = replace(shop, level=level.fillna(0).to_numpy(), traffic=traffic, unit_cost=cost)
    shops = Uncertainty(fit).draw(shop, _SAMPLES, int(random.integers(2**32)))
    if shop.has("category"):
        shops = shops.around(menu.at(best_settled(shop, replace(menu, allowed=is_open))))
    held = [shops.earned(AVERAGE_DAY, price, price) for price in menu.multipliers * shop.list_price]
    return _share_best(np.stack(held, axis=1), is_open)


def _share_best(samples: Floats, is_open: Bools) -> Floats:
    """How often each open rung is best over the samples.

    The rest get a trace, in order of merit, so that what a ceiling takes from the best goes to the next.
    """
    samples = np.where(is_open, samples, -np.inf)
    wins = (samples.argmax(axis=1)[:, None] == np.arange(len(is_open))[:, None]).mean(axis=0)
    rank = np.argsort(np.argsort(-samples.mean(axis=0), axis=0, kind="stable"), axis=0)
    return wins + 1e-3 * 0.05 ** rank.astype(float)


def bounded(wanted: Floats, is_open: Bools, floor: float, ceiling: float, names: Sequence[str]) -> Floats:
    """(rungs, series): clip(scale * wanted, floor, ceiling) on the open rungs, with the scale that sums to 1.

    A series with one open rung charges it for certain, and so is not randomised.
    """
    count = is_open.sum(axis=0)
    is_impossible = (count > 1) & ((count * floor > 1 + 1e-12) | (count * ceiling < 1 - 1e-12))
    if is_impossible.any():
        rungs = count[is_impossible][0]
        raise InputError(
            f"{rungs} prices cannot each have a probability from {floor:g} to {ceiling:g} and sum to 1, as "
            f"{some_of(np.array(names)[is_impossible], 3)} would need. "
            f"Keep floor at most {1 / rungs:.3g}, and ceiling at least that."
        )
    wanted, series = np.maximum(wanted, 1e-100), np.arange(len(count))

    def at(scale: Floats) -> Floats:
        return np.clip(scale * wanted, floor, ceiling) * is_open

    # The sum is linear in the scale, between the points at which a rung leaves the floor or meets the ceiling.
    points = np.sort(np.vstack([floor / wanted, ceiling / wanted]), axis=0)
    totals = at(points[:, None]).sum(axis=1)
    above = np.clip(np.sum(totals < 1 - 1e-12, axis=0), 1, len(points) - 1)
    (low, high), (short, enough) = (each[[above - 1, above], series] for each in (points, totals))
    return np.where(count == 1, is_open, at(low + (high - low) * ratio(1 - short, enough - short)))
