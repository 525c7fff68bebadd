"""Open a file of any supported format as tables, each a stream of grids."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.decoding import text_blocks
from pricing_pipeline.loading.delimited import read_delimited
from pricing_pipeline.loading.files import format_of, open_bytes
from pricing_pipeline.loading.grid import Grid, require_width
from pricing_pipeline.loading.json_lines import read_json_lines
from pricing_pipeline.loading.workbook import read_workbook
from pricing_pipeline.settings.model import InputSettings

FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".ndjson", ".xlsx")
MAX_PARQUET_ROWS = 2_000_000_000
PARQUET_CELLS_AT_ONCE = 2_000_000


@contextmanager
def open_tables(
    folder: Path, name: str, names: Collection[str], settings: InputSettings, scratch: Path | None = None
) -> Iterator[list[Iterator[Grid]]]:
    """Each table has at least one grid. `names` are the columns to recognise a header by."""
    suffix = format_of(name)
    with open_bytes(folder / name, name) as file:
        if suffix == ".parquet":
            with _unpacked(file, name, scratch) as whole:
                yield [_read_parquet(whole, name)]
        elif suffix == ".xlsx":
            with _unpacked(file, name, scratch) as whole:
                yield [iter([sheet]) for sheet in read_workbook(whole, name, names)]
        elif suffix in (".jsonl", ".ndjson"):
            yield [read_json_lines(text_blocks(file, name, settings.encoding), name, scratch)]
        else:
            yield [read_delimited(text_blocks(file, name, settings.encoding), name, names, settings.delimiter)]


@contextmanager
def _unpacked(file: BinaryIO, name: str, scratch: Path | None) -> Iterator[BinaryIO]:
    """For formats that jump about in the file, which gzip can do only by starting again."""
    if not name.lower().endswith(".gz"):
        yield file
        return
    with TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(file, copy)
        yield copy


def _read_parquet(source: BinaryIO, name: str) -> Iterator[Grid]:
    try:
        file = parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise InputError(f"{name} is over the limit of {MAX_PARQUET_ROWS:,} rows a file. Split it, say by month.")
        require_width(name, file.metadata.num_columns)
        batches = file.iter_batches(PARQUET_CELLS_AT_ONCE // max(file.metadata.num_columns, 1), use_threads=False)
        first = 1
        for batch in batches if file.metadata.num_rows else [pa.RecordBatch.from_pylist([], file.schema_arrow)]:
            yield Grid(name, batch.column_names, batch.columns, np.arange(first, first + len(batch)))
            first += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({error}). Export or copy it again.") from None
