"""Newton's method for a GLM whose intercepts are absorbed, instead of being given a column each.

With dummies D and weights W, `sums` is D'v, `solver` is (D'WD)^-1 and `spread` is D a. One set of
intercepts makes D'WD diagonal. A second set is solved for on the Schur complement, by conjugate gradients.

With residuals r, variances W, columns X and dummies D, let A = (D'WD)^-1 D'WX and a = (D'WD)^-1 D'r. A step is

    d_coefficients = (X'WX - X'WD A)^-1 (X'r - A'D'r)
    d_score        = X d_coefficients + D (a - A d_coefficients)

which is the step that a model with a dummy per intercept takes.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from pricing_pipeline.core.arrays import Floats, Ints, group_count, group_sum, ratio
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.errors import NotIdentifiedError

_LEAST_DENSE = 0.25  # of the grid of dates and series; above it, a dense matrix multiplies faster
EXACT, ROUGH = 1e-4, 1e-2  # the largest last step in any row's score; the error left is about its square
_MAX_STEPS = 60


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
        solve = self._unweighted if weight is None else self.solver(weight)
        fitted = self.spread(solve(self.sums(columns if weight is None else columns * weight)))
        return np.subtract(columns, fitted, out=fitted)

    def _grid(self, weight: Floats) -> Floats | sparse.csr_array:
        """(dates, series)"""
        shape = len(self._rows_per_date), self._series_count
        if len(weight) < _LEAST_DENSE * shape[0] * shape[1]:
            return sparse.csr_array((weight, self.series, self._date_bounds), shape)
        return group_sum(self._cells, weight, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _unweighted(self) -> Callable[[Floats], Floats]:
        return self.solver(np.ones(len(self.series)))

    @cached_property
    def _cells(self) -> Ints:
        return self.dates * self._series_count + self.series  # type: ignore[operator]

    @cached_property
    def _series_count(self) -> int:
        return group_count(self.series)

    @cached_property
    def _rows_per_date(self) -> Ints:
        return np.bincount(self.dates)  # type: ignore[arg-type]

    @cached_property
    def _date_bounds(self) -> Ints:
        return np.r_[0, np.cumsum(self._rows_per_date)]


@dataclass(frozen=True)
class Glm:
    coefficients: dict[str, float]
    score: Floats  # (rows,)
    residual: Floats  # (rows,) units less their mean
    variance: Floats  # (rows,)
    parameters: int  # intercepts included

    def dispersion(self, cells: Ints | None = None) -> float:
        """Pearson's, of rows or of their sums over cells."""
        residual, variance = self.residual, self.variance
        if cells is not None:
            residual, variance = group_sum(cells, residual), group_sum(cells, variance)
        observations = len(residual) if cells is None else group_count(cells)
        free = max(observations - self.parameters, observations / 2)
        return float(ratio(residual**2, variance).sum() / free)


def fit_glm(
    outcome: Outcome,
    terms: dict[str, Floats],
    effects: Effects,
    *,
    offset: Floats | float = 0.0,
    tolerance: float = EXACT,
    near: Floats | None = None,
) -> Glm:
    """`near` is a score to start from."""
    columns = stack(terms, len(outcome.units))
    if terms:
        columns -= columns.mean(axis=1, keepdims=True)  # or a large mean would drown the variation in X'WX
    weighted = np.empty((len(terms) + 1, len(outcome.units)))

    def solve(score: Floats, to_explain: Floats | None = None) -> tuple[Floats, Floats]:
        """Newton's step in the coefficients, and in the score."""
        weighted[-1], variance = outcome.residual_and_weight(score)
        weight = np.maximum(variance, 1e-300, out=variance)
        if to_explain is not None:
            weighted[-1] += weight * to_explain
        np.multiply(columns, weight, out=weighted[:-1])
        sums = effects.sums(weighted)
        intercepts = effects.solver(weight)(sums)
        system = weighted @ columns.T - sums @ intercepts[:-1].T
        step = np.linalg.solve(system[:-1], system[-1])
        move = effects.spread(intercepts[-1] - step @ intercepts[:-1])
        move += step @ columns
        return step, move

    with suppress(np.linalg.LinAlgError):
        # The first step starts from outside the model, and so must also explain the score that it starts from.
        score = outcome.rough_score(effects.series) if near is None else near
        coefficients, score = solve(score, score - offset)
        score += offset
        for _ in range(_MAX_STEPS):
            step, move = solve(score)
            size = float(max(move.max(), -move.min()))
            if not np.isfinite(size):
                break
            share = _share_to_take(outcome, score, move, size)
            score += move if share == 1 else share * move
            coefficients += share * step
            if size < tolerance:
                named = dict(zip(terms, coefficients.tolist(), strict=True))
                residual, variance = outcome.residual_and_weight(score)
                return Glm(named, score, residual, np.maximum(variance, 1e-12), effects.count + len(terms))
    raise NotIdentifiedError(
        "The demand fit has no finite solution: a price or a control splits the rows that sold from "
        "those that did not. Supply more sales, or drop that control."
    )


def stack(terms: dict[str, Floats], rows: int) -> Floats:
    """(terms, rows), also where there are no terms."""
    return np.array(list(terms.values()), dtype=float).reshape(len(terms), rows)


def _share_to_take(outcome: Outcome, score: Floats, move: Floats, size: float) -> float:
    """A move of at most 1 changes no variance by more than a factor of e, and so always lowers the misfit."""
    if size <= 1:
        return 1.0
    share, misfit = min(1.0, 8 / size), outcome.misfit(score)
    while share * size > 1 and outcome.misfit(score + share * move) > misfit:
        share /= 2
    return share
