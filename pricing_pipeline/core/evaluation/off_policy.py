"""What policies would have earned on the randomised rows of a shop's logs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, stacked
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.core.evaluation.counterfactual import Choices, Opening, choices_of, opening_of
from pricing_pipeline.core.evaluation.importance import Estimate, Weights, estimates_table, importance_estimates
from pricing_pipeline.core.evaluation.model_assisted import ONE_AT_A_TIME, ModelOnRows
from pricing_pipeline.core.evaluation.rewards import Reward, products_of, rows_with_reward, unit_worth
from pricing_pipeline.core.market.draws import Support, draws_of
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.logged_prices import STATIC, Form
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.paths import RUNS
from pricing_pipeline.core.policies.protocol import Policy, learns
from pricing_pipeline.core.threads import one_blas_thread

ESTIMATORS = ("ips", "snips", "direct", "doubly_robust", "sustained")
_NEAR_MISS = 0.02  # of list price; rungs are seldom that close
_MOST_UNSHOWN = 0.03  # of the reward
_BLURRED = (
    "Prices seem to have been rounded after they were drawn, so some rows that drew this one cannot be told. "
    "Log assigned_multiplier, or keep the draws in assignments/."
)


@one_blas_thread()
def estimate_policies(
    panel: Panel, fit: DemandFit | None, policies: Sequence[Policy], reward: Reward, in_sample: Sequence[str] = ()
) -> pd.DataFrame:
    """`in_sample` names the policies that were learned from these same logs."""
    log = _Log(panel, fit, rows_with_reward(panel, reward), reward)
    table = stacked({policy.name: log.estimate(policy) for policy in policies}, "policy")
    anchor = pd.Series(fit.anchor if fit else None, table.index, "str").where(table["estimator"].isin(ESTIMATORS[2:]))
    return table.assign(reward=reward, anchor=anchor, in_sample=table["policy"].isin(in_sample))


@dataclass(frozen=True)
class _Log:
    panel: Panel
    fit: DemandFit | None
    rows: Ints
    reward: Reward

    def estimate(self, policy: Policy) -> pd.DataFrame:
        if not len(self.rows):
            return self._refusal("No price was randomised: no row has an assignment_prob below 1.")
        if learns(policy):
            return self._refusal("The policy learns from its own sales, and the logs have only the logged policy's.")
        one_step, first_path = self._choices(policy, None), self._choices(policy, 0)
        is_same = np.array_equal(one_step.multipliers, first_path.multipliers)
        if reason := self._lack_of_support(one_step) or (not is_same and self._lack_of_support(first_path)):
            return self._refusal(reason)

        panel, rows = self.panel, self.rows
        target = np.sum(
            one_step.probabilities
            * charges(panel.drawn_multiplier[rows], one_step.multipliers, panel.list_price[rows]),
            axis=0,
        )
        weights = Weights.of(panel.probability[rows], target, self._draws)
        estimates, correction = importance_estimates(self._earned, weights, cautious=True), Estimate("correction")
        if self._is_blurred(one_step, target):
            estimates = [replace(each, reason=each.reason or _BLURRED) for each in estimates]
        if doubt := self._doubt_of_support(one_step):
            estimates = [replace(each, reason=each.reason or doubt) for each in estimates]
        if self.fit and self.fit.has_cross_effects:
            estimates = [replace(each, reason=each.reason or ONE_AT_A_TIME) for each in estimates]
        if self._model is None:
            estimates += [Estimate(name, reason="The logs give no demand model.") for name in ESTIMATORS[2:]]
        else:
            paths = [
                first_path,
                *(self._choices(policy, seed) for seed in range(1, RUNS if len(one_step.multipliers) > 1 else 1)),
            ]
            assisted, correction = self._model.estimates(one_step, paths, weights)
            estimates += assisted
        if self.fit and self.fit.selection_bias:
            estimates = [replace(each, reason=self.fit.selection_bias) for each in estimates]
        table = estimates_table(estimates, weights, float(self._earned.mean()))
        return table.assign(logs_less_model=correction.value, logs_less_model_reach=correction.half_width)

    def _is_blurred(self, choices: Choices, target: Floats) -> bool:
        """Whether many rows just miss the policy's price, each in its own way, as rounded ones do."""
        logged = self.panel.drawn_multiplier[self.rows]
        is_near = ((np.abs(logged - choices.multipliers) < _NEAR_MISS) & (choices.probabilities > 0)).any(axis=0)
        missed = logged[is_near & (target == 0) & np.isnan(self.panel.assigned[self.rows])]
        return bool(len(missed) > 0.1 * np.count_nonzero(target) and len(np.unique(missed.round(3))) > 2)

    def _refusal(self, reason: str) -> pd.DataFrame:
        logged = float(self._earned.mean()) if len(self.rows) else np.nan
        table = estimates_table([Estimate(name, reason=reason) for name in ESTIMATORS], None, logged)
        return table.assign(logs_less_model=np.nan, logs_less_model_reach=np.nan)

    def _choices(self, policy: Policy, seed: int | None) -> Choices:
        return choices_of(self.panel, self._form, self._opening, policy, seed).take(self._positions)

    def _lack_of_support(self, choices: Choices) -> str | None:
        closed = (choices.probabilities > 0) & ~self._support.could_draw(choices.multipliers)
        if not closed.any():
            return None
        products = products_of(self.panel, self.rows[closed.any(axis=0)])
        prices = some_of(f"{multiplier:.2f}" for multiplier in np.unique(choices.multipliers[closed].round(2)))
        named = f"{counted(len(products), 'product')} ({some_of(products)})"
        return f"The experiment could not draw {prices} of list price for {named}, as far as its logs show."

    def _doubt_of_support(self, choices: Choices) -> str | None:
        unshown = np.sum(choices.probabilities * self._support.cannot_show(choices.multipliers), axis=0)
        if unshown @ np.abs(self._earned) <= _MOST_UNSHOWN * np.abs(self._earned).sum():
            return None
        products = products_of(self.panel, self.rows[unshown > 0])
        return (
            f"Nothing shows that the policy's prices were allowed for {counted(len(products), 'product')} "
            f"({some_of(products)}), which never drew them. Log assignment_probs."
        )

    @cached_property
    def _support(self) -> Support:
        return Support(self.panel, self.rows)

    @cached_property
    def _form(self) -> Form:
        return self.fit.response.form if self.fit else STATIC

    @cached_property
    def _opening(self) -> Opening:
        return opening_of(self.panel, self._form)

    @cached_property
    def _positions(self) -> Ints:
        return np.searchsorted(np.flatnonzero(self.panel.randomised), self.rows)

    @cached_property
    def _draws(self) -> Ints:
        return draws_of(self.panel, self.rows)

    @cached_property
    def _earned(self) -> Floats:
        return self.panel.units[self.rows] * unit_worth(self.panel, self.rows, self.panel.price[self.rows], self.reward)

    @cached_property
    def _model(self) -> ModelOnRows | None:
        return ModelOnRows(self.panel, self.fit, self.rows, self.reward) if self.fit else None
