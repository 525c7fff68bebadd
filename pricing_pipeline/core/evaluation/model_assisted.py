"""Estimates that lean on the demand model.

With m the model's mean units, u what a unit is worth, w the importance weights, and the mean over
the randomised rows:

    direct        = mean of m(candidate's price, all else as logged) u
    correction    = mean of w (units - m(logged)) u
    doubly_robust = direct + correction
    sustained     = mean of m(candidate's prices throughout, for all products) u units / m(logged) + kept * correction

The ratio in `sustained` keeps each row's own season and noise. Where the model is right the correction is only noise,
so only what stands well clear of that noise is kept, and its uncertainty with it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio, t_quantile
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.rows import FittedRows
from pricing_pipeline.core.demand.stock import LoggedSupply, Stock
from pricing_pipeline.core.evaluation.counterfactual import Choices
from pricing_pipeline.core.evaluation.importance import Estimate, Weights
from pricing_pipeline.core.evaluation.rewards import Reward, unit_worth
from pricing_pipeline.core.evaluation.simulator import Uncertainty
from pricing_pipeline.core.market.equation import Supply
from pricing_pipeline.core.market.logged_prices import LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import Prices
from pricing_pipeline.core.market.terms import MEMORY, term_named

CLEAR_OF_NOISE = 1.6  # times a 95% half-width: about three standard errors, as many policies are tested
_ERROR_IN_LOST_SALES = 0.02  # relative: the formula for them is an approximation
ONE_AT_A_TIME = (
    "Products in a category affect each other's sales, and this estimator changes one price at a time. "
    "Go by the sustained estimate."
)


@dataclass(frozen=True)
class _Value:
    """A mean reward under the model, with its derivatives."""

    mean: float
    lost: float  # to empty shelves
    in_level: Floats  # (series,)
    in_slopes: Floats  # (terms, products), with each level moving against them


@dataclass(frozen=True)
class ModelOnRows:
    panel: Panel
    fit: DemandFit
    rows: Ints
    reward: Reward

    def estimates(
        self, one_step: Choices, own_paths: list[Choices], weights: Weights
    ) -> tuple[list[Estimate], Estimate]:
        """direct, doubly_robust and sustained; and apart from them, the correction."""
        fit, fitted = self.fit, self._fitted
        weighted = weights.of_row * self._surprise
        correction, noise = float(weighted.sum()), weights.std_error(weighted) if weights.of_draw.any() else 0.0
        half_width = weights.quantile * noise
        kept = (
            1 - (CLEAR_OF_NOISE * half_width / correction) ** 2
            if abs(correction) > CLEAR_OF_NOISE * half_width
            else 0.0
        )
        rungs = zip(one_step.multipliers, one_step.probabilities, strict=True)
        direct = _total([self._value(fitted.prices.for_a_moment(each), chance) for each, chance in rungs])
        paths = (fit.response.prices(self.panel, self.rows, path.prices) for path in own_paths)
        sustained = _total([self._value(path, self._sold_over_fitted / len(own_paths)) for path in paths])

        def estimate(name: str, value: _Value, share: float, reason: str | None) -> Estimate:
            level = ratio(value.in_level, self._series_weight)[fitted.series] * fitted.residual
            # A series' level already takes up the average of its residuals, whatever their weights.
            influence = level + share * (weights.of_row - weights.of_row.mean()) * self._surprise
            spreads = (weights.std_error(influence), weights.std_error(influence - self._surprise))
            gradient = dict(zip(self._uncertainty.names, value.in_slopes, strict=True))
            shift, variance = self._uncertainty.of_figure(gradient)
            in_lost = _ERROR_IN_LOST_SALES + self._supply.unseen / 2
            error = np.sqrt(np.square(spreads) + variance + (in_lost * value.lost) ** 2)
            of_value, of_difference = t_quantile(fit.model.degrees_of_freedom) * error
            return Estimate(name, value.mean + share * correction, of_value, of_difference, reason, shift)

        reason = weights.doubt
        if fit.model.evidence == "observational":
            reason = "The demand model behind it is observational."
        elif len(fit.misfits):
            reason = f"The drawn prices show that the demand model is wrong. {fit.misfits['message'].iloc[0]}"
        of_one_step = reason or (ONE_AT_A_TIME if fit.has_cross_effects else None)
        return [
            estimate("direct", direct, 0.0, of_one_step),
            estimate("doubly_robust", direct, 1.0, of_one_step),
            estimate("sustained", sustained, kept, reason),
        ], Estimate("correction", correction, half_width)

    def _value(self, prices: Prices, share: Floats) -> _Value:
        fitted, panel = self._fitted, self.panel
        demand, variance = fitted.demand(prices)
        counts_visits = self.reward in ("margin", "revenue")
        if not counts_visits:  # a reward per session is not moved by how many there are
            logged, charged = (
                fitted.response.effect(each, fitted.product, on_visits=True) for each in (fitted.prices, prices)
            )
            demand, variance = (each * np.exp(logged - charged) for each in (demand, variance))
        price = prices.multiplier * panel.list_price[self.rows]
        worth = share * unit_worth(panel, self.rows, price, self.reward) / len(self.rows)
        met, marginal = self._met(demand)
        in_score, in_visits = worth * marginal * variance, worth * marginal * demand * counts_visits

        in_level, products = self._by_series(in_score), len(panel.products)
        in_slopes = []
        for name in self._uncertainty.names:
            if name != MEMORY and term_named(name).on_visits:
                moved = term_named(name).column(prices) - term_named(name).column(fitted.prices)
                in_slopes.append(group_sum(fitted.product, in_visits * moved, products))
            else:
                own = self._by_series(in_score * self._column(name, prices)) - in_level * self._column_means[name]
                in_slopes.append(group_sum(panel.product_of_series, own))
        wanted = float(worth @ demand)
        mean = float(worth @ (demand * met))
        return _Value(mean, wanted - mean, in_level, np.array(in_slopes))

    def _column(self, name: str, prices: Prices) -> Floats:
        """A price charged for a moment meets the logged reference, and so memory's logged column."""
        along = self._fitted.prices if name == MEMORY and not isinstance(prices, LoggedPrices) else prices
        return self.fit.response.column(name, along, self._fitted.product)

    def _met(self, demand: Floats) -> tuple[Floats | float, Floats | float]:
        """The share of each row's demand that its logged supply would have met, and of a little more."""
        if not len(self._supply.limited):
            return 1.0, 1.0
        met, if_more = (self._supply.share_met(each * demand) for each in (1, 1.001))
        return met, (1.001 * if_more - met) / 0.001

    @cached_property
    def _supply(self) -> LoggedSupply:
        return Stock(self.panel).as_logged(self.rows, Supply.of(self.fit.series, self.fit.model.shock))

    @cached_property
    def _sold_over_fitted(self) -> Floats:
        """Each row's sales over the model's. Where supply is limited, sales no longer show that."""
        shares = 1 + ratio(self._fitted.residual, self._fitted.logged[0])
        shares[self._supply.limited] = 1
        return shares

    def _by_series(self, values: np.ndarray) -> Floats:
        return group_sum(self._fitted.series, values, self.panel.n_series)

    @cached_property
    def _fitted(self) -> FittedRows:
        panel = self.panel if self.fit.model.plain else self.panel.with_empty_shelves()
        return FittedRows(panel, self.rows, self.fit.response, self.fit.model.time_effects)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty(self.fit)

    @cached_property
    def _surprise(self) -> Floats:
        """Each row's share of the mean reward, less the model's."""
        worth = unit_worth(self.panel, self.rows, self.panel.price[self.rows], self.reward)
        return self._fitted.residual * worth / len(self.rows)

    @cached_property
    def _series_weight(self) -> Floats:
        return self._by_series(self._fitted.logged[1])

    @cached_property
    def _column_means(self) -> dict[str, Floats]:
        fitted = self._fitted
        return {
            name: ratio(self._by_series(fitted.logged[1] * self._column(name, fitted.prices)), self._series_weight)
            for name in self._uncertainty.names
        }


def _total(values: list[_Value]) -> _Value:
    return _Value(*(sum(getattr(each, name) for each in values) for name in vars(values[0])))  # type: ignore[arg-type]
