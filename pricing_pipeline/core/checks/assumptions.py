"""What had to be assumed because the inputs do not say: prices, costs, traffic and empty shelves."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pricing_pipeline.core.arrays import Bools, group_any
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.core.market.equation import net_price
from pricing_pipeline.core.market.panel import Panel

_assumption = partial(Finding, "assumptions")
_stock = partial(Finding, "stock")


def check_assumptions(panel: Panel, fit: DemandFit | None) -> Iterator[Finding]:
    def named(series: Bools) -> str:
        noun = "product" if panel.catalogue["store_id"].isna().all() else "series"
        return f"{counted(int(series.sum()), noun)} ({some_of(panel.catalogue['product_id'][series].unique(), 3)})"

    inferred = panel.catalogue["list_price_inferred"].to_numpy()
    if inferred.any():
        yield _assumption(
            "warning" if panel.randomised[inferred[panel.series]].any() else "info",
            f"There is no list price for {named(inferred)}. The latest regular price stands in. "
            "Supply list_price in products to set it.",
        )
    has_store = panel.catalogue["store_id"].notna()
    if (mixed := ~has_store & has_store.groupby(panel.product_of_series).transform("any")).any():
        yield _assumption(
            "warning",
            f"Some rows have no store_id for {named(mixed.to_numpy())} that others sell in stores. They count as one "
            "more store. Fill in the store, or remove them if they are totals.",
        )
    uncosted = panel.catalogue["unit_cost"].isna().to_numpy()
    if uncosted.all():
        yield _assumption(
            "info", "There are no costs, so figures are revenue, not margin. Supply unit_cost for margin."
        )
    elif uncosted.any():
        yield _assumption("warning", f"Margins leave out {named(uncosted)} with no unit_cost. Supply it in products.")
    today = panel.catalogue
    if (loses := (net_price(today["list_price"], today["tax_rate"]) < today["unit_cost"]).to_numpy()).any():
        yield _assumption(
            "warning",
            f"The list price is below cost for {named(loses)}. Draws and plans use only prices that cover the cost, "
            "and leave alone a product that has none. To allow a loss, set below_cost = true under [rules].",
        )
    if fit is None:
        return
    withdrawn = ~fit.series["on_sale"].to_numpy()
    if withdrawn.any():
        # A mistyped date far ahead makes every other series look withdrawn.
        is_most = panel.units[withdrawn[panel.series]].sum() > panel.units.sum() / 2
        yield _assumption(
            "warning" if is_most else "info",
            f"Simulations and plans leave out {named(withdrawn)} with no usable row in the {ON_SALE_DAYS} days "
            f"up to the logs' last date, {panel.calendar.date_of(panel.period[-1:])[0]}.",
        )
    if fit.model.family == "poisson" and (panel.units > panel.sessions).any():
        yield _assumption("info", "Some rows have more units than sessions, so units are modelled as counts (Poisson).")
    elif stray := int(np.sum(panel.trusted & (panel.units > panel.sessions))):
        yield _assumption(
            "warning", f"Units exceed sessions on {counted(stray, 'row')}, and are capped there. Correct either column."
        )
    unknown = np.isnan(panel.sessions)
    if unknown.any() and not unknown.all():
        use = "The fit leaves them out." if fit.model.family == "binomial" else "Units are modelled as counts."
        yield _assumption("info", f"{counted(int(unknown.sum()), 'row')} lack sessions. {use}")


def check_shelves(panel: Panel, fit: DemandFit | None) -> Iterator[Finding]:
    def named(series: Bools) -> str:
        products = panel.catalogue["product_id"][series].unique()
        return f"{counted(len(products), 'product')} ({some_of(products, 3)})"

    if (runs := panel.empty_run).any():
        row = int(runs.argmax())
        date, product = panel.calendar.date_of(panel.period[[row]])[0], panel.catalogue["product_id"][panel.series[row]]
        period = "day" if panel.calendar.period_days == 1 else "week"
        yield _stock(
            "warning",
            f"Runs of zeros look like an empty shelf for {named(group_any(panel.series, runs > 0))}, on "
            f"{counted(int((runs > 0).sum()), 'row')} in all. The longest is {counted(int(runs[row]), period)} of "
            f"{product}, from {date}. Log stock, so that the plan knows what can be sold.",
            date,
            product_id=product,
        )
    if (sold_out := panel.stock == 0).any():
        yield _stock(
            "info",
            f"Stock ran out on {counted(int(sold_out.sum()), 'row')}, for {named(group_any(panel.series, sold_out))}. "
            "Demand there is taken as at least the units sold, and the plan sells no more than has been supplied.",
        )
    if fit and (is_last_lot := ((fit.series["supply"] == 0) & fit.series["on_sale"]).to_numpy()).any():
        yield _stock(
            "info",
            f"The logs show no delivery of {named(is_last_lot)}, so the plan sells only the stock in hand. "
            "If more will come, leave their stock blank.",
        )
