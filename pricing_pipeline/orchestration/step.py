"""What every asset does around its own work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.contracts.findings import Finding, findings_table
from pricing_pipeline.errors import NotIdentifiedError, PricingError, counted, explain_os_error
from pricing_pipeline.orchestration.alerts import alert_failed_checks
from pricing_pipeline.orchestration.check_results import check_results, check_specs
from pricing_pipeline.orchestration.metadata import PREVIEW_ROWS, schema_metadata, table_value
from pricing_pipeline.orchestration.session import Session

Figures = dict[str, Any]


@dataclass(frozen=True)
class Made:
    """What an asset's function returns. A table that it leaves out is emptied."""

    tables: dict[str, pd.DataFrame]
    figures: Figures = field(default_factory=dict)
    findings: Iterable[Finding] = ()


@contextmanager
def step(session: Session, name: str, needs: Sequence[str] = ()) -> Iterator[None]:
    """Shows progress, refuses stale inputs, and turns a user's error into a failure that reads plainly."""
    session.progress.started(name)
    try:
        # Dagster stops only the run in which a check failed. This holds in every other run too.
        for upstream in needs:
            if not session.is_current(upstream):
                raise PricingError(
                    f"{name} needs {upstream}, which has failed or has not run since the files, settings or "
                    "code changed. Materialize it first."
                )
        yield
    except PricingError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except OSError as error:
        raise dg.Failure(explain_os_error(error)) from None


def result(
    session: Session, name: str, table: str, figures: Figures | None = None, outcome: str = ""
) -> dg.MaterializeResult[None]:
    rows = session.store.count(table)
    session.progress.finished(name, outcome or counted(rows, "row"))
    preview = table_value(session.store.frame(f"FROM {table} LIMIT {PREVIEW_ROWS}"))
    return dg.MaterializeResult(metadata={"dagster/row_count": rows, "preview": preview, **(figures or {})})


def store_findings(context: dg.AssetExecutionContext, session: Session, asset: str, findings: pd.DataFrame) -> None:
    session.store.execute("DELETE FROM findings WHERE asset = ?", asset)
    session.store.insert("findings", findings)
    alert_failed_checks(session.project, context.run.run_id, findings, context.log)


def table_asset(
    *schemas: pa.DataFrameSchema, deps: Sequence[str], group: str, checks: Mapping[str, str] | None = None
) -> Callable[[Callable[[Session], Made]], dg.AssetsDefinition]:
    """An asset that replaces these tables, the first of which it is named for, in one transaction.

    Where the logs cannot give them, and its function raises NotIdentifiedError, they are all emptied.
    """
    name, checks = str(schemas[0].name), checks or {}

    def define(compute: Callable[[Session], Made]) -> dg.AssetsDefinition:
        @dg.asset(
            name=name,
            deps=deps,
            group_name=group,
            description=schemas[0].description,
            kinds={"python", "duckdb"},
            metadata=schema_metadata(schemas[0]),
            check_specs=check_specs(name, checks),
        )
        def materialize(
            context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
        ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
            with step(session, name, deps), session.store.transaction():
                try:
                    made = compute(session)
                except NotIdentifiedError as error:
                    made = Made({}, {"skipped": str(error)})
                for schema in schemas:
                    session.store.replace(schema, made.tables.get(str(schema.name)))
                findings = findings_table(made.findings, name)
                store_findings(context, session, name, findings)
                session.mark(name)
            yield result(session, name, name, made.figures)
            yield from check_results(findings, checks)

        return materialize

    return define
