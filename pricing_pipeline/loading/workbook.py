"""A workbook's sheets. The format bounds their size, so each is read whole."""

import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.grid import HEADER_WITHIN_LINES, Cells, Grid, find_header, line_numbers, require_width

MAX_WORKBOOK_BYTES = 2**30  # unpacked
# The reader sets memory aside for every cell up to the last row and column in use.
_SMALL_AREA, _SPARSEST = 10_000_000, 10
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d+)["'][^>]*(?<!/)>(?!</)""")
_DAYS_FROM_1900_TO_1904 = 1462


def read_workbook(file: BinaryIO, name: str, names: Collection[str]) -> Iterator[Grid]:
    try:
        archive = zipfile.ZipFile(file)
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_WORKBOOK_BYTES / 2**30:g} GiB. Export it as CSV.")
        file.seek(0)
        workbook, book = CalamineWorkbook.from_filelike(file), ElementTree.fromstring(archive.read("xl/workbook.xml"))
        parts = _parts_of(archive, book)
        shown = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        for title in shown:
            _require_compact(archive, parts[title], f"{name}[{title}]")
        sheets = {title: _rows_of(workbook, title) for title in shown}
    except (CalamineError, zipfile.BadZipFile, KeyError, ElementTree.ParseError) as error:
        raise InputError(f"{name} cannot be opened as a workbook ({error}). Save it again, with no password.") from None
    shift = _DAYS_FROM_1900_TO_1904 * any(each.get("date1904") in ("1", "true") for each in book)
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
        yield Grid(
            name, header, columns, line_numbers(list(filled)), sheet=title, header_line=at + 1, serial_shift=shift
        )
    for title in workbook.sheet_names:
        if title not in sheets:
            yield Grid(name, [], [], line_numbers([]), sheet=title, is_hidden=True)


def _parts_of(archive: zipfile.ZipFile, book: ElementTree.Element) -> dict[str, str]:
    """Where each sheet is in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): "xl/" + link.attrib["Target"].lstrip("/").removeprefix("xl/") for link in links}
    sheets = book.iterfind("{*}sheets/{*}sheet")
    return {each.attrib["name"]: paths[link] for each in sheets for key, link in each.items() if key.endswith("}id")}


def _require_compact(archive: zipfile.ZipFile, part: str, label: str) -> None:
    count, rest, lowest, rightmost = 0, b"", (b"A", b"1"), (b"A", b"1")
    with archive.open(part) as sheet:
        while block := sheet.read(2**22):
            whole, _, rest = (rest + block).rpartition(b">")
            cells = _FILLED_CELL.findall(whole + b">")
            count += len(cells)
            lowest = max([lowest, *cells[-1:]], key=lambda cell: int(cell[1]))
            rightmost = max([rightmost, *dict(cells).items()], key=lambda cell: (len(cell[0]), cell[0]))
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(rightmost[0])))
    if columns * int(lowest[1]) > max(_SMALL_AREA, _SPARSEST * count):
        ends = " and ".join(sorted({b"".join(cell).decode() for cell in (lowest, rightmost)}))
        raise InputError(
            f"{label} has {count:,} filled cells, but reaches as far as {ends}. Clear what lies outside the table, "
            "and save it again."
        )


def _rows_of(workbook: CalamineWorkbook, title: str) -> list[list[Any]]:
    sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row in rows:
        if CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    # A date or a name merged down over rows belongs to each of them. A number would be counted twice.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        if top < len(rows) and column < len(rows[top]) and not isinstance(rows[top][column], int | float):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return rows
