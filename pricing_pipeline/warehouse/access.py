"""Open a project's working database under its lock, and publish the analysts' snapshot."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from pricing_pipeline.core.contracts.findings import FINDINGS
from pricing_pipeline.core.contracts.gate import REJECTED_ROWS
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.warehouse.layout import bring_up_to_date, create_tables
from pricing_pipeline.warehouse.store import Store, connect


class BusyError(Exception):
    """Another run holds the project."""


@contextmanager
def locked(project: Project, on_wait: Callable[[], object] | None, name: str = "lock") -> Iterator[None]:
    """Waits its turn, or with no `on_wait` raises BusyError. A killed holder's lock is freed by the system."""
    project.private.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.private.resolve() / name, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait is None:
            raise BusyError from None
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_store(project: Project) -> Iterator[Store]:
    """Call with the project locked."""
    path = project.store
    if not path.exists():
        _log_of(path).unlink(missing_ok=True)
        with _from_snapshot(project, path):
            pass
    with connect(path) as store:
        bring_up_to_date(store, path)
        yield store


@contextmanager
def scratch_store() -> Iterator[Store]:
    """New tables, in memory."""
    with connect(Path(":memory:")) as store:
        store.execute("SET temp_directory = ''")
        create_tables(store)
        yield store


def publish(project: Project, store: Store) -> None:
    """Readers that have the old snapshot open keep it; new ones get this one, whole."""
    store.execute("CHECKPOINT")
    with replacing(project.snapshot) as draft:
        shutil.copyfile(store.path, draft)
        _seal(draft, project.snapshot)
    store.remember("snapshot_bytes", str(project.snapshot.stat().st_size))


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
        with connect(draft) as store:
            if exists:
                bring_up_to_date(store, project.snapshot)
            else:
                create_tables(store)
            yield store
            store.execute("CHECKPOINT")


def _seal(draft: Path, snapshot: Path) -> None:
    draft.chmod(draft.stat().st_mode & ~0o222)
    # DuckDB would replay a log left by someone who wrote to the old snapshot onto the new one.
    _log_of(snapshot).unlink(missing_ok=True)


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")
