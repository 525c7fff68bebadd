"""What being wrong would cost: choose prices under one model, and score them under the fitted one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.demand.result import Evidence
from pricing_pipeline.evaluation.simulator import run_policy
from pricing_pipeline.market.shop import Shop
from pricing_pipeline.policies.model_based import best_fixed
from pricing_pipeline.studies.scope import Scope


def sensitivity_of(scope: Scope, evidence: Evidence) -> pd.DataFrame:
    shop, periods = scope.shop, scope.periods
    best = run_policy(shop, best_fixed(shop, scope.ladder, periods), periods)
    at_best = best.earned.sum()
    rows = []
    for scenario, description, believed in _wrong_models(shop):
        run = run_policy(shop, best_fixed(believed, scope.ladder, periods), periods)
        regret = max(at_best - run.earned.sum(), 0.0)
        rows.append(
            {
                "scenario": scenario,
                "regret": regret,
                "regret_percent": 100 * regret / at_best if at_best > 0 else np.nan,
                "prices_changed": int(np.sum(run.multiplier[0] != best.multiplier[0])),
                "description": description,
            }
        )
    return pd.DataFrame(rows).assign(measure=shop.measure, evidence=evidence)


def _wrong_models(shop: Shop) -> Iterator[tuple[str, str, Shop]]:
    for word, factor in (("smaller", 0.7), ("larger", 1.3)):
        slopes = {name: factor * slope for name, slope in shop.slopes.items()}
        yield f"slopes_30pct_{word}", f"Slopes 30% {word}", replace(shop, slopes=slopes)
    if shop.anchor != "none":
        # The first day's response taken for the lasting one; half of all moves are rises.
        folded = shop.slopes["long_run"] + shop.slopes["short_run"] + shop.slopes["loss_extra"] / 2
        believed = replace(shop, anchor="none", slopes={"long_run": folded})
        yield "reference_effect_ignored", "Reference effect ignored", believed
