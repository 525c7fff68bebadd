"""Assets that put results where people read them."""

from datetime import timedelta

import dagster as dg

from pricing_pipeline.core.contracts.decisions import VERDICT
from pricing_pipeline.core.contracts.provenance import RUNS
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step
from pricing_pipeline.stages.reporting import read_results, write_outputs
from pricing_pipeline.version import code_version
from pricing_pipeline.warehouse.access import publish
from pricing_pipeline.warehouse.layout import FORMAT_VERSION
from pricing_pipeline.warehouse.provenance import record_run

_RESULTS = ["fit_comparison", "backtest", "policy_estimates", "sensitivity", "price_plan", "experiment_design"]
# The schedule runs daily, so two days without a run means that it has stopped.
_FRESH = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=50), warn_window=timedelta(hours=26))


@dg.asset(
    deps=[*_RESULTS, "bandit_study"],
    group_name="outputs",
    kinds={"html"},
    metadata=schema_metadata(VERDICT),
    freshness_policy=_FRESH,
)
def report(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    """report.html: the verdict, and the evidence for it."""
    store, project = session.store, session.project
    with step(session, "report", ["checked_logs", *_RESULTS, *["segments"] * bool(session.settings.model.segment_by)]):
        origin, is_current = f"Run {context.run.run_id}, code {code_version()}", session.is_current("bandit_study")
        results = read_results(project, store, session.settings, origin, is_bandit_study_current=is_current)
        verdict = write_outputs(project, store, results, session.instructions)
        session.note_outputs()
        session.mark("report")
    path = project.report.resolve()
    links = {"report": dg.MetadataValue.url(path.as_uri()), "path": dg.MetadataValue.path(path)}
    return result(session, "report", "verdict", {"verdict": verdict.headline, **links}, path.name)


@dg.asset(
    deps=["report", "assignments"],
    group_name="outputs",
    kinds={"duckdb"},
    metadata=schema_metadata(RUNS),
    freshness_policy=_FRESH,
)
def warehouse(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    """warehouse.duckdb: a read-only snapshot of every table, swapped into place whole."""
    project = session.project
    with step(session, "warehouse", ["checked_logs", "report"]):
        record_run(session.store, context.run.run_id, session.instructions)
        publish(project, session.store)
        session.mark("warehouse")
    figures = {"path": dg.MetadataValue.path(project.snapshot.resolve()), "format_version": FORMAT_VERSION}
    return result(session, "warehouse", "(FROM runs ORDER BY finished_at DESC)", figures, project.snapshot.name)
