"""A category's price index: what each series weighs in it, and the terms that come with a response to it.

    weight = units ** units_power * list_price ** price_power * pull

Whether shoppers go by units, by spending or by neither is for the data to say. Each power is estimated as one more
term, whose column is the derivative in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.equation_fit import CLEAR, LIKELY, EquationFit, Extra, Trait
from pricing_pipeline.core.demand.membership import pulls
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
