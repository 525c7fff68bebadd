"""The gate between the logs and the models.

It is not partitioned, so its checks see all the data at once, in every kind of launch.
"""

from collections.abc import Iterator
from contextlib import suppress

import dagster as dg
import numpy as np

from pricing_pipeline.checks.audit import CHECKS
from pricing_pipeline.contracts.findings import findings_table
from pricing_pipeline.contracts.gate import DAILY_SALES, HELD_OUT_ROWS, PRICE_COVERAGE
from pricing_pipeline.contracts.inputs import LOGS
from pricing_pipeline.errors import InputError, PricingError
from pricing_pipeline.orchestration.check_results import ROWS_SHOWN, check_results, check_specs
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step, store_findings
from pricing_pipeline.studies.overview import daily_sales, price_coverage
from pricing_pipeline.warehouse.access import publish_refusal
from pricing_pipeline.warehouse.decisions import check_prices_charged
from pricing_pipeline.warehouse.gate import (
    BLOCKING_CHECKS,
    check_rejected_rows,
    check_row_counts,
    sources_over_limit,
)
from pricing_pipeline.warehouse.source_checks import check_sources
from pricing_pipeline.warehouse.staging import accept_current, mark_blocking

_NAME = "checked_logs"
_ALL_CHECKS = BLOCKING_CHECKS | CHECKS | {"assigned_prices": "The prices charged are those that were assigned."}


@dg.asset(
    deps=["logs", "products"],
    group_name="checks",
    kinds={"python", "duckdb"},
    metadata=schema_metadata(LOGS, "logs"),
    check_specs=check_specs(_NAME, _ALL_CHECKS, BLOCKING_CHECKS),
)
def checked_logs(
    context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
    """The logs, less the rows in held_out_rows, once every check has run. No model reads them before."""
    store = session.store
    with step(session, _NAME):
        session.mark(_NAME, built=False)
        limit = session.settings.checks.max_rejected_share
        on_loading = [
            *check_row_counts(store),
            *check_sources(store, session.settings),
            *check_rejected_rows(store, limit),
        ]
        blocking = [finding.message for finding in on_loading if finding.severity == "error"]
        findings = findings_table(
            on_loading if blocking else [*on_loading, *session.audit.findings, *check_prices_charged(store)]
        )
        store_findings(context, session, _NAME, findings)
        at_fault_first = "ORDER BY kind NOT IN ('invalid', 'conflict'), file, line"
        rows = {"rejected_rows": store.frame(f"FROM rejected_rows {at_fault_first} LIMIT {ROWS_SHOWN}")}
        if blocking:
            session.mark("warehouse", built=False)
            mark_blocking(store, sources_over_limit(store, limit))
            with suppress(PricingError):  # a damaged snapshot must not hide why the run is blocked
                publish_refusal(session.project, store, findings)
            yield from check_results(findings, BLOCKING_CHECKS, rows)
            raise InputError("\n".join(blocking))
        _store(session)
        rows["reward_rate"] = store.frame(f"FROM held_out_rows LIMIT {ROWS_SHOWN}")
    yield result(session, _NAME, "logs", {"rows_held_out": store.count("held_out_rows")})
    yield from check_results(findings, _ALL_CHECKS, rows)


def _store(session: Session) -> None:
    store, panel = session.store, session.audit.panel
    rows = np.flatnonzero(~panel.trusted)
    held_out = panel.catalogue.iloc[panel.series[rows]].assign(date=panel.calendar.date_of(panel.period[rows]))
    with store.transaction():
        store.replace(HELD_OUT_ROWS, held_out)
        store.replace(DAILY_SALES, daily_sales(panel))
        store.replace(PRICE_COVERAGE, price_coverage(panel, session.settings.ladder))
        accept_current(store)
        session.mark(_NAME)
