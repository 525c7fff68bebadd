"""Season and trend: where demand stands today, and how it moves from there.

The weekly log of sales over what their prices explain is followed for the shop, then for what each category adds,
then for each product. At each level it is a Gaussian process: weekly shocks, a level that drifts, and in logs of more
than a year, a yearly shape and a straight trend. How large each part is, is learned from all the level's members.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtrtri

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.market.calendar import WEEKS_A_YEAR
from pricing_pipeline.core.market.panel import Panel

_NEARLY_EVERY_WEEK = 0.9
_MOST_WEEKS, _FEWEST_WEEKS = 3 * WEEKS_A_YEAR + 4, 5
FEWEST_WEEKS_FOR_A_YEAR = WEEKS_A_YEAR + 4  # enough of a second year to see whether it repeats the first
_AHEAD = WEEKS_A_YEAR + 1
_YEAR = 365.25 / 7
_MOST_STEPS, _SETTLED, _MOST_MEMBERS_TO_LEARN_FROM = 30, 0.1, 400


@dataclass(frozen=True)
class Outlook:
    today: Floats  # per series: its level in the first week ahead, over that of its recent rows
    season: Ints  # per series: which of the curves it follows
    curves: Floats  # (weeks, curves), each starting at 1
    variance: float = 0.0  # of the shop's mean log level over the next half year

    def table(self) -> pd.DataFrame:
        week, season = np.indices(self.curves.shape).reshape(2, -1)
        return pd.DataFrame({"season": season, "week": week, "factor": self.curves.ravel()})


def outlook_of(panel: Panel, sold: Floats, expected: Floats, usable: Bools, recent: Bools) -> Outlook:
    """`expected` is each row's demand at its series' level over the `recent` rows."""
    age = ((panel.n_periods - 1 - np.arange(panel.n_periods)) * panel.calendar.period_days // 7)[panel.period]
    weeks, products = min(int(age[0]) + 1, _MOST_WEEKS), len(panel.products)
    rows = np.flatnonzero(usable & (age < weeks) & (expected > 1e-9))
    cell = panel.product_of_series[panel.series[rows]] * weeks + weeks - 1 - age[rows]
    seen, due = (group_sum(cell, each[rows], products * weeks).reshape(-1, weeks) for each in (sold, expected))
    path, variance = np.zeros((products, weeks + _AHEAD)), 0.0
    for depth, member in enumerate((np.zeros(products, np.intp), panel.category_of_product, np.arange(products))):
        if found := _follow(group_sum(member, seen.T).T, group_sum(member, (due * np.exp(path[:, :weeks])).T).T):
            path += found[0][member]
            variance += found[1] * (depth == 0)
    if not path.any():
        return Outlook(np.ones(panel.n_series), np.zeros(panel.n_series, np.intp), np.ones((1, 1)))

    series, is_recent = panel.series[rows], recent[rows]
    followed = expected[rows] * np.exp(path[:, :weeks].ravel()[cell])
    sold, followed = (group_sum(series, each * is_recent, panel.n_series) for each in (sold[rows], followed))
    ahead, product = path[:, weeks:], panel.product_of_series
    today = np.where(followed > 0, ratio(sold, followed) * np.exp(ahead[product, 0]), 1.0)
    shapes = (ahead - ahead[:, :1]).round(4)
    season = group_codes(np.unique(shapes, axis=0, return_inverse=True)[1])
    curves = np.exp(shapes[group_first(season)].T)
    return Outlook(today, season[product], curves if shapes.any() else curves[:1], variance)


def _follow(sold: Floats, expected: Floats) -> tuple[Floats, float] | None:
    """From (members, weeks): each one's log level in those weeks and the ones ahead, and the variance of the forecast.

    None where a week says nothing about the next, or about next year's.
    """
    weeks = sold.shape[1]
    observed = np.flatnonzero(expected.any(axis=0))
    if len(observed) < _FEWEST_WEEKS:
        return None
    sold, expected = sold[:, observed], expected[:, observed]
    expected = expected * ratio(sold.sum(axis=1), expected.sum(axis=1))[:, None]
    is_known = expected > 0
    level = np.log((sold + 1) / (expected + 1))
    level -= is_known * ratio(level.sum(axis=1), is_known.sum(axis=1).astype(float))[:, None]
    if not any(_repeats(level, observed, lag) for lag in (1, WEEKS_A_YEAR)):
        return None
    level = pd.DataFrame(np.where(is_known, level, np.nan)).ffill(axis=1).bfill(axis=1).fillna(0).to_numpy()
    noise = np.sum(is_known / (expected + 1), axis=1) / np.maximum(is_known.sum(axis=1), 1) + 1e-6

    times = np.arange(weeks + _AHEAD)
    kernels = _kernels(times, observed, has_a_year=observed[-1] - observed[0] >= FEWEST_WEEKS_FOR_A_YEAR - 1)
    teachers = np.lexsort((noise, is_known.mean(axis=1) < _NEARLY_EVERY_WEEK))[:_MOST_MEMBERS_TO_LEARN_FROM]
    sizes = _sizes(kernels[:, observed], level[teachers], float(noise[teachers].mean()))
    across = 1 + np.tensordot(sizes, kernels, 1)  # the 1 is each member's own mean
    values, vectors = np.linalg.eigh(across[observed])
    path = (level @ vectors / (values + noise[:, None])) @ vectors.T @ across.T

    half_year = times[weeks : weeks + WEEKS_A_YEAR // 2]
    prior = 1 + sizes @ _kernels(half_year, half_year, has_a_year=len(sizes) > 2).mean(axis=(1, 2))
    explained = np.sum((across[half_year].mean(axis=0) @ vectors) ** 2 / (values + noise[0]))
    return path, max(float(prior - explained), 0.0)


def _repeats(level: Floats, week: Ints, lag: int) -> bool:
    """Whether members' levels clearly resemble those so many weeks before."""
    later, earlier = np.nonzero(week[:, None] - week == lag)
    level = ratio(level, np.sqrt(np.mean(level**2, axis=1, keepdims=True)))
    pairs = np.count_nonzero(level[:, later] * level[:, earlier])
    # Taking out each member's mean leaves independent weeks a correlation of -1 / weeks.
    return bool(np.sum(level[:, later] * level[:, earlier]) + pairs / len(week) > 2.3 * np.sqrt(pairs))


def _kernels(first: Ints, second: Ints, *, has_a_year: bool) -> Floats:
    """(parts, first, second) covariances: shocks and drift; then a smooth year, its sharp peaks, and trend."""
    apart = first[:, None] - second
    kernels = [apart == 0, np.minimum(first[:, None], second) / _YEAR]
    if has_a_year:
        in_the_year = _YEAR / np.pi * np.sin(np.pi * np.arange(np.abs(apart).max() + 1) / _YEAR)
        kernels += [np.exp(-((in_the_year / width) ** 2) / 2)[np.abs(apart)] for width in (8.0, 1.2)]
        kernels.append(first[:, None] * second / _YEAR**2)
    return np.array(kernels, float)


def _sizes(kernels: Floats, level: Floats, noise: float) -> Floats:
    """Each part's variance, by maximum likelihood with Fellner and Schall's step."""
    sizes, flat = np.full(len(kernels), np.mean(level**2) / len(kernels)), kernels.reshape(len(kernels), -1)
    for _ in range(_MOST_STEPS):
        covariance = 1 + (sizes @ flat).reshape(kernels.shape[1:]) + noise * np.eye(level.shape[1])
        root = dtrtri(np.linalg.cholesky(covariance), lower=True)[0]  # a third of the time of a general inverse
        precision = root.T @ root
        scores = level @ precision
        expected = len(level) * flat @ precision.ravel()
        step = flat @ (scores.T @ scores).ravel() / expected
        sizes *= step
        if np.max(np.abs(np.log(step)) * np.sqrt(sizes * expected)) < _SETTLED:
            break
    return sizes
