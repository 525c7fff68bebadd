"""Open a file of any supported format as tables, each a stream of grids."""

import io
import json
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import pyarrow
import pyarrow.json
from charset_normalizer import from_bytes
from pyarrow import parquet

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.delimited import read_delimited
from pricing_pipeline.loading.files import format_of, open_bytes
from pricing_pipeline.loading.grid import Cells, Grid, Spool, line_numbers, require_width
from pricing_pipeline.loading.workbook import read_workbook
from pricing_pipeline.settings.model import InputSettings

FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".ndjson", ".xlsx")
MAX_PARQUET_ROWS = 2_000_000_000
PARQUET_CELLS_AT_ONCE = 2_000_000
BLOCK_SIZE = 8 * 2**20
LONGEST_LINE = 8 * 2**20
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# How UTF-8's accents and punctuation look in Windows-1252. An id written both ways would become two products.
_MISREAD_UTF_8 = re.compile("Ã[\xa0-\xbf]|â€|â‚¬")  # noqa: RUF001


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
        for batch in batches if file.metadata.num_rows else [pyarrow.RecordBatch.from_pylist([], file.schema_arrow)]:
            yield Grid(name, batch.column_names, batch.columns, np.arange(first, first + len(batch)))
            first += len(batch)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({error}). Export or copy it again.") from None


def text_blocks(file: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """At least one. Every kind of line ending becomes a line feed."""
    refusal = InputError(
        f"{name} is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text throughout. Save it as UTF-8, or set "
        'encoding under [input], such as encoding = "cp1250".'
    )
    found = encoding or _encoding_of(file)
    if not found:
        raise refusal
    file.seek(0)
    with io.TextIOWrapper(file, found) as text:
        try:
            block = _next_block(text, name).removeprefix("\ufeff")
            while True:
                if "\0" in block or (found == "cp1252" and not encoding and _MISREAD_UTF_8.search(block)):
                    raise refusal
                yield block
                if not (block := _next_block(text, name)):
                    return
        except UnicodeError:
            raise refusal from None


def _next_block(text: io.TextIOWrapper, name: str) -> str:
    block, rest = text.read(BLOCK_SIZE), text.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(f"{name} has a line of over {LONGEST_LINE:,} characters. Export it with a line for each row.")
    return block + rest


def _encoding_of(file: BinaryIO) -> str | None:
    """From the first stretch that can tell: UTF-16 shows at once, and the others only beyond ASCII."""
    sample = file.read(1024)
    if b"\0" not in sample:
        file.seek(0)
        blocks = iter(lambda: file.read(BLOCK_SIZE) + file.readline(LONGEST_LINE), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    matches = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS, threshold=10.0)
    # The library ranks by how much a reading looks like prose, and so can put Windows-1252 above valid UTF-8.
    best = min(matches, key=lambda match: ("\0" in str(match), match.encoding != "utf_8"), default=None)
    return best.encoding if best else None


def read_json_lines(blocks: Iterable[str], name: str, scratch: Path | None) -> Iterator[Grid]:
    """A key may first appear on the last line, so the header is known only after a pass over them all."""
    grids: Spool[Grid] = Spool(scratch)
    header: dict[str, None] = {}
    first_line, first_malformed, has_records = 1, None, False
    for text in blocks:
        grid = _read_even_block(text, name, first_line) or _read_block(text, name, first_line)
        header |= dict.fromkeys(grid.header)
        require_width(name, len(header))
        grids.append(grid)
        first_line += text.count("\n")
        first_malformed, has_records = (
            first_malformed or min(grid.malformed, default=None),
            has_records or bool(len(grid.lines)),
        )
    if first_malformed and not has_records:
        raise InputError(f"{name}, line {first_malformed}: not a JSON object. Write one whole object on each line.")
    for grid in grids:
        by_key, blank = dict(zip(grid.header, grid.columns, strict=True)), [None] * len(grid.lines)
        yield replace(grid, header=list(header), columns=[by_key.get(key, blank) for key in header])


def _read_even_block(text: str, name: str, first_line: int) -> Grid | None:
    """At Arrow's speed, if each line is one flat object with the first line's keys and types."""
    text = text.rstrip("\n")
    lines = text.count("\n") + 1
    if "[" in text or not lines == text.count("{") == text.count("}\n{") + 1:
        return None
    types = {int: pyarrow.float64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    try:
        first = json.loads(text[: text.find("}") + 1])
        require_width(name, len(first))
        schema = pyarrow.schema({key: types.get(type(cell), pyarrow.string()) for key, cell in first.items()})
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(io.BytesIO(text.encode()), parse_options=options)
        table.validate(full=True)
    except (ValueError, pyarrow.ArrowException):
        return None
    columns = [column.combine_chunks() for column in table.columns]
    numbers = (column.drop_null().to_numpy() for column in columns if column.type == pyarrow.float64())
    # A long id would lose its last digits as a float.
    if len(table) != lines or not all((np.abs(each) < 2**53).all() for each in numbers):
        return None
    return Grid(name, table.column_names, columns, np.arange(first_line, first_line + lines))


def _read_block(text: str, name: str, first_line: int) -> Grid:
    records, malformed = {}, {}
    for line, content in enumerate(text.split("\n"), first_line):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            records[line] = record
        else:
            malformed[line] = "The line is not one JSON object."
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    require_width(name, len(header))
    columns: list[Cells] = [[record.get(key) for record in records.values()] for key in header]
    return Grid(name, header, columns, line_numbers(list(records)), malformed=malformed)
