"""Newton's method for a GLM with absorbed intercepts.

With residuals r, variances W, and X~ the columns with the intercepts partialled out, a step is

    d_coefficients = (X~' W X~)^-1 X~' r
    d_score        = X~ d_coefficients + D (D'WD)^-1 D' r

which is the step that a model with a dummy per intercept takes.
"""

from dataclasses import dataclass

import numpy as np

from pricing_pipeline.arrays import Floats, Ints, group_count, group_sum, ratio
from pricing_pipeline.demand.effects import Effects
from pricing_pipeline.demand.outcome import Outcome
from pricing_pipeline.errors import NotIdentifiedError

EXACT, ROUGH = 1e-7, 1e-2  # the largest last step in any row's score; the error left is about its square
_MAX_STEPS = 60


@dataclass(frozen=True)
class Glm:
    coefficients: dict[str, float]
    score: Floats  # (rows,)
    residual: Floats  # (rows,) units less their mean
    variance: Floats  # (rows,)
    misfit: float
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
) -> Glm:
    columns = stack(terms, len(outcome.units))
    score, coefficients = _first_score(outcome, effects, offset), np.zeros(len(terms))
    misfit = outcome.misfit(score)
    for _ in range(_MAX_STEPS):
        mean, variance = outcome.mean_and_variance(score)
        residual, weight = outcome.units - mean, np.maximum(variance, 1e-300)
        within = effects.partial_out(columns, weight)
        try:
            step = np.linalg.solve((within * weight) @ within.T, within @ residual)
        except np.linalg.LinAlgError:
            break
        move = step @ within + effects.solver(weight)(residual)
        size = float(np.abs(move).max())
        if not np.isfinite(size):
            break
        share = min(1.0, 8 / max(size, 1e-300))
        allowance = 1e-10 * abs(misfit)
        while (tried := outcome.misfit(score + share * move)) > misfit + allowance and share > 1e-8:
            share /= 2
        score, coefficients, misfit = score + share * move, coefficients + share * step, tried
        if size < tolerance:
            mean, variance = outcome.mean_and_variance(score)
            named = dict(zip(terms, coefficients.tolist(), strict=True))
            return Glm(named, score, outcome.units - mean, variance, misfit, effects.count + len(terms))
    raise NotIdentifiedError(
        "The demand fit has no finite solution: a price or a control splits the rows that sold from "
        "those that did not. Supply more sales, or drop that control."
    )


def stack(terms: dict[str, Floats], rows: int) -> Floats:
    """(terms, rows), also where there are no terms."""
    return np.array(list(terms.values()), dtype=float).reshape(len(terms), rows)


def _first_score(outcome: Outcome, effects: Effects, offset: Floats | float) -> Floats:
    """Each series at its observed rate, with the offset moving rows around it."""
    groups = effects.series
    typical = group_sum(groups, outcome.exposure * offset) / group_sum(groups, outcome.exposure)
    return outcome.group_score(groups) + offset - typical[groups]
