"""Each product's own slopes, shrunk toward its category's, and those toward the catalogue's.

In the working model a product's log-likelihood in its slopes b is g'b - b'Hb / 2. Let its
long-run and short-run slopes vary around a centre with variances S. Integrating them out leaves
the same form in the centre. With C = (S^-1 + H)^-1 on the terms that vary, and zero elsewhere:

    g -> g - HCg      H -> H - HCH      evidence gained: (g'Cg - log det(I + HS)) / 2

So products are summed into categories, and categories into the catalogue, by one step used twice.
On the way down, the posterior mean of b is centre + C(g - H centre).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize

from pricing_pipeline.core.arrays import Floats, Ints, group_count, group_sum
from pricing_pipeline.core.demand.covariance import sandwich, with_ridge
from pricing_pipeline.core.demand.working import Working

VARYING = 2  # the first terms: long_run, and short_run if there is one
NO_SPREAD = np.zeros((2, VARYING))
_LARGEST_SPREAD = 5.0


@dataclass(frozen=True)
class _Level:
    """Groups, with the variances of their slopes around those of their parents."""

    gradient: Floats  # (groups, terms, 1)
    hessian: Floats  # (groups, terms, terms)
    variance: Floats  # (varying terms,)
    parent: Ints

    @cached_property
    def _discount(self) -> tuple[Floats, Floats]:
        """The inverse and the determinant of I + HS, written out: LAPACK is slow on thousands of 2 x 2 blocks."""
        size = len(self.variance)
        (a, b), (c, d) = np.pad(self.hessian[:, :size, :size] * self.variance, [(0, 0), *[(0, VARYING - size)] * 2]).T
        determinant = (1 + a) * (1 + d) - b * c
        return (np.array([[1 + d, -b], [-c, 1 + a]]) / determinant).T[:, :size, :size], determinant

    @cached_property
    def covariance(self) -> Floats:
        size, covariance = len(self.variance), np.zeros_like(self.hessian)
        covariance[:, :size, :size] = self.variance[:, None] * self._discount[0]
        return covariance

    @cached_property
    def inherits(self) -> Floats:
        """How a group's posterior mean moves with its parent's."""
        return np.eye(self.hessian.shape[1]) - self.covariance @ self.hessian

    def lifted(self) -> tuple[Floats, Floats]:
        return _sum(self.parent, self.inherits.mT @ self.gradient), _sum(self.parent, self.hessian @ self.inherits)

    def gain(self) -> float:
        explained = np.sum(self.gradient * (self.covariance @ self.gradient))
        return float(explained - np.log(self._discount[1]).sum()) / 2

    def mean(self, of_parents: Floats) -> Floats:
        return self.inherits @ of_parents[self.parent] + self.covariance @ self.gradient


@dataclass(frozen=True)
class Slopes:
    working: Working
    white: Floats  # (terms, rows)
    sums: tuple[Floats, Floats]
    spreads: Floats  # (2, VARYING): standard deviations within categories, then between them

    @classmethod
    def of(cls, working: Working, white: Floats, spreads: Floats) -> Self:
        return cls(working, white, working.product_sums(white), spreads)

    def with_best_spreads(self) -> "Slopes":
        """By restricted likelihood. A weak prior keeps products' spread off zero, which no data can show."""
        size = min(VARYING, len(self.white))
        has_categories = group_count(self.working.sample.panel.category_of_product) > 1

        def tried(logs: Floats) -> "Slopes":
            spreads = NO_SPREAD.copy()
            spreads[: 1 + has_categories, :size] = np.exp(logs).reshape(-1, size)
            return Slopes(self.working, self.white, self.sums, spreads)

        def loss(logs: Floats) -> float:
            slopes = tried(logs)
            prior = np.sum(logs[:size] - np.exp(logs[:size])) + np.sum(0.1 * logs[size:] - np.exp(logs[size:]))
            return float(np.linalg.slogdet(slopes._top[1])[1] / 2 - slopes.evidence - prior)

        start = np.full(size * (1 + has_categories), np.log(0.5))
        at_start, bounds = loss(start), [(np.log(0.01), np.log(_LARGEST_SPREAD))] * len(start)
        best = minimize(lambda logs: loss(logs) - at_start, start, bounds=bounds, options={"ftol": 1e-4, "eps": 1e-5})
        return tried(best.x)

    @property
    def evidence(self) -> float:
        """The log-likelihood, with products' departures integrated out."""
        return sum(level.gain() for level in self._levels) + float(np.sum(self._top[0] * self._centre)) / 2

    @cached_property
    def by_product(self) -> Floats:
        """(products, terms)"""
        products, categories = self._levels
        return products.mean(categories.mean(self._centre))[..., 0]

    def own_covariance(self) -> Floats:
        """(products, terms, terms): what would stay uncertain if the catalogue's centre were known."""
        products, categories = self._levels
        return products.covariance + products.inherits @ categories.covariance[products.parent] @ products.inherits.mT

    def covariance_of_average(self) -> Floats:
        """Of the mean of these products' slopes."""
        (products, categories), of_centre = self._levels, self._of_centre
        count = len(products.parent)
        on_category = _sum(products.parent, products.inherits) / count
        on_centre = np.sum(on_category @ categories.inherits, axis=0)
        return (
            products.covariance.sum(axis=0) / count**2
            + np.sum(on_category @ categories.covariance @ on_category.mT, axis=0)
            + on_centre @ of_centre @ on_centre.T
        )

    def design_effect(self) -> float:
        """How many times the clustered variance of the slopes exceeds the working model's own."""
        return float(np.trace(self._of_centre @ self._top[1])) / len(self.white)

    @cached_property
    def _of_centre(self) -> Floats:
        sample = self.working.sample
        residual = self.working.response - np.sum(self.white * self.by_product[sample.product].T, axis=0)
        return sandwich(self.white * residual, self._top[1], 1.0, sample.clusters)

    @cached_property
    def _levels(self) -> tuple[_Level, _Level]:
        category = self.working.sample.panel.category_of_product
        within, between = self.spreads[:, : len(self.white)] ** 2
        products = _Level(self.sums[0][..., None], self.sums[1], within, category)
        return products, _Level(*products.lifted(), between, np.zeros(group_count(category), np.intp))

    @cached_property
    def _top(self) -> tuple[Floats, Floats]:
        gradient, hessian = self._levels[1].lifted()
        return gradient, with_ridge(hessian[0])

    @cached_property
    def _centre(self) -> Floats:
        return np.linalg.solve(self._top[1], self._top[0])


def _sum(parent: Ints, blocks: Floats) -> Floats:
    return group_sum(parent, blocks.reshape(len(blocks), -1).T).T.reshape(-1, *blocks.shape[1:])
