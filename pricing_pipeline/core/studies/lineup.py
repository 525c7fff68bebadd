"""The policies that the pipeline compares, each built once and bound by the rules, and their simulated values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, stacked
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.evaluation.counterfactual import opening_of
from pricing_pipeline.core.evaluation.simulator import Run, run_policy
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.model_based import Greedy
from pricing_pipeline.core.policies.paths import price_path
from pricing_pipeline.core.policies.preset import Promotions, Schedule, replay_history
from pricing_pipeline.core.policies.protocol import OnSeries, Policy
from pricing_pipeline.core.policies.q_learning import BAND_EDGES, TEXTBOOK, QTable, train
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
_TOTALS = ("units", "revenue", "margin")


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


def compare_policies(lineup: Lineup) -> dict[str, pd.DataFrame]:
    """policy_values, policy_paths, policy_products and q_learning_prices."""
    scope, shop, optimum = lineup.scope, lineup.scope.shop, lineup.plan.optimum
    series, weight = scope.sampled
    sample = scope.sample
    dates = shop.calendar.date_of(np.arange(scope.periods))
    paths, products, errors, rows = {}, {}, {}, {}

    def record(name: str, run: Run, on_sample: Run, by_period: dict[str, Floats], left_behind: float) -> None:
        paths[name] = pd.DataFrame({"date": dates, "multiplier": run.figures["multiplier"].mean(axis=1), **by_period})
        products[name] = run.shop.ids.assign(**{total: run.figures[total].sum(axis=0) for total in _TOTALS})
        errors[name] = lineup.plan.errors.along(on_sample.paths)
        rows[name] = {"series": len(run.shop.ids), "runs": run.paths.shape[1], "left_behind": left_behind}

    for policy in lineup.for_simulator():
        run = run_policy(shop, policy, scope.periods)
        on_sample = Run(sample.shop, run.paths[..., series])
        left_behind = float(optimum.left_behind(shop, run.paths[:, 0]).sum())
        record(policy.name, run, on_sample, {total: run.figures[total].sum(axis=1) for total in _TOTALS}, left_behind)
        if policy.name == "rule":
            rule_on_sample = on_sample
    for table in lineup.q_tables:
        # The rule's total, plus what the sample shows of the difference from it.
        run = run_policy(sample.shop, obeying(table, sample.menu), scope.periods)
        by_period = {
            total: paths["rule"][total].to_numpy() + (run.figures[total] - rule_on_sample.figures[total]) @ weight
            for total in _TOTALS
        }
        covers_all = len(series) == len(shop.ids)
        record(
            table.name,
            run,
            run,
            by_period,
            float(optimum.left_behind(shop, run.paths[:, 0]).sum()) if covers_all else np.nan,
        )

    by_period_table = stacked(paths, "policy")
    values = by_period_table.groupby("policy", sort=False)[list(_TOTALS)].sum(min_count=1)
    earned, error = values[shop.measure], pd.DataFrame(errors)
    gain = earned - earned["rule"]
    drawn, drawn_gain = error + earned, error.sub(error["rule"], axis=0) + gain
    baseline, today = shop.earned_along(scope.today).sum(), scope.today[:, None, series]
    drawn_change = drawn.sub(baseline + lineup.plan.errors.along(today), axis=0)
    values = values.join(pd.DataFrame.from_dict(rows, orient="index")).assign(
        measure=shop.measure,
        ci_low=drawn.quantile(0.025),
        ci_high=drawn.quantile(0.975),
        gain=gain,
        gain_ci_low=drawn_gain.quantile(0.025),
        gain_ci_high=drawn_gain.quantile(0.975),
        baseline=baseline,
        change=earned - baseline,
        change_ci_low=drawn_change.quantile(0.025),
        change_ci_high=drawn_change.quantile(0.975),
        chance_to_beat_rule=(drawn_gain > 1e-6).mean().drop("rule"),
        mean_multiplier=by_period_table.groupby("policy")["multiplier"].mean(),
        days=scope.periods * shop.calendar.period_days,
        basis="model",
    )
    tables = {
        "policy_values": values.reset_index(),
        "policy_paths": by_period_table,
        "policy_products": stacked(products, "policy"),
        "q_learning_prices": _what_q_charges(lineup.q_tables, sample.shop.ids),
    }
    return {name: table.assign(evidence=lineup.fit.model.evidence) for name, table in tables.items()}


def beside_the_logs(values: pd.DataFrame, estimates: pd.DataFrame, plan_is_fixed: bool) -> pd.DataFrame:
    """Adds each policy's sustained estimate, as a percentage above the prices that were logged."""
    names = {name: f"sustained_{name}" for name in ("percent", "percent_ci_low", "percent_ci_high", "status")}
    sustained = estimates[estimates["estimator"] == "sustained"].set_index("policy")
    policy = values["policy"].replace("plan", "fixed" if plan_is_fixed else "optimal")
    return values.join(sustained[list(names)].rename(columns=names).reindex(policy).reset_index(drop=True))


def _what_q_charges(tables: list[QTable], ids: pd.DataFrame) -> pd.DataFrame:
    edges, count = np.r_[np.nan, BAND_EDGES, np.nan], len(ids)
    bands = ids.iloc[np.tile(np.arange(count), len(edges) - 1)].assign(
        reference_from=edges[:-1].repeat(count), reference_to=edges[1:].repeat(count)
    )
    charged = {table.name: bands.assign(multiplier=table.multipliers.ravel()) for table in tables}
    return stacked(charged, "policy") if tables else pd.DataFrame()
