"""A fitted model on the rows of the logs."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio
from pricing_pipeline.core.demand.form import Form
from pricing_pipeline.core.demand.glm import fit_glm
from pricing_pipeline.core.demand.outcome import CERTAIN, Outcome
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.sample import build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import price_effect
from pricing_pipeline.core.market.panel import Panel


def base_scores(panel: Panel, fit: DemandFit, rows: Ints) -> tuple[Outcome, Floats]:
    """The rows' sales, and each one's score but for price: from its series, date and controls."""
    wanted = np.zeros_like(panel.trusted)
    wanted[rows] = True
    sales = sales_of(panel, wanted)
    # A row with no count of sessions had its series' usual number.
    known = wanted & ~np.isnan(sales.exposure)
    usual = ratio(group_sum(panel.series, np.where(known, sales.exposure, 0)), group_sum(panel.series, known))
    sales = replace(sales, exposure=np.where(np.isnan(sales.exposure), usual[panel.series], sales.exposure))

    base = np.where(sales.units > 0, CERTAIN, -CERTAIN)
    with suppress(NotIdentifiedError):
        sample = build_sample(panel, sales, wanted, time_effects=fit.model.time_effects)
        offset = price_effect(fit.slopes_of(sample.product), Form(fit.anchor, fit.model.memory).price_terms(sample))
        base[sample.rows] = fit_glm(sample.outcome, sample.controls, sample.effects, offset=offset).score - offset
    return sales.take(rows), base[rows]
