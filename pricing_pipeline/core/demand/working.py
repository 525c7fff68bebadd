"""A fitted GLM as a linear model with unit noise, in which forms and product slopes are compared.

Near a fit with residuals r and variances w, the response z = price effect + r / w is linear in the
price terms. Its noise has variance dispersion / w on each row, plus a shock that a product's rows
share for a week. `whiten` removes the intercepts and controls, and takes away as much of each
week's mean as makes that noise independent. This is generalised least squares: where weeks are
noisy, it leans on how sales move within them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from pricing_pipeline.core.arrays import Floats, Ints, group_codes, group_count, group_first, group_sum, ratio
from pricing_pipeline.core.demand.glm import Glm, stack
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.equation import price_effect

_FEWEST_TO_MEASURE_NOISE = 10
_LARGEST_SHOCK = 25.0


@dataclass(frozen=True)
class Working:
    sample: Sample
    weight: Floats
    raw_response: Floats
    dispersion: float = 1.0
    shock: float = 0.0  # the variance of a product's weekly shock to the score

    def whiten(self, column: Floats) -> Floats:
        white = self._without_intercepts(column)
        return white - (self._controls @ white) @ self._controls

    @cached_property
    def response(self) -> Floats:
        return self.whiten(self.raw_response)

    def product_sums(self, white: Floats) -> tuple[Floats, Floats]:
        """Per product, X'z as (products, terms) and X'X as (products, terms, terms)."""
        product, count, size = self.sample.product, group_count(self.sample.panel.product_of_series), len(white)
        squares = np.empty((count, size, size))
        for i, j in zip(*np.triu_indices(size), strict=True):
            squares[:, i, j] = squares[:, j, i] = group_sum(product, white[i] * white[j], count)
        return group_sum(product, white * self.response, count).T, squares

    def _without_intercepts(self, column: Floats) -> Floats:
        week, weight, effects = self.sample.product_week, self.weight, self.sample.effects
        within = column - effects.spread(self._solve(effects.sums(weight * column)))
        if self.shock:
            total, kept, owner = self._weeks
            mean = ratio(group_sum(week, weight * within), total)
            centre = ratio(group_sum(owner, total * kept**2 * mean), group_sum(owner, total * kept**2))
            within += (kept * (mean - centre[owner]) - mean)[week]
        return within * self._scale

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        return self.sample.effects.solver(self.weight)

    @cached_property
    def _scale(self) -> Floats:
        return np.sqrt(self.weight / self.dispersion)

    @cached_property
    def _weeks(self) -> tuple[Floats, Floats, Ints]:
        """Per product and week: its weight, the share of its mean that is kept, and its product."""
        week = self.sample.product_week
        total = group_sum(week, self.weight)
        return total, (1 + self.shock * total / self.dispersion) ** -0.5, self.sample.product[group_first(week)]

    @cached_property
    def _controls(self) -> Floats:
        """An orthonormal basis, as (controls, rows)."""
        columns = [self._without_intercepts(values) for values in self.sample.controls.values()]
        return np.linalg.qr(np.array(columns).T)[0].T if columns else np.zeros((0, len(self.weight)))


def linearise(sample: Sample, glm: Glm, prices: dict[str, Floats]) -> Working:
    weight = np.maximum(glm.variance, 1e-12)
    effect = price_effect(glm.coefficients, prices) if prices else 0.0
    plain = Working(sample, weight, effect + glm.residual / weight)
    dispersion, shock = _noise(
        plain, stack({name: plain.whiten(values) for name, values in prices.items()}, len(weight))
    )
    return replace(plain, dispersion=dispersion, shock=shock)


def _noise(plain: Working, white: Floats) -> tuple[float, float]:
    """The dispersion within a product's weeks, and the variance of the shocks between them."""
    sample, weight, week = plain.sample, plain.weight, plain.sample.product_week
    weeks = np.bincount(sample.product[group_first(week)])
    sums, squares = plain.product_sums(white)
    # Each product gets slopes of its own where it can, or their spread would pass for noise.
    free = np.maximum(weeks - 1 - len(white), 0).sum()
    if free < _FEWEST_TO_MEASURE_NOISE:
        free, sums[:], squares[:] = np.maximum(weeks - 1, 0).sum() - len(white), sums.sum(0), squares.sum(0)
    slopes = (np.linalg.pinv(squares, rtol=1e-8, hermitian=True) @ sums[..., None])[..., 0]
    residual = (plain.response - np.sum(white * slopes[sample.product].T, axis=0)) * np.sqrt(weight)

    def squared(cells: Ints) -> Floats:
        return ratio(group_sum(cells, residual) ** 2, group_sum(cells, weight))

    between, total = squared(week), group_sum(week, weight)
    dispersion = 1.0
    by_series = squared(group_codes(week, sample.effects.series))
    for cells in (residual**2 / weight, by_series):
        if (inside := len(cells) - len(total)) >= _FEWEST_TO_MEASURE_NOISE:
            dispersion = max(dispersion, float(cells.sum() - between.sum()) / inside)

    def excess(shock: float) -> float:
        return float(np.sum(between / (dispersion + shock * total))) - free

    if free < 1 or excess(0.0) <= 0:
        return dispersion, 0.0
    return dispersion, _LARGEST_SHOCK if excess(_LARGEST_SHOCK) >= 0 else brentq(excess, 0, _LARGEST_SHOCK, xtol=1e-6)
