"""Which series belong to which segment, and each segment's rows on their way out and its results on their way in."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

import pandas as pd
import pandera.pandas as pa
import pyarrow
from pyarrow import parquet

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCT_HISTORY, PRODUCTS
from pricing_pipeline.core.contracts.tables import PRODUCT, STORE, conform, nulls, table, text, with_columns
from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.core.experiments.options import UNIT_COLUMNS
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage.staging import CURRENT, group_column
from pricing_pipeline.storage.store import Store, arrow_schema, column_list, literal, quoted

Rows = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]  # logs, products and their history
MAX_SEGMENTS = 2_000
_ROWS_HELD_BY_A_THREAD = 120_000
WHOLE_SHOP, NO_SEGMENT = "(all)", "(none)"
_SEGMENT = text("The value of the segment_by column; (all) without one.")
SEGMENT_SERIES = table(
    "segment_series",
    "The segment of each series, and of each listed product that has no rows yet.",
    product_id=PRODUCT,
    store_id=STORE,
    segment=_SEGMENT,
)
SPLIT_TABLES = (LOGS, PRODUCTS, PRODUCT_HISTORY)
_LOGS = """(
    SELECT logs.*, own.segment AS "@segment" FROM logs JOIN segment_series AS own
        ON logs.product_id = own.product_id AND logs.store_id IS NOT DISTINCT FROM own.store_id
)"""
_PRODUCTS, _HISTORY = (
    f"""(
        SELECT {name}.*, segment AS "@segment"
        FROM {name} JOIN (SELECT DISTINCT product_id, segment FROM segment_series) USING (product_id)
    )"""
    for name in ("products", "product_history")
)
_WITH_SEGMENTS = {"logs": _LOGS, "products": _PRODUCTS, "product_history": _HISTORY}


def series_with(column: str | None, settings: Settings) -> str:
    """A query for every series and its `value` in that column: of its latest row that has one, or of its product."""
    source, value = "series LEFT JOIN products USING (product_id)", column or f"'{WHOLE_SHOP}'"
    if column in settings.own_columns:
        own = quoted(group_column(str(column)))
        usable = f"SEMI JOIN {CURRENT} USING (source) WHERE problem IS NULL AND {own} IS NOT NULL"
        value = "coalesce(logged.value, listed.value)"
        source = f"""series
            LEFT JOIN (
                SELECT product_id AS product, store_id AS store, arg_max({own}, (date, {own})) AS value
                FROM staging.logs {usable} GROUP BY ALL
            ) AS logged ON product = product_id AND store IS NOT DISTINCT FROM store_id
            LEFT JOIN (SELECT product_id, min({own}) AS value FROM staging.products {usable} GROUP BY ALL) AS listed
                USING (product_id)
        """
    return f"""
        WITH series AS (
            SELECT DISTINCT product_id, store_id, FROM logs UNION ALL
            SELECT product_id, NULL FROM products ANTI JOIN logs USING (product_id) WHERE list_price IS NOT NULL
        )
        SELECT product_id, store_id, {value} AS value FROM {source}
    """


def units_of_series(store: Store, settings: Settings) -> pd.DataFrame:
    """With each one's segment. `unit` is null where each series draws alone."""
    unit = settings.experiment.unit
    column = "NULL::VARCHAR" if unit == "series" else UNIT_COLUMNS.get(unit, unit)
    return store.frame(f"""
        SELECT own.product_id, own.store_id, value AS unit, segment FROM ({series_with(column, settings)}) AS own
        JOIN segment_series AS other
            ON own.product_id = other.product_id AND own.store_id IS NOT DISTINCT FROM other.store_id
    """)


def map_series(store: Store, settings: Settings) -> Iterator[Finding]:
    store.replace(SEGMENT_SERIES)
    store.execute(f"""
        INSERT INTO segment_series SELECT product_id, store_id, coalesce(value, '{NO_SEGMENT}')
        FROM ({series_with(settings.segment_column, settings)}) ORDER BY ALL
    """)
    ((segments, series, unnamed),) = store.rows(f"""
        SELECT count(DISTINCT segment), count(*), count(*) FILTER (segment = '{NO_SEGMENT}')
        FROM segment_series SEMI JOIN logs USING (product_id)
    """)
    setting = f'pricing.toml: [model] segment_by = "{settings.model.segment_by}"'
    if series and unnamed == series:
        raise InputError(f"{setting}, but no row of the logs or of products has a value there. Correct the name.")
    if segments > MAX_SEGMENTS:
        raise InputError(
            f"{setting} gives {segments:,} segments; the limit is {MAX_SEGMENTS:,}. Name a coarser column."
        )
    if unnamed:
        yield Finding(
            "segment_names",
            "warning",
            f"There is no {settings.model.segment_by} for {counted(unnamed, 'series')}, which are modelled together "
            f"as the segment {NO_SEGMENT}. segment_series lists them.",
        )


def list_segments(store: Store) -> list[tuple[str, str, int]]:
    """The name, checksum and days behind of those with rows. The largest takes longest, so it comes first."""
    return store.rows(f"""
        SELECT "@segment", concat_ws(':', logged.digest, listed.digest, edited.digest, rows), max(last) OVER () - last
        FROM (
            SELECT "@segment", sum(hash(*COLUMNS(*)))::VARCHAR AS digest, count(*) AS rows, max(date) AS last
            FROM {_LOGS} GROUP BY "@segment"
        ) AS logged LEFT JOIN (
            SELECT "@segment", sum(hash(*COLUMNS(*)))::VARCHAR AS digest FROM {_PRODUCTS} GROUP BY "@segment"
        ) AS listed USING ("@segment") LEFT JOIN (
            SELECT "@segment", sum(hash(*COLUMNS(*)))::VARCHAR AS digest FROM {_HISTORY} GROUP BY "@segment"
        ) AS edited USING ("@segment")
        ORDER BY rows DESC, "@segment"
    """)


def cut_categories(store: Store) -> dict[str, list[str]]:
    """By segment: its categories of which another segment has products in the same store."""
    rows = store.rows("""
        SELECT segment, list(DISTINCT category ORDER BY category) FROM (
            SELECT segment, category FROM segment_series JOIN products USING (product_id)
            SEMI JOIN logs USING (product_id) WHERE category IS NOT NULL
            QUALIFY count(DISTINCT segment) OVER (PARTITION BY category, store_id) > 1
        ) GROUP BY segment
    """)
    return dict(rows)


def rows_of(store: Store, segment: str, since: date = date.min) -> Rows:
    logs, products, history = (
        store.frame(f'SELECT * EXCLUDE "@segment" FROM {rows} WHERE "@segment" = ?', segment)
        for rows in (f"(FROM {_LOGS} WHERE date >= DATE '{since}')", _PRODUCTS, _HISTORY)
    )
    return logs, products, history


def export_rows(store: Store, folders: Mapping[str, Path], scratch: Path) -> None:
    """Fills each segment's folder with a folder for each table, in one pass over the logs."""
    wanted = 'SELECT unnest($1::VARCHAR[]) AS "@segment", unnest(range(len($1::VARCHAR[]))) AS number_of_segment'
    store.execute(f"SET partitioned_write_flush_threshold = {_ROWS_HELD_BY_A_THREAD}")
    for name, rows in _WITH_SEGMENTS.items():
        store.execute(
            f"""
            COPY (SELECT * EXCLUDE "@segment" FROM {rows} JOIN ({wanted}) USING ("@segment"))
            TO $2 (FORMAT parquet, PARTITION_BY number_of_segment)
            """,
            *(list(folders), str(scratch / name)),
        )
        for number, folder in enumerate(folders.values()):
            if (part := scratch / name / f"number_of_segment={number}").exists():
                part.rename(folder / name)
            else:
                (folder / name).mkdir()
                store.execute(f"COPY (FROM {name} LIMIT 0) TO ?", str(folder / name / "empty.parquet"))


def attach(store: Store, folder: Path) -> None:
    """Makes a segment's rows the tables of a scratch store."""
    for name in _WITH_SEGMENTS:
        store.execute(f"CREATE VIEW {name} AS FROM {_parquet(sorted((folder / name).iterdir()))}")


def read_rows(store: Store) -> Rows:
    """Most shops leave most columns of the logs empty, and those are not read."""
    counts = store.frame("SELECT count(COLUMNS(*)) FROM logs").iloc[0]
    unused = {name: column for name, column in LOGS.columns.items() if not counts.get(name, 1)}
    logs = store.frame(f"SELECT {column_list(counts.index.difference(list(unused)))} FROM logs")
    logs = pd.DataFrame(dict(logs) | {name: nulls(column, len(logs)) for name, column in unused.items()}, copy=False)
    return logs, store.frame("FROM products"), store.frame("FROM product_history")


def product_ids(store: Store) -> list[str]:
    return [product for (product,) in store.rows("SELECT DISTINCT product_id FROM logs")]


def write_table(schema: pa.DataFrameSchema, rows: pd.DataFrame | None, segment: str, folder: Path) -> None:
    typed = arrow_schema(schema)
    table = typed.empty_table()
    if rows is not None and len(rows):
        table = pyarrow.Table.from_pandas(conform(rows, schema), preserve_index=False).cast(typed)
    table = table.append_column("segment", pyarrow.repeat(segment, len(table)))
    parquet.write_table(table, folder / f"{schema.name}.parquet", store_schema=False)


def attach_result(store: Store, name: str, folders: Sequence[Path]) -> None:
    """Makes what these folders have of it a table of a scratch store."""
    files = _parquet([folder / f"{name}.parquet" for folder in folders])
    store.execute(f"CREATE OR REPLACE VIEW {name} AS SELECT * EXCLUDE segment FROM {files}")


def load_results(
    store: Store, asset: str, schemas: Sequence[pa.DataFrameSchema], folders: Sequence[Path], *, named: bool
) -> None:
    """Replaces the asset's tables and findings with those in the segments' folders."""

    def insert(name: str, columns: str) -> None:
        files = _parquet([folder / f"{name}.parquet" for folder in folders])
        store.execute(f"INSERT INTO {name} BY NAME SELECT {columns} FROM {files}")

    with store.transaction():
        for schema in schemas:
            store.replace(with_columns(schema, {**schema.columns, "segment": _SEGMENT}) if named else schema)
            insert(str(schema.name), "*" if named else "* EXCLUDE segment")
        for name in ("findings", "parameter_history") if named else ():
            store.execute(f"ALTER TABLE {name} ADD COLUMN IF NOT EXISTS segment VARCHAR")
        store.execute("DELETE FROM findings WHERE asset = ?", asset)
        insert("findings", "* REPLACE (segment || ': ' || message AS message)" if named else "* EXCLUDE segment")


def _parquet(paths: Sequence[Path]) -> str:
    """DuckDB takes each path for a pattern, and a project's folder may have brackets in its name."""
    patterns = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{patterns}], hive_partitioning = false)"
