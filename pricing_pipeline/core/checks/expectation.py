"""What each row should have sold, and how surprising a group of rows is beside that.

The expectation comes from the row's series, its prices, its day's sitewide level and its category's
level that week. A row's variance is v + s v^2: the likelihood's own v, and a shock to its score with variance s.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtri, xlog1py, xlogy

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_count, group_first, group_sum, ratio
from pricing_pipeline.core.demand.equation_fit import usual_spreads
from pricing_pipeline.core.demand.glm import ROUGH, Effects, Glm, fit_glm, stack
from pricing_pipeline.core.demand.linearised import Cells, linearise, response_of
from pricing_pipeline.core.demand.mixed import Mixed
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.logged_prices import Form, usual_form
from pricing_pipeline.core.market.terms import PRICE_TERMS

_ENOUGH_ROWS, _ENOUGH_SERIES = 400_000, 500
_FEWEST_PRICES_FOR_A_STEP = 5
_SUSPECT_WEIGHT = 1e-3  # not zero, so that a series whose rows are all suspect still has an intercept
SALE_DEPTH = 0.03  # the mean discount that makes a day a sale day
_STRONG_SEASON = 0.6  # from the lowest day to the highest, in the score
_LEFT_BY_A_THRESHOLD = 0.25  # of the differences between rungs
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
    has_threshold: bool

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
    terms = sample.price_terms(usual_form(sample.panel))
    # The anchor is not known yet, so the others' shapes get a term each.
    shorter = usual_form(sample.panel).memory ** 3
    terms[" recent"], terms[" rise"] = list(sample.price_terms(Form("loss_averse", shorter)).values())[1:]
    terms[" lowest"] = sample.price_terms(Form("lowest", shorter**0.5))["short_run"]
    terms[" sale"] = sale_depth(sample)[group_codes(sample.panel.period[sample.rows])]
    some, rows = _some_series(sample)
    return sample.controls | {name: terms[name] for name in some.independent({k: v[rows] for k, v in terms.items()})}


def _some_series(sample: Sample) -> tuple[Sample, Bools]:
    """Of a large shop, enough to learn what all its series share; and which rows those are."""
    series = sample.effects.series
    if (step := min(len(sample.rows) // _ENOUGH_ROWS, group_count(series) // _ENOUGH_SERIES)) < 2:
        return sample, np.ones(len(sample.rows), bool)
    rows = (np.random.default_rng(0).random(group_count(series)) < 1 / step)[series]
    return Sample(sample.panel, sample.rows[rows], sample.outcome.take(rows), Effects(group_codes(series[rows]))), rows


def _pooled(sample: Sample, outcome: Outcome, terms: dict[str, Floats], offset: Floats) -> Glm:
    some, rows = _some_series(sample)
    if some is not sample:
        # A control may move in a few series only, so those are fitted on all.
        shared = {name: values for name, values in terms.items() if name not in sample.controls}
        seen = some.controls | {name: values[rows] for name, values in shared.items()}
        found = fit_glm(outcome.take(rows), seen, some.effects, offset=offset[rows], tolerance=10 * ROUGH).coefficients
        terms, offset = sample.controls, sum((found[name] * values for name, values in shared.items()), offset)
    return fit_glm(outcome, terms, sample.effects, offset=offset, tolerance=10 * ROUGH)


def sale_depth(sample: Sample) -> Floats:
    """(days,): the mean discount on the history's rows."""
    panel, rows = sample.panel, sample.rows
    day, history = group_codes(panel.period[rows]), ~panel.randomised[rows]
    depth = np.nan_to_num(np.log(panel.regular_price[rows] / panel.price[rows]))
    return ratio(group_sum(day, depth * history), group_sum(day, history))


def expect(sample: Sample, terms: dict[str, Floats], rung: Ints, clean: Bools) -> Expectation:
    """Learned from the clean rows, for all rows. `rung` is 0 off the ladder."""
    outcome, day = sample.outcome, group_codes(sample.panel.period[sample.rows])
    learned = outcome.weighted(np.where(clean, 1.0, _SUSPECT_WEIGHT))
    season = _season(sample, learned, day)[day]
    glm = _pooled(sample, learned, terms, season)
    score = glm.score
    if prices := {name: terms[name] for name in PRICE_TERMS if name in terms}:
        linearised = linearise(Cells(sample), glm)
        parts = ((name, linearised.split(column)) for name, column in prices.items())
        sums = linearised.sums(parts, linearised.split(response_of(glm) - score))
        slopes = Mixed(sums, usual_spreads()).with_best_spreads().by_product
        departure = slopes - slopes.mean(axis=0)
        within = sample.effects.partial_out(stack(prices, len(day)), glm.variance)
        score = score + np.sum(within * departure[sample.product].T, axis=0)

    score = score - season
    level = _day_levels(learned, score, day)
    residual, variance = learned.residual_and_weight(score + level[day])
    category_week = group_codes(sample.panel.category_of_product[sample.product], sample.week)
    threshold = _threshold(rung, residual, variance)
    score += _shrunken_levels(category_week, residual, variance) + threshold
    mean, variance = outcome.mean_and_variance(score + level[day])
    shock = _shock_variance((outcome.units - mean)[clean], variance[clean])
    return Expectation(outcome, day, sample.product, score, level, mean, variance, shock, bool(np.any(threshold)))


def _season(sample: Sample, outcome: Outcome, day: Ints) -> Floats:
    """(days,): the shop's level, smoothed and bridged over its sales. A strong season would bend the slopes."""
    usual = fit_glm(outcome, sample.controls, sample.effects, tolerance=50 * ROUGH).score
    level = pd.Series(_day_levels(outcome, usual, day)).mask(sale_depth(sample) > SALE_DEPTH)
    level = level.rolling(7, 1, center=True).median().interpolate(limit_direction="both").fillna(0).to_numpy()
    return level * (np.ptp(level) > _STRONG_SEASON)


def _day_levels(outcome: Outcome, score: Floats, day: Ints) -> Floats:
    level = np.zeros(day[-1] + 1)
    for _ in range(8):
        residual, variance = outcome.residual_and_weight(score + level[day])
        step = np.clip(ratio(group_sum(day, residual), group_sum(day, variance)), -1, 1)
        level += step
        if np.abs(step).max() < ROUGH:
            break
    return level


def _shrunken_levels(cell: Ints, residual: Floats, variance: Floats) -> Floats:
    """By row. The cells' spread is a robust one, so that one broken cell among steady ones is not explained away."""
    weight = np.maximum(group_sum(cell, variance), 1e-9)
    level = np.log1p(np.maximum(group_sum(cell, residual) / weight, -0.9))
    spread = max(robust_spread(level - np.median(level)) ** 2 - float(np.median(1 / weight)), 0.0)
    return (level * spread / (spread + 1 / weight))[cell]


def _threshold(rung: Ints, residual: Floats, variance: Floats) -> Floats | float:
    """By row: one drop between two rungs, if that is what sets the rungs apart. A broken arm is a bump instead."""
    weight = group_sum(rung, variance) * (np.arange(rung.max() + 1) > 0)
    level, place = ratio(group_sum(rung, residual), weight), np.arange(len(weight))
    for above in place[2:] if np.count_nonzero(weight) >= _FEWEST_PRICES_FOR_A_STEP else ():
        design = np.c_[np.ones(len(place)), place, place >= above]
        found = np.linalg.lstsq(design * np.sqrt(weight)[:, None], level * np.sqrt(weight))[0]
        if found[2] < 0 and weight @ (level - design @ found) ** 2 < _LEFT_BY_A_THRESHOLD * (weight @ level**2):
            return (design @ found * (weight > 0))[rung]
    return 0.0


def robust_spread(values: Floats) -> float:
    """The standard deviation of a centred normal with the same median size."""
    return float(np.median(np.abs(values)) / ndtri(0.75))


def surprise(cells: Outcome, expected: Floats, noise: Floats) -> Floats:
    """Signed standard deviations, from the deviance.

    Noise beyond the likelihood's own scales it down as a negative binomial's would: most for a spike.
    """
    units, mean = cells.units, np.maximum(expected, 1e-9)
    plain = mean * (1 - ratio(mean, cells.exposure)) if cells.family == "binomial" else mean
    shape = mean / np.maximum(ratio(noise, plain) - 1, 1e-6)
    sold = xlogy(units, units / mean)
    discount = ratio(
        sold - xlog1py(units + shape, np.maximum((units - mean) / (mean + shape), -1 + 1e-15)), sold - units + mean
    )
    return np.sign(units - expected) * np.sqrt(cells.deviance(expected) * np.clip(discount, 0, 1))


def _shock_variance(residual: Floats, variance: Floats) -> float:
    thinned = slice(None, None, len(residual) // 50_021 + 1)
    square, variance = residual[thinned] ** 2, variance[thinned]

    def excess(shock: float) -> float:
        return float(np.minimum(ratio(square, variance + shock * variance**2), _LARGEST_SQUARE).mean()) - 1

    if not len(square) or excess(0.0) <= 0:
        return 0.0
    return 100.0 if excess(100.0) >= 0 else float(brentq(excess, 0.0, 100.0, xtol=1e-4))
