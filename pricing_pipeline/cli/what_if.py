"""`pricing what-if`: a change valued on the last run's fit. It loads no file and starts no Dagster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pricing_pipeline.core.errors import NotIdentifiedError, counted, some_of
from pricing_pipeline.core.policies.preset import PriceChange, PriceList, require_known_names
from pricing_pipeline.core.studies.what_if import value_change
from pricing_pipeline.graph.candidates import read_price_list
from pricing_pipeline.project import Project
from pricing_pipeline.report.money import Money, figure
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.storage.access import published_fits


def answer(project: Project, change: Path | dict[str, Any], days: int | None, cost_change: float) -> Iterator[str]:
    """`change` is a price list, or the fields of a PriceChange."""
    settings = load_settings(project.settings)
    days = days or settings.plan.days
    policy = (
        PriceList(read_price_list(change.parent, change.name, settings), change.name)
        if isinstance(change, Path)
        else PriceChange(**change, name="the change")
    )
    fits, catalogue = published_fits(project)
    require_known_names(policy, catalogue)
    fits = [fit for fit in fits if fit.series["on_sale"].any()]
    if not fits:
        raise NotIdentifiedError("The logs do not show how sales respond to price. The report says what is missing.")
    parts = pd.concat(value_change(fit, policy, days, cost_change) for fit in fits)
    # Segments share weeks, and so their errors: their intervals' ends are added.
    rows, money = parts.groupby("outcome", sort=False).sum(numeric_only=True), Money(settings.report.currency)
    start = max(fit.model.next_date for fit in fits)
    yield f"Against today's prices, over {counted(days, 'day')} from {start:%Y-%m-%d}:\n"
    lines = [["", "at today's", "change", "", "likely (95%)", "of it, on neighbours"]]
    for outcome, row in rows.iterrows():
        write = figure if outcome == "units" else money
        share = f"{row['change'] / row['baseline']:+z.1%}" if abs(row["change"]) > row["baseline"] / 2000 > 0 else ""
        added, low, high, others = (write(row[name], "+") for name in ("change", "ci_low", "ci_high", "neighbours"))
        lines.append([outcome, write(row["baseline"]), added, share, f"{low} to {high}", others])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *cells in lines:
        yield f"  {first:<{widths[0]}}" + "".join(
            f"  {cell:>{width}}" for cell, width in zip(cells, widths[1:], strict=True)
        )
    last = rows.iloc[-1]
    if last["ci_low"] < 0 < last["ci_high"]:
        yield f"\nThe change in {last.name} could be a gain or a loss."
    warnings = list(parts["warning"].dropna().unique()[:3])
    modelled = pd.concat(fit.series.loc[fit.series["on_sale"], "product_id"] for fit in fits)
    if left_out := sorted(set(catalogue["product_id"]) - set(modelled)):
        warnings.append(f"Left out, as no longer on sale or with no fit: {some_of(left_out, 3)}.")
    yield from (f"\nWarning: {warning}" for warning in warnings)
