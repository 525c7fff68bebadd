"""Draw and record the prices of one hold."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from pricing_pipeline.core.contracts.stored import ASSIGNMENTS
from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.core.experiments.assignment import assign_prices
from pricing_pipeline.core.experiments.learning import panel_for_drawing
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage import splitting
from pricing_pipeline.storage.decisions import MOST_DAYS_AHEAD, hold_overlapping, unlogged_prices, write_once
from pricing_pipeline.storage.rejected_products import rejected_products
from pricing_pipeline.storage.rollouts import rollout_overlapping
from pricing_pipeline.storage.staging import staged_dates
from pricing_pipeline.storage.store import Store


@project_step(
    ASSIGNMENTS,
    deps=["checked_logs", "segment_files", "assignments"],
    group="experiments",
    kinds=["file"],
    content=lambda session: sorted(path.name for path in session.project.assignments.glob("*.csv")),
)
def drawn_prices(session: Session) -> Result:
    """A new file in assignments/, when `pricing assign` or the schedule draw_prices asks. Other runs draw nothing."""
    store, settings, day = session.store, session.settings, session.request.draw_for
    if day is None:
        # `pricing assign` first brings the results up to date, so this is also said just before a draw.
        holds = store.value("SELECT count(DISTINCT date) FROM assignments")
        return Result(outcome=f"{counted(holds, 'hold')} on record so far")
    if not needs_draw(store, settings, day):
        return Result(outcome=f"already drawn: the decision for {day} stands")
    withdrawn = {name for name, _, days_behind in splitting.list_segments(store) if days_behind >= ON_SALE_DAYS}
    names = store.rows("SELECT DISTINCT segment FROM segment_series ORDER BY segment")
    unlogged, start = unlogged_prices(store, day), np.datetime64(day, "D")
    segments = enumerate((name for (name,) in names if name not in withdrawn), 1)
    known = splitting.units_of_series(store, settings).merge(unlogged, "left", ["product_id", "store_id"])
    decision = pd.concat([_draw(store, settings, start, known, *each) for each in segments])
    if decision.empty:
        raise InputError("No series on sale is in all of the lists under [experiment]. Loosen one.")
    write_once(session.project.decision(day), decision, ASSIGNMENTS)
    return Result(renews=["assignments"], outcome=f"{counted(len(decision), 'price')} from {day}")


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
    if start := rollout_overlapping(store, day, day + timedelta(settings.experiment.hold_days - 1)):
        raise InputError(
            f"The rollout from {start} sets those days' prices. End it: pricing rollout DIR --end --date {day}"
        )
    require_future(store, settings, day)
    return True


def require_future(store: Store, settings: Settings, day: date) -> None:
    today, logged = settings.operations.today, staged_dates(store)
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


def _draw(
    store: Store, settings: Settings, start: np.datetime64, known: pd.DataFrame, number: int, segment: str
) -> pd.DataFrame:
    options, controls = settings.experiment.options, settings.model.controls
    options = replace(options, exclude_products=[*options.exclude_products, *rejected_products(store)])
    inputs = splitting.rows_of(store, segment)
    panel = panel_for_drawing(*inputs, start, options, controls, settings.checks.accept_dates)
    if int(start.astype(int) - panel.calendar.start.astype(int)) % panel.calendar.period_days:
        raise InputError(f"The logs' weeks start on a {panel.calendar.start.item():%A}, and so must a hold.")
    series, is_cut = (
        panel.catalogue.merge(known, "left", ["product_id", "store_id"]),
        known.groupby("unit")["segment"].nunique().max() > 1,
    )
    rules = settings.within(panel.catalogue["product_id"]).rules.rules()
    batch = number if settings.model.segment_by else None
    return assign_prices(
        panel,
        start,
        options,
        settings.model.options,
        rules,
        series["price"].to_numpy(float),
        batch,
        series["unit"],
        bool(is_cut),
    )
