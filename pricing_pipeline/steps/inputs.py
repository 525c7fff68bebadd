"""The tables that the shop supplies: its price decisions, its products and its logs."""

from datetime import date, timedelta

import numpy as np

from pricing_pipeline import last_run, progress
from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCT_HISTORY, PRODUCTS
from pricing_pipeline.core.contracts.stored import ASSIGNMENTS, FILLED_ZEROS, WITHDRAWN_ASSIGNMENTS
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.storage import staging
from pricing_pipeline.storage.decisions import load_decisions, withdraw
from pricing_pipeline.storage.logs import load_logs, load_products
from pricing_pipeline.storage.product_history import edits_in_words, keeping_history, restate
from pricing_pipeline.storage.provenance import decisions_with_outcomes, sources_of
from pricing_pipeline.storage.staging import staged_dates, waiting_dates

# A backfill is meant to load the files as they are now, so these catch up.
_FILES = ["raw_logs", "assignments"]


@project_step(
    ASSIGNMENTS,
    WITHDRAWN_ASSIGNMENTS,
    deps=[],
    group="inputs",
    kinds=["file", "duckdb"],
    content=lambda session: session.store.rows("SELECT file FROM staging.decisions ORDER BY file"),
    watches=lambda project: last_run.state_of(project.decisions()),
)
def assignments(session: Session) -> Result:
    load_decisions(session.project, session.store)
    if day := session.request.withdraw:
        progress.say("withdrawn", str(withdraw(session.project, session.store, session.settings, day)))
    return Result()


@project_step(
    PRODUCTS,
    PRODUCT_HISTORY,
    deps=_FILES,
    catches_up=_FILES,
    group="inputs",
    kinds=["pandera", "duckdb"],
    content=lambda session: (sources_of(session.store), session.store.rows("FROM product_history ORDER BY ALL")),
)
def products(session: Session) -> Result:
    store = session.store
    edits = set(edits_in_words(store))
    with store.transaction(), keeping_history(store, session.settings.ladder):
        load_products(store)
    if session.request.restate:
        progress.say("restated", counted(restate(store, *session.request.restate), "product"))
    for sentence in set(edits_in_words(store)) - edits:
        progress.say("edited", sentence)
    return Result()


def _logs_content(session: Session) -> object:
    return sources_of(session.store, "logs"), decisions_with_outcomes(session.store), waiting_dates(session.store)


@project_step(
    LOGS,
    FILLED_ZEROS,
    deps=_FILES,
    catches_up=_FILES,
    group="inputs",
    kinds=["pandera", "duckdb"],
    content=_logs_content,
)
def logs(session: Session) -> Result:
    """One validated row per period, product and store. A run for the latest date also loads any other that changed."""
    store, settings, request = session.store, session.settings, session.request
    partitions, waiting = _partitions_of(session), waiting_dates(store)
    asked = request.backfill or request.partitions
    latest = min(partitions.last, last_run.Partitions.noted(session.project).last, date.today() - timedelta(1))
    if asked and (request.backfill or asked[1] < latest):
        # Where rejected_rows gives the places of a date's lines, they must follow the file.
        waiting = staging.waiting_dates_with_rejected_rows(store)
    dates = [*waiting, *(day for day in staging.known_dates(store) if asked and asked[0] <= day <= asked[1])]
    if request.backfill and not dates:
        progress.say("backfill", f"nothing to load: the logs run from {partitions.first} to {partitions.last}")
    loaded = load_logs(store, dates, settings.model.controls, settings.input) if dates else []
    if staged_dates(store):
        partitions.note(session.project)
    return Result(dates=loaded)


def _partitions_of(session: Session) -> last_run.Partitions:
    settings, dates = session.settings.input, staged_dates(session.store) or [date.today()]
    if settings.period == "week":
        first = dates[0] - timedelta((dates[0].weekday() - WEEKDAYS.index(settings.week_starts)) % 7)
        return last_run.Partitions(first, dates[-1], 7)
    return last_run.Partitions(dates[0], dates[-1], Calendar.of(np.array(dates, "datetime64[D]")).period_days)
