"""From staged lines to `logs` and `products`: each line is loaded, or listed in `rejected_rows`."""

from collections.abc import Collection, Sequence
from datetime import date

import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.sources import TOTAL
from pricing_pipeline.core.contracts.tables import conform, with_columns
from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.storage.charged import join_decisions
from pricing_pipeline.storage.decisions import COVERS
from pricing_pipeline.storage.roll_up import period_of, roll_up, whole_periods
from pricing_pipeline.storage.staging import CURRENT, IS_ARCHIVED, control_column
from pricing_pipeline.storage.store import Store, column_list, quoted
from pricing_pipeline.storage.zeros import fill_zeros, remove_zeros

_ROWS_AT_ONCE = 500_000
_MOST_BATCHES = 20  # each may scan all the staged lines
# Ranges of dates that cut no period and no hold.
_BATCHES = f"""
    WITH days AS (
        SELECT date AS day, count(*) AS lines FROM staging.logs SEMI JOIN reloading USING (date) GROUP BY date
    ), holds AS (SELECT DISTINCT date, until FROM assignments), starts AS (
        SELECT day, lines, (SELECT min({{period}}) FROM holds WHERE start BETWEEN {{period}} AND until) AS held, start
        FROM (SELECT day, lines, {{period}} AS start FROM (SELECT *, day AS date FROM days))
    )
    SELECT min(day), max(day) FROM (
        SELECT day, sum(lines) OVER (ORDER BY coalesce(held, start))
            // greatest($1, sum(lines) OVER () // {_MOST_BATCHES}) AS batch
        FROM starts
    ) GROUP BY batch ORDER BY batch
"""
# A period that sold nothing, and gave no price, is taken to have charged any that was drawn for it.
_AT_THE_PRICE_ASSIGNED = f"""
    UPDATE built AS sale SET price = decision.price
    FROM assignments AS decision, (
        SELECT DISTINCT {{period}} AS date, product_id, store_id FROM staging.logs WHERE is_unpriced AND units = 0
    ) AS blank
    WHERE sale.units = 0 AND {COVERS} AND blank.date = sale.date AND blank.product_id = sale.product_id
        AND blank.store_id IS NOT DISTINCT FROM sale.store_id AND NOT EXISTS (FROM staging.prices)
"""


def load_products(store: Store) -> None:
    with store.transaction():
        store.execute("DELETE FROM rejected_rows WHERE input = 'products'")
        list_unusable_lines(store, "products")
        store.execute(f"""
            CREATE OR REPLACE TEMP VIEW batch AS
            SELECT label AS "@label", line AS "@line", arrived, {IS_ARCHIVED} AS is_archived,
                {column_list(PRODUCTS.columns)}
            FROM staging.products JOIN {CURRENT} USING (source) WHERE problem IS NULL
        """)
        _reject_totals(store)
        _reject_outdated(store)
        store.replace(PRODUCTS, store.frame(f"{_one_row_per_key(store, PRODUCTS)} ORDER BY product_id"))


def _reject_totals(store: Store) -> None:
    """A product may be called Total, so a line is a total only if the logs never name it."""
    store.execute(f"""
        INSERT INTO rejected_rows BY NAME
        SELECT "@label" AS file, "@line" AS line, 'The line is a total.' AS reason, 'header' AS kind,
            'products' AS input
        FROM (
            FROM batch WINDOW file AS (PARTITION BY "@label")
            QUALIFY regexp_matches(product_id, '{TOTAL}', 'i') OR count(list_price) OVER file > 2
                AND regexp_matches(product_id, 'total|sum|gesamt|^all', 'i')
                AND abs(2 * list_price - sum(list_price) OVER file) < 0.02
        ) ANTI JOIN (FROM staging.logs WHERE problem IS NULL) USING (product_id)
    """)


def _reject_outdated(store: Store) -> None:
    """A product's line in an archived file gives way to one that came later. `batch` is left with the others."""
    store.execute("""
        INSERT INTO rejected_rows BY NAME
        SELECT "@label" AS file, "@line" AS line, 'copy' AS kind, 'products' AS input,
            'The product is loaded from the newer ' || arg_max("@label", arrived) OVER same || '.' AS reason
        FROM batch ANTI JOIN (SELECT file AS "@label", line AS "@line" FROM rejected_rows) USING ("@label", "@line")
        WINDOW same AS (PARTITION BY product_id) QUALIFY is_archived AND arrived < max(arrived) OVER same;
        CREATE OR REPLACE TEMP TABLE listed AS FROM batch
        ANTI JOIN (SELECT file AS "@label", line AS "@line" FROM rejected_rows) USING ("@label", "@line");
        CREATE OR REPLACE TEMP VIEW batch AS FROM listed
    """)


def list_unusable_lines(store: Store, table: str) -> None:
    """These belong to no date, so they are listed as soon as their file is read."""
    store.execute(f"DELETE FROM rejected_rows WHERE input = '{table}' AND kind NOT IN ('conflict', 'copy', 'return')")
    store.execute(f"""
        INSERT INTO rejected_rows BY NAME
        SELECT label AS file, line, problem AS reason, '{table}' AS input,
            if(is_header, 'header', coalesce({"set_apart" if table == "logs" else "NULL"}, 'invalid')) AS kind
        FROM staging.{table} JOIN {CURRENT} USING (source) WHERE problem IS NOT NULL ORDER BY label, line
    """)


def match_controls(store: Store, controls: Sequence[str]) -> None:
    """Give `logs` the columns that the settings call for. Its rows are then loaded again."""
    schema = logs_schema(controls)
    if [name for name, *_ in store.rows("DESCRIBE logs")] != list(schema.columns):
        store.replace(schema)
        store.execute("DELETE FROM staging.loaded; DELETE FROM filled_zeros")


def load_logs(store: Store, dates: Collection[date], controls: Sequence[str], settings: InputSettings) -> list[date]:
    """Replaces the periods and the holds that these dates fall in, and returns their dates."""
    period = period_of(settings)
    store.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE reloading AS
        WITH asked AS (SELECT unnest($1::DATE[]) AS day), holds AS (SELECT DISTINCT date, until FROM assignments),
        days AS (
            SELECT day AS date FROM asked UNION SELECT date + unnest(range(until - date + 1))::INTEGER
            FROM holds SEMI JOIN asked ON day BETWEEN date AND until
        )
        {whole_periods("days", settings)}
        """,
        list(dates),
    )
    in_range = "date IN (FROM reloading)"
    with store.transaction():
        remove_zeros(store)
        for table in ("logs", "rejected_rows", "staging.loaded", "staging.waiting_dates"):
            store.execute(f"DELETE FROM {table} WHERE {in_range}")
        store.execute(f"""
            INSERT INTO rejected_rows BY NAME
            SELECT label AS file, line, reason, 'copy' AS kind, 'logs' AS input, {period} AS date
            FROM (FROM staging.copies WHERE {in_range}) ORDER BY file, line
        """)
        for first, last in store.rows(_BATCHES.format(period=period), _ROWS_AT_ONCE):
            _load_batch(store, f"{in_range} AND date BETWEEN '{first}' AND '{last}'", controls, settings)
        if settings.roll_up == "orders":
            fill_zeros(store, controls)
    return [day for (day,) in store.rows("FROM reloading ORDER BY date")]


def _load_batch(store: Store, in_range: str, controls: Sequence[str], settings: InputSettings) -> None:
    schema, period = logs_schema(controls), period_of(settings)
    values = [
        column_list([name for name in schema.columns if name not in ("date", *controls)]),
        *(f"{quoted(control_column(name))} AS {quoted(name)}" for name in controls),
    ]
    store.execute(f"""
        CREATE OR REPLACE TEMP VIEW batch AS
        SELECT label AS "@label", line AS "@line", date AS "@day", {period} AS date, {", ".join(values)}
        FROM (FROM staging.logs WHERE {in_range}) JOIN {CURRENT} USING (source)
        ANTI JOIN staging.copies USING (label, line) WHERE problem IS NULL
    """)
    rows = roll_up(store, schema, settings) if settings.roll_up else _one_row_per_key(store, schema)
    # Not temporary: that would stay in memory, uncompressed, until the commit.
    store.execute(f"CREATE OR REPLACE TABLE built AS {rows} ORDER BY date, product_id, store_id")
    store.execute(_AT_THE_PRICE_ASSIGNED.format(period=period))
    join_decisions(store, "built", are_orders=settings.roll_up == "orders")
    _validate(store, schema, controls, has_arms=settings.roll_up == "visits")
    store.execute("""
        INSERT INTO logs BY NAME SELECT * EXCLUDE ("@lines") FROM built;
        INSERT INTO staging.loaded SELECT date, sum("@lines"), count(*) FROM built GROUP BY date;
        DROP TABLE built
    """)


def _one_row_per_key(store: Store, schema: pa.DataFrameSchema) -> str:
    """Rejects copies and conflicts in `batch`, and returns the query for the rows that are left."""
    names = list(schema.unique or ())
    key, values = column_list(names), column_list(schema.columns)
    compared = column_list([name for name in schema.columns if name != "product_name"])
    same_key = " AND ".join(f"batch.{name} IS NOT DISTINCT FROM repeated.{name}" for name in names)
    what = "date, product and store" if "date" in names else "product"
    store.execute(f"""
        INSERT INTO rejected_rows BY NAME
        WITH repeated AS (SELECT {key} FROM batch GROUP BY ALL HAVING count(*) > 1),
        lines AS (SELECT batch.*, "@label" || ' line ' || "@line" AS "@place" FROM batch JOIN repeated ON {same_key}),
        judged AS (
            SELECT "@label" AS file, "@line" AS line, "@place" AS place,
                {"date" if "date" in names else "NULL"} AS date,
                count(DISTINCT row({compared})) OVER same > 1 AS differs,
                row_number() OVER (same ORDER BY "@label", "@line") AS position,
                arg_min("@place", ("@label", "@line"), 6) OVER same AS places
            FROM lines WINDOW same AS (PARTITION BY {key})
        )
        SELECT file, line, date, '{schema.name}' AS input, if(differs, 'conflict', 'copy') AS kind,
            if(differs,
               'Conflicts with ' || array_to_string(list_filter(places, lambda other: other != place), ', ')
                   || ': the same {what} with other values.',
               'A duplicate of ' || places[1] || ', which is loaded.') AS reason
        FROM judged WHERE differs OR position > 1 ORDER BY file, line
    """)
    return f"""
        SELECT {values}, 1 AS "@lines" FROM batch
        ANTI JOIN rejected_rows AS rejected ON rejected.file = "@label" AND rejected.line = "@line"
            AND {"rejected.date = batch.date" if "date" in names else "rejected.input = 'products'"}
    """


def _validate(store: Store, schema: pa.DataFrameSchema, controls: Sequence[str], *, has_arms: bool) -> None:
    """Whole dates at a time, so that memory stays bounded and a repeated key cannot slip between batches."""
    schema = with_columns(schema, schema.columns)
    schema.unique = [*(schema.unique or ()), *["price"] * has_arms]
    batches = store.rows(f"""
        SELECT min(date), max(date) FROM (
            SELECT date, sum(count(*)) OVER (ORDER BY date) // {_ROWS_AT_ONCE} AS batch
            FROM built GROUP BY date
        ) GROUP BY batch
    """)
    for first, last in batches:
        rows = store.frame("FROM built WHERE date BETWEEN ? AND ?", first, last)
        conform(rows.fillna(dict.fromkeys(controls, 0)), schema)  # a file may lack a control
