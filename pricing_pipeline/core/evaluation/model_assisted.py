"""Estimates that lean on the demand model.

With m the model's mean units, u what a unit is worth, w the importance weights, and the mean over
the randomised rows:

    direct        = mean of m(candidate's price, logged reference) u
    correction    = mean of w (units - m(logged price, logged reference)) u
    doubly_robust = direct + correction
    sustained     = mean of m(candidate's price, candidate's own reference) u + kept * correction

Where the model is right the correction is only noise, so `sustained` keeps the part that stands
clear of it: kept = max(0, 1 - (its 95% reach / correction)^2). The interval includes all of that
noise, whatever is kept, because an error in the model could hide within it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio, t_quantile
from pricing_pipeline.core.demand.form import Form, per_nudge
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.result import SHARED_TERMS, DemandFit
from pricing_pipeline.core.demand.rows import base_scores
from pricing_pipeline.core.evaluation.counterfactual import Choices
from pricing_pipeline.core.evaluation.importance import Estimate, Weights
from pricing_pipeline.core.evaluation.rewards import Reward, unit_worth
from pricing_pipeline.core.market.equation import price_effect, price_terms
from pricing_pipeline.core.market.panel import Panel


@dataclass(frozen=True)
class _Value:
    """A mean reward under the model, with its derivatives by series."""

    mean: float
    in_level: Floats  # (series,)
    in_terms: Floats  # (shared terms, series), with the level held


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
        reason = weights.doubt
        if self.fit.model.evidence == "observational":
            reason = "The demand model behind it is observational."
        weighted = weights.of_row * self._surprise
        correction, noise = float(weighted.sum()), weights.std_error(weighted)
        if not weights.of_draw.any():
            noise = 0.0
        reach = weights.quantile * noise
        kept = 1 - (reach / correction) ** 2 if abs(correction) > reach else 0.0
        direct = self._value(one_step, self._logged_references)
        held = [self._value(path, self._references(path.prices)) for path in own_paths]
        sustained = _Value(*(np.mean([getattr(each, name) for each in held], axis=0) for name in vars(direct)))

        def estimate(name: str, value: _Value, shift: float, weight: Floats | float) -> Estimate:
            level = ratio(value.in_level, self._series_weight)[self._series] * self._residual
            # A series' level already takes up the average of its residuals, whatever their weights.
            influence = level + (weight - np.mean(weight)) * self._surprise
            spreads = (weights.std_error(influence), weights.std_error(influence - self._surprise))
            of_value, of_difference = self._quantile * np.hypot(spreads, self._slope_error(value))
            return Estimate(name, float(value.mean) + shift, of_value, of_difference, reason)

        return [
            estimate("direct", direct, 0.0, 1.0),
            estimate("doubly_robust", direct, correction, weights.of_row),
            estimate("sustained", sustained, kept * correction, weights.of_row),
        ], Estimate("correction", correction, reach)

    def _value(self, choices: Choices, references: tuple[Floats, Floats]) -> _Value:
        price = choices.multipliers * self.panel.list_price[self.rows]
        terms, (mean, variance) = self._predict(price, references)
        share = choices.probabilities * unit_worth(self.panel, self.rows, price, self.reward) / len(self.rows)
        slope = share * variance
        in_terms = [self._by_series(np.sum(slope * terms.get(name, 0.0), axis=0)) for name in SHARED_TERMS]
        return _Value(float(np.sum(share * mean)), self._by_series(slope.sum(axis=0)), np.array(in_terms))

    def _predict(
        self, price: Floats, references: tuple[Floats, Floats]
    ) -> tuple[dict[str, Floats], tuple[Floats, Floats]]:
        """What each shared term multiplies, and the mean and variance of units."""
        here, nudged = (
            price_terms(self.fit.anchor, price, self.panel.list_price[self.rows], each) for each in references
        )
        effect = price_effect(self._slopes, here)
        sales, base = self._base
        return here | {"memory": per_nudge(price_effect(self._slopes, nudged) - effect)}, sales.mean_and_variance(
            base + effect
        )

    def _slope_error(self, value: _Value) -> float:
        """By the delta method. A level moves against the slopes, by the series' mean of each term."""
        in_terms = value.in_terms - value.in_level * self._term_means
        shared = in_terms.sum(axis=1)
        own = group_sum(self.panel.product_of_series, in_terms[:2]).T[..., None]
        variance = shared @ self._covariances[0] @ shared + np.sum(own.mT @ self._covariances[1] @ own)
        return float(np.sqrt(max(variance, 0.0)))

    def _references(self, prices: Floats | None) -> tuple[Floats, Floats]:
        """On the rows, at the fitted memory and at a nudged one."""
        form = Form(self.fit.anchor, self.fit.model.memory)
        here, nudged = (each.references(self.panel, prices)[self.rows] for each in (form, form.nudged()))
        return here, nudged

    def _by_series(self, values: Floats) -> Floats:
        return group_sum(self._series, values, self.panel.n_series)

    @cached_property
    def _covariances(self) -> tuple[Floats, Floats]:
        return self.fit.covariance_of(SHARED_TERMS), self.fit.own_covariance_of(self.panel.products["product_id"])

    @cached_property
    def _quantile(self) -> float:
        return t_quantile(self.fit.model.degrees_of_freedom)

    @cached_property
    def _series(self) -> Ints:
        return self.panel.series[self.rows]

    @cached_property
    def _slopes(self) -> dict[str, Floats]:
        return self.fit.slopes_of(self.panel.product_of_series[self._series])

    @cached_property
    def _base(self) -> tuple[Outcome, Floats]:
        return base_scores(self.panel, self.fit, self.rows)

    @cached_property
    def _logged_references(self) -> tuple[Floats, Floats]:
        return self._references(None)

    @cached_property
    def _logged(self) -> tuple[dict[str, Floats], tuple[Floats, Floats]]:
        return self._predict(self.panel.price[self.rows], self._logged_references)

    @cached_property
    def _residual(self) -> Floats:
        return self.panel.units[self.rows] - self._logged[1][0]

    @cached_property
    def _surprise(self) -> Floats:
        """Each row's share of the mean reward, less the model's."""
        return (
            self._residual
            * unit_worth(self.panel, self.rows, self.panel.price[self.rows], self.reward)
            / len(self.rows)
        )

    @cached_property
    def _series_weight(self) -> Floats:
        return self._by_series(self._logged[1][1])

    @cached_property
    def _term_means(self) -> Floats:
        terms, (_, variance) = self._logged
        return ratio(
            np.array([self._by_series(variance * terms.get(name, 0.0)) for name in SHARED_TERMS]), self._series_weight
        )
