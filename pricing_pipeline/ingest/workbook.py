"""A workbook's sheets. The format bounds their size, so each is read whole."""

import zipfile
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.ingest.grid import HEADER_WITHIN_LINES, Cells, Grid, find_header, line_numbers, require_width

MAX_WORKBOOK_BYTES = 2**30  # unpacked


def read_workbook(file: BinaryIO, name: str, names: Collection[str]) -> Iterator[Grid]:
    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_WORKBOOK_BYTES / 2**30:g} GiB. Export it as CSV.")
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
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
