"""Findings about the files themselves: what was skipped, dropped, kept or filled in."""

import shlex
from collections.abc import Iterator
from functools import partial

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.validation import name_key
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage.product_history import edits_in_words
from pricing_pipeline.storage.roll_up import partial_weeks
from pricing_pipeline.storage.staging import CURRENT, current_sources, kept_versions
from pricing_pipeline.storage.store import Store

_warning, _info = (partial(Finding, "row_counts", severity) for severity in ("warning", "info"))

_ROWS_DROPPED = f"""
    WITH old AS (
        SELECT DISTINCT replaced_by AS file, date, product_id FROM staging.logs JOIN staging.sources USING (source)
        WHERE replaced_by IS NOT NULL AND problem IS NULL
    )
    SELECT file, count(DISTINCT date), count(DISTINCT product_id), unnest(min((date, product_id))) FROM old
    ANTI JOIN (FROM staging.logs SEMI JOIN {CURRENT} USING (source)) USING (date, product_id)
    GROUP BY file ORDER BY file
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


def check_sources(store: Store, settings: Settings) -> Iterator[Finding]:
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
    if unused := sorted({name for facts in sources["facts"] for name in facts.unused}):
        yield _info(f"Columns not used: {some_of(unused, 20)}. To use one, name it under [columns].")
    for week in partial_weeks(store, settings.input):
        yield _info(f"The lines cover only part of the week from {week}, so the models leave it out.")
    for file, dates, products, first, product in store.rows(_ROWS_DROPPED):
        yield _warning(
            f"{file} was corrected, and no longer has {counted(dates, 'date')} of {counted(products, 'product')}, such "
            f"as {product} on {first}. Those rows are gone."
        )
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
