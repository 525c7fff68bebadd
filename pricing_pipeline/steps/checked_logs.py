"""The gate between loading and the models. It is not partitioned, so it sees all the data in every kind of launch."""

from contextlib import suppress

from pricing_pipeline.core.contracts.findings import findings_table
from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.contracts.stored import REJECTED_ROWS
from pricing_pipeline.core.errors import BlockedError, PricingError
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.storage.access import publish_refusal
from pricing_pipeline.storage.charged import check_prices_charged
from pricing_pipeline.storage.gate import (
    BLOCKING_CHECKS,
    check_rejected_rows,
    check_row_counts,
    check_sources,
    sources_over_limit,
)
from pricing_pipeline.storage.provenance import fingerprint
from pricing_pipeline.storage.staging import accept_current, mark_blocking


@project_step(
    LOGS,
    REJECTED_ROWS,
    deps=["raw_logs", "logs", "products", "assignments"],
    catches_up=["products", "assignments"],
    group="checks",
    checks=BLOCKING_CHECKS | {"assigned_prices": "The prices charged are those that were assigned."},
    blocking=tuple(BLOCKING_CHECKS),
    evidence={"rejected_rows": "FROM rejected_rows ORDER BY kind NOT IN ('invalid', 'conflict'), file, line"},
    content=lambda session: fingerprint(session.store, session.instructions),
)
def checked_logs(session: Session) -> Result:
    """The logs and products, once every line of every file is accounted for. No model reads them before."""
    store, limit = session.store, session.settings.checks.max_rejected_share
    found = [
        *check_row_counts(store, session.settings.input),
        *check_sources(store, session.settings),
        *check_rejected_rows(store, limit),
    ]
    errors = [finding.message for finding in found if finding.severity == "error"]
    findings = findings_table([*found, *check_prices_charged(store)])
    store.execute("DELETE FROM findings WHERE NOT list_contains(?, asset)", list(session.steps))
    store.replace_findings("checked_logs", findings)
    if errors:
        mark_blocking(store, sources_over_limit(store, limit))
        with suppress(PricingError):  # a damaged snapshot must not hide why the run is blocked
            publish_refusal(session.project, store, findings_table(found))
        raise BlockedError("\n".join(errors))
    accept_current(store)
    return Result()
