"""The rule, greedy and fixed policies in the simulator."""

import numpy as np
import pandas as pd

from pricing_pipeline.demand.result import DemandFit
from pricing_pipeline.evaluation.simulator import run_policy
from pricing_pipeline.evaluation.uncertainty import gradient_of, reach_of
from pricing_pipeline.market.panel import Panel
from pricing_pipeline.policies.model_based import Greedy, best_fixed
from pricing_pipeline.policies.preset import incumbent_rule
from pricing_pipeline.policies.protocol import Policy
from pricing_pipeline.studies.scope import Scope


def compare_policies(panel: Panel, fit: DemandFit, scope: Scope) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each policy's total with its gain over the rule, and its path period by period."""
    shop, periods = scope.shop, scope.periods
    policies: list[Policy] = [
        incumbent_rule(panel, shop.ids.index.to_numpy(), periods),
        Greedy(shop, scope.ladder),
        best_fixed(shop, scope.ladder, periods),
    ]
    paths, gradients = {}, {}
    for policy in policies:
        run = run_policy(shop, policy, periods)
        paths[policy.name], gradients[policy.name] = run.by_period(), gradient_of(fit, run)
    by_period = pd.concat(paths, names=["policy"]).reset_index("policy").reset_index(drop=True)

    totals = by_period.groupby("policy", sort=False)[["units", "revenue", "margin"]].sum(min_count=1)
    earned = totals[shop.measure]
    reach = np.array([reach_of(fit, shop.ids, gradient) for gradient in gradients.values()])
    gain = earned - earned["rule"]
    gain_reach = np.array([reach_of(fit, shop.ids, each - gradients["rule"]) for each in gradients.values()])
    totals = totals.assign(
        measure=shop.measure,
        ci_low=earned - reach,
        ci_high=earned + reach,
        gain=gain,
        gain_ci_low=gain - gain_reach,
        gain_ci_high=gain + gain_reach,
        mean_multiplier=by_period.groupby("policy")["multiplier"].mean(),
        days=periods * shop.calendar.period_days,
        series=len(shop.ids),
        evidence=fit.model.evidence,
    )
    return totals.reset_index(), by_period.assign(evidence=fit.model.evidence)
