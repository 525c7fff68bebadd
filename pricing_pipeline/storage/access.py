"""Open a project's working database, and publish the analysts' snapshot."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pricing_pipeline import progress
from pricing_pipeline.core.contracts.findings import FINDINGS
from pricing_pipeline.core.contracts.stored import REJECTED_ROWS
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.project import Project, replacing, signature_of
from pricing_pipeline.storage.layout import FORMAT_VERSION, bring_up_to_date, create_tables
from pricing_pipeline.storage.store import STORAGE_VERSION, DamagedError, Store, connect, literal, quoted


@contextmanager
def open_store(project: Project) -> Iterator[Store]:
    """Call with the project locked. A snapshot that is not the one last published is a backup, and takes over."""
    path = project.store
    if path.exists():
        with connect(path) as store:
            bring_up_to_date(store, path)
            if not _is_from_a_backup(project, store):
                yield store
                return
            store.execute("CHECKPOINT")
        path.replace(project.private / "before_restore.duckdb")
        restored = True
    else:
        restored = project.snapshot.exists()
    _log_of(path).unlink(missing_ok=True)
    with _from_snapshot(project, path) as store:
        _note_published(project, store)
        # The report and the plan on disk may be from another run.
        store.execute("DELETE FROM staging.state WHERE key LIKE 'asset:%'")
    if restored:
        progress.say("restored", "from warehouse.duckdb, which was not the working database's last snapshot")
    with connect(path) as store:
        yield store


def _is_published(project: Project, store: Store) -> bool:
    """Whether the snapshot on disk is the one last written, and can be read."""
    return project.snapshot.exists() and store.recall("snapshot") == signature_of(project.snapshot)


def _is_from_a_backup(project: Project, store: Store) -> bool:
    if not project.snapshot.exists() or _is_published(project, store):
        return False
    # A copy, since an analyst's connection could lock the snapshot itself.
    with TemporaryDirectory(dir=project.private) as scratch, suppress(DamagedError):
        with connect(Path(shutil.copyfile(project.snapshot, Path(scratch, "snapshot.duckdb")))) as copy:
            bring_up_to_date(copy, project.snapshot)
            run = _last_run(copy)
        # A run that is killed while it publishes leaves either of these.
        if run not in (_last_run(store), store.recall("published_run")):
            return True
        if run == _last_run(store):
            _note_published(project, store)
    return False


def _last_run(store: Store) -> str:
    return store.value("SELECT arg_max(run_id, finished_at) FROM runs") or ""


def _note_published(project: Project, store: Store) -> None:
    store.remember("published_run", _last_run(store))
    store.remember("snapshot", signature_of(project.snapshot) if project.snapshot.exists() else None)


@contextmanager
def scratch_store(memory_gib: float | None) -> Iterator[Store]:
    """Empty, and in memory."""
    with connect(Path(":memory:")) as store:
        store.execute("SET temp_directory = ''")
        store.limit_memory(memory_gib)
        yield store


def published_fits(project: Project) -> tuple[list[DemandFit], pd.DataFrame]:
    """Each segment's fit, and every series with its category. It reads the snapshot, so it waits for no run."""
    refusal = PricingError(f"This release has not yet fitted the shop. Run `pricing run {project.folder}` first.")
    if not project.snapshot.exists():
        raise refusal
    with connect(project.snapshot, read_only=True) as store:
        fitted_by = store.value("SELECT arg_max(code_version, finished_at) FROM runs") or ""
        if (
            fitted_by.partition("+")[0] != version("pricing-pipeline")
            or store.value("FROM warehouse_info") != FORMAT_VERSION
        ):
            raise refusal
        tables = {f"demand_{each.name}": store.frame(f"FROM demand_{each.name}") for each in fields(DemandFit)}
        catalogue = store.frame(
            "SELECT product_id, store_id, category FROM segment_series LEFT JOIN products USING (product_id)"
        )
    models = tables["demand_model"]
    if "segment" not in models:
        return [DemandFit.from_tables(tables)] if len(models) else [], catalogue
    parts = (
        {
            name: rows[rows["segment"] == segment].drop(columns="segment").reset_index(drop=True)
            for name, rows in tables.items()
        }
        for segment in models["segment"]
    )
    return list(map(DemandFit.from_tables, parts)), catalogue


def publish(project: Project, store: Store) -> None:
    """Readers that have the old snapshot open keep it; new ones get this one, whole."""
    store.execute("CHECKPOINT")
    with replacing(project.snapshot) as draft:
        _copy(store, draft)
        _seal(draft, project.snapshot)
    _note_published(project, store)


def _copy(store: Store, draft: Path) -> None:
    ((name, stored_as),) = store.rows(
        "SELECT database_name, tags['storage_version'] FROM duckdb_databases() WHERE database_name = current_database()"
    )
    # A database keeps the storage version that it was made with, and Windows will not copy an open one.
    if stored_as.startswith(STORAGE_VERSION) and os.name != "nt":
        shutil.copyfile(store.path, draft)
        return
    draft.unlink(missing_ok=True)
    store.execute(f"ATTACH {literal(str(draft))} AS draft (STORAGE_VERSION {literal(STORAGE_VERSION)})")
    try:
        store.execute(f"COPY FROM DATABASE {quoted(name)} TO draft; CHECKPOINT draft")
    finally:
        store.execute("DETACH draft")


def publish_refusal(project: Project, store: Store, findings: pd.DataFrame) -> None:
    """The last good results, beside the rejected rows and the findings that blocked this run."""
    with _from_snapshot(project, project.snapshot) as copy:
        checks = sorted(set(findings["check_name"]))
        copy.execute("DELETE FROM findings WHERE list_contains(?, check_name)", checks)
        copy.insert(str(FINDINGS.name), findings)
        copy.replace(REJECTED_ROWS)
        copy.insert("rejected_rows", store.stream("FROM rejected_rows"))
        # A store restored from this copy must work its rejected rows out again.
        copy.remember("read_with", None)
        _seal(copy.path, project.snapshot)


@contextmanager
def _from_snapshot(project: Project, target: Path) -> Iterator[Store]:
    """A writable copy of the snapshot, or new tables if there is none, that then becomes `target`."""
    with replacing(target) as draft:
        exists = project.snapshot.exists()
        if exists:
            shutil.copyfile(project.snapshot, draft)
        with connect(draft, project.snapshot if exists else None) as store:
            if exists:
                bring_up_to_date(store, project.snapshot)
            else:
                create_tables(store)
            yield store
            store.execute("CHECKPOINT")


def _seal(draft: Path, snapshot: Path) -> None:
    if os.name != "nt":  # where a read-only file cannot be replaced
        draft.chmod(draft.stat().st_mode & ~0o222)
    # DuckDB would replay a log left by someone who wrote to the old snapshot onto the new one.
    _log_of(snapshot).unlink(missing_ok=True)


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")
