"""Make Dagster's SQLite event log quick.

Dagster writes two events for each partition of each asset, and builds, compiles for and closes an engine for each
write. Left alone, that is most of a small shop's run.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import dagster as dg
import sqlalchemy

_SECONDS_TO_WAIT = 30  # for another process's write


@contextmanager
def keeping_engines(instance: dg.DagsterInstance | None) -> Iterator[None]:
    storage: Any = instance and instance.event_log_storage
    if type(storage).__name__ != "SqliteEventLogStorage":
        yield
        return
    to_run, to_index = storage.run_connection, storage.index_connection
    with ExitStack() as engines:

        @cache
        def engine_of(run_id: str | None) -> sqlalchemy.Engine:
            with to_run(run_id) if run_id else to_index() as first:  # which creates the tables
                address = first.engine.url
            # The UI follows a run by watching its file, which changes only when the last connection closes.
            pool = sqlalchemy.NullPool if run_id else sqlalchemy.QueuePool
            engine = sqlalchemy.create_engine(address, poolclass=pool, connect_args={"timeout": _SECONDS_TO_WAIT})
            engines.callback(engine.dispose)
            return engine

        storage.run_connection = lambda run_id: engine_of(run_id).begin()
        storage.index_connection = lambda: engine_of(None).begin()
        try:
            yield
        finally:
            storage.run_connection, storage.index_connection = to_run, to_index
