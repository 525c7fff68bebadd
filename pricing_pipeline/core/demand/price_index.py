"""A category's price index: which products compete, what each weighs, and the terms that come with it.

    weight = units ** units_power * list_price ** price_power * pull

Whether shoppers go by units, by spending or by neither is for the data to say. Each power is estimated as one more
term, whose column is the derivative in it.

Switching runs both ways. A product that competes sells more when its neighbours are dear, and they sell more when it
is. Both are evidence on one number, its pull, which is 1 for a product that competes and 0 for one that stands alone.
Once the two kinds are known to exist, a product's own slope also says which it resembles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.arrays import Floats, group_sum, ratio
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.equation_fit import CLEAR, LIKELY, EquationFit, Extra, Trait
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.groups import shares_within
from pricing_pipeline.core.market.logged_prices import NUDGE, LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import CROSS, CROSS_BEND, CROSS_FAR, CROSS_SKEW, CROSS_SPREAD, LONG_RUN, Term

_POWERS = {" units_power": Prior(0.5, mean=0.8), " price_power": Prior(0.5, mean=0.1)}
_FAR_SCALE = 0.5  # of the response itself
# Logit shares of slope b lose b^2 / 2 per unit of variance in log price, and b^3 / 6 per unit of its third moment.
# A plain mean of prices loses nothing. This is the share of the first that a shop is expected to show.
_LIKE_A_LOGIT = Prior(0.45, mean=0.7)
_SPREAD = 0.25  # of the pull among products that compete
_LEAST_EVIDENCE = 2.0  # of log-likelihood, that some stand alone
_LEAST_PULL = 0.02
_LEAST_SPREAD_OF_SLOPES = 0.2
_STEPS = 30


@dataclass(frozen=True)
class PriceIndex:
    panel: Panel
    units: Floats  # each series' in a period
    pull: Floats  # of each product: how far it competes at all
    powers: Floats

    @classmethod
    def of(cls, sample: Sample) -> Self:
        panel = sample.panel
        span = slice(panel.period.searchsorted(panel.period[sample.rows[0]]), None)
        counted, series = panel.trusted[span] & ~panel.sold_out[span], panel.series[span]
        sold, rows = (group_sum(series, each, panel.n_series) for each in (panel.units[span] * counted, counted))
        powers = np.array([prior.mean for prior in _POWERS.values()])
        return cls(panel, (sold + 0.5) / (rows + 1), np.ones(len(panel.products)), powers)

    @cached_property
    def weight(self) -> Floats:
        panel = self.panel
        weight = self.units ** self.powers[0] * panel.list_price[panel.last_row] ** self.powers[1]
        return shares_within(panel.group_of_series, weight * self.pull[panel.product_of_series])

    def columns(self, leader: EquationFit, prices: LoggedPrices) -> Extra:
        """For a step in each power, from where it stands."""
        cross, extra = [leader.version(CROSS)], {}
        here = leader.effect(prices, cross)
        for (name, prior), power, step in zip(_POWERS.items(), self.powers, NUDGE * np.eye(2), strict=True):
            nudged = prices.under(prices.form, replace(self, powers=self.powers + step).weight)
            extra[name] = (leader.effect(nudged, cross) - here) / NUDGE, replace(prior, mean=prior.mean - power)
        return extra

    def traits(self, leader: EquationFit) -> list[Trait]:
        """Products that compete respond to their category, and may differ in their own slope too."""
        terms = [leader.version(term) for term in (LONG_RUN, CROSS) if np.ptp(self.pull)]
        return [Trait({term.name: self.pull}) for term in terms]

    def updated(self, leader: EquationFit, prices: LoggedPrices) -> "PriceIndex":
        """After a round that fitted the leader to these prices."""
        steps = [leader.coefficients[name][0] if name in leader.coefficients else 0.0 for name in _POWERS]
        pull = self.pull
        if leader.may_differ and leader.sample.is_randomised:
            pull = pulls(leader, prices, pull)
        return replace(self, pull=pull, powers=self.powers + steps)


def leader_of(equations: Sequence[EquationFit]) -> int | None:
    """The equation that says most about the index, if any responds to it clearly."""
    sizes = {
        at: float(np.mean(each.slopes[each.version(CROSS).name] ** 2))
        for at, each in enumerate(equations)
        if each.chance(CROSS) >= CLEAR
    }
    return max(sizes, key=sizes.__getitem__, default=None)


def higher_order(equation: EquationFit) -> tuple[list[Term], list[Trait]]:
    """What more to ask about the category, by how clearly the equation responds to it."""
    if not equation.sample.is_randomised or equation.version(CROSS).name not in equation.chances:
        return [], []
    if equation.chance(CROSS) < LIKELY:  # logit shares can have it with hardly any response to the mean
        return [replace(CROSS_SPREAD, chance=CROSS_SPREAD.chance / 5)] * (not equation.on_visits), []
    spread, bend = (replace(equation.version(term), chance=term.chance) for term in (CROSS_SPREAD, CROSS_BEND))
    cross = equation.slopes[equation.version(CROSS).name]
    if equation.chance(CROSS) < CLEAR:
        return [spread], []
    # Draws by product move the category's price little, so the response to a whole step of it is an extrapolation.
    far = replace(equation.version(CROSS_FAR), chance=1.0, scale=_FAR_SCALE * float(np.sqrt(np.mean(cross**2))))
    if cross.mean() <= 0:
        return [spread, far], []
    own = min(float(equation.slopes.get(equation.version(LONG_RUN).name, np.zeros(1)).mean()), -1.0)
    terms, traits = [bend, far], []
    for term, in_a_logit in ((CROSS_SPREAD, -(own**2) / 2), (CROSS_SKEW, -(own**3) / 6)):
        # Each product's is taken to go with its response to the category.
        per_cross, usual = in_a_logit * cross.mean() / np.mean(cross**2), cross.mean()
        prior = Prior(_LIKE_A_LOGIT.scale * abs(per_cross), mean=_LIKE_A_LOGIT.mean * per_cross)
        terms.append(replace(equation.version(term), chance=1.0, scale=prior.scale * usual, mean=prior.mean * usual))
        traits += [Trait({terms[-1].name: cross}, prior, are_chances=False)] * bool(np.ptp(cross) > 1e-6)
    return terms, traits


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
    sample, linearised = equation.sample, equation.linearised
    panel, product, series, weight = sample.panel, sample.product, sample.effects.series, linearised.weekly_precision
    residual, category = equation.glm.residual / linearised.weight, panel.category_of_product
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
