"""What each series would have sold with no promotion in its category, and how sure that is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d
from scipy.optimize import nnls

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_count, group_sum, ratio
from pricing_pipeline.core.history.drift import BESIDE, COLUMNS, DIP_WEEKS, ELSEWHERE, Category, Drift, fit_drift, tuned
from pricing_pipeline.core.history.grid import sum_rows, sum_weeks
from pricing_pipeline.core.history.spells import Spells

_ROUNDS = 3
_STATES = 6  # clean, after or beside a promotion; and each with or without a recent one of the series' own
_FELT_PRESSURE = 0.02
_NOTABLE_DIP = 0.15  # of the first week's
_ENOUGH_FOR_A_LOG = 30  # units
_PRIOR_UNITS = 200  # of the shop's pattern of weekdays, in a category's; and of the usual, in other categories' sales
_NEARBY_WEEKS = np.exp(-((np.arange(-18, 19) / 6) ** 2) / 2) * (np.arange(-18, 19) != 0)


@dataclass(frozen=True)
class Baseline:
    units: Floats  # series by periods; NaN on a weekday that is never free of promotion
    category: Ints  # of each series, as fitted
    beside: Floats  # the modelled effect on each cell of the promotions that run beside it, in logs
    dispersion: float  # the variance of sales over their mean
    shocks: list[
        tuple[Ints, float]
    ]  # series that share weekly shocks, by product or by group; and the variance in logs
    drift: Drift
    elsewhere: Floats  # categories by weeks: the other categories' sales, in logs
    unseen: Floats  # their standard error, in the weeks of a sitewide sale

    @property
    def dip_weeks(self) -> int:
        return int((self.drift.dip_shape >= _NOTABLE_DIP).sum())

    def variance(self, key: Ints, series: Ints, week: Ints, amount: Floats, size: int) -> Floats:
        """Of each key's sum of amounts of the baseline."""
        drift, n_weeks = self.drift, self.elsewhere.shape[1]
        own, by_effect, by_week = np.zeros(size), np.zeros((size, COLUMNS)), np.zeros((size, n_weeks))
        for category, rows in pd.Series(key).groupby(self.category[series]).indices.items():
            place, keys = pd.factorize(key[rows])
            amounts = group_sum(place * n_weeks + week[rows], amount[rows], len(keys) * n_weeks).reshape(-1, n_weeks)
            own[keys] += drift.categories[category].variance(amounts)
            by_effect[keys] += amounts @ drift.leverage[category]
            by_effect[keys, ELSEWHERE] -= amounts @ self.elsewhere[category]
            by_week[keys] += amounts * self.unseen[category] * drift.effects[ELSEWHERE]
        return own + (by_effect @ drift.covariance * by_effect).sum(axis=1) + (by_week**2).sum(axis=1)


def baseline_of(spells: Spells, category: Ints) -> Baseline:
    """From the cells that are known and not themselves promoted. The series of one `category` drift together."""
    grid, is_free, week = spells.grid, spells.is_free, spells.week
    units, n_weeks, n_categories = grid.units * is_free, week[-1] + 1, group_count(category)
    level, pressure = spells.weight, spells.pressure
    state = np.where(pressure > 0, 2, _lately(pressure, grid.week)).astype(np.int8)[spells.group]
    weekday = _weekdays(spells, category, units, level[:, None] * is_free, state < 2)[category]
    usual = level[:, None] * np.nan_to_num(weekday)
    row = ((category[:, None] * n_weeks + week) * _STATES + 2 * state + _lately(spells.depth, grid.week)).ravel()
    seen = np.flatnonzero(np.bincount(row, (usual * is_free).ravel()))
    of_row, week_of_row = np.divmod(seen // _STATES, n_weeks)
    spans = [slice(*pair) for pair in pairwise(of_row.searchsorted(np.arange(n_categories + 1)))]

    def by_row(table: Floats) -> Floats:
        return group_sum(row, table.ravel())[seen]

    def mean_by_row(tables: Iterator[Floats]) -> Floats:
        weight = usual * is_free
        return np.column_stack([by_row(weight * table) for table in tables]) / by_row(weight)[:, None]

    sold, columns = by_row(units), mean_by_row(_exposures(spells))
    effects: Floats = np.zeros(COLUMNS)
    sharing = grid.product, spells.group
    concentration = np.array([group_sum(category, level * group_sum(each, level)[each]) for each in sharing])
    concentration = ratio(concentration, group_sum(category, level) ** 2)[:, of_row]
    moved = course = np.ones((1, 1), np.float32)
    for turn in range(_ROUNDS):
        fitted = usual * moved * course * is_free
        (dispersion, _), shocks = zip(*(_noise(spells, each, units, fitted) for each in sharing), strict=True)
        elsewhere, unseen = _elsewhere(spells, *(sum_rows(category, each) for each in (units, usual * moved * is_free)))
        total = by_row(usual * is_free)
        share = total / group_sum(seen // _STATES, total)[seen // _STATES]
        rows = Category(
            week_of_row,
            np.c_[mean_by_row(iter([elsewhere[category]])), columns],
            np.where(total > _ENOUGH_FOR_A_LOG, np.log((sold + 0.5) / total), sold / total - 1),
            dispersion / total + np.array(shocks) @ np.minimum(concentration / share, 1),
            effects,
        )
        categories = [rows.only(span) for span in spans]
        if turn < _ROUNDS - 1:
            volatility = tuned(categories)
        drift = fit_drift([replace(each, volatility=volatility) for each in categories], n_weeks)
        effects = drift.effects
        moved = np.exp(sum(float(size) * table for size, table in zip(effects[1:], _exposures(spells), strict=True)))
        course = np.exp(drift.levels[:, week] + effects[ELSEWHERE] * elsewhere).astype(np.float32)[category]
        if turn < _ROUNDS - 1:
            usual = level[:, None] * np.nan_to_num(weekday)
            usual *= _own_course(spells, units, usual * moved * course * is_free)
    any_promotion, by_pressure = effects[BESIDE].tolist()
    return Baseline(
        np.where(np.isnan(weekday), weekday, usual * course),
        category,
        (any_promotion * _is_felt(pressure) + by_pressure * pressure).astype(np.float32)[spells.group],
        dispersion,
        list(zip(sharing, shocks, strict=True)),
        drift,
        *(sum_weeks(each, week) / np.bincount(week) for each in (elsewhere, unseen)),
    )


def _exposures(spells: Spells) -> Iterator[Floats]:
    """The columns of the drift model after its first, each as series by periods."""
    yield _is_felt(spells.pressure)[spells.group]
    yield spells.pressure[spells.group]
    for table, rows in ((spells.depth, slice(None)), (spells.pressure, spells.group)):
        for weeks in range(1, DIP_WEEKS + 1):
            yield _earlier(table, spells.grid.week, weeks)[rows]


def _is_felt(pressure: Floats) -> Floats:
    """Marketing need not grow with the cut, but a promotion on a sliver of a group cannot move the rest."""
    return np.minimum(pressure / _FELT_PRESSURE, 1)


def _earlier(table: Floats, week: int, weeks: int) -> Floats:
    """The mean over the week that ended so many weeks back, counting the one just ended as the first."""
    sums = np.cumsum(np.pad(table, ((0, 0), (weeks * week + 1, 0))), axis=1)
    return (sums[:, week:][:, : table.shape[1]] - sums[:, : table.shape[1]]) / week


def _lately(table: Floats, week: int) -> Bools:
    return _earlier(table, 2 * week, 1) > 0


def _weekdays(spells: Spells, category: Ints, units: Floats, usual: Floats, is_calm: Bools) -> Floats:
    """Categories by periods: each weekday's sales over the average."""
    weekday = spells.grid.calendar.weekday_of(np.arange(spells.grid.n_periods))
    sold, due = (group_sum(weekday, each.sum(axis=0, dtype=float)) for each in (units, usual))
    shop = np.where(due > 0, ratio(sold, due), np.nan)
    sold, due = (group_sum(weekday, sum_rows(category, each * is_calm)) for each in (units, usual))
    return (shop * (sold + _PRIOR_UNITS) / (due * shop + _PRIOR_UNITS)).astype(np.float32)[:, weekday]


def _elsewhere(spells: Spells, sold: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """By category and period: the others' sales in logs, bridged over a sitewide sale and its dip; and their error."""
    others = np.log((sold.sum(axis=0) - sold + _PRIOR_UNITS) / (usual.sum(axis=0) - usual + _PRIOR_UNITS))
    is_hidden = spells.is_sale | _lately(spells.is_sale[None] * 1.0, spells.grid.week)[0]
    known = pd.DataFrame(np.where(is_hidden, np.nan, others).T)
    error = (known.rolling(spells.grid.week).mean().diff(spells.grid.week).std() / np.sqrt(2)).fillna(0).to_numpy()
    return known.interpolate(limit_direction="both").fillna(0).to_numpy(np.float32).T, error[:, None] * is_hidden


def _own_course(spells: Spells, units: Floats, fitted: Floats) -> Floats:
    """Each series' sales over those fitted: in all, and in the weeks around, as far as those foretell a week's."""
    sold, due = (sum_weeks(each, spells.week) for each in (units, fitted))
    overall = ratio(sold.sum(axis=1), due.sum(axis=1))[:, None]
    due *= overall
    excess, nearby = (convolve1d(each, _NEARBY_WEEKS, mode="constant") for each in (sold - due, due))
    local = excess / (nearby + _ENOUGH_FOR_A_LOG)
    trust = np.clip(((sold - due) * local).sum() / max((due * local**2).sum(), 1e-9), 0, 1)
    return (overall * (1 + trust * local)).astype(np.float32)[:, spells.week]


def _noise(spells: Spells, sharing: Ints, units: Floats, fitted: Floats) -> tuple[float, float]:
    """The variance of weekly sales, summed by `sharing`: as a multiple of their mean, and of its square."""
    sold, due = (sum_weeks(sum_rows(sharing, each), spells.week) for each in (units, fitted))
    squares, due = ((sold - due) ** 2)[due > 0], due[due > 0]
    columns, sizes = np.c_[due, due**2], np.array([1.0, 0.01])
    for _ in range(3):
        weight = 1 / (columns @ sizes + 1)
        sizes = nnls(columns * weight[:, None], squares * weight)[0]
    return max(float(sizes[0]), 0.01), float(sizes[1])
