"""A database's rows among the staged lines. A fetch is kept like an archived file, for the dates that it changed."""

from datetime import date

from pricing_pipeline.storage.prices import fill_prices
from pricing_pipeline.storage.staging import CURRENT, split_off, supersede
from pricing_pipeline.storage.store import Store, literal


def last_fetched(store: Store, export: str, read_with: str) -> date | None:
    """None if nothing is stored, or the query or the way of reading it has changed."""
    return store.value(
        f"""
        SELECT max(date) FROM staging.logs JOIN {CURRENT} USING (source)
        WHERE export = $1 HAVING bool_and(read_with = $2)
        """,
        *(export, read_with),
    )


def settle_fetch(store: Store, export: str, file: str, start: date, end: date) -> int:
    """The fetch replaces each date that it has other rows for, and no date that it has none for. Returns how many."""
    ((source, kind, read_with),) = store.rows(f"SELECT source, kind, read_with FROM {CURRENT} WHERE file = ?", file)
    changed = 0
    if kind != "skipped":
        lines, day = f"staging.{kind}", "NULL::DATE" if kind == "products" else "date"
        store.execute(f"DELETE FROM {lines} WHERE source = $1 AND {day} NOT BETWEEN $2 AND $3", source, start, end)
        fill_prices(store)  # or a line without one would always differ from its stored form
        store.execute(
            f"""
            CREATE OR REPLACE TEMP TABLE fetched_dates AS
            SELECT day FROM (
                SELECT day, is_new, hash(*COLUMNS(* EXCLUDE (day, is_new)))::HUGEINT AS digest FROM (
                    SELECT * EXCLUDE (source, line), coalesce({day}, DATE '1970-01-01') AS day,
                        source = {source} AS is_new
                    FROM {lines} SEMI JOIN (FROM {CURRENT} WHERE export = $1) USING (source)
                    WHERE coalesce({day} BETWEEN $2 AND $3, true)
                )
            ) GROUP BY day HAVING bool_or(is_new) AND sum(if(is_new, digest, -digest)) != 0
            """,
            *(export, start, end),
        )
        is_changed = f"coalesce({day}, DATE '1970-01-01') IN (FROM fetched_dates)"
        store.execute(f"""
            DELETE FROM {lines} WHERE source = {source} AND NOT {is_changed};
            UPDATE staging.sources SET data_lines = (SELECT count(*) FROM {lines} WHERE source = {source})
            WHERE source = {source}
        """)
        older = f"SELECT source FROM {CURRENT} WHERE export = {literal(export)} AND source != {source}"
        split_off(store, kind, f"SELECT source, line FROM {lines} WHERE source IN ({older}) AND {is_changed}", file)
        changed = store.count("fetched_dates")
    if not changed:
        supersede(store, file, "")
    store.execute("UPDATE staging.sources SET read_with = ? WHERE export = ?", read_with, export)
    return changed
