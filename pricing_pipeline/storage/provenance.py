"""Trace each result to the files, settings and code that made it."""

from datetime import UTC, datetime

import pandas as pd

from pricing_pipeline.project import digest_of_text
from pricing_pipeline.storage.layout import PLANNED_FROM
from pricing_pipeline.storage.staging import CURRENT, waiting_dates
from pricing_pipeline.storage.store import Store
from pricing_pipeline.version import code_version

PLAN_NOW = f"""
    SELECT plan.product_id, plan.store_id, mean_multiplier, {", ".join(PLANNED_FROM)}
    FROM (SELECT * EXCLUDE list_price FROM plan_products) AS plan JOIN demand_series AS own
        ON plan.product_id = own.product_id AND plan.store_id IS NOT DISTINCT FROM own.store_id
"""


def fingerprint(store: Store, settings: str) -> str:
    """Equal for two runs only if they would give the same results."""
    edits = store.rows("SELECT sum(hash(*COLUMNS(*))) FROM product_history")
    inputs = [*sources_of(store), *decisions_with_outcomes(store), *edits]
    return digest_of_text(repr((inputs, waiting_dates(store), settings, code_version())))


def sources_of(store: Store, kind: str | None = None) -> list[tuple[object, ...]]:
    query = f"SELECT label, sha256, read_with, data_lines FROM {CURRENT} WHERE kind = coalesce(?, kind) ORDER BY ALL"
    return store.rows(query, kind)


def decisions_with_outcomes(store: Store) -> list[tuple[object, ...]]:
    """The others change no result."""
    return store.rows("""
        SELECT date FROM (SELECT DISTINCT date, until FROM assignments)
        SEMI JOIN (SELECT DISTINCT date AS day FROM logs) ON day BETWEEN date AND until ORDER BY date
    """)


def record_run(store: Store, run_id: str, settings: str) -> None:
    now = datetime.now(UTC).replace(tzinfo=None)
    if store.value("SELECT count(*) FROM runs WHERE run_id = ?", run_id):
        return  # a queue may deliver a step twice
    with store.transaction():
        store.execute(
            "INSERT INTO runs SELECT ?, ?, ?, ?, ?, (SELECT count(*) FROM logs), headline FROM verdict",
            *(run_id, now, code_version(), settings, fingerprint(store, settings)),
        )
        store.execute(f"INSERT INTO plan_history BY NAME SELECT ? AS run_id, * FROM ({PLAN_NOW})", run_id)
        store.insert("run_files", current_files(store).assign(run_id=run_id))
        store.execute("INSERT INTO parameter_history BY NAME SELECT ? AS run_id, * FROM demand_parameters", run_id)


def last_different_run(store: Store, settings: str) -> str:
    """Its id, or an empty one."""
    return (
        store.value(
            "SELECT arg_max(run_id, finished_at) FROM runs WHERE fingerprint != ?", fingerprint(store, settings)
        )
        or ""
    )


def current_files(store: Store) -> pd.DataFrame:
    return store.frame(f"SELECT DISTINCT file, sha256 FROM {CURRENT} ORDER BY file")
