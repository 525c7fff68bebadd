"""The stored format: the tables that outlive a run, and the version stamped on them."""

from itertools import chain
from pathlib import Path

from pricing_pipeline.core.contracts.demand import DEMAND_PARAMETERS
from pricing_pipeline.core.contracts.findings import FINDINGS
from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCT_HISTORY, PRODUCTS
from pricing_pipeline.core.contracts.stored import (
    ASSIGNMENTS,
    BANDIT_STUDY,
    FILLED_ZEROS,
    REJECTED_ROWS,
    ROLLOUT_TABLES,
    RUNS,
    WITHDRAWN_ASSIGNMENTS,
)
from pricing_pipeline.core.contracts.tables import day, with_columns
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.storage.store import Store, column_definitions

# A staged line keeps where it came from. Controls are added to staging.logs as "control:<name>".
_STAGED = "source INTEGER, line BIGINT, problem VARCHAR, is_header BOOLEAN"
_PRICES = f"CREATE TABLE staging.prices ({_STAGED}, date DATE, product_id VARCHAR, store_id VARCHAR, price DOUBLE)"
_COPIES = "CREATE TABLE staging.copies (label VARCHAR, line BIGINT, date DATE, reason VARCHAR)"
_PLAN_FITS = "CREATE TABLE staging.plan_fits (date DATE, release VARCHAR, segment VARCHAR, name VARCHAR, content BLOB)"
# Of plan_history: a plan's prices, and what they came from.
PLANNED_FROM = ("first_price", "lowest_price", "highest_price", "list_price", "unit_cost", "min_price", "max_price")
# Raise this, and add a tested migration, when a table below changes. Results are remade by each run.
FORMAT_VERSION = 4
# From each version to the next. In `logs`, a control may already have the name stock.
_MIGRATIONS = {
    1: """
        ALTER TABLE logs ADD COLUMN IF NOT EXISTS stock DOUBLE;
        ALTER TABLE staging.logs ADD COLUMN stock DOUBLE;
        ALTER TABLE products ADD COLUMN tax_rate DOUBLE;
        ALTER TABLE staging.products ADD COLUMN tax_rate DOUBLE;
    """,
    2: f"""
        ALTER TABLE logs ADD COLUMN IF NOT EXISTS assigned_multiplier DOUBLE;
        ALTER TABLE logs ADD COLUMN IF NOT EXISTS display_price DOUBLE;
        ALTER TABLE staging.logs ADD COLUMN assigned_multiplier DOUBLE;
        ALTER TABLE staging.logs ADD COLUMN display_price DOUBLE;
        ALTER TABLE staging.logs ADD COLUMN order_id VARCHAR;
        ALTER TABLE staging.sources ADD COLUMN export VARCHAR;
        ALTER TABLE staging.sources ADD COLUMN arrived INTEGER;
        CREATE OR REPLACE TABLE staging.sources AS
        SELECT * REPLACE (regexp_replace(file, '@[0-9a-f]{{8}}$', '') AS export, 0 AS arrived) FROM staging.sources;
        DELETE FROM staging.state WHERE key = 'read_with';
        {_COPIES};
    """,
    3: f"""
        ALTER TABLE staging.logs ADD COLUMN set_apart VARCHAR;
        ALTER TABLE staging.logs ADD COLUMN is_unpriced BOOLEAN;
        ALTER TABLE products ADD COLUMN product_name VARCHAR;
        ALTER TABLE staging.products ADD COLUMN product_name VARCHAR;
        {"".join(f"ALTER TABLE plan_history ADD COLUMN {name} DOUBLE;" for name in PLANNED_FROM)}
        {_PLAN_FITS};
        {_PRICES};
    """,
}
# The tables that each of those adds.
_NEW_TABLES = {
    2: [PRODUCT_HISTORY, FILLED_ZEROS, WITHDRAWN_ASSIGNMENTS],
    3: [
        with_columns(each, {"start": day("The rollout's first day."), **each.columns})
        for each in ROLLOUT_TABLES.values()
    ],
}

_TABLES = f"""
CREATE TABLE warehouse_info AS SELECT {FORMAT_VERSION} AS format_version;

CREATE TABLE plan_history (
    run_id VARCHAR, product_id VARCHAR, store_id VARCHAR, mean_multiplier DOUBLE,
    {", ".join(f"{name} DOUBLE" for name in PLANNED_FROM)}
);
CREATE TABLE run_files (run_id VARCHAR, file VARCHAR, sha256 VARCHAR);
CREATE TABLE parameter_history (run_id VARCHAR, {column_definitions(DEMAND_PARAMETERS.columns)});

CREATE SCHEMA staging;
CREATE TABLE staging.state (key VARCHAR PRIMARY KEY, value VARCHAR);
CREATE TABLE staging.sources (
    source INTEGER, file VARCHAR, label VARCHAR, kind VARCHAR, note VARCHAR, data_lines BIGINT,
    facts VARCHAR,       -- JSON: headers, unused columns and conventions, as in contracts.sources
    sha256 VARCHAR, read_with VARCHAR,
    signature VARCHAR,   -- archived, once a run has found the file gone
    standing VARCHAR,    -- pending until the gate sees it, then accepted or blocking
    replaced_by VARCHAR, -- the file whose newer version takes its place once that is accepted
    export VARCHAR,      -- what it is a version or a part of
    arrived INTEGER      -- numbers the loads that found new content
);
CREATE TABLE staging.logs (
    {_STAGED}, {column_definitions(LOGS.columns)}, order_id VARCHAR,
    set_apart VARCHAR,   -- its kind in rejected_rows, where its problem is no fault
    is_unpriced BOOLEAN  -- whether its price comes from elsewhere
);
{_PRICES};
CREATE TABLE staging.products ({_STAGED}, {column_definitions(PRODUCTS.columns)});
CREATE TABLE staging.decisions (file VARCHAR, content BLOB);
{_COPIES};
{_PLAN_FITS};
CREATE TABLE staging.waiting_dates (date DATE);
CREATE TABLE staging.loaded (date DATE, lines BIGINT, rows BIGINT);
"""


def create_tables(store: Store) -> None:
    with store.transaction():
        store.execute(_TABLES)
        for schema in (
            LOGS,
            PRODUCTS,
            REJECTED_ROWS,
            FINDINGS,
            ASSIGNMENTS,
            BANDIT_STUDY,
            RUNS,
            *chain(*_NEW_TABLES.values()),
        ):
            store.replace(schema)


def bring_up_to_date(store: Store, shown_as: Path) -> None:
    """Migrates an earlier format in one transaction, and refuses any other."""
    is_ours = store.value("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'warehouse_info'")
    if not is_ours:
        raise PricingError(f"{shown_as} was not made by this pipeline, or is damaged. Move it away, and run again.")
    version = store.value("SELECT format_version FROM warehouse_info")
    if version in _MIGRATIONS:
        with store.transaction():
            for earlier in range(version, FORMAT_VERSION):
                store.execute(_MIGRATIONS[earlier])
                for schema in _NEW_TABLES.get(earlier, ()):
                    store.replace(schema)
            store.execute("UPDATE warehouse_info SET format_version = ?", FORMAT_VERSION)
    elif version != FORMAT_VERSION:
        raise PricingError(
            f"{shown_as} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pricing-pipeline."
        )
