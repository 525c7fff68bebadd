"""Draw and record the prices of one hold, or withdraw them."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.experiments.assignment import assign_prices
from pricing_pipeline.core.experiments.learning import panel_for_drawing
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.decisions import (
    COVERS,
    hold_overlapping,
    record_decision,
    unlogged_prices,
    withdraw_decision,
)
from pricing_pipeline.warehouse.segments import read_inputs, segments_to_price
from pricing_pipeline.warehouse.staging import staged_dates
from pricing_pipeline.warehouse.store import Store

MOST_DAYS_AHEAD = 56


def needs_draw(store: Store, settings: Settings, day: date) -> bool:
    """False if that hold is already on record. Raises if it may not be drawn."""
    hold = hold_overlapping(store, day, day + timedelta(settings.experiment.hold_days - 1))
    if hold and hold[0] == day:
        return False
    if hold:
        raise InputError(
            f"A hold from {day} would overlap the one from {hold[0]} to {hold[1]}. Name a date outside it, "
            "or run `pricing withdraw` on that one."
        )
    today, logged = _today(settings), staged_dates(store)
    # A date in the logs that is still to come, and stands far from the rest, is mistyped.
    while len(logged) > 1 and logged[-1] > today and (logged[-1] - logged[-2]).days > MOST_DAYS_AHEAD:
        logged.pop()
    if (last := max(logged, default=date.min)) >= day:
        raise InputError(
            f"The logs already run to {last}, and a decision must come before its outcome. Name a later date."
        )
    follows_a_hold = hold_overlapping(store, day - timedelta(1), day - timedelta(1))
    if (day - max(today, last)).days > MOST_DAYS_AHEAD and not follows_a_hold:
        raise InputError(
            f"{day} is over {MOST_DAYS_AHEAD} days after both today and the logs' last date, {last}, so it looks "
            "mistyped. Name an earlier date, or the day after a hold that is already drawn."
        )
    return True


def draw(project: Project, store: Store, settings: Settings, day: date) -> None:
    """Segments are drawn in turn, and recorded as one decision."""
    segments: Sequence[str | None] = segments_to_price(store, ON_SALE_DAYS) if settings.model.segment_by else [None]
    unlogged = unlogged_prices(store, day)
    parts = [_draw(store, settings, np.datetime64(day, "D"), unlogged, *each) for each in enumerate(segments, 1)]
    record_decision(project, store, pd.concat(parts))


def withdraw(project: Project, store: Store, settings: Settings, day: date) -> Path:
    """Returns where the decision's file has gone."""
    if not store.count(f"assignments WHERE date = DATE '{day}'"):
        raise InputError(
            f"No hold starts on {day}. Each file in assignments/ is named for the day that its hold starts."
        )
    if day <= _today(settings) or store.count(
        f"logs AS sale SEMI JOIN assignments AS decision ON {COVERS} AND decision.date = DATE '{day}'"
    ):
        raise InputError(f"The hold from {day} has begun, so its prices may have been charged, and it stays on record.")
    return withdraw_decision(project, store, day)


def _today(settings: Settings) -> date:
    return datetime.now(ZoneInfo(settings.operations.timezone)).date()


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
