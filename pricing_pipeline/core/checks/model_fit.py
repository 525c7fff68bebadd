"""What the draws say against the model, and what it could not measure."""

from collections.abc import Iterator, Sequence

import numpy as np

from pricing_pipeline.core.arrays import t_quantile
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import some_of
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import CROSS


def check_model_fit(fit: DemandFit) -> Iterator[Finding]:
    advice = "Remove pooled under [model], so that the model can learn this." if fit.model.plain else ""
    for message in fit.misfits["message"].unique():
        yield Finding(
            "model_fit",
            "warning",
            f"{message} So the estimates are unreliable, and the plan keeps only the changes that pay either way. "
            f"{advice}".strip(),
        )


def check_switching(panel: Panel, fit: DemandFit) -> Iterator[Finding]:
    """The first screen repeats this."""
    if fit.model.evidence == "randomised" and len(panel.products) > 1 and (message := _unmeasured(panel, fit)):
        yield Finding("switching", "info", message)


def cut_by_segments(categories: Sequence[str]) -> str:
    return (
        f"segment_by splits the categor{'y' if len(categories) == 1 else 'ies'} {some_of(categories)} across "
        "segments, so switching between those products is not measured, and a price cut may only take sales from "
        "another segment. Segment by a column that keeps each category whole, or give the parts their own categories."
    )


def _unmeasured(panel: Panel, fit: DemandFit) -> str | None:
    if fit.model.plain:
        return "This plain model leaves out switching between products, lost visits, thresholds and stocking up."
    if np.bincount(panel.group_of_series).max() == 1:
        return "Each category has one product, so switching between products could not be measured."
    names = [CROSS.name, CROSS.for_visits().name]
    slope = fit.terms.loc[fit.terms["term"].isin(names), "estimate"].sum()
    slope, variance = slope + fit.model.cross_shrinkage, fit.covariance_of(names).sum() + fit.model.cross_variance_saved
    half_width = t_quantile(fit.model.degrees_of_freedom) * np.sqrt(max(variance, 0))
    low, high = 1.1 ** (slope + np.array([-half_width, half_width])) - 1
    found = f" (a 10% rise everywhere moves demand by a further {low:+z.0%} to {high:+z.0%})" if half_width else ""
    caution = " The plan cuts a price only where that pays even with more of it." * bool(fit.unseen_switching)
    if panel.products["category"].isna().all():
        return (
            f"There are no categories, so switching between products was tested only across the whole shop{found}."
            f"{caution} Which products compete could not be measured: add category to products."
        )
    if caution:
        return (
            f"Switching between products could be measured only roughly{found}.{caution} More weeks, or smaller "
            "categories, would show more."
        )
    if not fit.model.separates_switching:
        return (
            "A category's prices always moved together, so switching within it could not be measured. Move a "
            "category's prices together, or draw them product by product first."
        )
    return None
