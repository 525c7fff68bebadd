"""The gate between the logs and the models.

It is not partitioned, so its checks see all the data at once, in every kind of launch.
"""

from collections.abc import Iterator
from contextlib import suppress

import dagster as dg
import pandas as pd

from pricing_pipeline.core.contracts.findings import Finding, findings_table
from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.errors import InputError, PricingError
from pricing_pipeline.orchestration.alerts import alert_failed_checks
from pricing_pipeline.orchestration.check_results import ROWS_SHOWN, check_results, check_specs
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import require_same_graph, result, step
from pricing_pipeline.stages import segment_files
from pricing_pipeline.stages.audit import checked_logs as audit
from pricing_pipeline.stages.stage import Figures, replace_findings
from pricing_pipeline.warehouse.access import publish_refusal
from pricing_pipeline.warehouse.charged import check_prices_charged
from pricing_pipeline.warehouse.gate import BLOCKING_CHECKS, check_rejected_rows, check_row_counts, sources_over_limit
from pricing_pipeline.warehouse.segments import drop_segment_tables, map_series
from pricing_pipeline.warehouse.source_checks import check_sources
from pricing_pipeline.warehouse.staging import accept_current, mark_blocking

_NAME = audit.name
_LOADING_CHECKS = BLOCKING_CHECKS | {"assigned_prices": "The prices charged are those that were assigned."}


def gate_asset(*, is_segmented: bool) -> dg.AssetsDefinition:
    """In a segmented shop, the checks that need a model run in each segment's own step."""
    checks = _LOADING_CHECKS if is_segmented else {**_LOADING_CHECKS, **audit.checks}

    @dg.asset(
        deps=audit.deps,
        group_name=audit.group,
        kinds={"python", "duckdb"},
        metadata=schema_metadata(LOGS, "logs"),
        check_specs=check_specs(_NAME, checks, BLOCKING_CHECKS),
    )
    def checked_logs(
        context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
    ) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
        """The logs, less the rows in held_out_rows, once every check has run. No model reads them before."""
        store = session.store
        with step(session, _NAME):
            require_same_graph(session, is_segmented=is_segmented)
            session.mark(_NAME, built=False)
            on_loading = [
                *check_row_counts(store),
                *check_sources(store, session.settings),
                *check_rejected_rows(store, session.settings.checks.max_rejected_share),
            ]
            blocking = [finding.message for finding in on_loading if finding.severity == "error"]
            figures, findings = _refuse(session, on_loading) if blocking else _admit(session, on_loading)
            alert_failed_checks(session.project, context.run.run_id, findings, context.log)
            at_fault_first = "ORDER BY kind NOT IN ('invalid', 'conflict'), file, line"
            rows = {"rejected_rows": store.frame(f"FROM rejected_rows {at_fault_first} LIMIT {ROWS_SHOWN}")}
            if blocking:
                yield from check_results(_NAME, findings, BLOCKING_CHECKS, rows)
                raise InputError("\n".join(blocking))
            if not is_segmented:
                rows["reward_rate"] = store.frame(f"FROM held_out_rows LIMIT {ROWS_SHOWN}")
        yield result(session, _NAME, "logs", figures)
        yield from check_results(_NAME, findings, checks, rows)

    return checked_logs


def _refuse(session: Session, on_loading: list[Finding]) -> tuple[Figures, pd.DataFrame]:
    store, findings = session.store, findings_table(on_loading)
    replace_findings(store, _NAME, findings)
    session.mark("warehouse", built=False)
    mark_blocking(store, sources_over_limit(store, session.settings.checks.max_rejected_share))
    with suppress(PricingError):  # a damaged snapshot must not hide why the run is blocked
        publish_refusal(session.project, store, findings)
    return {}, findings


def _admit(session: Session, on_loading: list[Finding]) -> tuple[Figures, pd.DataFrame]:
    store = session.store
    found = [*on_loading, *check_prices_charged(store)]
    with store.transaction():
        if session.settings.model.segment_by:
            figures: Figures = {}
            findings = findings_table([*found, *map_series(store, session.settings)])
            replace_findings(store, _NAME, findings)
            session.mark("segments", built=False)  # the segments' own findings have just gone
        else:
            figures, findings = audit.run(session.analysis, found)
            drop_segment_tables(store)
            segment_files.keep_only(session.project, [])
        accept_current(store)
        session.mark(_NAME)
    return figures, findings
