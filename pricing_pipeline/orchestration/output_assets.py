"""Assets that put results where people read them."""

from datetime import timedelta
from pathlib import Path

import dagster as dg
import pandas as pd

from pricing_pipeline.contracts.decisions import VERDICT
from pricing_pipeline.contracts.provenance import RUNS
from pricing_pipeline.contracts.spreadsheets import to_csv
from pricing_pipeline.demo.folder import read_answer_key
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step
from pricing_pipeline.project import replacing
from pricing_pipeline.report.changes import EARLIER, changes_since
from pricing_pipeline.report.export import PLAN_SPELLS
from pricing_pipeline.report.page import render_report
from pricing_pipeline.report.results import QUERIES, Results
from pricing_pipeline.report.verdict import verdict_of
from pricing_pipeline.warehouse.access import publish
from pricing_pipeline.warehouse.layout import FORMAT_VERSION
from pricing_pipeline.warehouse.provenance import code_version, current_files, last_different_run, record_run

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
    with step(session, "report", ["checked_logs", *_RESULTS]):
        results = Results(
            {name: store.frame(query) for name, query in QUERIES.items()},
            answer_key=read_answer_key(project),
            title=project.folder.resolve().name,
            currency=session.settings.report.currency,
            is_bandit_study_current=session.is_current("bandit_study"),
            origin=f"Run {context.run.run_id}, code {code_version()}",
        )
        verdict = verdict_of(results)
        run_id = last_different_run(store, session.instructions)
        earlier = {name: store.frame(query, run_id) for name, query in EARLIER.items()}
        changes = changes_since(earlier, results, current_files(store), session.instructions, code_version())
        _write(project.report, render_report(results, verdict, changes))
        # With a byte order mark, so that Excel reads it as UTF-8.
        _write(project.plan_export, "\ufeff" + to_csv(store.frame(PLAN_SPELLS)) if len(results.plan_products) else None)
        _write(project.proposal, next(iter(results.experiment_design["settings"].dropna()), None))
        store.replace(VERDICT, pd.DataFrame([vars(verdict)]))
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


def _write(path: Path, text: str | None) -> None:
    """With nothing to write the file goes, so that an old plan does not outlive its evidence."""
    if text is None:
        path.unlink(missing_ok=True)
    else:
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
