"""Each category's level week by week, apart from what promotions did to it.

Log sales outside promotions are a Gaussian process over the weeks, plus effects of the promotions beside and before
them. Those effects differ from one promotion to the next, so clean weeks count for most wherever there are any.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.special import softmax

from pricing_pipeline.core.arrays import Floats, Ints

DIP_WEEKS = 6
# The columns: other categories' sales; whether a promotion runs beside these cells, and its pressure; then the
# series' own cut in each earlier week, and the group's.
ELSEWHERE, BESIDE, DIPS = 0, slice(1, 3), slice(3, None)
COLUMNS = 3 + 2 * DIP_WEEKS
_PRIOR_SDS = np.array([1.0, 0.02, 4.0, 2.0, 1.0])
# How a dip may run: level for some weeks, or fading. The data weighs these.
_WEEKS = np.arange(DIP_WEEKS)
_DIP_SHAPES = np.array([*(weeks > _WEEKS for weeks in (1, 2, 3, 4)), *(rate**_WEEKS for rate in (0.3, 0.5, 0.7))])
_DIP_CHANCES = np.array([4, 3, 1, 1, 3, 3, 1]) / 16
_EFFECTS_VARY_BY = 0.4  # of their size, between categories and again between weeks
# The size of a category's drift and its length in weeks, and the size of its weekly shocks.
_VOLATILITIES = list(product((0.005, 0.03, 0.1, 0.3), (8, 30), (0.002, 0.012, 0.035, 0.1)))
_TUNING_CATEGORIES, _TUNING_ROWS = 12, 150


@dataclass(frozen=True)
class Category:
    """A row for each week and state of promotion that it was seen in."""

    week: Ints
    columns: Floats
    outcome: Floats  # the log of units over the usual
    noise: Floats
    effects: Floats  # as last estimated
    volatility: tuple[float, float, float] = _VOLATILITIES[0]

    def only(self, rows: slice) -> "Category":
        return Category(self.week[rows], self.columns[rows], self.outcome[rows], self.noise[rows], self.effects)

    def covariance(self, weeks: Ints, others: Ints) -> Floats:
        """Of its level."""
        drift, length, shock = self.volatility
        apart = np.abs(weeks[:, None] - others)
        scaled = np.sqrt(3) * np.arange(apart.max(initial=0) + 1) / length
        return (1 + drift**2 * (1 + scaled) * np.exp(-scaled) + shock**2 * (scaled == 0))[apart]

    def solve(self, right: Floats) -> tuple[Floats, float]:
        """By the covariance of its rows; and half the log of that matrix's determinant."""
        parts = self.columns * self.effects * _EFFECTS_VARY_BY
        varied = np.c_[parts[:, BESIDE].sum(axis=1), parts[:, DIPS].sum(axis=1)]
        own = np.diag(self.noise + (varied**2).sum(axis=1))
        factor = cho_factor(self.covariance(self.week, self.week) + varied @ varied.T + own, check_finite=False)
        return cho_solve(factor, right, check_finite=False), np.log(np.diag(factor[0])).sum()

    def variance(self, amounts: Floats) -> Floats:
        """Of each row of amounts by week, from its uncertain level."""
        weeks = np.arange(amounts.shape[1])
        seen = self.covariance(self.week, weeks) @ amounts.T
        prior = ((amounts @ self.covariance(weeks, weeks)) * amounts).sum(axis=1)
        return (prior - (seen * self.solve(seen)[0]).sum(axis=0)).clip(0)


@dataclass(frozen=True)
class Drift:
    categories: list[Category]
    levels: Floats  # categories by weeks, in logs
    leverage: Floats  # how far each level falls as each effect rises
    effects: Floats
    covariance: Floats  # of the effects
    dip_shape: Floats  # by week after a promotion, as a share of the first


def tuned(categories: list[Category]) -> tuple[float, float, float]:
    """The volatility under which a sample of them is likeliest."""
    sample = [
        each.only(slice(-_TUNING_ROWS, None)) for each in categories[:: len(categories) // _TUNING_CATEGORIES + 1]
    ]
    return max(_VOLATILITIES, key=lambda size: _weigh([replace(each, volatility=size) for each in sample])[0])


def fit_drift(categories: list[Category], n_weeks: int) -> Drift:
    _, solved, effects, covariance, dip_shape = _weigh(categories)
    weeks = np.arange(n_weeks)
    smoothed = np.array([each.covariance(weeks, each.week) @ its for each, its in zip(categories, solved, strict=True)])
    leverage = smoothed[..., :-1]
    return Drift(categories, smoothed[..., -1] - leverage @ effects, leverage, effects, covariance, dip_shape)


def _weigh(categories: list[Category]) -> tuple[float, list[Floats], Floats, Floats, Floats]:
    """The log evidence, each category's solved columns, and the effects, their covariance and the dip's mean shape."""
    solved, gram, evidence = [], np.zeros((COLUMNS + 1, COLUMNS + 1)), 0.0
    for each in categories:
        both = np.c_[each.columns, each.outcome]
        its, log_root = each.solve(both)
        solved.append(its)
        gram, evidence = gram + both.T @ its, evidence - log_root
    maps = np.array([block_diag(np.eye(3), shape[:, None], shape[:, None]) * _PRIOR_SDS for shape in _DIP_SHAPES])
    spread = np.linalg.inv(maps.mT @ gram[:-1, :-1] @ maps + np.eye(len(_PRIOR_SDS)))
    covariances = maps @ spread @ maps.mT
    means = covariances @ gram[:-1, -1]
    scores = np.log(_DIP_CHANCES) + (means @ gram[:-1, -1] + np.linalg.slogdet(spread)[1]) / 2
    chances = softmax(scores)
    apart = means - chances @ means
    covariance = np.tensordot(chances, covariances, 1) + apart.T * chances @ apart
    evidence += np.logaddexp.reduce(scores) - gram[-1, -1] / 2
    return evidence, solved, chances @ means, covariance, chances @ _DIP_SHAPES
