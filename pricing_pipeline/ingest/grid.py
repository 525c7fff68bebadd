"""A table as it stands in a file: a header and untyped cells."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from pricing_pipeline.arrays import Ints
from pricing_pipeline.errors import InputError

HEADER_WITHIN_LINES = 100
MAX_COLUMNS = 2_000

# Arrow where the format gives a column one type; a list where each cell has its own.
Cells: TypeAlias = pa.Array | list[object]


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

    @property
    def label(self) -> str:
        return self.file if self.sheet is None else f"{self.file}[{self.sheet}]"


def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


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
