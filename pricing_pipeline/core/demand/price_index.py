"""A category's price index: what each series weighs in it, and how it bends when their prices differ.

    weight = units ** units_power * list_price ** price_power * pull

Whether shoppers go by units, by spending or by neither is for the data to say, and so is the curvature. Each is
estimated as one more term, whose column is the derivative in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.equation_fit import EquationFit, Trait
from pricing_pipeline.core.demand.membership import pulls
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.groups import shares_within
from pricing_pipeline.core.market.logged_prices import NUDGE, Form, LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import BEND, CROSS, CROSS_BEND, LONG_RUN, Term

_POWERS = {"units_power": Prior(0.5, mean=0.8), "price_power": Prior(0.5, mean=0.1)}
_LEAST_CROSS = 0.3
_CLEAR = 0.9  # the chance of a response to the category, below which the index's shape is not worth asking about


@dataclass(frozen=True)
class PriceIndex:
    panel: Panel
    units: Floats  # each series' in a period
    pull: Floats  # of each product: how far it competes at all
    units_power: float = _POWERS["units_power"].mean
    price_power: float = _POWERS["price_power"].mean
    curvature: float = 0.0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        panel = sample.panel
        span = slice(panel.period.searchsorted(panel.period[sample.rows[0]]), None)
        counted, series = panel.trusted[span] & ~panel.sold_out[span], panel.series[span]
        sold, rows = (group_sum(series, each, panel.n_series) for each in (panel.units[span] * counted, counted))
        return cls(panel, (sold + 0.5) / (rows + 1), np.ones(len(panel.products)))

    @cached_property
    def weight(self) -> Floats:
        panel = self.panel
        weight = self.units**self.units_power * panel.list_price[panel.last_row] ** self.price_power
        return shares_within(panel.group_of_series, weight * self.pull[panel.product_of_series])

    def traits(self, equation: EquationFit) -> list[Trait]:
        """Products that compete respond to their category, and may differ in their own slope too."""
        terms = [term for term in equation.terms if term.is_one_of(LONG_RUN, CROSS) and np.ptp(self.pull)]
        return [{term.name: self.pull - self.pull.mean()} for term in terms]

    def leader(self, equations: Sequence[EquationFit]) -> int | None:
        """The equation that says most about the index, if any responds to it clearly."""
        sizes = {
            at: float(np.mean(each.slopes[cross.name] ** 2))
            for at, each in enumerate(equations)
            if (cross := each.own(CROSS)) and each.chances[cross.name] >= _CLEAR
        }
        return max(sizes, key=sizes.__getitem__, default=None)

    def columns(self, equation: EquationFit, prices: LoggedPrices) -> dict[str, tuple[Floats, Prior]]:
        """For a step in each shape, from where it stands."""
        cross = [term for term in equation.terms if term.is_one_of(CROSS)]
        nudged = {name: prices.under(prices.form, self._moved(name, NUDGE).weight) for name in _POWERS}
        nudged["curvature"] = prices.under(prices.form.nudged("curvature"))
        # Logit shares of slope b lose b^2 / 2 per unit of variance in price. A plain mean of prices would lose none.
        slope, most = equation.mean_slope(CROSS), equation.mean_slope(LONG_RUN) ** 2 / 2
        most /= max(slope, _LEAST_CROSS) if slope > 0 else np.inf
        priors = _POWERS | {"curvature": Prior(max(0.45 * most, 0.5), mean=-0.65 * most)}
        here = equation.effect(prices, cross)
        return {
            name: (
                (equation.effect(nudged[name], cross) - here) / NUDGE,
                replace(prior, mean=prior.mean - getattr(self, name)),
            )
            for name, prior in priors.items()
        }

    def bend(self, equation: EquationFit) -> list[Term]:
        """What a product's curve owes to switching cancels when all its category moves, and so does its bend."""
        cross, own = equation.mean_slope(CROSS), equation.mean_slope(LONG_RUN)
        cancelled = -equation.mean_slope(BEND) * min(max(cross, 0) / max(-own, 1e-9), 1)
        term = CROSS_BEND.for_visits() if equation.terms[0].on_visits else CROSS_BEND
        return [replace(term, chance=1.0, mean=cancelled, scale=0.7 * abs(cancelled))] if abs(cancelled) > 0.1 else []

    def reshaped(self, equations: Sequence[EquationFit]) -> "PriceIndex":
        """After the steps that the last round found."""
        index = self
        for equation in (each for each in equations if "curvature" in each.coefficients):
            for name in (*_POWERS, "curvature"):
                index = index._moved(name, float(equation.coefficients[name][0]))
        return index

    def with_pulls(self, equations: Sequence[EquationFit], form: Form, weight: Floats) -> "PriceIndex":
        """From equations fitted under this form and these weights."""
        at = self.leader(equations)
        if at is None or not equations[at].may_differ or not equations[at].sample.is_randomised:
            return self
        equation = equations[at]
        cross = next(equation.slopes[term.name] for term in equation.terms if term.is_one_of(CROSS))
        return replace(self, pull=pulls(equation, equation.sample.prices(form, weight), cross, self.pull))

    def _moved(self, name: str, step: float) -> Self:
        return replace(self, **{name: getattr(self, name) + step})
