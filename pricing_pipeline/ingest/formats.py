"""Open a file of any supported format as grids."""

import io
import json
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from pricing_pipeline.errors import InputError
from pricing_pipeline.ingest.decoding import decode
from pricing_pipeline.ingest.delimited import read_delimited
from pricing_pipeline.ingest.files import format_of, read_bytes
from pricing_pipeline.ingest.grid import (
    HEADER_WITHIN_LINES,
    Cells,
    Grid,
    find_header,
    line_numbers,
    require_width,
)
from pricing_pipeline.settings.model import InputSettings

FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".ndjson", ".xlsx")
MAX_PARQUET_ROWS = 100_000_000
MAX_WORKBOOK_BYTES = 2**30  # unpacked


def read_grids(path: Path, name: str, names: Collection[str], settings: InputSettings) -> list[Grid]:
    """`names` are the columns to recognise a header by."""
    content, suffix = read_bytes(path, name), format_of(name)
    if suffix == ".parquet":
        return [_read_parquet(content, name)]
    if suffix == ".xlsx":
        return list(_read_workbook(content, name, names))
    text = decode(content, name, settings.encoding)
    if suffix in (".jsonl", ".ndjson"):
        return [_read_json_lines(text, name)]
    return [read_delimited(text, name, names, settings.delimiter)]


def _read_parquet(content: bytes, name: str) -> Grid:
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise InputError(f"{name} is over the limit of {MAX_PARQUET_ROWS:,} rows a file. Split it, say by month.")
        require_width(name, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({error}). Export or copy it again.") from None
    columns = [column.combine_chunks() for column in table.columns]
    return Grid(name, table.column_names, columns, np.arange(1, len(table) + 1))


def _read_workbook(content: bytes, name: str, names: Collection[str]) -> Iterator[Grid]:
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_WORKBOOK_BYTES / 2**30:g} GiB. Export it as CSV.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {title: _rows_of(workbook, title) for title in workbook.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} cannot be opened as a workbook ({error}). Save it again, with no password.") from None
    for title, rows in sheets.items():
        at = find_header(["\t".join(map(str, row)) for row in rows[:HEADER_WITHIN_LINES]], names)
        header = [str(cell) for cell in rows[at]] if rows else []
        require_width(name, len(header))
        filled = {
            line: row
            for line, row in enumerate(rows[at + 1 :], at + 2)
            if any(not isinstance(cell, str) or cell.strip() for cell in row)
        }
        columns: list[Cells] = [[row[position] for row in filled.values()] for position in range(len(header))]
        yield Grid(name, header, columns, line_numbers(list(filled)), sheet=title, header_line=at + 1)


def _rows_of(workbook: CalamineWorkbook, title: str) -> list[list[Any]]:
    sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False)
    # A date or a name merged down over rows belongs to each of them. A number would be counted twice.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        if top < len(rows) and column < len(rows[top]) and not isinstance(rows[top][column], int | float):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return rows


def _read_json_lines(text: str, name: str) -> Grid:
    records, malformed = {}, {}
    for line, content in enumerate(text.split("\n"), 1):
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
    if malformed and not records:
        raise InputError(f"{name}, line {min(malformed)}: not a JSON object. Write one whole object on each line.")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    require_width(name, len(header))
    columns: list[Cells] = [[record.get(key) for record in records.values()] for key in header]
    return Grid(name, header, columns, line_numbers(list(records)), malformed=malformed)
