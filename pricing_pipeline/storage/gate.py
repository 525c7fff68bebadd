"""The checks on loading: do the counts add up, were too many rows rejected, and what was skipped or kept?"""

import shlex
from collections.abc import Iterator
from functools import partial

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.inputs import SET_APART
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.settings.model import InputSettings, Settings
from pricing_pipeline.storage.product_history import edits_in_words
from pricing_pipeline.storage.rejected_products import rejected_products
from pricing_pipeline.storage.roll_up import partial_weeks, whole_periods
from pricing_pipeline.storage.staging import CURRENT, current_sources, kept_versions, waiting_dates
from pricing_pipeline.storage.store import Store

# An error from either stops the run.
BLOCKING_CHECKS = {
    "row_counts": "Every data line of every file is loaded or listed in rejected_rows.",
    "rejected_rows": "Few enough rows were rejected.",
}
_AT_FAULT = "kind IN ('invalid', 'conflict')"
_warning, _info = (partial(Finding, "row_counts", severity) for severity in ("warning", "info"))

_MANY_SET_APART = 0.2
_FEW_ROWS, _FEW_OF_THE_ROWS = 3, 0.01
_ROWS_DROPPED = f"""
    WITH old AS (
        SELECT DISTINCT replaced_by AS file, date, product_id FROM staging.logs JOIN staging.sources USING (source)
        WHERE replaced_by IS NOT NULL AND problem IS NULL
    ), new AS NOT MATERIALIZED (
        FROM staging.logs SEMI JOIN {CURRENT} USING (source) SEMI JOIN old USING (date)
    )
    SELECT file, count(DISTINCT date), count(DISTINCT product_id), unnest(min((date, product_id))),
        count(*) <= greatest({_FEW_ROWS}, {_FEW_OF_THE_ROWS} * (SELECT count(*) FROM logs))
            AND bool_and(date IN (SELECT date FROM new)) IS TRUE
    FROM old ANTI JOIN new USING (date, product_id) GROUP BY file ORDER BY file
"""
_KEPT_TWICE = f"""
    WITH versions AS (
        SELECT export, file, count(*) AS lines, sum(hash(price, units)::HUGEINT) AS sales,
            sum(hash(date, price, units)::HUGEINT) AS dated_sales
        FROM staging.logs
        JOIN (FROM {CURRENT} QUALIFY count(DISTINCT arrived) OVER (PARTITION BY export) > 1) USING (source)
        WHERE problem IS NULL GROUP BY ALL HAVING count(DISTINCT (price, units)) >= 10
    )
    SELECT min(file), max(file), min(dated_sales) = max(dated_sales) FROM versions
    GROUP BY export, lines, sales HAVING count(*) > 1 ORDER BY ALL LIMIT 5
"""


def check_row_counts(store: Store, settings: InputSettings) -> Iterator[Finding]:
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
        accounted = _lines_accounted_for(store, table, settings)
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
        if repeats := store.value(f"SELECT count(*) {mine} AND kind IN ('copy', 'header')"):
            yield Finding(
                "rejected_rows",
                "info",
                f"Left out of {table} as copies, headers or totals: {counted(repeats, 'line')}. "
                "They are listed in rejected_rows.",
            )
        yield from _check_set_apart(store) if table == "logs" else ()
        if not faulty:
            continue
        lines = store.value(f"SELECT sum(data_lines) FROM {CURRENT} WHERE kind = ?", table) - harmless
        blocks = faulty > limit * lines
        examples = store.rows(f"SELECT file, line, reason {mine} AND {_AT_FAULT} ORDER BY file, line LIMIT 5")
        advice = "Correct them in the files; rejected_rows in warehouse.duckdb lists them all."
        if table == "products" and (names := rejected_products(store)):
            advice += f" Until then, {some_of(names)} {'are' if names[1:] else 'is'} left out of plans and draws."
        if blocks:
            advice += f" The limit is {100 * limit:g}%: max_rejected_share under [checks]."
            advice += " To drop the rows of a file that has left raw/, run `pricing forget`."
        if blocks and table == "logs" and store.value(f"SELECT count(*) {mine} AND kind = 'conflict'"):
            advice += ' If each line is one order, set roll_up = "orders" under [input].'
            advice += ' If two columns name a product, list both under [columns]: product_id = ["item", "size"].'
        shown = "".join(f"\n  {file}, line {line}: {reason}" for file, line, reason in examples)
        yield Finding(
            "rejected_rows",
            "error" if blocks else "warning",
            f"{faulty:,} of {lines:,} lines of {table} ({faulty / lines:.2%}) were rejected:{shown}\n{advice}",
        )


def _check_set_apart(store: Store) -> Iterator[Finding]:
    """These are no fault, but a wrong mapping can look like them."""
    lines = store.value(f"SELECT sum(data_lines) FROM {CURRENT} WHERE kind = 'logs'")
    for kind, count, units, amount in store.rows(f"""
        SELECT kind, count(*), coalesce(sum(units) FILTER (day IS NOT NULL), 0),
            coalesce(sum(price * units) FILTER (day IS NOT NULL), 0)
        FROM (SELECT file AS label, line, kind FROM rejected_rows WHERE kind IN {(*SET_APART, "return")})
        JOIN (SELECT label, line, date AS day, price, units FROM staging.logs JOIN {CURRENT} USING (source))
            USING (label, line)
        GROUP BY ALL ORDER BY ALL
    """):
        yield Finding(
            "rejected_rows",
            "warning" if kind not in ("unsold", "return") and count > _MANY_SET_APART * lines else "info",
            f"Set apart as {kind}: {counted(count, 'line')}, with {units:,g} units for {amount:,.2f}. "
            f"{SET_APART.get(kind, 'Returns exceed sales in those periods.')}",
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


def _lines_accounted_for(store: Store, table: str, settings: InputSettings) -> int:
    if table == "products":
        return store.count("products") + store.count("rejected_rows WHERE input = 'products'")
    # A date's lines count as loaded only if `logs` still has the rows that they made.
    return int(
        store.value(f"""
            WITH waiting AS ({whole_periods("staging.waiting_dates", settings)})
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


def check_sources(store: Store, settings: Settings) -> Iterator[Finding]:
    # First, as the terminal shows only a check's first warning.
    is_any_replaced = store.count("staging.sources WHERE replaced_by IS NOT NULL")
    for file, dates, products, first, product, are_few in store.rows(_ROWS_DROPPED) if is_any_replaced else ():
        yield (_info if are_few else _warning)(
            f"{file} was corrected, and no longer has {counted(dates, 'date')} of {counted(products, 'product')}, such "
            f"as {product} on {first}. Those rows are gone."
        )
    sources = current_sources(store)
    for source in sources.itertuples():
        if source.kind == "skipped":
            yield (_warning if source.facts.may_hold_data else _info)(f"{source.label} was skipped. {source.note}")
        for cells in source.facts.errors:
            yield _warning(f"{source.label}: {cells} They are read as blanks. Mend the formulas, and export it again.")
        for ours, theirs in settings.columns.items() if source.is_archived else ():
            if name_key(theirs) in map(name_key, source.facts.unused):
                yield _warning(
                    f"{source.label} was archived before {ours} was mapped to '{theirs}', and its rows do not use "
                    "that column. Put the file back in raw/ to read it again."
                )
    for control in settings.model.controls:
        if lacking := [
            each.label for each in sources.itertuples() if each.kind == "logs" and control not in each.facts.headers
        ]:
            yield _warning(
                f"The control '{control}' is not in {some_of(lacking)}, so the models take it to be at its "
                "average there. If a file that has it was archived, put it back in raw/."
            )
    if unused := sorted({name for facts in sources["facts"] for name in facts.unused}):
        yield _info(f"Columns not used: {some_of(unused, 20)}. To use one, name it under [columns].")
    for week in partial_weeks(store, settings.input):
        yield _info(f"The lines cover only part of the week from {week}, so the models leave it out.")
    for file, older, has_same_dates in [] if settings.input.overlap == "add" else store.rows(_KEPT_TWICE):
        yield Finding(
            "row_counts",
            "error" if has_same_dates else "warning",
            f"{file} has the same prices and units as {older}, under other {'ids' if has_same_dates else 'dates'}. If "
            f"it corrects them, run `pricing forget DIR {shlex.quote(older)}`. If they are other sales, set "
            'overlap = "add" under [input].',
        )
    yield from map(_info, [*kept_in_words(store), *edits_in_words(store)])
    if zeros := store.count("filled_zeros"):
        yield _info(f"{counted(zeros, 'row')} with no sale were filled in. They are listed in filled_zeros.")


def kept_in_words(store: Store) -> Iterator[str]:
    for name, versions, rows, first, last in kept_versions(store):
        dates = f", dated {first} to {last}" if first else ""
        yield (
            f"Kept from {counted(versions, 'older version')} of {name}: {counted(rows, 'line')} that the newest "
            f"does not replace{dates}. To drop them, run `pricing forget DIR {shlex.quote(name + '@')}`."
        )
