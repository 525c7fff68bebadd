"""The checks on loading: do the counts add up, and were too many rows rejected?"""

from collections.abc import Iterator

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.errors import counted
from pricing_pipeline.storage.staging import CURRENT, waiting_dates
from pricing_pipeline.storage.store import Store

# An error from either stops the run.
BLOCKING_CHECKS = {
    "row_counts": "Every data line of every file is loaded or listed in rejected_rows.",
    "rejected_rows": "Few enough rows were rejected.",
}
_AT_FAULT = "kind IN ('invalid', 'conflict')"


def check_row_counts(store: Store) -> Iterator[Finding]:
    waiting = waiting_dates(store)
    if waiting:
        yield Finding(
            "row_counts",
            "warning",
            f"Changes to {counted(len(waiting), 'date')} from {waiting[0]} to {waiting[-1]} are not loaded yet, so "
            "the results lack them. Run `pricing run`, or launch the job refresh for the latest date.",
        )
    for table in ("logs", "products"):
        read = store.value(f"SELECT coalesce(sum(data_lines), 0) FROM {CURRENT} WHERE kind = ?", table)
        accounted = _lines_accounted_for(store, table)
        if read != accounted:
            yield Finding(
                "row_counts",
                "error",
                f"The files have {read:,} data lines for {table}, but {accounted:,} are loaded or rejected. "
                "Backfill every date to load them again.",
            )
    if not store.count("logs"):
        yield Finding(
            "row_counts",
            "error",
            "No row of logs is loaded. Put logs in raw/, then run `pricing run` or launch the job refresh.",
        )


def check_rejected_rows(store: Store, limit: float) -> Iterator[Finding]:
    for table in ("logs", "products"):
        mine = f"FROM rejected_rows WHERE input = '{table}'"
        faulty, harmless = store.rows(
            f"SELECT count(*) FILTER ({_AT_FAULT}), count(*) FILTER (NOT {_AT_FAULT}) {mine}"
        )[0]
        if harmless:
            yield Finding(
                "rejected_rows",
                "info",
                f"Left out of {table} as copies, headers, totals or net returns: {counted(harmless, 'line')}. "
                "They are listed in rejected_rows.",
            )
        if not faulty:
            continue
        lines = store.value(f"SELECT sum(data_lines) FROM {CURRENT} WHERE kind = ?", table) - harmless
        blocks = faulty > limit * lines
        examples = store.rows(f"SELECT file, line, reason {mine} AND {_AT_FAULT} ORDER BY file, line LIMIT 5")
        advice = "Correct them in the files; rejected_rows in warehouse.duckdb lists them all."
        if blocks:
            advice += f" The limit is {100 * limit:g}%: max_rejected_share under [checks]."
            advice += " To drop the rows of a file that has left raw/, run `pricing forget`."
        if blocks and table == "logs" and store.value(f"SELECT count(*) {mine} AND kind = 'conflict'"):
            advice += ' If each line is one order, set roll_up = "orders" under [input].'
        shown = "".join(f"\n  {file}, line {line}: {reason}" for file, line, reason in examples)
        yield Finding(
            "rejected_rows",
            "error" if blocks else "warning",
            f"{faulty:,} of {lines:,} lines of {table} ({faulty / lines:.2%}) were rejected:{shown}\n{advice}",
        )


def sources_over_limit(store: Store, limit: float) -> list[str]:
    """Those that are over it themselves, in a table that is."""
    rows = store.rows(
        f"""
        WITH faults AS (
            SELECT file AS label, count(*) FILTER ({_AT_FAULT}) AS faulty, count(*) - faulty AS harmless
            FROM rejected_rows GROUP BY file
        ), shares AS (
            SELECT label, kind, coalesce(faulty, 0) AS bad, data_lines - coalesce(harmless, 0) AS lines
            FROM {CURRENT} LEFT JOIN faults USING (label)
        )
        SELECT label FROM shares
        QUALIFY bad > $1 * lines AND sum(bad) OVER (PARTITION BY kind) > $1 * sum(lines) OVER (PARTITION BY kind)
        """,
        limit,
    )
    return [label for (label,) in rows]


def _lines_accounted_for(store: Store, table: str) -> int:
    if table == "products":
        return store.count("products") + store.count("rejected_rows WHERE input = 'products'")
    # A date's lines count as loaded only if `logs` still has the rows that they made.
    return int(
        store.value(f"""
            WITH waiting AS (FROM staging.waiting_dates)
            SELECT
                (SELECT coalesce(sum(lines), 0) FROM staging.loaded
                 JOIN (
                     SELECT date, sum(rows) AS rows
                     FROM (SELECT date, 1 AS rows FROM logs UNION ALL SELECT date, -1 FROM filled_zeros) GROUP BY date
                 ) USING (date, rows)
                 ANTI JOIN waiting USING (date))
                + (SELECT count(*) FROM rejected_rows ANTI JOIN waiting USING (date) WHERE input = 'logs')
                + (SELECT count(*) FROM staging.logs SEMI JOIN {CURRENT} USING (source) SEMI JOIN waiting USING (date)
                   WHERE problem IS NULL)
        """)
    )
