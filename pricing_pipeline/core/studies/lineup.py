"""The policies that the pipeline compares, each built once and bound by the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.evaluation.counterfactual import opening_of
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.adapters import OnSeries
from pricing_pipeline.core.policies.incumbent import replay_history
from pricing_pipeline.core.policies.model_based import Greedy
from pricing_pipeline.core.policies.paths import price_path
from pricing_pipeline.core.policies.preset import Promotions, Schedule
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.policies.q_learning import TEXTBOOK, QTable, train
from pricing_pipeline.core.policies.rules import obeying
from pricing_pipeline.core.studies.plan import Plan, choose_plan
from pricing_pipeline.core.studies.scope import Scope

LEARNED = ("greedy", "fixed", "optimal", "q_learning")

# For a caller who has a fit but no logs, and so no history for the rule to replay.
BY_NAME: dict[str, Callable[[Scope], Policy]] = {
    "rule": lambda scope: Promotions(name="rule"),
    "greedy": lambda scope: Greedy(scope.beside_fixed, scope.menu),
    "fixed": lambda scope: scope.fixed,
    "optimal": lambda scope: scope.optimum.policy,
    "q_learning": lambda scope: train(scope.beside_fixed, scope.menu, TEXTBOOK[:1])[0],
}


@dataclass(frozen=True)
class Lineup:
    panel: Panel
    fit: DemandFit
    scope: Scope
    calendar: Policy | None = None  # the incumbent rule; None replays the history
    candidates: Sequence[Policy] = ()
    with_q_learning: bool = True

    @cached_property
    def plan(self) -> Plan:
        return choose_plan(self.fit, self.scope)

    @cached_property
    def q_tables(self) -> list[QTable]:
        """For the sampled series."""
        sample = self.scope.sample
        return train(sample.beside_fixed, sample.menu) if self.with_q_learning else []

    def rule(self, scope: Scope) -> Policy:
        first_period = int(self.panel.calendar.period_of(np.array([scope.shop.calendar.start]))[0])
        policy = self.calendar or replay_history(
            self.panel, scope.shop.ids.index.to_numpy(), first_period, scope.periods
        )
        return obeying(policy, scope.menu)

    @cached_property
    def greedy(self) -> Policy:
        """As the calendar that it comes to, which is slow to work out and asked for twice."""
        scope = self.scope
        policy = obeying(BY_NAME["greedy"](scope), scope.menu)
        return Schedule(policy.name, price_path(scope.shop, policy, scope.periods, 0)[0])

    def for_simulator(self) -> list[Policy]:
        """All but Q-learning, which may cover only a sample."""
        scope, plan = self.scope, self.plan
        others = [obeying(policy, scope.menu) for policy in self.candidates]
        return [self.rule(scope), self.greedy, plan.fixed, plan.optimum.policy, plan.policy, *others]

    def for_logs(self) -> list[Policy]:
        """The pipeline's own policies, as they would have priced the randomised period."""
        panel, shop = self.panel, self.scope.shop
        opening, series = opening_of(panel, self.fit.response.form), shop.ids.index.to_numpy()
        calendar = Calendar(panel.calendar.date_of(np.array([opening.period]))[0], panel.calendar.period_days)
        # The evidence's latest list prices, with customers' expectations in the same proportion as they were then.
        shop = replace(shop, list_price=shop.base_price)
        rebase = shop.list_price / opening.list_price[series]
        shop = replace(
            shop.from_list(),
            calendar=calendar,
            price=opening.price[series] * rebase,
            reference=opening.reference[series] * rebase,
        )
        scope = replace(self.scope, shop=shop, periods=int(panel.period[panel.randomised][-1]) + 1 - opening.period)
        covers_all = len(self.scope.sampled[0]) == len(series)
        policies = [
            self.rule(scope),
            *(obeying(BY_NAME[name](scope), scope.menu) for name in ("greedy", "fixed", "optimal")),
            *(obeying(table, scope.menu) for table in (self.q_tables[:1] if covers_all else [])),
        ]
        return policies if len(series) == panel.n_series else [OnSeries(policy, series) for policy in policies]
