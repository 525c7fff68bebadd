"""Assets that load the files."""

import warnings
from datetime import date, timedelta

import dagster as dg

from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCTS
from pricing_pipeline.core.errors import counted
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.metadata import PREVIEW_ROWS, schema_metadata, table_value
from pricing_pipeline.orchestration.partitions import CATCH_UP_TAG, Partitions
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import result, step
from pricing_pipeline.warehouse.loading import load_logs
from pricing_pipeline.warehouse.staging import current_sources, waiting_dates


@dg.asset(
    group_name="inputs",
    kinds={"file", "duckdb"},
    description=PRODUCTS.description,
    metadata=schema_metadata(PRODUCTS),
)
def products(session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    with step(session, "products"):
        read_changed_files(session)
    return result(session, "products", "products")


def log_assets(partitions: Partitions) -> list[dg.AssetsDefinition]:
    """Dagster repeats a range's metadata for each of its partitions, so that of these two is kept small."""
    shared = {
        "group_name": "inputs",
        "partitions_def": partitions.definition(),
        "backfill_policy": dg.BackfillPolicy.single_run(),
    }

    def raw_logs(session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
        """Every data line of the files in raw/, typed, with its file and line number."""
        with step(session, "raw_logs"):
            read_changed_files(session)
        sources = current_sources(session.store).query("kind == 'logs'")
        lines = int(sources["data_lines"].sum())
        session.progress.finished(
            "raw_logs", f"{counted(lines, 'line')} in {counted(sources['file'].nunique(), 'file')}"
        )
        preview = table_value(sources[["label", "data_lines"]].tail(PREVIEW_ROWS))
        return dg.MaterializeResult(metadata={"dagster/row_count": lines, "preview": preview})

    def logs(context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
        """One validated row per period, product and store."""
        with step(session, "logs"):
            read_changed_files(session)
            keys, settings = context.partition_key_range, session.settings
            dates = [
                date.fromisoformat(keys.start),
                date.fromisoformat(keys.end) + timedelta(partitions.period_days - 1),
            ]
            if CATCH_UP_TAG in context.run.tags:
                dates += waiting_dates(session.store)
            loaded = load_logs(session.store, min(dates), max(dates), settings.model.controls, settings.input)
        return result(session, "logs", "logs", {"rows_loaded": loaded})

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)  # backfill_policy
        return [
            dg.asset(
                **shared,
                kinds={"file", "duckdb"},
                metadata=schema_metadata(LOGS) | {"dagster/table_name": "staging.logs"},
            )(raw_logs),  # type: ignore[call-overload]
            dg.asset(
                **shared,
                deps=["raw_logs"],
                kinds={"pandera", "duckdb"},
                metadata=schema_metadata(LOGS, "raw_logs"),
            )(logs),  # type: ignore[call-overload]
        ]
