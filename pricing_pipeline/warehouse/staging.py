"""Every line of every file's latest version, kept after the file itself is archived.

A version that has passed the gate stays until its successor has too, so that removing a file that
blocked a run brings back the rows that it had replaced.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date

import pandas as pd

from pricing_pipeline.core.contracts.sources import Facts, RawFile, Source
from pricing_pipeline.core.errors import InputError, did_you_mean
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.store import Store, quoted

CURRENT = "(SELECT * FROM staging.sources WHERE replaced_by IS NULL)"
ARCHIVED = "archived"
MAX_SPAN_YEARS = 20


@dataclass(frozen=True)
class KnownFile:
    signature: str
    sha256: str
    read_with: str
    is_blocking: bool
    has_rows: bool


def known_files(store: Store) -> dict[str, KnownFile]:
    rows = store.rows(f"""
        SELECT file, min(signature), min(sha256), min(read_with), bool_or(standing = 'blocking'), sum(data_lines) > 0
        FROM {CURRENT} GROUP BY file
    """)
    return {file: KnownFile(*facts) for file, *facts in rows}


def control_column(name: str) -> str:
    return f"control:{name}"


def segment_column(name: str) -> str:
    return f"segment:{name}"


def add_own_columns(store: Store, settings: Settings) -> None:
    """The controls, and the column of segment_by, which either table may have."""
    wanted = [("logs", control_column(name), "DOUBLE") for name in settings.model.controls]
    if own := settings.own_segment_column:
        wanted += [(table, segment_column(own), "VARCHAR") for table in ("logs", "products")]
    for table, name, kind in wanted:
        store.execute(f"ALTER TABLE staging.{table} ADD COLUMN IF NOT EXISTS {quoted(name)} {kind}")


@contextmanager
def noting_changed_dates(store: Store) -> Iterator[None]:
    """Queue the dates whose lines differ after the block. A file that grew by a day queues one date."""
    before = [source for (source,) in store.rows(f"SELECT source FROM {CURRENT}")]
    yield
    store.execute(
        """
        INSERT INTO staging.waiting_dates
        WITH changed AS (
            SELECT source, label, CASE WHEN replaced_by IS NULL THEN 1 ELSE -1 END AS sign FROM staging.sources
            WHERE (replaced_by IS NULL) != (source IN (SELECT unnest(?::INTEGER[])))
        ), lines AS (
            SELECT date, sign, hash(*COLUMNS(* EXCLUDE (source, sign))) AS digest
            FROM staging.logs JOIN changed USING (source) WHERE problem IS NULL
        )
        SELECT date FROM lines GROUP BY date HAVING sum(sign * digest::HUGEINT) != 0
        EXCEPT FROM staging.waiting_dates
        """,
        before,
    )
    _delete(store, "replaced_by IS NOT NULL AND standing != 'accepted' OR replaced_by = ''")


def add_file(
    store: Store, file: RawFile, sha256: str, read_with: str, sources: list[Source], settings: Settings
) -> None:
    staged_names = {name: control_column(name) for name in settings.model.controls}
    if own := settings.own_segment_column:
        staged_names[own] = segment_column(own)
    number = store.value("SELECT coalesce(max(source), 0) FROM staging.sources")
    for source in sources:
        number += 1
        facts = json.dumps(asdict(source.facts))
        store.execute(
            "INSERT INTO staging.sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', NULL)",
            *(number, file.name, source.label, source.kind, source.note, source.data_lines, facts),
            *(sha256, read_with, file.signature),
        )
        blocks = (
            pd.concat([lines, values.rename(columns=staged_names)], axis=1).assign(source=number)
            for lines, values in source.rows()
        )
        for block in blocks:
            store.insert(f"staging.{source.kind}", block)


def supersede(store: Store, old_file: str, new_file: str) -> None:
    store.execute(
        "UPDATE staging.sources SET replaced_by = $2 WHERE coalesce(replaced_by, file) = $1",
        old_file,
        new_file,
    )


def set_apart(store: Store, file: str, first: date | None, last: date | None) -> None:
    """A new file has taken an archived one's name. Unless it spans the same dates, the old rows stay, renamed."""
    outside = store.value(
        f"""
        SELECT min(sha256) FROM staging.logs JOIN {CURRENT} USING (source)
        WHERE file = ? AND problem IS NULL AND coalesce(date NOT BETWEEN ?::DATE AND ?::DATE, true)
        """,
        *(file, first, last),
    )
    if outside:
        store.execute(
            """
            INSERT INTO staging.waiting_dates SELECT date FROM rejected_rows WHERE date IS NOT NULL
            EXCEPT FROM staging.waiting_dates;
            UPDATE staging.sources SET file = $2, label = $2 || label[len($1) + 1:]
            WHERE file = $1 AND replaced_by IS NULL
            """,
            *(file, f"{file}@{outside[:8]}"),
        )


def withdraw(store: Store, file: str) -> None:
    """Drop the file's current version, and bring back the accepted one that it replaced."""
    store.execute("UPDATE staging.sources SET replaced_by = '' WHERE file = ? AND replaced_by IS NULL", file)
    store.execute("UPDATE staging.sources SET replaced_by = NULL, signature = '' WHERE replaced_by = ?", file)


def forget(store: Store, files: Collection[str]) -> None:
    """Delete every version of the files."""
    known = known_files(store)
    for file in files:
        if file not in known:
            raise InputError(f"No rows are stored from '{file}'. Give its path under raw/." + did_you_mean(file, known))
        supersede(store, file, "")


def touch(store: Store, file: RawFile) -> None:
    store.execute(
        "UPDATE staging.sources SET signature = ? WHERE file = ? AND replaced_by IS NULL",
        file.signature,
        file.name,
    )


def accept_current(store: Store) -> None:
    with store.transaction():
        _delete(store, "replaced_by IS NOT NULL")
        store.execute("UPDATE staging.sources SET standing = 'accepted'")


def mark_blocking(store: Store, labels: list[str]) -> None:
    store.execute(
        "UPDATE staging.sources SET standing = 'blocking' WHERE standing = 'pending' AND list_contains(?, label)",
        labels,
    )


def queue_every_date(store: Store) -> None:
    store.execute("""
        INSERT INTO staging.waiting_dates
        (SELECT date FROM staging.logs WHERE problem IS NULL UNION SELECT date FROM staging.loaded
         UNION SELECT date FROM rejected_rows WHERE date IS NOT NULL)
        EXCEPT FROM staging.waiting_dates
    """)


def staged_dates(store: Store) -> list[date]:
    rows = store.rows(
        f"SELECT DISTINCT date FROM staging.logs SEMI JOIN {CURRENT} USING (source) WHERE problem IS NULL"
    )
    return sorted(day for (day,) in rows)


def waiting_dates(store: Store) -> list[date]:
    return [day for (day,) in store.rows("SELECT date FROM staging.waiting_dates ORDER BY date")]


def require_plausible_span(store: Store) -> None:
    ((first, first_place, last, last_place),) = store.rows(f"""
        SELECT min(date), arg_min((label, line), date), max(date), arg_max((label, line), date)
        FROM staging.logs JOIN {CURRENT} USING (source) WHERE problem IS NULL
    """)
    if first and (last - first).days > 366 * MAX_SPAN_YEARS:
        raise InputError(
            f"The logs run from {first} ({first_place[0]}, line {first_place[1]}) to {last} ({last_place[0]}, "
            f"line {last_place[1]}), over the limit of {MAX_SPAN_YEARS} years. Correct the date that is wrong."
        )


def current_sources(store: Store) -> pd.DataFrame:
    sources = store.frame(f"""
        SELECT file, label, kind, note, data_lines, facts, signature = '{ARCHIVED}' AS is_archived
        FROM {CURRENT} ORDER BY label
    """)
    return sources.assign(facts=[Facts(**json.loads(facts)) for facts in sources["facts"]])


def _delete(store: Store, condition: str) -> None:
    if store.value(f"SELECT count(*) FROM staging.sources WHERE {condition}"):
        for table in ("logs", "products", "sources"):
            store.execute(
                f"DELETE FROM staging.{table} WHERE source IN (SELECT source FROM staging.sources WHERE {condition})"
            )
