"""Intercepts that are absorbed instead of being given a column each.

With dummies D and weights W, `solve(v)` is D (D'WD)^-1 D'v. One set of intercepts makes D'WD
diagonal. A second set is solved for on the Schur complement, by conjugate gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from pricing_pipeline.arrays import Floats, Ints, group_count, group_sum


@dataclass(frozen=True)
class Effects:
    series: Ints
    dates: Ints | None = None  # in ascending order

    @cached_property
    def count(self) -> int:
        return group_count(self.series) + (0 if self.dates is None else group_count(self.dates) - 1)

    def solver(self, weight: Floats) -> Callable[[Floats], Floats]:
        series, dates = self.series, self.dates
        series_weight = group_sum(series, weight)
        if dates is None:
            return lambda values: (group_sum(series, values) / series_weight)[series]

        by_date = sparse.csr_array((weight, series, self._date_bounds))
        by_series, date_weight = by_date.T, by_date.sum(axis=1)
        shape = (len(date_weight),) * 2
        # The two sets share a constant, so the system is singular without the tiny ridge.
        schur = LinearOperator(
            shape,
            lambda x: (1 + 1e-12) * date_weight * x - by_date @ (by_series @ x / series_weight),
            dtype=float,
        )
        jacobi = sparse.diags_array(1 / date_weight)

        def solve(values: Floats) -> Floats:
            series_total = group_sum(series, values)
            target = group_sum(dates, values) - by_date @ (series_total / series_weight)
            rounding = 1e-13 * float(np.abs(values).sum())
            date_effect, _ = cg(schur, target, rtol=1e-10, atol=rounding, M=jacobi)
            return ((series_total - by_series @ date_effect) / series_weight)[series] + date_effect[dates]

        return solve

    def partial_out(self, columns: Floats, weight: Floats) -> Floats:
        """(terms, rows): what the intercepts leave of each column."""
        solve = self.solver(weight)
        return np.array([column - solve(weight * column) for column in columns]).reshape(columns.shape)

    @cached_property
    def _date_bounds(self) -> Ints:
        return np.r_[0, np.cumsum(np.bincount(self.dates))]  # type: ignore[arg-type]
