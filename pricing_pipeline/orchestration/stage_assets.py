"""The stages as assets of their own, for a shop that is modelled whole."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from pricing_pipeline.orchestration.alerts import alert_failed_checks
from pricing_pipeline.orchestration.check_results import check_results, check_specs
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import require_same_graph, result, step
from pricing_pipeline.stages.stage import Stage
from pricing_pipeline.warehouse.segments import with_segment


def description_of(stage: Stage, *, is_segmented: bool = False) -> dict[str, Any]:
    """What Dagster shows of the asset."""
    schema = with_segment(stage.schemas[0]) if is_segmented else stage.schemas[0]
    return {
        "group_name": stage.group,
        "description": schema.description,
        "kinds": {"python", "duckdb"},
        "metadata": schema_metadata(schema),
    }


def stage_asset(stage: Stage) -> dg.AssetsDefinition:
    name = stage.name

    @dg.asset(name=name, deps=stage.deps, check_specs=check_specs(name, stage.checks), **description_of(stage))
    def materialize(
        context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with step(session, name, stage.deps), session.store.transaction():
            require_same_graph(session, is_segmented=False)
            figures, findings = stage.run(session.analysis)
            session.mark(name)
        alert_failed_checks(session.project, context.run.run_id, findings, context.log)
        yield result(session, name, name, figures)
        yield from check_results(name, findings, stage.checks)

    return materialize
