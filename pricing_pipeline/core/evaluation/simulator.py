"""Run a policy through a model of the shop, and through draws of its parameters.

Sales are expectations, not samples. For a policy that neither draws its prices nor learns, one pass
is exact. For the others it is the mean over sampled paths of prices.

The slopes' average over the shop is uncertain, and so is how each product and each category departs from it.
Departures are centred, since what they do to the average is in that already. A level was fitted with the slopes
held, so it moves against them: by minus the recent mean of each column.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtri, expit, logit

from pricing_pipeline.core.arrays import Floats, Ints, group_count, group_sum
from pricing_pipeline.core.demand.equation_fit import LIKELY
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.market.terms import CHANCE_OF_ONE_GROUP, CROSS, LONG_RUN, MEMORY, term_named
from pricing_pipeline.core.policies.paths import price_paths
from pricing_pipeline.core.policies.protocol import Policy

LONGEST_HORIZON_DAYS = 1100
DRAWS = 200
_BEYOND_THE_TERMS = 0.5  # of the variance; what it takes for intervals to hold in benchmarks.kinds
_LONGEST_MEMORY = 0.995


@dataclass(frozen=True)
class Run:
    shop: Shop
    paths: Floats  # (periods, runs, series) multipliers

    @cached_property
    def figures(self) -> dict[str, Floats]:
        """Each is (periods, series)."""
        price = self.paths * self.shop.list_price
        units = self.shop.units_along(price)
        by_run = {
            "multiplier": self.paths,
            "price": price,
            "units": units,
            "revenue": units * price,
            "margin": units * self.shop.unit_margin(price),
        }
        return {name: values[:, 0] if values.shape[1] == 1 else values.mean(axis=1) for name, values in by_run.items()}

    @property
    def earned(self) -> Floats:
        """By series, in the shop's measure."""
        return self.figures[self.shop.measure].sum(axis=0)

    def table(self, **labels: str) -> pd.DataFrame:
        """A row per period and series."""
        return calendar_table(self.shop, self.figures, labels)


def run_policy(shop: Shop, policy: Policy, periods: int) -> Run:
    return Run(shop, price_paths(shop, policy, periods))


def calendar_table(shop: Shop, columns: dict[str, Floats], labels: dict[str, str]) -> pd.DataFrame:
    """From (periods, series) arrays."""
    periods, count = next(iter(columns.values())).shape
    series = np.tile(np.arange(count), periods)
    keys = {
        "date": shop.calendar.date_of(np.arange(periods)).astype("datetime64[ns]").repeat(count),
        **{name: shop.ids[name].array.take(series) for name in ("product_id", "store_id")},
    }
    figures = {name: values.ravel() for name, values in columns.items()}
    texts = {name: pd.array([text], "str").take(np.zeros_like(series)) for name, text in labels.items()}
    return pd.DataFrame(keys | figures | texts, copy=False)


@dataclass(frozen=True)
class Uncertainty:
    fit: DemandFit

    def of_figure(self, gradient: Mapping[str, Floats]) -> tuple[float, float]:
        """How far the middle of a figure's interval lies from it, and its variance; from its derivatives by product.

        Shrinking the cross slope lowers the error, but an interval around that would miss weak switching, and hardly
        ever miss in a shop without any. So the interval is that of a model which takes the term as certain.
        """
        shared, model = np.array([gradient[name].sum() for name in self.names]), self.fit.model
        shift, variance = 0.0, shared @ self.shared @ shared
        if model.cross_variance_saved:
            slope = float(shared @ self._with_cross)
            shift, variance = slope * model.cross_shrinkage, variance + slope**2 * model.cross_variance_saved
        centred = np.array([gradient[name] - self._weight * gradient[name].sum() for name in self.varying])
        for member, covariance in self._departures if self.varying else ():
            own = group_sum(member, centred)
            variance += np.einsum("am,mab,bm->", own, covariance, own)
        return shift, max(float(variance), 0.0)

    def draw(self, shop: Shop, draws: int = DRAWS, seed: int = 0, *, is_whole: bool = True) -> Shop:
        """A shop whose parameters are (draws, series).

        In a sample, the errors of all that a series stands for would mostly cancel, so its own are scaled down.
        In a small part of the shop, the departures need not cancel at all.
        """
        fit, random, chance = self.fit, np.random.default_rng(seed), 1 / shop.groups.stands_for
        product = pd.Index(fit.products["product_id"]).get_indexer(shop.ids["product_id"])

        def normal(*shape: int) -> Floats:
            """In opposite pairs, so that few draws still centre on the fit."""
            half = random.standard_normal(((draws + 1) // 2, *shape))
            return np.concatenate([half, -half])[:draws]

        # Few clusters leave the covariance itself uncertain, which makes the shared errors Student's t.
        freedom = fit.model.degrees_of_freedom
        tails = np.sqrt(freedom / chdtri(freedom, random.uniform(1e-3, 1 - 1e-3, (draws, 1))))
        shared = tails * (normal(len(self.names)) @ _root(self.shared).T)
        if doubt := self._doubt_without_categories:
            cross = doubt * fit.model.cross_shrinkage + np.sqrt(doubt * fit.model.cross_variance_saved) * normal(1)
            shared = shared + cross * self._with_cross
        moves = dict(zip(self.names, shared.T[..., None], strict=True))
        weight = (self._weight / np.bincount(product, minlength=len(self._weight)).clip(1))[product] / chance + 1e-12
        for member, covariance in self._departures if self.varying else ():
            position, present = pd.factorize(member[product])
            own = (_root(covariance[present]) @ normal(len(present), len(self.varying), 1))[..., 0]
            own = (own * np.sqrt(np.minimum(group_sum(position, chance), 1))[:, None])[:, position]
            own -= np.average(own, axis=1, weights=weight, keepdims=True) * is_whole
            moves |= {name: moves[name] + own[..., at] for at, name in enumerate(self.varying)}
        memory = np.clip(shop.memory + moves[MEMORY], 0, _LONGEST_MEMORY)
        moves[MEMORY] = memory - shop.memory

        means, series = fit.per_product("recent_mean"), fit.series.loc[shop.ids.index]
        on_score = (name for name in moves if name == MEMORY or not term_named(name).on_visits)
        level = shop.level - sum(moves[name] * means[name][product] for name in on_score)
        level += normal(len(series)) * np.sqrt(np.minimum(series["level_variance"].to_numpy(), 1) * chance)
        level += normal(1) * np.sqrt(fit.model.shared_level_variance)
        slopes = {name: slope + moves[name] for name, slope in shop.slopes.items()}
        return replace(shop, memory=memory, level=level, slopes=slopes)

    @cached_property
    def names(self) -> list[str]:
        return [*self.fit.response.slopes, MEMORY]

    @cached_property
    def shared(self) -> Floats:
        """A shop that needs an optional term has others, or other shapes, that the terms only come near.

        And where a test shows the model to be wrong, the long-run slope is in doubt by as much.
        """
        terms, misfits = self.fit.terms, self.fit.misfits
        needed = terms.loc[[term_named(name).chance < 1 for name in terms["term"]], "chance"].to_numpy()
        is_real = max(needed.max(initial=0) - LIKELY, 0) / (1 - LIKELY)
        covariance = self.fit.covariance_of(self.names) * (1 + is_real * _BEYOND_THE_TERMS)
        if len(misfits):
            squares = misfits.assign(effect=misfits["effect"] ** 2, price=np.log(misfits["multiplier"]) ** 2)
            by_test, at = squares.groupby("test")[["effect", "price"]].sum(), self.names.index(LONG_RUN.name)
            covariance[at, at] += (by_test["effect"] / by_test["price"]).sum()
        return covariance

    @cached_property
    def _doubt_without_categories(self) -> float:
        """The share of the way to a certain cross term, had it started as likely as in a shop with categories.

        Its lower chance there keeps noise out of the plan, and is no reason for a narrower interval.
        """
        if self.fit.model.cross_variance_saved <= 0 or self.fit.products["category"].notna().any():
            return 0.0
        chance = float(self.fit.terms.set_index("term")["chance"][CROSS.name])
        usual = expit(logit(chance) + logit(CROSS.chance) - logit(CHANCE_OF_ONE_GROUP))
        return float((usual - chance) / max(1 - chance, 1e-9))

    @cached_property
    def _with_cross(self) -> Floats:
        """How each slope moves with the cross slope."""
        covariance = self.fit.covariance_of(self.names)[at := self.names.index(CROSS.name)]
        return covariance / covariance[at]

    @cached_property
    def varying(self) -> list[str]:
        return list(self.fit.departures["term"].unique())

    @cached_property
    def _weight(self) -> Floats:
        return self.fit.products["weight"].to_numpy()

    @cached_property
    def _departures(self) -> list[tuple[Ints, Floats]]:
        """For products, and for categories: each product's member, and the members' covariances in `varying`."""
        table = self.fit.departures
        levels: list[tuple[Ints, Floats]] = []
        for column, rows in (("product_id", table["product_id"].notna()), ("category", table["product_id"].isna())):
            member, owners = pd.factorize(self.fit.products[column], use_na_sentinel=False)
            terms = (pd.Index(self.varying).get_indexer(table.loc[rows, name]) for name in ("term", "other_term"))
            covariance = np.zeros((group_count(member), len(self.varying), len(self.varying)))
            covariance[owners.get_indexer(table.loc[rows, column]), *terms] = table.loc[rows, "covariance"]
            levels.append((member, covariance))
        return levels


class DrawnErrors:
    """How far a total lies from the fit's, in each draw of the parameters. Policies often share a path."""

    def __init__(self, fit: DemandFit, shop: Shop) -> None:
        self._fitted, self._drawn = shop, Uncertainty(fit).draw(shop)
        self._known: dict[bytes, Floats] = {}

    def along(self, paths: Floats) -> Floats:
        if (key := paths.tobytes()) not in self._known:
            self._known[key] = _earned_by_draw(self._drawn, paths) - _earned_by_draw(self._fitted, paths)
        return self._known[key]


def _earned_by_draw(shops: Shop, paths: Floats) -> Floats:
    """(draws,): the total along (periods, runs, series) paths, with prices held as they are."""
    runs = [shops.earned_along(paths[:, run : run + 1]) for run in range(min(paths.shape[1], 2))]
    return np.mean(runs, axis=0) @ shops.groups.stands_for


def _root(covariance: Floats) -> Floats:
    """Works where a term has no variance, as Cholesky's does not."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :] * (np.diagonal(covariance, 0, -2, -1) > 0)[..., None]
