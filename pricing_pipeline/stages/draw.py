"""Draw and record the prices of one hold."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.experiments.assignment import assign_prices
from pricing_pipeline.core.experiments.learning import panel_for_drawing
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.decisions import hold_overlapping, record_decision, unlogged_prices
from pricing_pipeline.warehouse.segments import read_inputs, segments_to_price
from pricing_pipeline.warehouse.staging import staged_dates
from pricing_pipeline.warehouse.store import Store


def needs_draw(store: Store, settings: Settings, day: date) -> bool:
    """False if that hold is already on record. Raises if it may not be drawn."""
    hold = hold_overlapping(store, day, day + timedelta(settings.experiment.hold_days - 1))
    if hold and hold[0] == day:
        return False
    if hold:
        raise InputError(
            f"A hold from {day} would overlap the one from {hold[0]} to {hold[1]}. Name a date outside it."
        )
    if (last := max(staged_dates(store), default=date.min)) >= day:
        raise InputError(
            f"The logs already run to {last}, and a decision must come before its outcome. Name a later date."
        )
    return True


def draw(project: Project, store: Store, settings: Settings, day: date) -> None:
    """Segments are drawn in turn, and recorded as one decision."""
    segments: Sequence[str | None] = segments_to_price(store, ON_SALE_DAYS) if settings.model.segment_by else [None]
    unlogged = unlogged_prices(store, day)
    parts = [_draw(store, settings, np.datetime64(day, "D"), unlogged, *each) for each in enumerate(segments, 1)]
    record_decision(project, store, pd.concat(parts))


def _draw(
    store: Store, settings: Settings, start: np.datetime64, unlogged: pd.DataFrame, number: int, segment: str | None
) -> pd.DataFrame:
    options, controls = settings.experiment.options, settings.model.controls
    inputs = read_inputs(store, controls, segment)
    panel = panel_for_drawing(*inputs, start, options, controls, settings.checks.accept_dates)
    if int(start.astype(int) - panel.calendar.start.astype(int)) % panel.calendar.period_days:
        raise InputError(f"The logs' weeks start on a {panel.calendar.start.item():%A}, and so must a hold.")
    last_price = panel.catalogue.merge(unlogged, on=["product_id", "store_id"], how="left")["price"].to_numpy(float)
    rules = (settings if segment is None else settings.within(panel.catalogue["product_id"])).rules.rules()
    batch = None if segment is None else number
    return assign_prices(panel, start, options, settings.model.options, rules, last_price, batch)
