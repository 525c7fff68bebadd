"""Which of a category's products compete, where only some do.

Switching runs both ways. A product that competes sells more when its neighbours are dear, and they sell more when it
is. Both are evidence on one number, its pull, which is 1 for a product that competes and 0 for one that stands alone.
"""

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.arrays import Floats, group_sum, ratio
from pricing_pipeline.core.demand.equation_fit import EquationFit
from pricing_pipeline.core.market.logged_prices import LoggedPrices

_SPREAD = 0.25  # of the pull among products that compete
_LEAST_EVIDENCE = 2.0  # of log-likelihood, that some stand alone
_LEAST_PULL = 0.02
_STEPS = 30


def pulls(equation: EquationFit, prices: LoggedPrices, cross: Floats, pull: Floats) -> Floats:
    """Each product's, from a fit with these slopes on an index with these pulls. All 1 unless clearly not."""
    estimate, precision = _evidence(equation, prices, cross, pull)
    level, alone = 1.0, 0.3

    def log_density(mean: float, spread: float) -> Floats:
        shrunk = precision / (1 + precision * spread**2)
        return -(shrunk * (estimate - mean) ** 2 + np.log1p(precision * spread**2)) / 2

    def best_level(weight: Floats | float, level: float) -> float:
        weight = weight * precision / (1 + precision * (_SPREAD * level) ** 2)
        return max(float(weight @ estimate + 1) / float(np.sum(weight) + 1), 0.1)

    for _ in range(_STEPS):
        if_alone, if_not = np.log(alone) + log_density(0, 0), np.log1p(-alone) + log_density(level, _SPREAD * level)
        competes = expit(if_not - if_alone)
        level, alone = best_level(competes, level), float((np.sum(1 - competes) + 0.5) / (len(competes) + 1))
    shared = best_level(1.0, 1.0)
    if np.sum(np.logaddexp(if_alone, if_not) - log_density(shared, _SPREAD * shared)) < _LEAST_EVIDENCE:
        return np.ones(len(pull))
    return np.maximum(competes, _LEAST_PULL)


def _evidence(equation: EquationFit, prices: LoggedPrices, cross: Floats, pull: Floats) -> tuple[Floats, Floats]:
    """Each product's estimated pull, and the precision of that."""
    sample, working = equation.sample, equation.working
    panel, product, series, weight = sample.panel, sample.product, sample.effects.series, working.weekly_precision
    residual, category = equation.glm.residual / working.weight, panel.category_of_product
    cell = panel.group_period[sample.rows]

    def centred(values: Floats) -> Floats:
        return values - (group_sum(series, weight * values) / group_sum(series, weight))[series]

    def of_neighbours(values: Floats) -> Floats:
        return group_sum(cell, values)[cell] - values

    # What a whole unit of pull does to the product's own score, and per unit of their slope to its neighbours'.
    full_slope = ratio(group_sum(category, cross * pull), group_sum(category, pull**2))[category]
    received = centred(prices.category_mean("log_price") - prices.share * prices.log_price)
    given = centred(prices.log_price) * prices.share / pull[product]
    slope = cross[product]
    as_given = given**2 * of_neighbours(weight * slope**2)
    score = full_slope[product] * weight * received * (residual + slope * received)
    score += given * of_neighbours(weight * slope * residual) + pull[product] * as_given
    precision = group_sum(product, weight * (full_slope[product] * received) ** 2 + as_given, len(pull))
    return ratio(group_sum(product, score, len(pull)), precision), precision
