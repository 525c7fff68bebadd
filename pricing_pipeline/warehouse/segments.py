"""Which series belong to which segment, and each segment's rows on their way out and its results on their way in."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.columns import with_columns
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.inputs import PRODUCT_HISTORY, PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.segments import NO_SEGMENT, SEGMENT, SEGMENT_SERIES, SEGMENTS
from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.staging import CURRENT, segment_column
from pricing_pipeline.warehouse.store import Store, column_list, quoted

Inputs = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]  # logs, products and their history
MAX_SEGMENTS = 2_000
_PARQUET_FILES = "read_parquet(?, hive_partitioning = false)"
_LOGS = """(
    SELECT logs.*, own.segment AS "@segment" FROM logs JOIN segment_series AS own
        ON logs.product_id = own.product_id AND logs.store_id IS NOT DISTINCT FROM own.store_id
)"""
_PRODUCTS, _HISTORY = (
    f"""(
        SELECT {table}.*, segment AS "@segment"
        FROM {table} JOIN (SELECT DISTINCT product_id, segment FROM segment_series) USING (product_id)
    )"""
    for table in ("products", "product_history")
)


@dataclass(frozen=True)
class Segment:
    name: str
    checksum: str  # of its rows of logs and products
    rows: int
    days_behind: int


def map_series(store: Store, settings: Settings) -> Iterator[Finding]:
    """A series is in the segment of its latest row that names one, or else of its product."""
    own = settings.own_segment_column and quoted(segment_column(settings.own_segment_column))
    usable = f"SEMI JOIN {CURRENT} USING (source) WHERE problem IS NULL AND {own} IS NOT NULL"
    source, segment = "series LEFT JOIN products USING (product_id)", str(settings.segment_column)
    if own:
        segment = "coalesce(logged.segment, listed.segment)"
        source = f"""series
            LEFT JOIN (
                SELECT product_id AS product, store_id AS store, arg_max({own}, (date, {own})) AS segment
                FROM staging.logs {usable} GROUP BY ALL
            ) AS logged ON product = product_id AND store IS NOT DISTINCT FROM store_id
            LEFT JOIN (SELECT product_id, min({own}) AS segment FROM staging.products {usable} GROUP BY ALL) AS listed
                USING (product_id)
        """
    store.replace(SEGMENT_SERIES)
    store.execute(f"""
        INSERT INTO segment_series
        WITH series AS (
            SELECT DISTINCT product_id, store_id, FROM logs UNION ALL
            SELECT product_id, NULL FROM products ANTI JOIN logs USING (product_id) WHERE list_price IS NOT NULL
        )
        SELECT product_id, store_id, coalesce({segment}, '{NO_SEGMENT}') FROM {source} ORDER BY ALL
    """)
    ((segments, series, unnamed),) = store.rows(f"""
        SELECT count(DISTINCT segment), count(*), count(*) FILTER (segment = '{NO_SEGMENT}')
        FROM segment_series SEMI JOIN logs USING (product_id)
    """)
    setting = f'pricing.toml: [model] segment_by = "{settings.model.segment_by}"'
    if unnamed == series:
        raise InputError(f"{setting}, but no row of the logs or of products has a value there. Correct the name.")
    if segments > MAX_SEGMENTS:
        raise InputError(
            f"{setting} gives {segments:,} segments; the limit is {MAX_SEGMENTS:,}. Name a coarser column."
        )
    if unnamed:
        yield Finding(
            "row_counts",
            "warning",
            f"There is no {settings.model.segment_by} for {counted(unnamed, 'series')}, which are modelled together "
            f"as the segment {NO_SEGMENT}. segment_series lists them.",
        )


def list_segments(store: Store) -> list[Segment]:
    """Those with rows, the largest first: it takes longest, so it should start first."""
    rows = store.rows(f"""
        SELECT "@segment", concat_ws(':', logged.digest, listed.digest, edited.digest, rows), rows,
            max(last) OVER () - last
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
    return [Segment(*row) for row in rows]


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


def segments_to_price(store: Store, withdrawn_after_days: int) -> list[str]:
    """Those with recent rows, or with none yet."""
    withdrawn = {each.name for each in list_segments(store) if each.days_behind >= withdrawn_after_days}
    names = store.rows("SELECT DISTINCT segment FROM segment_series ORDER BY segment")
    return [name for (name,) in names if name not in withdrawn]


def read_inputs(store: Store, controls: Sequence[str], segment: str | None = None) -> Inputs:
    """Of the whole shop, or of one segment."""
    if segment is None:
        return store.read(logs_schema(controls)), store.read(PRODUCTS), store.read(PRODUCT_HISTORY)
    logs, products, history = (
        store.frame(f'SELECT * EXCLUDE "@segment" FROM {table} WHERE "@segment" = ? ORDER BY ALL', segment)
        for table in (_LOGS, _PRODUCTS, _HISTORY)
    )
    return logs, products, history


def export_inputs(store: Store, keys: Mapping[str, str], folder: Path) -> None:
    """Writes `folder/TABLE/key_of_segment=KEY/*.parquet` for each segment in `keys`, in one pass over the logs."""
    wanted = 'SELECT unnest($1::VARCHAR[]) AS "@segment", unnest($2::VARCHAR[]) AS key_of_segment'
    for name, table in {"logs": _LOGS, "products": _PRODUCTS, "product_history": _HISTORY}.items():
        rows = f'SELECT * EXCLUDE "@segment" FROM {table} JOIN ({wanted}) USING ("@segment")'
        store.execute(
            f"COPY ({rows}) TO $3 (FORMAT parquet, PARTITION_BY key_of_segment)",
            list(keys),
            list(keys.values()),
            str(folder / name),
        )


def import_inputs(store: Store, folder: Path, controls: Sequence[str]) -> None:
    """Makes a segment's files a scratch store's logs and products."""
    for schema in (logs_schema(controls), PRODUCTS, PRODUCT_HISTORY):
        store.replace(schema)
        if files := sorted(map(str, (folder / str(schema.name)).glob("*.parquet"))):
            store.execute(f"INSERT INTO {schema.name} BY NAME FROM {_PARQUET_FILES} ORDER BY ALL", _escaped(files))


def export_results(store: Store, schemas: Sequence[pa.DataFrameSchema], segment: str, folder: Path) -> None:
    for schema in schemas:
        rows = f"SELECT {column_list(schema.columns)}, $1::VARCHAR AS segment FROM {schema.name}"
        store.execute(f"COPY ({rows}) TO $2 (FORMAT parquet)", segment, str(folder / f"{schema.name}.parquet"))


def load_results(store: Store, schemas: Sequence[pa.DataFrameSchema], folders: Sequence[Path]) -> None:
    """Replaces each table with the segments' rows. The gate's own findings stay."""
    for schema in schemas:
        columns = "*"
        if schema.name == "findings":
            add_segment_column(store, "findings")
            store.execute("DELETE FROM findings WHERE asset != 'checked_logs' OR segment IS NOT NULL")
            columns = "* REPLACE (segment || ': ' || message AS message)"
        else:
            store.replace(with_segment(schema))
        files = _escaped([str(folder / f"{schema.name}.parquet") for folder in folders])
        store.execute(f"INSERT INTO {schema.name} BY NAME SELECT {columns} FROM {_PARQUET_FILES}", files)
    add_segment_column(store, "parameter_history")


def with_segment(schema: pa.DataFrameSchema) -> pa.DataFrameSchema:
    return with_columns(schema, {**schema.columns, "segment": SEGMENT})


def add_segment_column(store: Store, table: str) -> None:
    store.execute(f"ALTER TABLE {table} ADD COLUMN IF NOT EXISTS segment VARCHAR")


def drop_segment_tables(store: Store) -> None:
    for schema in (SEGMENTS, SEGMENT_SERIES):
        store.execute(f"DROP TABLE IF EXISTS {schema.name}")


def _escaped(paths: list[str]) -> list[str]:
    """DuckDB takes each for a pattern, and a project's folder may have brackets in its name."""
    return [glob.escape(path) for path in paths]
