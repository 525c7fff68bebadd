"""The price plan, and when it is withheld."""

import numpy as np
import pandas as pd

from pricing_pipeline.demand.result import Evidence
from pricing_pipeline.evaluation.simulator import run_policy
from pricing_pipeline.market.ladder import shelf_price
from pricing_pipeline.market.shop import Measure
from pricing_pipeline.policies.model_based import best_fixed
from pricing_pipeline.studies.scope import Scope


def plan_prices(scope: Scope, evidence: Evidence) -> pd.DataFrame:
    """The best fixed price of each series, for each period."""
    shop, periods = scope.shop, scope.periods
    multiplier = run_policy(shop, best_fixed(shop, scope.ladder, periods), periods).multiplier
    count = len(shop.ids)
    return shop.ids.iloc[np.tile(np.arange(count), periods)].assign(
        date=shop.calendar.date_of(np.arange(periods)).astype("datetime64[us]").repeat(count),
        multiplier=multiplier.ravel(),
        price=shelf_price(shop.list_price, multiplier).ravel(),
        evidence=evidence,
    )


def reason_to_withhold(
    scope: Scope, evidence: Evidence, doubts: list[str], aim: Measure, allow_observational: bool
) -> str | None:
    """`doubts` are the identification faults that no setting overrides."""
    if evidence == "observational" and not allow_observational:
        return (
            "The price effect rests on prices that were not randomised. To plan from it all the same, set "
            "allow_observational = true under [plan]."
        )
    if doubts:
        return doubts[0]
    if scope.shop.measure != aim:
        return 'There are no costs, so margin is unknown. Supply unit_cost, or set aim = "revenue" under [plan].'
    return None
