"""Every line of every file that no newer version has replaced, kept after the file itself is archived.

A version that has passed the gate stays until its successor has too, so that removing a file that
blocked a run brings back the rows that it had replaced.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date

import pandas as pd

from pricing_pipeline.core.contracts.sources import Facts, RawFile, Source
from pricing_pipeline.core.errors import InputError, did_you_mean
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage.lines import stage_lines
from pricing_pipeline.storage.store import Store, quoted

CURRENT = "(SELECT * FROM staging.sources WHERE replaced_by IS NULL)"
ARCHIVED = "archived"
IS_ARCHIVED = f"signature IN ('{ARCHIVED}', '')"  # the second, just after a withdrawal has brought it back
MAX_SPAN_YEARS = 20
_OLDER = "@[0-9a-f]{8}$"  # after the name of a file that a newer version has taken
_KNOWN_DATES = " UNION ".join(
    f"SELECT date FROM {table}"
    for table in ("staging.logs WHERE problem IS NULL", "staging.loaded", "staging.waiting_dates", "rejected_rows")
)
# A rejected row is dated by its period, which may be a week.
_NEAR_REJECTED_ROWS = "SELECT date + unnest(range(7))::INTEGER FROM (SELECT DISTINCT date FROM rejected_rows)"


@dataclass(frozen=True)
class KnownFile:
    signature: str
    sha256: str
    read_with: str
    is_blocking: bool
    has_rows: bool
    arrived: int


@dataclass(frozen=True)
class Version:
    sha256: str
    read_with: str
    export: str
    arrived: int


def known_files(store: Store) -> dict[str, KnownFile]:
    rows = store.rows(f"""
        SELECT file, min(signature), min(sha256), min(read_with), bool_or(standing = 'blocking'), sum(data_lines) > 0,
            max(arrived)
        FROM {CURRENT} GROUP BY file
    """)
    return {file: KnownFile(*facts) for file, *facts in rows}


def control_column(name: str) -> str:
    return f"control:{name}"


def group_column(name: str) -> str:
    return f"segment:{name}"


def add_own_columns(store: Store, settings: Settings) -> None:
    """The controls, and the columns that group series, which either table may have."""
    wanted = [("logs", control_column(name), "DOUBLE") for name in settings.model.controls]
    for own in settings.own_columns:
        wanted += [(table, group_column(own), "VARCHAR") for table in ("logs", "products")]
    for table, name, kind in wanted:
        store.execute(f"ALTER TABLE staging.{table} ADD COLUMN IF NOT EXISTS {quoted(name)} {kind}")


@contextmanager
def noting_changed_dates(store: Store) -> Iterator[None]:
    """Queue the dates whose lines differ after the block. A file that grew by a day queues one date."""
    store.execute(f"CREATE OR REPLACE TEMP TABLE was_current AS SELECT source FROM {CURRENT}")
    yield
    queue_dates(
        store,
        f"""
        WITH changed AS (
            SELECT source, CASE WHEN replaced_by IS NULL THEN 1 ELSE -1 END AS sign FROM staging.sources
            WHERE (replaced_by IS NULL) != (source IN (FROM was_current))
        ), lines AS (
            SELECT date, sign, hash(*COLUMNS(* EXCLUDE (source, sign))) AS digest FROM (
                -- A line that has only moved matters only where rejected_rows gives its place.
                SELECT * REPLACE (if(date IN ({_NEAR_REJECTED_ROWS}), line, 0) AS line)
                FROM staging.logs JOIN changed USING (source) WHERE problem IS NULL
            )
        )
        SELECT date FROM lines GROUP BY date HAVING sum(sign * digest::HUGEINT) != 0
        """,
    )
    _delete(store, "replaced_by IS NOT NULL AND standing != 'accepted' OR replaced_by = ''")


def queue_dates(store: Store, query: str, *parameters: object) -> None:
    new = f"SELECT date FROM ({query}) WHERE date IS NOT NULL EXCEPT FROM staging.waiting_dates"
    store.execute(f"INSERT INTO staging.waiting_dates {new}", *parameters)


def add_file(store: Store, file: RawFile, version: Version, sources: list[Source], settings: Settings) -> None:
    staged_names = {name: control_column(name) for name in settings.model.controls}
    for own in settings.own_columns:
        staged_names[own] = group_column(own)
    number = store.value("SELECT coalesce(max(source), 0) FROM staging.sources")
    for source in sources:
        number += 1
        facts = json.dumps(asdict(source.facts))
        store.execute(
            "INSERT INTO staging.sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', NULL, ?, ?)",
            *(number, file.name, source.label, source.kind, source.note, source.data_lines, facts),
            *(version.sha256, version.read_with, file.signature, version.export, version.arrived),
        )
        blocks = (
            pd.concat([lines, values.rename(columns=staged_names)], axis=1).assign(source=number)
            for lines, values in source.rows()
        )
        if source.kind == "logs":
            stage_lines(store, blocks, settings.input.roll_up)
        for block in blocks:
            store.insert(f"staging.{source.kind}", block)
    for label, line, problem in store.rows(f"""
        SELECT label, line, problem FROM staging.prices JOIN {CURRENT} USING (source)
        WHERE problem IS NOT NULL AND NOT is_header AND problem NOT LIKE '% is blank.' ORDER BY ALL LIMIT 1
    """):
        raise InputError(f"{label}, line {line}: {problem} Correct it, or the price before it would be taken to stand.")


def supersede(store: Store, old_file: str, new_file: str) -> None:
    store.execute(
        "UPDATE staging.sources SET replaced_by = $2 WHERE coalesce(replaced_by, file) = $1",
        old_file,
        new_file,
    )


def set_apart(store: Store, file: str) -> None:
    """A new version is about to take the file's name, so the stored one gets another."""
    naming_it = "FROM rejected_rows WHERE contains(replace(file || ' ' || reason, $1 || '@', ''), $1)"
    queue_dates(store, naming_it, file)
    store.execute(
        f"""
        UPDATE staging.sources SET file = $1 || '@' || sha256[:8], signature = '{ARCHIVED}',
            label = $1 || '@' || sha256[:8] || label[len($1) + 1:]
        WHERE file = $1 AND replaced_by IS NULL
        """,
        file,
    )


def split_off(store: Store, table: str, lines: str, successor: str) -> None:
    """Marks the lines that a query gives, by source and line, as replaced. Where others stay, they become a source."""
    store.execute(f"""
        CREATE OR REPLACE TEMP TABLE leaving AS {lines};
        CREATE OR REPLACE TEMP TABLE parts AS
        SELECT source, count(*) AS lines, if(lines = any_value(data_lines), source,
            (SELECT max(source) FROM staging.sources) + row_number() OVER (ORDER BY source)) AS part
        FROM leaving JOIN staging.sources USING (source) GROUP BY source;
        INSERT INTO was_current SELECT part FROM parts WHERE source IN (FROM was_current);
        INSERT INTO staging.sources
        SELECT old.* REPLACE (part AS source, lines AS data_lines) FROM staging.sources AS old JOIN parts USING (source)
        WHERE part != source;
        UPDATE staging.sources AS old SET data_lines = data_lines - lines FROM parts
        WHERE old.source = parts.source AND part != parts.source;
        UPDATE staging.{table} AS old SET source = part FROM leaving JOIN parts USING (source)
        WHERE old.source = leaving.source AND old.line = leaving.line AND part != parts.source;
        DROP TABLE leaving
    """)
    store.execute("UPDATE staging.sources SET replaced_by = ? WHERE source IN (SELECT part FROM parts)", successor)


def exports_with_archives(store: Store) -> set[str]:
    return {export for (export,) in store.rows(f"SELECT DISTINCT export FROM {CURRENT} WHERE {IS_ARCHIVED}")}


def kept_versions(store: Store) -> list[tuple[str, int, int, date | None, date | None]]:
    """For each file whose older versions still have rows: how many versions and rows, and their first and last date."""
    return store.rows(f"""
        SELECT regexp_replace(file, '{_OLDER}', '') AS name, count(DISTINCT file), count(*), min(date), max(date)
        FROM (FROM {CURRENT} WHERE regexp_matches(file, '{_OLDER}')) JOIN (
            SELECT source, date FROM staging.logs WHERE problem IS NULL
            UNION ALL SELECT source, NULL FROM staging.products WHERE problem IS NULL
        ) USING (source) GROUP BY name ORDER BY name LIMIT 20
    """)


def withdraw(store: Store, file: str) -> None:
    """Drop the file's current version, and bring back the accepted one that it replaced."""
    store.execute("UPDATE staging.sources SET replaced_by = '' WHERE file = ? AND replaced_by IS NULL", file)
    store.execute("UPDATE staging.sources SET replaced_by = NULL, signature = '' WHERE replaced_by = ?", file)


def stored_names(files: Collection[str], known: Collection[str]) -> set[str]:
    """A name that ends in @ stands for all of that file's older versions."""
    found: set[str] = set()
    for file in files:
        names = {name for name in known if file in (name, re.sub(_OLDER, "@", name))}
        if not names:
            raise InputError(f"No rows are stored from '{file}'. Give its path under raw/." + did_you_mean(file, known))
        found |= names
    return found


def forget(store: Store, files: Collection[str]) -> None:
    for file in files:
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
    queue_dates(store, _KNOWN_DATES)


def known_dates(store: Store) -> list[date]:
    return [day for (day,) in store.rows(f"FROM ({_KNOWN_DATES}) WHERE date IS NOT NULL")]


def waiting_dates_with_rejected_rows(store: Store) -> list[date]:
    return [day for (day,) in store.rows(f"FROM staging.waiting_dates WHERE date IN ({_NEAR_REJECTED_ROWS})")]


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
        for table in ("logs", "products", "prices", "sources"):
            store.execute(
                f"DELETE FROM staging.{table} WHERE source IN (SELECT source FROM staging.sources WHERE {condition})"
            )
