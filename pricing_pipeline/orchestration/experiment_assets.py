"""Assets that design experiments, draw their prices and compare strategies."""

from datetime import date, timedelta

import dagster as dg
import numpy as np

from pricing_pipeline.contracts.experiments import ASSIGNMENTS, BANDIT_STUDY, EXPERIMENT_DESIGN
from pricing_pipeline.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.errors import InputError
from pricing_pipeline.experiments.assignment import assign_prices, panel_for_drawing
from pricing_pipeline.experiments.bandit_study import bandit_regrets
from pricing_pipeline.experiments.design import Goal, design_experiment
from pricing_pipeline.experiments.planning import noise_of, planning_shop
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import Made, result, step, table_asset
from pricing_pipeline.warehouse.decisions import hold_overlapping, load_decisions, record_decision
from pricing_pipeline.warehouse.staging import staged_dates

DRAW_TAG = "pricing/draw_for"


@table_asset(EXPERIMENT_DESIGN, deps=["demand_parameters"], group="experiments")
def experiment_design(session: Session) -> Made:
    settings, panel = session.settings, session.panel
    shop, basis = planning_shop(panel, session.fit)
    goal = Goal(**dict(settings.design))
    table = design_experiment(shop, basis, noise_of(panel, session.fit), settings.ladder, settings.rules.rules(), goal)
    chosen = table[table["chosen"]].iloc[0]
    return Made({"experiment_design": table}, {name: float(chosen[name]) for name in ("weeks", "precision", "cost")})


@table_asset(BANDIT_STUDY, deps=["demand_parameters"], group="experiments")
def bandit_study(session: Session) -> Made:
    shop, basis = planning_shop(session.panel, session.fit)
    table = bandit_regrets(shop, session.settings.experiment.options).assign(slopes=basis)
    last = table[(table["week"] == table["week"].max()) & (table["setting"] == "steady")]
    return Made(
        {"bandit_study": table}, {f"{row.strategy} regret %": float(row.regret_percent) for row in last.itertuples()}
    )


@dg.asset(
    deps=["demand_parameters"],
    group_name="experiments",
    kinds={"file", "duckdb"},
    description=ASSIGNMENTS.description,
    metadata=schema_metadata(ASSIGNMENTS),
)
def assignments(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    with step(session, "assignments", ["checked_logs"]):
        load_decisions(session.project, session.store)
        if DRAW_TAG in context.run.tags and needs_draw(session, day := date.fromisoformat(context.run.tags[DRAW_TAG])):
            _draw(session, day)
    return result(session, "assignments", "assignments")


def needs_draw(session: Session, day: date) -> bool:
    """False if that hold is already on record. Raises if it may not be drawn."""
    hold = hold_overlapping(session.store, day, day + timedelta(session.settings.experiment.hold_days - 1))
    if hold and hold[0] == day:
        return False
    if hold:
        raise InputError(
            f"A hold from {day} would overlap the one from {hold[0]} to {hold[1]}. Name a date outside it."
        )
    if (last := max(staged_dates(session.store), default=date.min)) >= day:
        raise InputError(
            f"The logs already run to {last}, and a decision must come before its outcome. Name a later date."
        )
    return True


def _draw(session: Session, day: date) -> None:
    settings, store, start = session.settings, session.store, np.datetime64(day, "D")
    options, controls = settings.experiment.options, settings.model.controls
    logs, products = store.read(logs_schema(controls)), store.read(PRODUCTS)
    panel = panel_for_drawing(logs, products, start, options, controls, settings.checks.accept_dates)
    if int(start.astype(int) - panel.calendar.start.astype(int)) % panel.calendar.period_days:
        raise InputError(f"The logs' weeks start on a {panel.calendar.start.item():%A}, and so must a hold.")
    unlogged = store.frame(
        """
        SELECT product_id, store_id, arg_max(price, date) AS price FROM assignments
        WHERE date < ? AND date > (SELECT max(date) FROM logs) GROUP BY ALL
        """,
        day,
    )
    last_price = panel.catalogue.merge(unlogged, on=["product_id", "store_id"], how="left")["price"].to_numpy(float)
    record_decision(
        session.project,
        store,
        assign_prices(panel, start, options, settings.model.options, settings.rules.rules(), last_price),
    )
