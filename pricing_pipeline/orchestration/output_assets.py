"""Assets that put results where people read them."""

from datetime import timedelta

import dagster as dg
import pandas as pd

from pricing_pipeline.contracts.decisions import VERDICT
from pricing_pipeline.demo.folder import read_answer_key
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import step
from pricing_pipeline.project import replacing
from pricing_pipeline.report.export import PLAN_SPELLS, spreadsheet_csv
from pricing_pipeline.report.page import render_report
from pricing_pipeline.report.results import QUERIES, Results
from pricing_pipeline.report.verdict import verdict_of
from pricing_pipeline.warehouse.access import publish
from pricing_pipeline.warehouse.layout import FORMAT_VERSION
from pricing_pipeline.warehouse.provenance import code_version, record_run

_RESULTS = ["fit_comparison", "backtest", "policy_estimates", "sensitivity", "price_plan"]
# The schedule runs daily, so two days without a run means that it has stopped.
_FRESH = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=50), warn_window=timedelta(hours=26))


@dg.asset(
    deps=_RESULTS,
    group_name="outputs",
    kinds={"html"},
    metadata=schema_metadata(VERDICT),
    freshness_policy=_FRESH,
)
def report(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    """report.html: the verdict, and the evidence for it."""
    store, project = session.store, session.project
    with step(session, "report", ["checked_logs", *_RESULTS]):
        results = Results(
            {name: store.frame(query) for name, query in QUERIES.items()},
            answer_key=read_answer_key(project),
            title=project.folder.resolve().name,
            currency=session.settings.report.currency,
            origin=f"Run {context.run.run_id}, code {code_version()}",
        )
        verdict = verdict_of(results)
        with replacing(project.report) as draft:
            draft.write_text(render_report(results, verdict), encoding="utf-8")
        if len(results.plan_products):
            with replacing(project.plan_export) as draft:
                draft.write_bytes(spreadsheet_csv(store.frame(PLAN_SPELLS)))
        else:
            project.plan_export.unlink(missing_ok=True)  # an old plan must not outlive its evidence
        store.replace(VERDICT, pd.DataFrame([vars(verdict)]))
        session.mark("report")
    session.progress.finished("report", project.report.name)
    return dg.MaterializeResult(
        metadata={"verdict": verdict.headline, "path": dg.MetadataValue.path(project.report.resolve())}
    )


@dg.asset(deps=["report"], group_name="outputs", kinds={"duckdb"}, freshness_policy=_FRESH)
def warehouse(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    """warehouse.duckdb: a read-only snapshot of every table, swapped into place whole."""
    project = session.project
    with step(session, "warehouse", ["checked_logs", "report"]):
        record_run(session.store, context.run.run_id, session.instructions)
        publish(project, session.store)
        session.mark("warehouse")
    session.progress.finished("warehouse", project.snapshot.name)
    path = dg.MetadataValue.path(project.snapshot.resolve())
    return dg.MaterializeResult(
        metadata={"path": path, "format_version": FORMAT_VERSION, "code_version": code_version()}
    )
