"""A fitted GLM as a linear model, summed up product by product.

Near a fit with residuals r and weights w, the response z = score + r / w is linear in the terms. Its noise has
variance dispersion / w on each row, plus a shock that a product's rows share for a week. So each column is split
into its weekly means and what is left within the weeks, and each part is weighted by its own precision. This is
generalised least squares: where weeks are noisy, it leans on how sales move within them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from pricing_pipeline.core.arrays import Blocks, Floats, Ints, group_codes, group_count, group_first, group_sum, ratio
from pricing_pipeline.core.demand.glm import Glm
from pricing_pipeline.core.demand.sample import Sample

_FEWEST_TO_MEASURE_NOISE = 10
_LARGEST_SHOCK = 25.0
_WILDEST = 200.0  # times its expected sales; one row beyond that would pass for the whole shop's noise
_NEGLIGIBLE = 1e-3  # of a column's information: a price that is held for the week has no more within it
_MOST_TIMES, _MOST_WORK = 130, 4e7  # a level costs its groups times the cube of the times
_FEWEST_TIMES, _MOST_PRODUCT_TIMES = 13, 200_000  # the sums hold a number for each product, time and term
_FEWEST_CLUSTERS = 20
_ENOUGH_CATEGORIES, _ENOUGH_PRODUCTS = 150, 2000

Parts = tuple[Floats | None, Floats]  # of a column: within the weeks, by row; and each product's weekly means


@dataclass(frozen=True)
class Sums:
    """With X the columns and E a dummy for each time, the log-likelihood of each product in its coefficients."""

    names: list[str]
    hessian: Floats  # (products, terms, terms + times): X'X beside X'E
    gradient: Floats  # (products, terms): X'z
    time_hessian: Floats  # (categories, times, times): E'E
    time_gradient: Floats  # (categories, times): E'z
    category: Ints  # of each product
    by_category: Blocks

    @property
    def times(self) -> int:
        return self.time_gradient.shape[1]

    def select(self, names: dict[str, str] | Sequence[str]) -> "Sums":
        """These columns alone. A mapping gives each a new name: from the new to the old."""
        kept = [self.names.index(name) for name in (names.values() if isinstance(names, dict) else names)]
        across = [*kept, *range(len(self.names), len(self.names) + self.times)]
        hessian = self.hessian[:, np.array(kept)[:, None], across]
        return replace(self, names=list(names), hessian=hessian, gradient=self.gradient[:, kept])

    def thinned(self) -> "Sums":
        """Some of a large shop's categories: enough to learn how far products and categories differ."""
        has_rows = self.hessian[:, 0, 0] > 0
        present = np.unique(self.category[has_rows])
        step = max(len(present) // _ENOUGH_CATEGORIES, min(has_rows.sum() // _ENOUGH_PRODUCTS, len(present) // 20), 1)
        if (step == 1 and has_rows.mean() > 0.5) or len(present) < 2:
            return self
        kept = present[::step]
        products = has_rows & np.isin(self.category, kept)
        category = kept.searchsorted(self.category[products])
        parts = self.hessian[products], self.gradient[products], self.time_hessian[kept], self.time_gradient[kept]
        return Sums(self.names, *parts, category, Blocks(category, len(kept)))

    @cached_property
    def of_categories(self) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of each, in its terms and times."""
        count, size = len(self.time_gradient), len(self.names)
        ones = np.ones((len(self.category), 1))
        upper = self.by_category.gram(ones, self.hessian.reshape(len(ones), -1)).reshape(count, size, -1)
        lower = np.concatenate([upper[..., size:].mT, self.time_hessian], axis=2)
        gradient = np.hstack([self.by_category.gram(ones, self.gradient)[:, 0], self.time_gradient])
        return gradient, np.concatenate([upper, lower], axis=1)


class Cells:
    """A sample's rows by product and week. A time is a week, or several in logs too long for that."""

    def __init__(self, sample: Sample, *, with_times: bool = False) -> None:
        self.sample, self.of_row = sample, sample.product_week
        first, self.category = group_first(self.of_row), sample.panel.category_of_product
        self.product, products = sample.product[first], len(self.category)
        self.by_category = Blocks(self.category, group_count(self.category))
        self.rows_by_product, self.by_product = Blocks(sample.product, products), Blocks(self.product, products)
        week = group_codes(sample.week[first])
        most = min(_MOST_TIMES, int((_MOST_WORK / self.by_category.groups) ** (1 / 3)) + 1)
        self.time = week // -(-group_count(week) // min(most, max(_MOST_PRODUCT_TIMES // products, _FEWEST_TIMES)))
        self.times = group_count(self.time) if with_times else 0

    def without_times(self) -> "Cells":
        other = copy(self)
        other.times = 0
        return other


@dataclass(frozen=True)
class Linearised:
    cells: Cells
    weight: Floats
    dispersion: float = 1.0
    shock: float = 0.0  # the variance of a product's weekly shock to the score
    excess: float = 1.0  # how many times noisier all the evidence is than those two allow
    excess_within: float = 1.0  # and that within weeks, beyond it: stores share shocks that last

    def sums(self, columns: Iterable[tuple[str, Parts]], response: Parts) -> Sums:
        cells, (names, parts) = self.cells, zip(*columns, ("response", response), strict=True)
        means = np.array([mean for _, mean in parts]).T
        squares = cells.by_product.gram(means * np.sqrt(self._precision)[:, None])
        if moving := [position for position, (within, _) in enumerate(parts) if within is not None]:
            within = cells.rows_by_product.gram_of_columns([parts[position][0] for position in moving])
            squares[:, np.array(moving)[:, None], moving] += within / self.excess_within
        by_time = np.stack([self._by_time(self._precision * mean) for mean in means.T], axis=1)
        ones = np.ones((len(by_time), 1))
        return Sums(
            list(names[:-1]),
            np.concatenate([squares[:, :-1, :-1], by_time[:, :-1]], axis=2),
            squares[:, :-1, -1],
            self._time_hessian,
            cells.by_category.gram(ones, by_time[:, -1])[:, 0],
            cells.category,
            cells.by_category,
        )

    def split(self, column: Floats) -> Parts:
        """Less the intercepts."""
        cells, within = self.cells, self._without_intercepts(column)
        mean = group_sum(cells.of_row, self.weight * within) / self._cell_weight
        within -= mean[cells.of_row]
        within *= self._scale
        precision = self._precision
        mean -= ratio(group_sum(cells.product, precision * mean), group_sum(cells.product, precision))[cells.product]
        is_moving = within @ within > _NEGLIGIBLE * (precision @ mean**2)
        return within.astype(np.float32) if is_moving else None, mean  # many of these are held at once

    def with_excess(self, columns: Iterable[Floats], glm: Glm) -> "Linearised":
        """Where clusters of rows clearly show more noise in the evidence on these columns' slopes than it allows."""
        sample, cell, of_cell = self.cells.sample, self.cells.of_row, self.weekly_precision
        left, left_mean = self.split(glm.residual / self.weight)
        group = sample.panel.group_of_series[sample.panel.series[sample.rows]]
        clusterings = sample.product, sample.effects.series, sample.week, group_codes(group, sample.week)

        def clear_ratios(influence: Floats, information: Floats) -> Iterator[float]:
            for clusters in clusterings if information.any() else ():
                shares = group_sum(clusters, information) / information.sum()
                found = float(np.sum(group_sum(clusters, influence) ** 2) / information.sum())
                if len(shares) >= _FEWEST_CLUSTERS and found > 1 + 3 * np.sqrt(2 * shares @ shares):
                    yield found
            # Draws that products share are the clusters by design, so these count however few or unclear.
            if sample.has_wide_draws and information.any():
                shares = group_sum(sample.draws, information) / information.sum()
                squares = group_sum(sample.draws, influence) ** 2 / np.maximum(1 - shares, _NEGLIGIBLE) ** 2
                yield float(squares.sum() / information.sum())

        between, inside = [1.0], [1.0]
        for within, mean in map(self.split, columns):
            between += clear_ratios(of_cell * (mean * left_mean)[cell], of_cell * (mean**2)[cell])
            if within is not None and left is not None:
                inside += clear_ratios(within * left, within**2)
        return replace(self, excess=max(between), excess_within=max(max(inside) / max(between), 1.0))

    @property
    def weekly_precision(self) -> Floats:
        """Each row's share of its week's: its weight for a column that is held all week."""
        return (self._precision / self._cell_weight)[self.cells.of_row] * self.weight

    def _without_intercepts(self, column: Floats) -> Floats:
        """Where times have effects of their own, dates take only their departures from their time."""
        effects, weight = self.cells.sample.effects, self.weight
        if not self.cells.times:
            return column - effects.spread(self._solve(effects.sums(weight * column)))
        left = column - (group_sum(effects.series, weight * column) / self._series_weight)[effects.series]
        if effects.dates is not None:
            date_weight, time = self._dates
            total = group_sum(effects.dates, weight * left)
            of_time = ratio(group_sum(time, total), group_sum(time, date_weight))
            left -= (total / date_weight - of_time[time])[effects.dates]
        return left

    def _by_time(self, of_cells: Floats) -> Floats:
        """(products, times)"""
        cells, shape = self.cells, (len(self.cells.category), self.cells.times)
        if not cells.times:
            return np.zeros(shape)
        return group_sum(cells.product * cells.times + cells.time, of_cells, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _time_hessian(self) -> Floats:
        weight, blocks = self._by_time(self._precision), self.cells.by_category
        totals = blocks.gram(np.ones((len(weight), 1)), weight)
        return totals * np.eye(self.cells.times) - blocks.gram(weight, ratio(weight, weight.sum(axis=1, keepdims=True)))

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        return self.cells.sample.effects.solver(self.weight)

    @cached_property
    def _series_weight(self) -> Floats:
        return group_sum(self.cells.sample.effects.series, self.weight)

    @cached_property
    def _dates(self) -> tuple[Floats, Ints]:
        dates = self.cells.sample.effects.dates
        assert dates is not None
        return group_sum(dates, self.weight), self.cells.time[self.cells.of_row[group_first(dates)]]

    @cached_property
    def _scale(self) -> Floats:
        return np.sqrt(self.weight / self.dispersion)

    @cached_property
    def _cell_weight(self) -> Floats:
        return group_sum(self.cells.of_row, self.weight)

    @cached_property
    def _precision(self) -> Floats:
        return 1 / (self.shock + self.dispersion / self._cell_weight)


def linearise(cells: Cells, glm: Glm, parameters: float = 0.0) -> Linearised:
    """With the noise that the residuals show. `parameters` are those behind the fit's offset."""
    weight, sample = glm.variance, cells.sample
    tempered = np.maximum(weight, np.abs(glm.residual) / _WILDEST)

    def squared(codes: Ints) -> Floats:
        return ratio(group_sum(codes, glm.residual) ** 2, group_sum(codes, tempered))

    between, total, dispersion = squared(cells.of_row), group_sum(cells.of_row, weight), 1.0
    for finer in (glm.residual**2 / tempered, squared(group_codes(cells.of_row, sample.effects.series))):
        if (inside := len(finer) - len(total)) >= _FEWEST_TO_MEASURE_NOISE:
            dispersion = max(dispersion, float(finer.sum() - between.sum()) / inside)
    free = len(total) - len(np.unique(cells.product)) - len(glm.coefficients) - parameters

    def excess(shock: float) -> float:
        return float(np.sum(between / (dispersion + shock * total))) - max(free, len(total) / 4)

    if excess(0.0) <= 0:
        return Linearised(cells, weight, dispersion)
    shock = _LARGEST_SHOCK if excess(_LARGEST_SHOCK) >= 0 else brentq(excess, 0, _LARGEST_SHOCK, xtol=1e-6)
    return Linearised(cells, weight, dispersion, shock)


def response_of(glm: Glm) -> Floats:
    return glm.score + glm.residual / glm.variance
