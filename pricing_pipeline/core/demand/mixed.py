"""Each product's slopes, shrunk toward its category's, and those toward the shop's.

In the linearised model a product's log-likelihood in its coefficients b is g'b - b'Hb / 2. Let b vary around a centre
with covariance S. Integrating it out leaves the same form in the centre. With C = (S^-1 + H)^-1:

    g -> g - HCg      H -> H - HCH      evidence gained: (g'Cg - log det(I + HS)) / 2

So products are summed into categories, and categories into the shop. On the way down, the posterior mean of b is
centre + C(g - H centre).

The effects of time are coefficients too, of a category and of the shop. They are shrunk and not free, because free
ones would absorb the category's price, and leave the slope of switching looking like the truth.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.demand.averaging import Centre, Prior, averaged, with_every_term
from pricing_pipeline.core.demand.linearised import Sums

Level = Literal["product", "category", "shop"]
Pattern = Literal["shock", "drift", "wave"]
_MOST_STEPS, _LONGEST_STRIDE = 25, 4.0
_ENOUGH_TO_KNOW = 16.0  # effective parameters: however many more there are, a variance need be no more exact
_SETTLED = 0.1  # a step of this size gains about 0.005 of log-likelihood
_AT_ONCE = 8  # directions; bounds memory
_LARGEST_VARIANCE = 25.0


@dataclass(frozen=True)
class Spread:
    """One way in which the members of a level differ: in a mix of slopes, or in a pattern over time."""

    level: Level
    way: tuple[tuple[str, float], ...] = ()
    pattern: Pattern | None = None
    lift: float = field(default=0.0, compare=False)  # a weak prior that keeps it off zero, which no data can show
    is_fixed: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Mixed:
    sums: Sums
    spreads: Mapping[Spread, float]  # variances; those in terms that the sums lack are ignored
    priors: Mapping[str, Prior] = field(default_factory=dict)  # flat unless named
    excess: float = 1.0  # noise beyond the linearised model's
    is_averaged: bool = False  # over the optional terms; otherwise all are in

    def with_best_spreads(self, candidates: Mapping[Spread, float] | None = None) -> "Mixed":
        """By restricted likelihood, with Fellner and Schall's step.

        A candidate joins if a score test rejects its absence, at the false alarm rate given for it.
        """
        mixed = replace(self, sums=self.sums.thinned())._settled()
        while found := mixed._clearest(candidates or {}):
            mixed = replace(mixed, spreads={**mixed.spreads, **found})._settled()
        return replace(self, spreads=mixed.spreads)

    @property
    def evidence(self) -> float:
        """The log-likelihood, with every departure integrated out."""
        return (self._products.gain + self._categories.gain + self._shop.gain) / self.excess + self.centre.evidence

    @cached_property
    def centre(self) -> Centre:
        return self._centre(self.priors)

    def if_certain(self, name: str) -> tuple[float, float]:
        """What taking an optional term as large for sure would add to its slope, and to the variance of that."""
        sure, at = (
            self._centre({**self.priors, name: replace(self.priors[name], chance=1.0)}),
            self.sums.names.index(name),
        )
        return sure.mean[at] - self.centre.mean[at], sure.covariance[at, at] - self.centre.covariance[at, at]

    def _centre(self, by_name: Mapping[str, Prior]) -> Centre:
        (gradient, hessian), size = self._shop.lifted, len(self.sums.names)
        priors = [by_name.get(name, Prior()) for name in self.sums.names]
        solve = averaged if self.is_averaged else with_every_term
        return solve(gradient[0, :size] / self.excess, hessian[0, :size, :size] / self.excess, priors)

    @cached_property
    def by_product(self) -> Floats:
        """(products, terms)"""
        products, above = self._products, self._of_categories[0][self.sums.category]
        pull = products.gradient - np.einsum("pvn,pn->pv", products.hessian, above)
        return above[:, : len(self.sums.names)] + np.einsum("pvw,pw->pv", products.covariance, pull) @ products.basis

    @property
    def by_time(self) -> Floats:
        """(categories, times)"""
        return self._of_categories[0][:, len(self.sums.names) :]

    @property
    def parameters(self) -> float:
        """The effective number."""
        spreads = self._active
        return float(self.centre.chance.sum() + self._moments(spreads)[1] @ [self.spreads[each] for each in spreads])

    @property
    def varying(self) -> list[str]:
        """The terms whose slopes differ by product or by category."""
        named = {name for each in self._active for name, _ in each.way}
        return [name for name in self.sums.names if name in named]

    def departures(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The covariance, in these terms, that is each product's own and that is each category's."""
        at, products = [self.sums.names.index(name) for name in names], self._products
        counts = np.maximum(np.bincount(self.sums.category), 1)[self.sums.category]
        follows = self._follow(1 / counts)[:, at]
        own = products.basis[:, at].T @ products.covariance @ products.basis[:, at]
        return self.excess * own, self.excess * follows @ self._categories.covariance @ follows.mT

    def product_evidence(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of each product's log-likelihood, in a further departure in these terms."""
        score, variance = self._product_scores(np.eye(len(self.sums.names))[[*map(self.sums.names.index, names)]])
        return score / self.excess, variance / self.excess

    def covariance_of_average(self, weight: Floats) -> Floats:
        """Of the products' slopes, under weights that sum to 1."""
        products, size = self._products, len(self.sums.names)
        below = products.basis.T @ np.tensordot(weight**2, products.covariance, 1) @ products.basis
        follows = self._follow(weight)
        for level in (self._categories, self._shop):
            below = below + np.sum(follows @ level.covariance @ follows.mT, axis=0)
            follows = np.sum(follows @ level.inherits, axis=0, keepdims=True)
        return self.excess * below + follows[0, :, :size] @ self.centre.covariance @ follows[0, :, :size].T

    def _follow(self, weight: Floats) -> Floats:
        """(categories, terms, terms + times): how the weighted sum of each one's products moves with it."""
        products, sums = self._products, self.sums
        kept = products.covariance @ products.hessian
        lost = sums.by_category.gram(weight[:, None], kept.reshape(len(kept), -1))
        whole = group_sum(sums.category, weight)[:, None, None] * np.eye(*sums.hessian.shape[1:])
        return whole - products.basis.T @ lost.reshape(len(whole), *kept.shape[1:])

    def _settled(self) -> "Mixed":
        """The step falls short where spreads overlap, so one that keeps its direction takes longer strides."""
        mixed, free = self, [each for each in self._active if not each.is_fixed]
        lift, stride, last = np.array([each.lift for each in free]), np.ones(len(free)), np.zeros(len(free))
        for _ in range(_MOST_STEPS if free else 0):
            variance = np.array([mixed.spreads[each] for each in free])
            seen, expected = variance * np.abs(mixed._moments(free)[:2])
            step = np.log((seen + lift + 1e-12) / (expected + (lift > 0) * np.sqrt(variance) + 1e-12))
            stride, last = np.where(step * last > 0, np.minimum(1.6 * stride, _LONGEST_STRIDE), 1), step
            moved = np.clip(variance * np.exp(step + np.clip((stride - 1) * step, -1, 1)), 1e-12, _LARGEST_VARIANCE)
            mixed = replace(mixed, spreads={**mixed.spreads, **dict(zip(free, moved.tolist(), strict=True))})
            if np.max(np.abs(step) * np.sqrt(np.minimum(expected, _ENOUGH_TO_KNOW))) < _SETTLED:
                break
        return mixed

    def _clearest(self, rates: Mapping[Spread, float]) -> dict[Spread, float]:
        """At each level, the candidate that the test favours most, with a first guess at its variance."""
        candidates = [each for each in rates if each not in self.spreads and self._applies(each)]
        seen, expected, information = np.maximum(self._moments(candidates), 1e-12)
        scale = expected / information  # to a chi-squared with the same mean and variance
        p_value = chdtrc(scale * expected, scale * seen / self.excess)
        order = np.argsort((seen - expected) / np.sqrt(information))
        best = {candidates[at].level: at for at in order if p_value[at] < rates[candidates[at]]}
        return {
            candidates[at]: float(np.clip((seen[at] - expected[at]) / information[at], 1e-6, 1)) for at in best.values()
        }

    def _moments(self, spreads: Sequence[Spread]) -> Floats:
        """For each: the sum of squared scores in its direction, the sum expected, and their information."""
        moments, size = np.zeros((3, len(spreads))), len(self.sums.names)
        of_products = [position for position, each in enumerate(spreads) if each.level == "product"]
        for at in (of_products[start : start + _AT_ONCE] for start in range(0, len(of_products), _AT_ONCE)):
            score, variance = self._product_scores(np.array([self._direction(spreads[each]) for each in at]))
            variance = np.diagonal(variance, axis1=1, axis2=2)
            moments[:, at] = np.sum([score**2, variance, variance**2], axis=1)
        for level in {each.level for each in spreads} - {"product"}:
            score, variance = self._scores(level)
            totals = score.T @ score, variance.sum(axis=0)
            for position, spread in ((position, each) for position, each in enumerate(spreads) if each.level == level):
                moments[:2, position] = [np.vdot(self._pattern(spread), total) for total in totals]
                direction = self._direction(spread)
                moments[2, position] = np.sum((variance[:, :size, :size] @ direction @ direction) ** 2)
        return moments

    def _product_scores(self, directions: Floats) -> tuple[Floats, Floats]:
        """Each product's score in these directions at the posterior mean, and the covariance of that score."""
        sums, products, (mean, covariance) = self.sums, self._products, self._of_categories
        rows = directions @ sums.hessian
        absorbed = rows[..., : len(sums.names)] @ products.basis.T @ products.covariance
        rows -= absorbed @ products.hessian
        score = sums.gradient @ directions.T - np.einsum("pdv,pv->pd", absorbed, products.gradient)
        score -= np.einsum("pdn,pn->pd", rows, mean[sums.category])
        return score, rows[..., : len(sums.names)] @ directions.T - sums.by_category.times(rows, covariance) @ rows.mT

    def _scores(self, level: Level) -> tuple[Floats, Floats]:
        groups, (mean, covariance) = (
            (self._categories, self._of_categories) if level == "category" else (self._shop, self._of_shop)
        )
        score = groups.gradient - np.einsum("gnm,gm->gn", groups.hessian, mean)
        return score, groups.hessian - groups.hessian @ covariance @ groups.hessian

    def _applies(self, spread: Spread) -> bool:
        is_known = self.sums.times > 1 if spread.pattern else all(name in self.sums.names for name, _ in spread.way)
        return is_known and (spread.level != "category" or self.sums.by_category.groups > 1)

    @cached_property
    def _active(self) -> list[Spread]:
        return [each for each in self.spreads if self._applies(each)]

    def _direction(self, spread: Spread) -> Floats:
        way = dict(spread.way)
        return np.array([way.get(name, 0.0) for name in self.sums.names])

    def _pattern(self, spread: Spread) -> Floats:
        """Its covariance at a variance of 1, in the terms and times."""
        size = len(self.sums.names)
        pattern = np.zeros((size + self.sums.times,) * 2)
        if spread.pattern:
            pattern[size:, size:] = _over_time(spread.pattern, self.sums.times)
        else:
            pattern[:size, :size] = np.outer(*[self._direction(spread)] * 2)
        return pattern

    def _covariance(self, level: Level) -> Floats:
        parts = (self.spreads[each] * self._pattern(each) for each in self._active if each.level == level)
        return sum(parts, np.zeros((self.sums.hessian.shape[2],) * 2))

    @cached_property
    def _products(self) -> "_Products":
        rows = [self._direction(each) * self.spreads[each] ** 0.5 for each in self._active if each.level == "product"]
        return _Products(self.sums, np.array(rows).reshape(len(rows), len(self.sums.names)))

    @cached_property
    def _categories(self) -> "_Groups":
        return _Groups(*self._products.lifted(), self._covariance("category"))

    @cached_property
    def _shop(self) -> "_Groups":
        return _Groups(*self._categories.lifted, self._covariance("shop"))

    @cached_property
    def _of_shop(self) -> tuple[Floats, Floats]:
        size, whole = len(self.sums.names), self.sums.hessian.shape[2]
        mean, covariance = np.zeros((1, whole)), np.zeros((1, whole, whole))
        mean[0, :size], covariance[0, :size, :size] = self.centre.mean, self.centre.covariance / self.excess
        return self._shop.posterior(mean, covariance)

    @cached_property
    def _of_categories(self) -> tuple[Floats, Floats]:
        return self._categories.posterior(*self._of_shop)


class _Products:
    """Products depart in a few directions only, so the work is done in those, each scaled to a variance of 1."""

    def __init__(self, sums: Sums, basis: Floats) -> None:
        self.sums, self.basis = sums, basis  # (directions, terms)
        self.gradient, self.hessian = sums.gradient @ basis.T, basis @ sums.hessian
        self._system = np.eye(len(basis)) + self.hessian[..., : len(sums.names)] @ basis.T
        self.covariance = np.linalg.inv(self._system)

    @property
    def gain(self) -> float:
        explained = np.einsum("pv,pvw,pw->", self.gradient, self.covariance, self.gradient)
        return float(explained - np.linalg.slogdet(self._system)[1].sum()) / 2

    def lifted(self) -> tuple[Floats, Floats]:
        gradient, hessian = self.sums.of_categories
        both = self.covariance @ np.concatenate([self.hessian, self.gradient[..., None]], axis=2)
        lost = self.sums.by_category.gram(self.hessian, both)
        return gradient - lost[..., -1], hessian - lost[..., :-1]


class _Groups:
    """The categories around the shop, or the shop around its centre."""

    def __init__(self, gradient: Floats, hessian: Floats, prior: Floats) -> None:
        self.gradient, self.hessian = gradient, hessian
        self._system = np.eye(len(prior)) + prior @ hessian
        self.inherits = np.linalg.inv(self._system)  # how a group's posterior mean moves with its parent's
        self.covariance = self.inherits @ prior

    @property
    def gain(self) -> float:
        explained = np.einsum("gn,gnm,gm->", self.gradient, self.covariance, self.gradient)
        return float(explained - np.linalg.slogdet(self._system)[1].sum()) / 2

    @cached_property
    def lifted(self) -> tuple[Floats, Floats]:
        hessian = np.sum(self.hessian @ self.inherits, axis=0, keepdims=True)
        return np.einsum("gn,gnm->m", self.gradient, self.inherits)[None], (hessian + hessian.mT) / 2

    def posterior(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Of each group, from its parent's."""
        own = np.einsum("gnm,gm->gn", self.covariance, self.gradient)
        return own + self.inherits @ mean[0], self.covariance + self.inherits @ covariance @ self.inherits.mT


@cache
def _over_time(pattern: Pattern, times: int) -> Floats:
    """Independent shocks, their running sum, or a smooth curve that turns within about two months."""
    apart = np.subtract.outer(np.arange(times), np.arange(times))
    return {"shock": (apart == 0) * 1.0, "drift": (times - np.abs(apart)) / 2, "wave": np.exp(-((apart / 12) ** 2))}[
        pattern
    ]
