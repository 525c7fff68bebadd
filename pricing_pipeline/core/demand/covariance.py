"""Cluster-robust covariance.

Rows share shocks within a week, and within a unit (a draw, a product or a series). With V_g the
sandwich clustered on g, and [.]+ the positive part of a matrix,

    V = V_week + [V_unit - V_(week and unit)]+

This is two-way clustering, kept positive definite. V is then raised to the overdispersed
model-based covariance wherever it falls short, because a dozen clusters can be quiet by chance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh
from statsmodels.stats.sandwich_covariance import S_crosssection

from pricing_pipeline.core.arrays import Floats, Ints, group_codes, group_count

FEWEST_CLUSTERS = 5


@dataclass(frozen=True)
class Clusters:
    main: Ints
    second: Ints | None

    @classmethod
    def of(cls, week: Ints, unit: Ints) -> Self:
        """A grouping with too few clusters gives no usable variance, so it is left out."""
        usable = [codes for codes in map(group_codes, (week, unit)) if group_count(codes) >= FEWEST_CLUSTERS]
        if not usable:
            return cls(np.arange(len(week)), None)
        return cls(usable[0], usable[1] if len(usable) == 2 else None)

    @property
    def degrees_of_freedom(self) -> int:
        return max(min(group_count(codes) for codes in (self.main, self.second) if codes is not None) - 1, 1)

    def spread(self, scores: Floats, scale: Floats) -> Floats:
        """The covariance of the sum of (terms, rows) scores. `scale` sets the basis of [.]+."""
        spread = clustered_square(scores, self.main)
        if self.second is not None:
            both = clustered_square(scores, self._both)
            spread += _positive_part(clustered_square(scores, self.second) - both, scale)
        return spread

    @cached_property
    def _both(self) -> Ints:
        return self.main if self.second is None else group_codes(self.main, self.second)


def clustered_square(scores: Floats, clusters: Ints) -> Floats:
    count = group_count(clusters)
    if count < 2:
        return np.zeros((len(scores), len(scores)))
    square = scores @ scores.T if count == len(clusters) else S_crosssection(scores.T, clusters)
    return square * count / (count - 1)


def sandwich(scores: Floats, information: Floats, dispersion: float, clusters: Clusters) -> Floats:
    """`scores` is (terms, rows)."""
    information = with_ridge(information)
    meat = clusters.spread(scores, information)
    meat += _positive_part(dispersion * information - meat, information)
    bread = np.linalg.inv(information)
    return bread @ meat @ bread


def with_ridge(information: Floats) -> Floats:
    """Memory has no effect where the gap has none. The ridge makes its variance huge, not undefined."""
    return information + np.diag(1e-10 * np.diag(information) + 1e-12)


def _positive_part(matrix: Floats, scale: Floats) -> Floats:
    values, vectors = eigh(matrix, scale)
    basis = scale @ vectors
    return (basis * np.maximum(values, 0)) @ basis.T
