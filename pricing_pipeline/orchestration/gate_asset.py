"""The gate between the logs and the models.

It is not partitioned, so its checks see all the data at once, in every kind of launch.
"""

from collections.abc import Iterable, Iterator

import dagster as dg
import numpy as np
import pandas as pd

from pricing_pipeline.checks.audit import CHECKS
from pricing_pipeline.contracts.findings import FINDINGS, findings_table
from pricing_pipeline.contracts.inputs import LOGS
from pricing_pipeline.contracts.results import DAILY_SALES, HELD_OUT_ROWS, PRICE_COVERAGE
from pricing_pipeline.errors import InputError
from pricing_pipeline.orchestration.alerts import alert_failed_checks
from pricing_pipeline.orchestration.metadata import schema_metadata, table_value
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step
from pricing_pipeline.studies.overview import daily_sales, price_coverage
from pricing_pipeline.warehouse.access import publish_refusal
from pricing_pipeline.warehouse.gate import (
    BLOCKING_CHECKS,
    check_rejected_rows,
    check_row_counts,
    sources_over_limit,
)
from pricing_pipeline.warehouse.staging import accept_current, mark_blocking

_NAME = "checked_logs"
_FINDINGS_SHOWN = 50


@dg.asset(
    deps=["logs", "products"],
    group_name="checks",
    kinds={"python", "duckdb"},
    metadata=schema_metadata(LOGS, "logs"),
    check_specs=[
        dg.AssetCheckSpec(name, asset=_NAME, description=about, blocking=name in BLOCKING_CHECKS)
        for name, about in (BLOCKING_CHECKS | CHECKS).items()
    ],
)
def checked_logs(
    context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
    """The logs, less the rows in held_out_rows, once every check has run. No model reads them before."""
    store = session.store
    with step(session, _NAME):
        limit = session.settings.checks.max_rejected_share
        on_loading = [*check_row_counts(store), *check_rejected_rows(store, limit)]
        blocking = [finding.message for finding in on_loading if finding.severity == "error"]
        findings = findings_table(on_loading if blocking else [*on_loading, *session.audit.findings])
        alert_failed_checks(session.project, context.run.run_id, findings, context.log)
        if blocking:
            session.mark(_NAME, built=False)
            session.mark("warehouse", built=False)
            mark_blocking(store, sources_over_limit(store, limit))
            publish_refusal(session.project, store, findings)
            yield from _check_results(findings, BLOCKING_CHECKS)
            raise InputError("\n".join(blocking))
        _store(session, findings)
    yield result(session, _NAME, "logs", {"rows_held_out": store.count("held_out_rows")})
    yield from _check_results(findings, BLOCKING_CHECKS | CHECKS)


def _store(session: Session, findings: pd.DataFrame) -> None:
    store, panel = session.store, session.audit.panel
    rows = np.flatnonzero(~panel.trusted)
    held_out = panel.catalogue.iloc[panel.series[rows]].assign(date=panel.calendar.date_of(panel.period[rows]))
    with store.transaction():
        store.replace(FINDINGS, findings)
        store.replace(HELD_OUT_ROWS, held_out)
        store.replace(DAILY_SALES, daily_sales(panel))
        store.replace(PRICE_COVERAGE, price_coverage(panel, session.settings.plan.ladder))
        accept_current(store)
        session.mark(_NAME)


def _check_results(findings: pd.DataFrame, names: Iterable[str]) -> Iterator[dg.AssetCheckResult]:
    for name in names:
        found = findings[findings["check_name"] == name].drop(columns="check_name")
        errors, warnings = (int((found["severity"] == level).sum()) for level in ("error", "warning"))
        yield dg.AssetCheckResult(
            check_name=name,
            passed=not errors and not warnings,
            severity=dg.AssetCheckSeverity.ERROR if errors else dg.AssetCheckSeverity.WARN,
            metadata={
                "errors": errors,
                "warnings": warnings,
                "findings": table_value(found.head(_FINDINGS_SHOWN)),
            },
        )
