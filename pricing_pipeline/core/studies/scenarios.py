"""Other ways that the shop might be."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import ANCHOR_TERMS
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import Shop

COMPETITOR_SLOPE = -1.0


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    shop: Shop
    is_plausible: bool = True
    is_change: bool = False  # in the world after we choose, and not a mistake in the fit


def scenarios_of(
    panel: Panel, fit: DemandFit, shop: Shop, options: ModelOptions, from_list: bool
) -> Iterator[Scenario]:
    for word, factor in (("smaller", 0.7), ("larger", 1.3)):
        slopes = {name: factor * slope for name, slope in shop.slopes.items()}
        yield Scenario(f"slopes_30pct_{word}", f"Slopes 30% {word}", replace(shop, slopes=slopes))
    if shop.anchor != "none":
        # The first day's response taken for the lasting one; half of all moves are rises.
        folded = shop.slopes["long_run"] + shop.slopes["short_run"] + shop.slopes["loss_extra"] / 2
        believed = replace(shop, anchor="none", slopes={"long_run": folded})
        yield Scenario("reference_effect_ignored", "Reference effect ignored", believed, is_plausible=False)
        yield Scenario("memory_shorter", "Memory half as long", replace(shop, memory=shop.memory**2))
        yield Scenario("memory_longer", "Memory twice as long", replace(shop, memory=np.sqrt(shop.memory)))

    compared = fit.anchors.set_index("anchor")
    for anchor in (each for each in ANCHOR_TERMS if each != fit.anchor):
        memory = compared["memory"].dropna().get(anchor, options.memory)
        fixed = replace(
            options, anchor=anchor, memory=memory, pooled=fit.model.pooled, time_effects=fit.model.time_effects
        )
        with suppress(NotIdentifiedError):
            other = fit_panel(panel, fixed).shop_of(shop.ids.index, shop.measure)
            is_plausible = bool(compared["plausible"].get(anchor, True))
            yield Scenario(
                f"anchor_{anchor}",
                f"Anchor '{anchor}', refitted",
                other.from_list() if from_list else other,
                is_plausible,
            )

    if shop.measure == "margin":
        yield Scenario(
            "costs_up_10pct", "Costs rise 10%", replace(shop, unit_cost=1.1 * shop.unit_cost), is_change=True
        )
    lost = 1 - 1.1**COMPETITOR_SLOPE
    description = f"A competitor: demand {lost:.0%} weaker at 10% above list"
    yield Scenario("competitor", description, replace(shop, competitor=COMPETITOR_SLOPE), is_change=True)
