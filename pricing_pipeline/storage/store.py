"""A database in which every write is one transaction, and every insert goes by column name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pandera.pandas as pa
import psutil
import pyarrow

from pricing_pipeline.core.contracts.tables import conform, dtype_of
from pricing_pipeline.core.errors import PricingError

_SQL_TYPES = {
    "str": "VARCHAR",
    "float64": "DOUBLE",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
    "datetime64[ns]": "DATE",
}
_ARROW_TYPES = {"VARCHAR": "string", "DOUBLE": "double", "BIGINT": "int64", "BOOLEAN": "bool", "DATE": "date32"}
_NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
STORAGE_VERSION = "v1.0.0"  # analysts' tools lag behind ours
_USUAL_GIB, _THREADS_PER_GIB = 2, 4
_STORAGE_FAULTS = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)
_UNREADABLE = (duckdb.InternalError, duckdb.SerializationException)
_SIGNS_OF_DAMAGE = re.compile(
    "corrupt|checksum|not a valid duckdb|could not read (enough|all) bytes|serializ|replay|version number", re.I
)


class DamagedError(PricingError):
    """A database file that DuckDB cannot make sense of."""


class Store:
    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path, shown_as: Path) -> None:
        self._connection = connection
        self._in_transaction = False
        self.path, self._shown_as = path, shown_as

    def execute(self, sql: str, *parameters: object) -> duckdb.DuckDBPyConnection:
        with _storage_faults(self._shown_as):
            return self._connection.execute(sql, parameters or None)

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with _storage_faults(self._shown_as):
            return self.execute(sql, *parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(sql, *parameters)), None)

    def frame(self, sql: str, *parameters: object) -> pd.DataFrame:
        with _storage_faults(self._shown_as):
            result = self._connection.sql(sql, params=parameters or None).to_arrow_table()
        # Through Arrow, because text then stays in Arrow memory instead of becoming Python objects.
        fields = [
            field.with_type(pyarrow.timestamp("us")) if field.type == pyarrow.date32() else field
            for field in result.schema
        ]
        return result.cast(pyarrow.schema(fields)).to_pandas()

    def count(self, table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {table}"))

    def stream(self, sql: str) -> pyarrow.RecordBatchReader:
        return self._connection.sql(sql).to_arrow_reader()

    def insert(self, table: str, rows: pd.DataFrame | pyarrow.RecordBatchReader, by: str = "") -> None:
        """`by` is a statement of the caller's own, which reads the rows as `incoming`."""
        # DuckDB finds this variable by name. Registered instead, the rows would be kept until the commit.
        incoming = pyarrow.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else rows  # noqa: F841
        with _storage_faults(self._shown_as):
            self._connection.execute(by or f"INSERT INTO {table} BY NAME SELECT * FROM incoming")

    def replace(self, schema: pa.DataFrameSchema, frame: pd.DataFrame | None = None) -> None:
        """Make the table anew from its contract, with these rows or with none."""
        with self.transaction():
            self.execute(f"CREATE OR REPLACE TABLE {schema.name} ({column_definitions(schema.columns)})")
            self.execute(_comments(schema))
            if frame is not None and len(frame):
                self.insert(str(schema.name), conform(frame, schema))

    def replace_findings(self, asset: str, findings: pd.DataFrame) -> None:
        with self.transaction():
            self.execute("DELETE FROM findings WHERE asset = ?", asset)
            self.insert("findings", findings)

    def limit_memory(self, gib: float | None) -> None:
        """Beyond it, DuckDB works on disk. Each of its threads needs some of its own."""
        gib = gib or min(_USUAL_GIB, self._bytes_allowed() / 2**30 / 4)
        threads = max(min(self.value("SELECT current_setting('threads')"), int(gib * _THREADS_PER_GIB)), 1)
        self.execute(f"SET memory_limit = '{gib:f}GiB'; SET threads = {threads}")

    def _bytes_allowed(self) -> int:
        """DuckDB's own default follows the machine or container, but not the process's limits."""
        kinds = (psutil.RLIMIT_DATA, psutil.RLIMIT_AS) if psutil.LINUX else ()
        caps = (psutil.Process().rlimit(kind)[0] for kind in kinds)
        default = self.value("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        return int(min([default, *(cap for cap in caps if cap != psutil.RLIM_INFINITY)]))

    def recall(self, key: str) -> str | None:
        return self.value("SELECT value FROM staging.state WHERE key = ?", key)

    def remember(self, key: str, value: str | None) -> None:
        self.execute("INSERT OR REPLACE INTO staging.state VALUES (?, ?)", key, value)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """An inner one joins the outer."""
        if self._in_transaction:
            yield
            return
        self.execute("BEGIN")
        self._in_transaction = True
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has already rolled back
                self._connection.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = False


@contextmanager
def connect(path: Path, copy_of: Path | None = None, *, read_only: bool = False) -> Iterator[Store]:
    with _storage_faults(copy_of or path):
        connection = duckdb.connect(
            path, read_only, config={**_NO_DOWNLOADS, "storage_compatibility_version": STORAGE_VERSION}
        )
    with connection:
        connection.execute("SET enable_progress_bar = false")
        yield Store(connection, path, copy_of or path)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


def column_list(names: Sequence[str] | Mapping[str, object]) -> str:
    return ", ".join(map(quoted, names))


def sql_type(column: pa.Column) -> str:
    return str((column.metadata or {}).get("sql_type", _SQL_TYPES[dtype_of(column)]))


def arrow_schema(schema: pa.DataFrameSchema) -> pyarrow.Schema:
    return pyarrow.schema((name, _ARROW_TYPES[sql_type(column)]) for name, column in schema.columns.items())


def column_definitions(columns: Mapping[str, pa.Column]) -> str:
    return ", ".join(f"{quoted(name)} {sql_type(column)}" for name, column in columns.items())


def _comments(schema: pa.DataFrameSchema) -> str:
    described = {f"TABLE {schema.name}": schema} | {
        f"COLUMN {schema.name}.{quoted(name)}": each for name, each in schema.columns.items()
    }
    return "".join(f"COMMENT ON {target} IS {literal(str(each.description))};" for target, each in described.items())


@contextmanager
def _storage_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise PricingError(
            f"DuckDB ran out of memory, or of disk to work on: {str(error).splitlines()[0]}\nRaise database_memory_gib "
            "under [operations], or free some disk space, and run again."
        ) from None
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        # A statement's own errors can quote a user's text, so only these are searched.
        is_of_the_file = type(error) is duckdb.Error or isinstance(error, (*_STORAGE_FAULTS, *_UNREADABLE))
        if is_of_the_file and _SIGNS_OF_DAMAGE.search(str(error)):
            raise _damaged(path, cause) from None
        if not isinstance(error, _STORAGE_FAULTS):
            raise
        raise PricingError(
            f"{path} could not be read or written: {cause}\nFree some disk space, or close whatever has it open, and "
            "run again."
        ) from None


def _damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(
        f"{path} is damaged: {cause}\nMove it away and run again: .pricing/store.duckdb and warehouse.duckdb each "
        "restore the other. If both are damaged, copy warehouse.duckdb from a backup, or start again from raw/."
    )
