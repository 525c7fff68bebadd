"""Intercepts that are absorbed instead of being given a column each.

With dummies D and weights W, `sums` is D'v, `solver` is (D'WD)^-1 and `spread` is D a. One set of
intercepts makes D'WD diagonal. A second set is solved for on the Schur complement, by conjugate gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from pricing_pipeline.core.arrays import Floats, Ints, group_count, group_sum

_LEAST_DENSE = 0.25  # of the grid of dates and series; above it, a dense matrix multiplies faster


@dataclass(frozen=True)
class Effects:
    series: Ints
    dates: Ints | None = None  # in ascending order

    @cached_property
    def count(self) -> int:
        return self._series_count + (0 if self.dates is None else len(self._rows_per_date) - 1)

    def sums(self, values: Floats) -> Floats:
        """From (..., rows) to (..., intercepts): the series', then the dates'."""
        by_series = group_sum(self.series, values, self._series_count)
        if self.dates is None:
            return by_series
        return np.concatenate([by_series, np.add.reduceat(values, self._date_bounds[:-1], axis=-1)], axis=-1)

    def spread(self, intercepts: Floats) -> Floats:
        """From (..., intercepts) to (..., rows)."""
        values = intercepts.take(self.series, axis=-1)
        if self.dates is not None:
            values += intercepts[..., self._series_count :].repeat(self._rows_per_date, axis=-1)
        return values

    def solver(self, weight: Floats) -> Callable[[Floats], Floats]:
        """From the sums of weighted columns to the intercepts that fit those columns best."""
        series_weight, date_weight = np.split(self.sums(weight), [self._series_count])
        if self.dates is None:
            return lambda sums: sums / series_weight
        grid = self._grid(weight)

        def schur(flat: Floats) -> Floats:
            effect = flat.reshape(-1, len(date_weight))
            # The two sets share a constant, which is pinned by holding the dates' mean at zero. The tiny ridge
            # does the same for groups of series that have no date in common.
            pinned = (1 + 1e-12) * effect + (effect @ date_weight)[:, None] / date_weight.sum()
            return date_weight * pinned - (effect @ grid / series_weight) @ grid.T

        def solve(sums: Floats) -> Floats:
            of_series, of_dates = np.split(np.atleast_2d(sums), [self._series_count], axis=1)
            # All columns are solved as one system, each scaled to the same size.
            size = np.maximum(np.abs(np.atleast_2d(sums)).sum(axis=1, keepdims=True), 1e-300)
            target = (of_dates - (of_series / series_weight) @ grid.T) / size
            system = LinearOperator((target.size,) * 2, schur, dtype=float)
            jacobi = LinearOperator(system.shape, np.tile(1 / date_weight, len(target)).__mul__, dtype=float)
            date_effect = cg(system, target.ravel(), rtol=0, atol=1e-11, M=jacobi)[0].reshape(target.shape) * size
            return np.hstack([(of_series - date_effect @ grid) / series_weight, date_effect]).reshape(sums.shape)

        return solve

    def partial_out(self, columns: Floats, weight: Floats | None = None) -> Floats:
        """(terms, rows): what the intercepts leave of each column."""
        if not len(columns):
            return columns
        solve = self.solver(np.ones(len(self.series)) if weight is None else weight)
        fitted = self.spread(solve(self.sums(columns if weight is None else columns * weight)))
        return np.subtract(columns, fitted, out=fitted)

    def _grid(self, weight: Floats) -> Floats | sparse.csr_array:
        """(dates, series)"""
        shape = len(self._rows_per_date), self._series_count
        grid = sparse.csr_array((weight, self.series, self._date_bounds), shape)
        return grid.toarray() if len(weight) >= _LEAST_DENSE * shape[0] * shape[1] else grid

    @cached_property
    def _series_count(self) -> int:
        return group_count(self.series)

    @cached_property
    def _rows_per_date(self) -> Ints:
        return np.bincount(self.dates)  # type: ignore[arg-type]

    @cached_property
    def _date_bounds(self) -> Ints:
        return np.r_[0, np.cumsum(self._rows_per_date)]
