"""The likelihood of units sold: binomial out of sessions, or Poisson with an exposure.

A row that sold out shows only that demand D was at least its units k. Its residual is then E[D | D >= k] less the
mean, and its weight is how fast that falls as the score rises.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, betaln, gammainc, gammaln, xlog1py, xlogy

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_sum, ratio
from pricing_pipeline.core.market.equation import Family, rate

CERTAIN = 30.0  # the score of a row that always sells; its negative, of one that never does


@dataclass(frozen=True)
class Outcome:
    family: Family
    units: Floats
    exposure: Floats  # sessions, or 1 without traffic
    has_visits: bool = False
    sold_out: Bools | None = None
    dispersion: float = 1.0  # says how far past its units a sold-out row's demand may lie

    def take(self, rows: Ints | Bools) -> Self:
        sold_out = None if self.sold_out is None else self.sold_out[rows]
        return replace(self, units=self.units[rows], exposure=self.exposure[rows], sold_out=sold_out)

    def weighted(self, weight: Floats) -> Self:
        """For a fit that learns little from some rows, yet still gives them a score."""
        return replace(self, units=self.units * weight, exposure=self.exposure * weight)

    def mean_and_variance(self, score: Floats) -> tuple[Floats, Floats]:
        chance = rate(self.family, score)
        mean = self.exposure * chance
        return mean, mean * (1 - chance) if self.family == "binomial" else mean.copy()

    def residual_and_weight(self, score: Floats) -> tuple[Floats, Floats]:
        """The first derivative of the log-likelihood in the score, and minus the second."""
        mean, weight = self.mean_and_variance(score)
        residual = self.units - mean
        if self.sold_out is not None:
            rows = np.flatnonzero(self.sold_out)
            residual[rows], weight[rows] = self.take(rows)._at_least(rate(self.family, score[rows]))
        return residual, weight

    def _at_least(self, chance: Floats) -> tuple[Floats, Floats]:
        units, trials = np.maximum(self.units, 1e-9) / self.dispersion, self.exposure / self.dispersion
        mean, others = trials * chance, trials - units + 1
        if self.family == "binomial":
            tail = betainc(units, others, chance)
            log_slope = xlogy(units, chance) + xlog1py(others, -chance) - betaln(units, others)
        else:
            tail, log_slope, chance = gammainc(units, mean), xlogy(units, mean) - mean - gammaln(units), 0 * chance
        # Far in the tail, demand was hardly more than the units.
        residual = np.where(tail > 1e-200, np.exp(log_slope) / np.maximum(tail, 1e-200), units - mean + 0.5)
        weight = np.clip(residual * (residual - units + mean + chance), 1e-12, mean + 1e-12)
        return self.dispersion * residual, self.dispersion * weight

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
        if self.sold_out is not None:
            unsold &= ~self.sold_out
        while True:
            kept = keep.sum()
            for groups in groupings:
                is_finite = group_any(groups, keep & sold) & group_any(groups, keep & unsold)
                if not is_finite.all():
                    keep &= is_finite[groups]
            if keep.sum() == kept:
                return keep
