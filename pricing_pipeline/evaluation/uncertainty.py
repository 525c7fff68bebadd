"""How far a simulated total could be off, given what the fit leaves uncertain.

The delta method, with prices held as they are. A total depends on the shared slopes and memory,
on each product's own departure from them, and on each series' level. A level was fitted with the
slopes held, so it moves against them: by minus the series' mean of the term.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Floats, group_sum
from pricing_pipeline.demand.covariance import t_quantile
from pricing_pipeline.demand.result import DemandFit
from pricing_pipeline.evaluation.simulator import Run, run_policy
from pricing_pipeline.market.equation import ANCHOR_TERMS, PRICE_TERMS
from pricing_pipeline.policies.preset import Schedule

_SHARED = [*PRICE_TERMS, "memory"]
_STEP = 1e-6


def gradient_of(fit: DemandFit, run: Run) -> Floats:
    """(5, series): the derivative of what each series earns in the shared terms, then in its level."""
    shop, held = run.shop, Schedule("held", run.multiplier)
    earned = run.earned.sum(axis=0)

    def derivative(**changed: object) -> Floats:
        moved = run_policy(replace(shop, **changed), held, len(run.units))  # type: ignore[arg-type]
        return (moved.earned.sum(axis=0) - earned) / _STEP

    in_level = derivative(level=shop.level + _STEP)
    direct = {
        name: derivative(slopes={**shop.slopes, name: shop.slopes[name] + _STEP}) for name in ANCHOR_TERMS[shop.anchor]
    }
    if fit.model.memory_source == "estimated":
        direct["memory"] = derivative(memory=shop.memory + _STEP)
    series = fit.series.loc[shop.ids.index]
    shared = [direct.get(name, 0.0) - in_level * series[f"mean_{name}"].to_numpy() for name in _SHARED]
    return np.array([*shared, in_level])


def reach_of(fit: DemandFit, ids: pd.DataFrame, gradient: Floats) -> float:
    """Half the width of the 95% interval of a total with this gradient."""
    shared, in_level = gradient[:-1].sum(axis=1), gradient[-1]
    product, names = pd.factorize(ids["product_id"])
    long_run, short_run = group_sum(product, gradient[:2])
    own = fit.products.set_index("product_id").loc[names]
    variance = (
        shared @ fit.covariance_of(_SHARED) @ shared
        + long_run**2 @ own["own_long_run_variance"]
        + short_run**2 @ own["own_short_run_variance"]
        + 2 * (long_run * short_run) @ own["own_covariance"]
        + in_level**2 @ fit.series.loc[ids.index, "level_variance"]
        + in_level.sum() ** 2 * fit.model.shared_level_variance
    )
    return t_quantile(fit.model.degrees_of_freedom) * float(np.sqrt(max(variance, 0.0)))
