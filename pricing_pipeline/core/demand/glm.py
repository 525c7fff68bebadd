"""Newton's method for a GLM with absorbed intercepts.

With residuals r, variances W, columns X and dummies D, let A = (D'WD)^-1 D'WX and a = (D'WD)^-1 D'r. A step is

    d_coefficients = (X'WX - X'WD A)^-1 (X'r - A'D'r)
    d_score        = X d_coefficients + D (a - A d_coefficients)

which is the step that a model with a dummy per intercept takes.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_count, group_sum, ratio
from pricing_pipeline.core.demand.effects import Effects
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.errors import NotIdentifiedError

EXACT, ROUGH = 1e-4, 1e-2  # the largest last step in any row's score; the error left is about its square
_MAX_STEPS = 60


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
