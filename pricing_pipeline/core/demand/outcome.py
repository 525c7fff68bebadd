"""The likelihood of units sold: binomial out of sessions, or Poisson with an exposure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_sum, ratio
from pricing_pipeline.core.market.equation import Family, rate

CERTAIN = 30.0  # the score of a row that always sells; its negative, of one that never does


@dataclass(frozen=True)
class Outcome:
    family: Family
    units: Floats
    exposure: Floats  # sessions, or 1 without traffic

    def take(self, rows: Ints | Bools) -> Self:
        return replace(self, units=self.units[rows], exposure=self.exposure[rows])

    def weighted(self, weight: Floats) -> Self:
        """For a fit that learns little from some rows, yet still gives them a score."""
        return replace(self, units=self.units * weight, exposure=self.exposure * weight)

    def mean_and_variance(self, score: Floats) -> tuple[Floats, Floats]:
        chance = rate(self.family, score)
        mean = self.exposure * chance
        return mean, mean * (1 - chance) if self.family == "binomial" else mean

    def misfit(self, score: Floats) -> float:
        """The deviance, up to a constant that does not depend on the score."""
        if self.family == "binomial":
            cumulant = np.maximum(score, 0) + np.log1p(np.exp(-np.abs(score)))
        else:
            cumulant = np.exp(np.minimum(score, 300))
        return 2 * float(np.sum(self.exposure * cumulant - self.units * score))

    def deviance(self, mean: Floats) -> Floats:
        """Each row's own."""
        mean = np.maximum(mean, 1e-12)
        sold = xlogy(self.units, self.units / mean)
        if self.family == "poisson":
            return 2 * np.maximum(sold - self.units + mean, 0)
        unsold = self.exposure - self.units
        return 2 * np.maximum(sold + xlogy(unsold, unsold / np.maximum(self.exposure - mean, 1e-12)), 0)

    def rough_score(self, groups: Ints) -> Floats:
        """Per row: the score of its own rate, pulled toward its group's so that it is finite."""
        usual = ratio(group_sum(groups, self.units), group_sum(groups, self.exposure))
        observed = np.maximum(0.8 * self.units / self.exposure + (0.2 * usual)[groups], 1e-12)
        return np.log(observed / np.maximum(1 - observed, 1e-12) if self.family == "binomial" else observed)

    def informative(self, *groupings: Ints) -> Bools:
        """Rows outside every group that never or always sells, whose intercept would be infinite."""
        keep = np.ones(len(self.units), bool)
        sold = self.units > 0
        unsold = self.units < self.exposure if self.family == "binomial" else keep.copy()
        while True:
            kept = keep.sum()
            for groups in groupings:
                is_finite = group_any(groups, keep & sold) & group_any(groups, keep & unsold)
                if not is_finite.all():
                    keep &= is_finite[groups]
            if keep.sum() == kept:
                return keep
