"""Other ways that the shop might be."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum, ratio, t_quantile
from pricing_pipeline.core.demand.baseline import RECENT_DAYS, references_today, start_of_last
from pricing_pipeline.core.demand.evidence import evidence_sample
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.rounds import learn_response
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import ANCHORS
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.market.terms import CROSS, term_named
from pricing_pipeline.core.studies.scope import Scope

COMPETITOR_SLOPE = -1.0
_MOST_PRODUCTS_REFITTED, _MANY_CATEGORIES = 1000, 100
_LEAST_CHANGE_IN_SWITCHING = 0.5


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    shop: Shop
    is_plausible: bool = True
    is_change: bool = False  # in the world after we choose, and not a mistake in the fit


def scenarios_of(
    panel: Panel, fit: DemandFit, scope: Scope, options: ModelOptions, from_list: bool
) -> Iterator[Scenario]:
    """Each of the scope's sample."""
    shop = scope.sample.shop
    for word, factor in (("smaller", 0.7), ("larger", 1.3)):
        slopes = {name: factor * slope for name, slope in shop.slopes.items()}
        yield Scenario(f"slopes_30pct_{word}", f"Slopes 30% {word}", replace(shop, slopes=slopes))
    yield from _switching(fit, scope)
    if shop.anchor != "none":
        # The first day's response taken for the lasting one; half of all moves are rises.
        slopes = {name: slope for name, slope in shop.slopes.items() if term_named(name).topic != "reference"}
        slopes["long_run"] = slopes["long_run"] + shop.slopes["short_run"] + shop.slopes.get("loss_extra", 0) / 2
        believed = replace(shop, anchor="none", memory=0.0, slopes=slopes)
        yield Scenario("reference_effect_ignored", "Reference effect ignored", believed, is_plausible=False)
        yield Scenario("memory_shorter", "Memory half as long", replace(shop, memory=shop.memory**2))
        yield Scenario("memory_longer", "Memory twice as long", replace(shop, memory=np.sqrt(shop.memory)))

    with suppress(NotIdentifiedError):
        yield from _other_anchors(panel, fit, shop, options, from_list)

    if shop.measure == "margin":
        yield Scenario(
            "costs_up_10pct", "Costs rise 10%", replace(shop, unit_cost=1.1 * shop.unit_cost), is_change=True
        )
    lost = 1 - 1.1**COMPETITOR_SLOPE
    description = f"A competitor: demand {lost:.0%} weaker at 10% above list"
    yield Scenario("competitor", description, replace(shop, competitor=COMPETITOR_SLOPE), is_change=True)


def _switching(fit: DemandFit, scope: Scope) -> Iterator[Scenario]:
    """One product's new price does what it did, while more or less of that comes from its neighbours."""
    shop, series = scope.sample.shop, scope.sampled[0]
    share = scope.shop.groups.share[series]
    if not share.any():
        return
    cross = shop.slopes.get(CROSS.name, np.zeros(len(series)))
    half_width = t_quantile(fit.model.degrees_of_freedom) * np.sqrt(fit.covariance_of([CROSS.name])[0, 0])
    change = max(half_width, 0.3 * abs(cross.mean()), _LEAST_CHANGE_IN_SWITCHING)
    for word, moved in (("more", change), ("less", -change)):
        slopes = shop.slopes | {CROSS.name: cross + moved, "long_run": shop.slopes["long_run"] - moved * share}
        description = f"{word.title()} switching: {abs(1.1**moved - 1):.0%} {word} demand if a whole category rises 10%"
        yield Scenario(f"switching_{word}", description, replace(shop, slopes=slopes))


def _other_anchors(
    panel: Panel, fit: DemandFit, shop: Shop, options: ModelOptions, from_list: bool
) -> Iterator[Scenario]:
    """The terms in a product's own price are refitted, and those in its category's prices and on visits stand."""
    series, count = shop.ids.index.to_numpy(), len(panel.products)
    # Whole categories where there are many, since the fit's cost goes with their number.
    turn = panel.category_of_product if panel.category_of_product.max() > _MANY_CATEGORIES else np.arange(count)
    product, is_refitted = panel.product_of_series[series], turn % -(-count // _MOST_PRODUCTS_REFITTED) == 0
    is_refitted[product] = True
    panel = panel if fit.model.plain else panel.with_empty_shelves()
    rows = panel.trusted & is_refitted[panel.product_of_series][panel.series]
    sample, compared = evidence_sample(panel.trusting(rows), options)[1], fit.anchors.set_index("anchor")
    member = panel.series[sample.rows]
    weight = sample.outcome.units * (panel.period[sample.rows] >= start_of_last(panel, RECENT_DAYS))

    def recent_effect(response: Response) -> Floats:
        effect = response.effect(sample.prices(response.form, response.weight), sample.product)
        return ratio(*(group_sum(member, each, panel.n_series) for each in (weight * effect, weight)))[series]

    def stands(name: str) -> bool:
        return term_named(name).on_visits or term_named(name).topic == "category"

    level = shop.level + recent_effect(fit.response)
    for anchor in (each for each in ANCHORS if each != fit.anchor):
        memory = compared["memory"].dropna().get(anchor, options.memory)
        with suppress(NotIdentifiedError):
            found = learn_response(sample, replace(options, anchor=anchor, memory=memory), with_visits=False).response
            slopes = {name: each for name, each in found.slopes.items() if not stands(name)}
            slopes |= {name: each for name, each in fit.response.slopes.items() if stands(name)}
            other = replace(
                shop,
                anchor=anchor,
                memory=found.form.memory,
                slopes={name: each[product] for name, each in slopes.items()},
                level=level - recent_effect(replace(fit.response, form=found.form, slopes=slopes)),
                reference=shop.list_price if from_list else references_today(panel, found.form)[series],
            )
            is_plausible = bool(compared["plausible"].get(anchor, True))
            yield Scenario(f"anchor_{anchor}", f"Anchor '{anchor}', refitted", other, is_plausible)
