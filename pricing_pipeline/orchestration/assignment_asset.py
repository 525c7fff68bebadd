"""The asset that holds price decisions, and draws one when its run asks."""

from datetime import date

import dagster as dg

from pricing_pipeline.core.contracts.experiments import ASSIGNMENTS
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step
from pricing_pipeline.stages.draw import draw, needs_draw
from pricing_pipeline.warehouse.decisions import load_decisions

DRAW_TAG = "pricing/draw_for"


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
        if DRAW_TAG in context.run.tags:
            day = date.fromisoformat(context.run.tags[DRAW_TAG])
            if needs_draw(session.store, session.settings, day):
                draw(session.project, session.store, session.settings, day)
    return result(session, "assignments", "assignments")
