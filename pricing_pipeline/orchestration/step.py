"""What every asset does around its own work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg
import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.errors import PricingError, counted, explain_os_error
from pricing_pipeline.orchestration.metadata import PREVIEW_ROWS, schema_metadata, table_value
from pricing_pipeline.orchestration.session import Session

Figures = dict[str, Any]
Tables = dict[str, pd.DataFrame]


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


def result(session: Session, name: str, table: str, figures: Figures | None = None) -> dg.MaterializeResult[None]:
    rows = session.store.count(table)
    session.progress.finished(name, counted(rows, "row"))
    preview = table_value(session.store.frame(f"FROM {table} LIMIT {PREVIEW_ROWS}"))
    return dg.MaterializeResult(metadata={"dagster/row_count": rows, "preview": preview, **(figures or {})})


def table_asset(
    *schemas: pa.DataFrameSchema, deps: Sequence[str], group: str
) -> Callable[[Callable[[Session], tuple[Tables, Figures]]], dg.AssetsDefinition]:
    """An asset that replaces these tables, the first of which it is named for, in one transaction.

    Its function returns the tables and its headline figures. A table that it leaves out is emptied.
    """
    name = str(schemas[0].name)

    def define(compute: Callable[[Session], tuple[Tables, Figures]]) -> dg.AssetsDefinition:
        @dg.asset(
            name=name,
            deps=deps,
            group_name=group,
            description=schemas[0].description,
            kinds={"python", "duckdb"},
            metadata=schema_metadata(schemas[0]),
        )
        def materialize(session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
            with step(session, name, deps), session.store.transaction():
                tables, figures = compute(session)
                for schema in schemas:
                    session.store.replace(schema, tables.get(str(schema.name)))
                session.mark(name)
            return result(session, name, name, figures)

        return materialize

    return define
