"""What the Dagster UI shows of an asset: its columns, rows, partitions and checks."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg
import pandas as pd

from pricing_pipeline.core.errors import some_of
from pricing_pipeline.defs.site import REFRESH, Context, Site, partitions_definition
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, Step
from pricing_pipeline.last_run import Partitions
from pricing_pipeline.storage.staging import waiting_dates
from pricing_pipeline.storage.store import sql_type

DATA_VERSION = "dagster/data_version"
UP_TO_DATE = "up_to_date"
# On a command's run. Dagster takes some milliseconds to record a date, so `pricing ui` records the old ones instead.
LEAVES_OLD_DATES = "pricing/leaves_old_dates"
_MANY_DATES, _LATEST_DATES = 250, 35
_ROWS_OF_A_TABLE, _ROWS_OF_A_DATE, _ROWS_OF_A_CHECK = 10, 5, 50
_COPIED_FROM = {"logs": "raw_logs", "checked_logs": "logs"}


def schema_metadata(site: Site, step: Step) -> dict[str, Any]:
    schema = step.tables[0]
    columns = [
        dg.TableColumn(name, sql_type(column), column.description, dg.TableColumnConstraints(nullable=column.nullable))
        for name, column in schema.columns.items()
    ]
    metadata = {"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": schema.name}
    if origin := _COPIED_FROM.get(step.name):
        origins = {name: [dg.TableColumnDep(site.key(origin), name)] for name in schema.columns}
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(origins)
    return metadata


def table_metadata(site: Site, session: Session, step: Step, result: Result) -> dict[str, Any]:
    store, table = session.store, step.table_names[0]
    preview = store.frame(f"FROM {table} {step.preview_order} LIMIT {_ROWS_OF_A_TABLE}")
    link = {"report": dg.MetadataValue.url(site.report_url)} if step.name == "report" and site.report_url else {}
    return {"dagster/row_count": store.count(table), "preview": _table(preview), **result.figures, **link}


def report_dates(
    context: Context, site: Site, session: Session, own: Sequence[date], loaded: Sequence[date]
) -> Iterator[dg.AssetMaterialization]:
    """Gives the run's own partitions their rows, and reports every other that is loaded and does not show as such."""
    for day, metadata in _metadata_of_dates(session, own).items():
        context.add_asset_metadata(metadata, partition_key=str(day))  # type: ignore[union-attr]
    yield from dates_to_report(
        context.instance, site, session, own, loaded, in_haste=LEAVES_OLD_DATES in context.run.tags
    )


def dates_to_report(
    instance: dg.DagsterInstance,
    site: Site,
    session: Session,
    own: Sequence[date] = (),
    loaded: Sequence[date] = (),
    *,
    in_haste: bool = False,
) -> Iterator[dg.AssetMaterialization]:
    """`in_haste`, long logs leave out the old dates that Dagster knows nothing of."""
    store, key, partitions = session.store, site.key("logs"), Partitions.noted(session.project)
    logged, version = (
        [day for (day,) in store.rows("SELECT DISTINCT date FROM logs")],
        session.built("logs").get("version"),
    )
    if not (logged and version):
        return
    dates = sorted({*logged, *partitions.between(partitions.first, partitions.end or date.today())})
    status = instance.get_status_by_partition(key, list(map(str, dates)), partitions_definition(partitions)) or {}
    due = {day for day in dates if status.get(str(day)) != dg.AssetPartitionStatus.MATERIALIZED}
    due |= set(map(partitions.holding, loaded)).intersection(dates)
    if in_haste and len(logged) > _MANY_DATES:
        first = sorted(logged)[-_LATEST_DATES]
        due = {day for day in due if day >= first or status.get(str(day))}
    due -= {*own, *map(partitions.holding, waiting_dates(store))}
    for day, metadata in _metadata_of_dates(session, sorted(due)).items():
        yield dg.AssetMaterialization(key, partition=str(day), metadata=metadata, tags={DATA_VERSION: version})


def _metadata_of_dates(session: Session, dates: Sequence[date]) -> dict[date, dict[str, Any]]:
    if not dates:
        return {}
    wanted = "FROM logs WHERE date IN (SELECT unnest(?::DATE[])) GROUP BY date"
    counts = dict(session.store.rows(f"SELECT date, count(*) {wanted}", dates))
    first_rows = session.store.frame(
        f"""
        SELECT unnest(rows, recursive := true)
        FROM (SELECT arg_min(logs, (product_id, store_id), {_ROWS_OF_A_DATE}) AS rows {wanted})
        """,
        dates,
    ).dropna(axis="columns", how="all")
    previews: dict[str, list[Mapping[str, Any]]] = {}
    for record in _records(first_rows):
        previews.setdefault(record["date"], []).append(record)
    return {
        day: {"dagster/partition_row_count": counts.get(day, 0)}
        | ({"preview": _table_of(previews[str(day)], first_rows.columns)} if day in counts else {})
        for day in dates
    }


def checks_of_step(step: Step) -> Mapping[str, str]:
    """What people read is also checked for being behind."""
    is_read = step.name in ("report", "warehouse")
    return {**step.checks, UP_TO_DATE: "It has every change that has been read."} if is_read else step.checks


def findings_of(session: Session, step: Step) -> pd.DataFrame:
    return session.store.frame("FROM findings WHERE asset = ? ORDER BY severity != 'error', rowid", step.name)


def evaluations(site: Site, session: Session, step: Step) -> Iterator[dg.AssetCheckEvaluation]:
    def evaluation(name: str, faults: Sequence[str], is_grave: bool, metadata: Any) -> dg.AssetCheckEvaluation:
        severity = dg.AssetCheckSeverity.ERROR if is_grave else dg.AssetCheckSeverity.WARN
        return dg.AssetCheckEvaluation(site.key(step.name), name, not faults, metadata, severity=severity)

    if UP_TO_DATE in checks_of_step(step):
        behind = session.behind(step.name) or ["logs"] * bool(waiting_dates(session.store))
        advice = f"Behind: {some_of(behind)}. Launch the job {site.name(REFRESH)}, or run `pricing run`."
        yield evaluation(UP_TO_DATE, behind, False, {"what to do": advice} if behind else {})
    findings = findings_of(session, step) if step.checks else pd.DataFrame()
    for name in step.checks:
        found = findings[findings["check_name"] == name].drop(columns=["check_name", "asset"])
        errors, warnings = (list(found.loc[found["severity"] == level, "message"]) for level in ("error", "warning"))
        tables = {"findings": found.head(_ROWS_OF_A_CHECK)}
        if name in step.evidence:
            tables["rows"] = session.store.frame(f"{step.evidence[name]} LIMIT {_ROWS_OF_A_CHECK}")
        shown = {title: _table(table) for title, table in tables.items() if len(table)}
        counts = {"errors": len(errors), "warnings": len(warnings)}
        yield evaluation(name, errors + warnings, bool(errors), counts | shown)


def _table(frame: pd.DataFrame) -> dg.TableMetadataValue:
    return _table_of(_records(frame), frame.columns)


def _table_of(records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> dg.TableMetadataValue:
    """A table and not Markdown, so that names from users' files stay text."""
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], schema)


def _records(frame: pd.DataFrame) -> list[Mapping[str, Any]]:
    frame = frame.assign(**{name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")})
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))
