"""Which of a category's products compete, where only some do.

Switching runs both ways. A product that competes sells more when its neighbours are dear, and they sell more when it
is. Both are evidence on one number, its pull, which is 1 for a product that competes and 0 for one that stands alone.
Once the two kinds are known to exist, a product's own slope also says which it resembles.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.arrays import Floats, group_sum, ratio
from pricing_pipeline.core.demand.equation_fit import EquationFit
from pricing_pipeline.core.market.logged_prices import LoggedPrices
from pricing_pipeline.core.market.terms import CROSS, LONG_RUN

_SPREAD = 0.25  # of the pull among products that compete
_LEAST_EVIDENCE = 2.0  # of log-likelihood, that some stand alone
_LEAST_PULL = 0.02
_LEAST_SPREAD_OF_SLOPES = 0.2
_STEPS = 30


@dataclass(frozen=True)
class _Measured:
    """Each product's estimate of something."""

    estimate: Floats
    precision: Floats

    def trust(self, spread: float) -> Floats:
        return self.precision / (1 + self.precision * spread**2)

    def log_density(self, mean: Floats | float, spread: float) -> Floats:
        return -(self.trust(spread) * (self.estimate - mean) ** 2 + np.log1p(self.precision * spread**2)) / 2


def pulls(equation: EquationFit, prices: LoggedPrices, pull: Floats) -> Floats:
    """Each product's, from a fit on an index with these pulls. All 1 unless clearly not."""
    measured, own_slope, through_index = _evidence(equation, prices, pull)

    def best_level(weight: Floats | float, level: float) -> float:
        weight = weight * measured.trust(_SPREAD * level)
        return max(float(weight @ measured.estimate + 1) / float(np.sum(weight) + 1), 0.1)

    def mixture(with_slopes: bool) -> tuple[Floats, float]:
        """The chance that each competes, and the log-likelihood."""
        level, alone = 1.0, 0.3
        by_slope: Floats | float = 0.0
        for _ in range(_STEPS):
            if_alone = np.log(alone) + measured.log_density(0, 0)
            if_not = np.log1p(-alone) + measured.log_density(level, _SPREAD * level)
            competes = expit(if_not - if_alone + by_slope)
            level, alone = best_level(competes, level), float((np.sum(1 - competes) + 0.5) / (len(competes) + 1))
            if with_slopes:
                by_slope = _odds_from_slopes(own_slope, level * through_index, competes)
        return competes, float(np.logaddexp(if_alone, if_not).sum())

    shared = best_level(1.0, 1.0)
    if mixture(with_slopes=False)[1] - measured.log_density(shared, _SPREAD * shared).sum() < _LEAST_EVIDENCE:
        return np.ones(len(pull))
    return np.maximum(mixture(with_slopes=True)[0], _LEAST_PULL)


def _odds_from_slopes(slope: _Measured, through_index: Floats, competes: Floats) -> Floats:
    """The log-odds of competing, with each kind's usual slope, and the spread around it, taken from these chances."""
    kinds = ((1 - competes, 0.0), (competes, through_index))
    trust = slope.trust(_LEAST_SPREAD_OF_SLOPES) + 1e-12
    means = [extra + np.average(slope.estimate - extra, weights=trust * chance + 1e-18) for chance, extra in kinds]
    squares = (1 - competes) * (slope.estimate - means[0]) ** 2 + competes * (slope.estimate - means[1]) ** 2
    variance = np.average(squares - ratio(np.ones(len(trust)), slope.precision), weights=trust**2)
    spread = float(np.sqrt(max(variance, _LEAST_SPREAD_OF_SLOPES**2)))
    return slope.log_density(means[1], spread) - slope.log_density(means[0], spread)


def _evidence(equation: EquationFit, prices: LoggedPrices, pull: Floats) -> tuple[_Measured, _Measured, Floats]:
    """Each product's pull; its slope when it alone changes price; and what a whole pull adds to that slope."""
    sample, working = equation.sample, equation.working
    panel, product, series, weight = sample.panel, sample.product, sample.effects.series, working.weekly_precision
    residual, category = equation.glm.residual / working.weight, panel.category_of_product
    cell, cross = panel.group_period[sample.rows], equation.slopes[equation.version(CROSS).name]

    def centred(values: Floats) -> Floats:
        return values - (group_sum(series, weight * values) / group_sum(series, weight))[series]

    def of_neighbours(values: Floats) -> Floats:
        return group_sum(cell, values)[cell] - values

    def by_product(values: Floats) -> Floats:
        return group_sum(product, values, len(pull))

    share, slope, price = prices.share, cross[product], centred(prices.log_price)
    others = centred(ratio(prices.category_mean("log_price") - share * prices.log_price, 1 - share))
    full_share = ratio(share, share + pull[product] * (1 - share))
    full_slope = ratio(group_sum(category, cross * pull), group_sum(category, pull**2))[category][product]
    # What a whole pull does to the product's own score, and per unit of their slope to its neighbours'.
    received, given = full_slope * (1 - full_share) * others, full_share * (price - others)
    as_given = given**2 * of_neighbours(weight * slope**2)
    score = weight * received * (residual + slope * (1 - share) * others)
    score += given * of_neighbours(weight * slope * residual) + ratio(share, full_share) * as_given
    precision = by_product(weight * received**2 + as_given)

    information = weight * price**2
    fitted = equation.slopes.get(equation.version(LONG_RUN).name, np.zeros(len(pull)))[product] + slope * share
    of_slope = by_product(information)
    return (
        _Measured(ratio(by_product(score), precision), precision),
        _Measured(ratio(by_product(information * fitted + weight * price * residual), of_slope), of_slope),
        ratio(by_product(information * full_slope * full_share), of_slope),
    )
