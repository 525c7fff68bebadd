"""Findings about the files themselves: what was skipped, dropped or may be counted twice. None blocks."""

from collections.abc import Iterator
from functools import partial

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.validation import name_key
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.roll_up import partial_weeks
from pricing_pipeline.warehouse.staging import ARCHIVED, CURRENT, current_sources
from pricing_pipeline.warehouse.store import Store

_warning, _info = (partial(Finding, "row_counts", severity) for severity in ("warning", "info"))

_DATES_DROPPED = f"""
    WITH old AS (
        SELECT DISTINCT label, date FROM staging.logs JOIN staging.sources USING (source)
        WHERE replaced_by IS NOT NULL AND problem IS NULL
    )
    SELECT label, count(*), min(date) FROM old
    ANTI JOIN (FROM staging.logs SEMI JOIN {CURRENT} USING (source)) USING (date) GROUP BY label ORDER BY label
"""
_ARCHIVED_OVERLAP = f"""
    WITH days AS (
        SELECT DISTINCT file, signature = '{ARCHIVED}' AS is_archived, date, product_id, coalesce(store_id, '') AS store
        FROM staging.logs JOIN {CURRENT} AS sources USING (source)
        ANTI JOIN (SELECT file AS label, line FROM rejected_rows) USING (label, line)
    )
    SELECT old.file, min(new.file) FROM days AS old JOIN days AS new USING (date, product_id, store)
    WHERE old.is_archived AND NOT new.is_archived GROUP BY old.file ORDER BY old.file LIMIT 20
"""


def check_sources(store: Store, settings: Settings) -> Iterator[Finding]:
    sources = current_sources(store)
    for source in sources.itertuples():
        if source.kind == "skipped":
            yield (_warning if source.facts.may_hold_data else _info)(f"{source.label} was skipped. {source.note}")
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
    for label, dates, first in store.rows(_DATES_DROPPED):
        yield _warning(
            f"{label} no longer has {counted(dates, 'date')} from {first} on, so their rows are gone. To add to the "
            "logs, give each export a name of its own."
        )
    for archived, present in store.rows(_ARCHIVED_OVERLAP) if settings.input.roll_up else ():
        yield _warning(
            f"The archived {archived} and {present} both have lines for the same products and days, and these are "
            f"added up. If one replaces the other, run `pricing forget` on {archived}."
        )
