"""CSV and its kin, read as text with every line accounted for."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pricing_pipeline.core.arrays import Bools, Ints
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.grid import HEADER_WITHIN_LINES, Cells, Grid, find_header, line_numbers, require_width

_LONGEST_RECORD_BYTES = 16 * 2**20


def read_delimited(blocks: Iterator[str], name: str, names: Collection[str], delimiter: str | None) -> Iterator[Grid]:
    text = next(blocks)
    head = list(islice(io.StringIO(text[: 2**20]), HEADER_WITHIN_LINES)) or [""]
    at = find_header(head, names)
    delimiter = delimiter or _delimiter_of(head[at])
    header = _split(head[at], delimiter)
    while header and not header[-1].strip():
        header.pop()
    require_width(name, len(header))
    # Rows may end in delimiters that the header lacks, so the first row sets the width to expect.
    first_row = next((_split(line, delimiter) for line in head[at + 1 :] if line.strip()), [])
    width = len(first_row) if len(first_row) > len(header) and not any(first_row[len(header) :]) else len(header)
    top = Grid(name, header, [], line_numbers([]), header_line=at + 1, dot_is_decimal=delimiter == ",")

    body, first_line = text[sum(map(len, head[: at + 1])) :].encode(), at + 2
    for following in blocks:
        grid, last_line = _read_block(top, body, first_line, delimiter, width, is_last=False)
        yield grid
        # The block may end inside a quoted value, so its last record is read again with the next.
        height = body.count(b"\n") - (last_line - first_line)
        record = b"\n".join(body.rsplit(b"\n", height + 1)[-height - 1 :])
        if len(record) > _LONGEST_RECORD_BYTES:
            raise _open_quote(name, last_line)
        body, first_line = record + following.encode(), last_line
    yield _read_block(top, body, first_line, delimiter, width, is_last=True)[0]


def _read_block(
    top: Grid, body: bytes, first_line: int, delimiter: str, width: int, *, is_last: bool
) -> tuple[Grid, int]:
    """The rows, and the line on which the last record starts. Only the last block keeps that record."""
    name, header = top.file, top.header
    columns, odd = _parse(body, name, delimiter, max(width, 1))
    regular_lines, odd_lines = _line_numbers(columns, odd, first_line)
    _require_closed_quotes(name, columns, regular_lines, odd, odd_lines, delimiter, len(header))

    last_line = int(max(regular_lines.max(initial=first_line), odd_lines.max(initial=first_line)))
    end = last_line + is_last

    malformed, extra_rows = {}, {}
    for line, record in zip(odd_lines.tolist(), odd.values(), strict=True):
        cells = _split(record, delimiter)
        if line >= end or not "".join(cells).strip():
            continue
        if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
            malformed[line] = _wrong_width(len(cells), len(header))
        else:
            extra_rows[line] = cells

    is_whole = regular_lines < end
    overflows = _has_text(columns[len(header) :], len(regular_lines)) & is_whole
    malformed |= dict.fromkeys(regular_lines[overflows].tolist(), _wrong_width(width, len(header)))
    keep = _has_text(columns[: len(header)], len(regular_lines)) & is_whole & ~overflows
    kept: list[Cells] = [
        pyarrow.concat_arrays(
            [column.filter(keep), pyarrow.array([row[i] for row in extra_rows.values()], column.type)]
        )
        for i, column in enumerate(columns[: len(header)])
    ]
    lines = np.r_[regular_lines[keep], list(extra_rows)].astype(np.intp)
    return replace(top, columns=kept, lines=lines, malformed=malformed), last_line


def _delimiter_of(header: str) -> str:
    try:
        return csv.Sniffer().sniff(header[:5000].strip("\n"), ",;\t|").delimiter
    except csv.Error:
        return ","  # one column


def _split(record: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([record.rstrip("\n")], delimiter=delimiter, skipinitialspace=delimiter != " "), [])
    except csv.Error:
        return [record]


def _wrong_width(found: int, expected: int) -> str:
    advice = " Quote any value that holds the delimiter." if found > expected else ""
    return f"The line has {found} fields, and the header has {expected}.{advice}"


def _parse(body: bytes, name: str, delimiter: str, width: int) -> tuple[list[pyarrow.Array], dict[int, str]]:
    """The columns of the records that have this width, and the text of the others by record number."""
    odd: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pyarrow.BufferReader(body or b"\n"),
            # Arrow numbers the odd records only when it reads in one thread.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body) + 1),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string()), check_utf8=False),
        )
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"{name} cannot be read as a table ({error}). Look for a quote that never closes.") from None
    return [column.combine_chunks() for column in table.columns], odd


def _line_numbers(columns: list[pyarrow.Array], odd: dict[int, str], first_line: int) -> tuple[Ints, Ints]:
    """The line on which each regular record starts, and each odd one. A quoted value may span lines."""
    is_odd = np.zeros(len(columns[0]) + len(odd), bool)
    is_odd[list(odd)] = True
    height = np.ones(len(is_odd), np.intp)
    height[is_odd] += np.array([record.count("\n") for record in odd.values()], np.intp)
    for column in columns:
        if _may_span_lines(column):
            height[~is_odd] += pc.count_substring(column, "\n").to_numpy()
    start = first_line + np.cumsum(height) - height
    return start[~is_odd], start[is_odd]


def _may_span_lines(column: pyarrow.Array) -> bool:
    characters = column.buffers()[2]
    return characters is not None and bool((np.frombuffer(characters, np.uint8) == ord("\n")).any())


def _require_closed_quotes(
    name: str,
    columns: list[pyarrow.Array],
    lines: Ints,
    odd: dict[int, str],
    odd_lines: Ints,
    delimiter: str,
    width: int,
) -> None:
    """A stray quote makes one value of the rows after it, which would otherwise vanish unlisted."""
    spanning = list(zip(odd_lines.tolist(), odd.values(), strict=True))
    for column in filter(_may_span_lines, columns):
        spans = pc.match_substring(column, "\n")
        spanning += zip(
            lines[spans.to_numpy(zero_copy_only=False)].tolist(),
            column.filter(spans).to_pylist(),
            strict=True,
        )
    for line, value in sorted(spanning):
        if any(rest.count(delimiter) >= max(width - 1, 1) for rest in value.split("\n")[1:]):
            raise _open_quote(name, line)


def _open_quote(name: str, line: int) -> InputError:
    return InputError(
        f'{name}, line {line}: a quote (") opens here and takes in the rows after it. Close or remove it.'
    )


def _has_text(columns: list[pyarrow.Array], rows: int) -> Bools:
    found = np.zeros(rows, bool)
    for column in columns:
        if found.all():
            break
        found |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
    return found
