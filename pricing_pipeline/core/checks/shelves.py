"""Shelves that were empty, or seem to have been."""

from collections.abc import Iterator
from functools import partial

from pricing_pipeline.core.arrays import Bools, group_any
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.core.market.panel import Panel

_finding = partial(Finding, "stock")


def check_shelves(panel: Panel, fit: DemandFit | None) -> Iterator[Finding]:
    def named(series: Bools) -> str:
        products = panel.catalogue["product_id"][series].unique()
        return f"{counted(len(products), 'product')} ({some_of(products, 3)})"

    if (runs := panel.empty_run).any():
        row = int(runs.argmax())
        date, product = panel.calendar.date_of(panel.period[[row]])[0], panel.catalogue["product_id"][panel.series[row]]
        period = "day" if panel.calendar.period_days == 1 else "week"
        yield _finding(
            "warning",
            f"Runs of zeros look like an empty shelf for {named(group_any(panel.series, runs > 0))}, on "
            f"{counted(int((runs > 0).sum()), 'row')} in all. The longest is {counted(int(runs[row]), period)} of "
            f"{product}, from {date}. Log stock, so that the plan knows what can be sold.",
            date,
            product_id=product,
        )
    if (sold_out := panel.stock == 0).any():
        yield _finding(
            "info",
            f"Stock ran out on {counted(int(sold_out.sum()), 'row')}, for {named(group_any(panel.series, sold_out))}. "
            "Demand there is taken as at least the units sold, and the plan sells no more than has been supplied.",
        )
    if fit and (is_last_lot := ((fit.series["supply"] == 0) & fit.series["on_sale"]).to_numpy()).any():
        yield _finding(
            "info",
            f"The logs show no delivery of {named(is_last_lot)}, so the plan sells only the stock in hand. "
            "If more will come, leave their stock blank.",
        )
