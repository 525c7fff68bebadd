"""What each row should have sold, and how surprising a group of rows is beside that.

The expectation comes from the row's series, its prices and its day's sitewide level. A row's
variance is v + s v^2: the likelihood's own v, and a shock to its score with variance s.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import xlogy

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.demand.form import Form, usual_form
from pricing_pipeline.core.demand.glm import ROUGH, fit_glm, stack
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.demand.shrinkage import NO_SPREAD, Slopes
from pricing_pipeline.core.demand.working import linearise
from pricing_pipeline.core.market.equation import PRICE_TERMS

_SUSPECT_WEIGHT = 1e-3  # not zero, so that a series whose rows are all suspect still has an intercept
_LARGEST_SQUARE = 16.0  # what one row may add to the estimate of the shocks


@dataclass(frozen=True)
class Expectation:
    outcome: Outcome
    day: Ints
    product: Ints
    usual_score: Floats  # on an ordinary day
    day_level: Floats  # (days,)
    mean: Floats
    variance: Floats
    shock: float

    def noise(self, cell: Ints, rows: Bools) -> Floats:
        """The variance of each cell's units. A product's rows in a cell share one shock."""
        share = group_codes(cell, self.product)
        variance = group_sum(share, self.variance * rows)
        return group_sum(cell[group_first(share)], variance + self.shock * variance**2)

    def totals(self, cell: Ints, rows: Bools) -> tuple[Outcome, Floats]:
        """Each cell's outcome over the given rows, and its expected units."""
        units, exposure = (group_sum(cell, values * rows) for values in (self.outcome.units, self.outcome.exposure))
        return Outcome(self.outcome.family, units, exposure), group_sum(cell, self.mean * rows)


def regressors(sample: Sample) -> dict[str, Floats]:
    """The usual price terms, and the depth of the day's sale, which stands for its marketing push."""
    terms = usual_form(sample.panel).price_terms(sample)
    # The anchor is not known yet, so the others' shapes get a term each.
    shorter = usual_form(sample.panel).memory ** 3
    terms[" recent"], terms[" rise"] = list(Form("loss_averse", shorter).price_terms(sample).values())[1:]
    terms[" lowest"] = Form("lowest", shorter**0.5).price_terms(sample)["short_run"]
    terms[" sale"] = sale_depth(sample)[group_codes(sample.panel.period[sample.rows])]
    return sample.controls | {name: terms[name] for name in sample.independent(terms)}


def sale_depth(sample: Sample) -> Floats:
    """(days,): the mean discount on the history's rows."""
    panel, rows = sample.panel, sample.rows
    day, history = group_codes(panel.period[rows]), ~panel.randomised[rows]
    return ratio(group_sum(day, -np.log(panel.multiplier[rows]) * history), group_sum(day, history))


def expect(sample: Sample, terms: dict[str, Floats], clean: Bools) -> Expectation:
    """Learned from the clean rows, for all rows."""
    outcome, day = sample.outcome, group_codes(sample.panel.period[sample.rows])
    learned = outcome.weighted(np.where(clean, 1.0, _SUSPECT_WEIGHT))
    glm = fit_glm(learned, terms, sample.effects, tolerance=10 * ROUGH)
    score = glm.score
    if prices := {name: terms[name] for name in PRICE_TERMS if name in terms}:
        working = linearise(sample, glm, prices)
        slopes = Slopes.of(working, np.array([*map(working.whiten, prices.values())]), NO_SPREAD).with_best_spreads()
        departure = slopes.by_product - slopes.by_product.mean(axis=0)
        within = sample.effects.partial_out(stack(prices, len(day)), glm.variance)
        score = score + np.sum(within * departure[sample.product].T, axis=0)

    level = np.zeros(day[-1] + 1)
    for _ in range(8):
        mean, variance = learned.mean_and_variance(score + level[day])
        step = np.clip(ratio(group_sum(day, learned.units - mean), group_sum(day, variance)), -1, 1)
        level += step
        if np.abs(step).max() < ROUGH:
            break
    mean, variance = outcome.mean_and_variance(score + level[day])
    shock = _shock_variance((outcome.units - mean)[clean], variance[clean])
    return Expectation(outcome, day, sample.product, score, level, mean, variance, shock)


def surprise(cells: Outcome, expected: Floats, noise: Floats) -> Floats:
    """Signed standard deviations, from the deviance.

    Noise beyond the likelihood's own scales it down as a negative binomial's would: most for a spike.
    """
    units, mean = cells.units, np.maximum(expected, 1e-9)
    plain = mean * (1 - ratio(mean, cells.exposure)) if cells.family == "binomial" else mean
    shape = mean / np.maximum(ratio(noise, plain) - 1, 1e-6)
    sold = xlogy(units, units / mean)
    discount = ratio(sold - (units + shape) * np.log1p((units - mean) / (mean + shape)), sold - units + mean)
    return np.sign(units - expected) * np.sqrt(cells.deviance(expected) * np.clip(discount, 0, 1))


def _shock_variance(residual: Floats, variance: Floats) -> float:
    thinned = slice(None, None, len(residual) // 50_021 + 1)
    square, variance = residual[thinned] ** 2, variance[thinned]

    def excess(shock: float) -> float:
        return float(np.minimum(ratio(square, variance + shock * variance**2), _LARGEST_SQUARE).mean()) - 1

    if not len(square) or excess(0.0) <= 0:
        return 0.0
    return 100.0 if excess(100.0) >= 0 else float(brentq(excess, 0.0, 100.0, xtol=1e-4))
