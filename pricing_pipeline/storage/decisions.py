"""Price decisions: written once to assignments/, and kept in the database too, so that each restores the other."""

import io
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.spreadsheets import from_csv, to_csv
from pricing_pipeline.core.contracts.stored import ASSIGNMENTS, ROLLOUT_TABLES
from pricing_pipeline.core.contracts.tables import conform
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage.staging import queue_dates
from pricing_pipeline.storage.store import Store

MOST_DAYS_AHEAD = 56  # of a hold, beyond today and the logs
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
# A decision for a product that had no store yet holds in every store.
COVERS = """
    decision.product_id = sale.product_id AND sale.date BETWEEN decision.date AND decision.until
    AND (decision.store_id IS NULL OR decision.store_id = sale.store_id)
"""


def write_once(path: Path, rows: pd.DataFrame, schema: pa.DataFrameSchema) -> None:
    """Call with the project locked. The file is the decision, and the database only follows it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(to_csv(conform(rows, schema)).encode())


def withdraw(project: Project, store: Store, settings: Settings, day: date) -> Path:
    """Moving the file is the act, so that a warehouse restored from before it learns of it too."""
    if not store.count(f"assignments WHERE date = DATE '{day}'"):
        raise InputError(
            f"No hold starts on {day}. Each file in assignments/ is named for the day that its hold starts."
        )
    if day <= settings.operations.today or store.count(
        f"logs AS sale SEMI JOIN assignments AS decision ON {COVERS} AND decision.date = DATE '{day}'"
    ):
        raise InputError(f"The hold from {day} has begun, so its prices may have been charged, and it stays on record.")
    target = project.assignments / f"withdrawn/{day}_at_{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.csv"
    target.parent.mkdir(exist_ok=True)
    project.decision(day).rename(target)
    load_decisions(project, store)
    return target


def load_decisions(project: Project, store: Store) -> None:
    paths = [*project.assignments.glob(f"{_DAY}.csv"), *project.assignments.glob(f"withdrawn/{_DAY}_at_*.csv")]
    # A rollout's own file is written last, so its others count only with it.
    for start in (path.stem for path in project.assignments.glob(f"rollouts/{_DAY}.csv")):
        paths += filter(Path.exists, (project.rollout(date.fromisoformat(start), part) for part in ROLLOUT_TABLES))
    on_disk = {path.relative_to(project.assignments).as_posix(): path.read_bytes() for path in sorted(paths)}
    stored = dict(store.rows("FROM staging.decisions"))
    for name in sorted(name for name in on_disk.keys() - stored.keys() if name.startswith("withdrawn/")):
        day, moment = Path(name).stem.split("_at_", 1)
        original = f"{day}.csv"
        with store.transaction():
            _store(store, name, on_disk[name], "withdrawn_assignments", withdrawn_at=moment)
            if stored.get(original) == on_disk[name] != on_disk.get(original):
                store.execute("DELETE FROM staging.decisions WHERE file = ?", original)
                store.execute("DELETE FROM assignments WHERE date = ?::DATE", day)
                del stored[original]
    for name, content in stored.items():
        if name not in on_disk:
            (project.assignments / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(project.assignments / name) as draft:
                draft.write_bytes(content)
        elif on_disk[name].splitlines() != content.splitlines():
            raise InputError(
                f"assignments/{name} differs from the decision as it was drawn, which never changes. Move the file "
                "away, and the next run restores it."
            )
    for name in (name for name in on_disk.keys() - stored.keys() if not name.startswith("withdrawn/")):
        with store.transaction():
            if name.startswith("rollouts/"):
                start, *part = Path(name).stem.partition("_")
                schema = ROLLOUT_TABLES["".join(part)]
                _store(store, name, on_disk[name], str(schema.name), schema, start=start)
            else:
                _store(store, name, on_disk[name], "assignments")


def _store(
    store: Store, name: str, content: bytes, table: str, schema: pa.DataFrameSchema = ASSIGNMENTS, **further: str
) -> None:
    try:
        decision = conform(from_csv(io.BytesIO(content)), schema)
    except ValueError as error:
        raise InputError(f"assignments/{name} is not a decision as drawn. Restore it from a backup. {error}") from None
    store.execute("INSERT INTO staging.decisions VALUES (?, ?)", name, content)
    store.insert(table, decision.assign(**further))
    if schema is ASSIGNMENTS:
        first, last = decision["date"].min().date(), decision["until"].max().date()
        queue_dates(store, "FROM logs WHERE date BETWEEN ? AND ?", first, last)


def hold_overlapping(store: Store, first: date, last: date) -> tuple[date, date] | None:
    holds = store.rows(
        "SELECT date, until FROM assignments WHERE until >= ? AND date <= ? ORDER BY date LIMIT 1", first, last
    )
    return next(iter(holds), None)


def unlogged_prices(store: Store, day: date) -> pd.DataFrame:
    """Each series' latest price that was decided before that day, and that the logs do not show yet."""
    return store.frame(
        """
        SELECT product_id, store_id, arg_max(price, date) AS price FROM assignments
        WHERE date < ? AND date > (SELECT max(date) FROM logs) GROUP BY ALL
        """,
        day,
    )


def decided_span(project: Project, by: date) -> tuple[date, date] | None:
    """The ends of the latest unbroken run of holds that has begun by then. From the files, so it needs no lock."""
    span: tuple[date, date] | None = None
    for path in sorted(project.assignments.glob(f"{_DAY}.csv")):
        first, last = (date.fromisoformat(day) for day in pd.read_csv(path, nrows=1).loc[0, ["date", "until"]])
        if span and (first - span[1]).days == 1:
            span = span[0], last
        elif first <= by:
            span = first, last
    return span
