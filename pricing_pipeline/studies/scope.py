"""Which series, prices and periods the simulator studies cover."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pricing_pipeline.arrays import Floats
from pricing_pipeline.demand.result import DemandFit
from pricing_pipeline.errors import NotIdentifiedError
from pricing_pipeline.market.ladder import OFF_LADDER, rung_of
from pricing_pipeline.market.panel import Panel
from pricing_pipeline.market.shop import Measure, Shop


@dataclass(frozen=True)
class Scope:
    shop: Shop
    ladder: Floats
    periods: int


def scope_of(panel: Panel, fit: DemandFit, ladder: Sequence[float], days: int, aim: Measure | None) -> Scope:
    """Rungs within the prices that the fit saw, and the series on sale that may charge one of them."""
    if fit.long_run["estimate"] >= 0:
        raise NotIdentifiedError("The fitted slope is positive, so the model would favour any rise in price.")
    rungs = np.array(ladder)
    seen = panel.trusted & (panel.randomised | (fit.model.evidence == "observational"))
    logged = panel.multiplier[seen]
    rung = rung_of(logged, panel.list_price[seen], rungs)
    logged = np.where(rung == OFF_LADDER, logged, rungs[rung])
    rungs = rungs[(rungs >= logged.min()) & (rungs <= logged.max())]
    if not len(rungs):
        raise NotIdentifiedError(
            f"The ladder has no rung between {logged.min():.2f} and {logged.max():.2f} of list price, where "
            "the evidence lies. Set ladder under [plan]."
        )
    shop = fit.shop("revenue" if aim == "revenue" else None)
    shop = shop.only(shop.allows(rungs).sum(axis=0) > 0)
    if shop.ids.empty:
        raise NotIdentifiedError(
            "No product on sale may charge a rung of the ladder. Check min_price and max_price in products."
        )
    return Scope(shop, rungs, shop.calendar.periods_in(days))
