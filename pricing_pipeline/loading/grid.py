"""Blocks of a table's rows as they stand in a file, with a header and untyped cells, kept for a second pass."""

import pickle
import re
import weakref
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeAlias, TypeVar

import numpy as np
import pyarrow

from pricing_pipeline.core.arrays import Ints
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.errors import InputError

HEADER_WITHIN_LINES = 100
MAX_COLUMNS = 2_000

# Arrow where the format gives a column one type; a list where each cell has its own.
Cells: TypeAlias = pyarrow.Array | list[object]
_BYTES_IN_MEMORY = 32 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Grid:
    file: str
    header: list[str]
    columns: list[Cells]
    lines: Ints  # the line of each row; blank rows are left out
    sheet: str | None = None
    header_line: int = 1
    malformed: dict[int, str] = field(default_factory=dict)  # lines that are no row, and why
    dot_is_decimal: bool = True  # for 1.234, where nothing else in the table settles it
    serial_shift: int = 0  # days to add to a date given as a number, in a workbook that counts from 1904
    is_hidden: bool = False

    @property
    def label(self) -> str:
        return self.file if self.sheet is None else f"{self.file}[{self.sheet}]"


def find_header(lines: Sequence[str], names: Collection[str]) -> int:
    """The position of the line that names the most columns we know; of equals, the widest."""
    keys = {name_key(name) for name in names}

    def rank(line: str) -> tuple[int, int]:
        cells = [key for cell in re.split(r"[,;\t|]", line) if (key := name_key(cell))]
        return len(keys.intersection(cells)), sum(not re.fullmatch(r"\d+", cell) for cell in cells)

    return int(max(range(len(lines)), key=lambda position: rank(lines[position]), default=0))


def require_width(label: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{label} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")


def line_numbers(lines: Sequence[int]) -> Ints:
    return np.array(lines, dtype=np.intp)


class Spool(Generic[T]):
    """Append everything first. The file has no name, so nothing else can write what is unpickled."""

    def __init__(self, scratch: Path | None) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(scratch) if scratch else None)  # noqa: SIM115
        self._count = 0
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
