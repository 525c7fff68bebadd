"""A column's cells as their distinct texts, so that each is parsed once."""

import unicodedata
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Self
from uuid import UUID

import numpy as np
import pyarrow
import pyarrow.compute as pc

from pricing_pipeline.core.arrays import Bools, Ints
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.grid import Cells, Grid

MAX_TEXT_LENGTH = 200
# What a spreadsheet shows for a formula that failed, in its usual languages.
ERROR = r"^(#(n/[ad]|nv|n/b|(div/0|ref|value|num|null|spill|calc|wert|bezug|valeur)!|(name|nom)\?)|#getting_data)$"
_PADDING = " \t\n\u00a0\u202f\u200b\ufeff"


@dataclass(frozen=True)
class Column:
    name: str  # as the file spells it
    label: str  # of the file or sheet
    lines: Ints
    texts: pyarrow.Array  # distinct, trimmed; a blank is ""
    codes: Ints  # per row, into `texts`

    @classmethod
    def of(cls, cells: Cells, name: str, label: str, lines: Ints, *, numeric: bool = False) -> Self:
        if isinstance(cells, list):
            cells = pyarrow.array([_cell_text(cell, numeric) for cell in cells], pyarrow.large_string())
        elif pyarrow.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.type in (pyarrow.uuid(), pyarrow.binary(16)):
            cells = _uuids(cells)
        try:
            encoded = pc.dictionary_encode(cells, null_encoding="encode")
            texts = _as_texts(encoded.dictionary, numeric)
        except pyarrow.ArrowException:
            raise InputError(f"{label}: column '{name}' holds {cells.type}, not single values. Flatten it.") from None
        return cls(name, label, lines, texts, encoded.indices.to_numpy())

    def text(self, code: int) -> str:
        return str(self.texts[code].as_py())

    def matches(self, pattern: str) -> Bools:
        """Per distinct text."""
        return pc.match_substring_regex(self.texts, pattern, ignore_case=True).to_numpy(zero_copy_only=False)

    def blanked(self, texts: Bools) -> Self:
        return replace(self, texts=pc.if_else(texts, pyarrow.scalar("", self.texts.type), self.texts))

    def repeats_name(self) -> Bools:
        """Per distinct text."""
        return pc.equal(pc.utf8_lower(self.texts), self.name.lower()).to_numpy(zero_copy_only=False)

    def place(self, row: int) -> str:
        """The start of a message about that row's cell."""
        return f"{self.label}, line {self.lines[row]}: {self.name} '{self.text(self.codes[row])}'"

    def first_place(self, code: int) -> str:
        return self.place(int(np.argmax(self.codes == code)))


def column_of(grid: Grid, position: int, *, numeric: bool = False) -> Column:
    name = grid.header[position].strip()
    return Column.of(grid.columns[position], name, grid.label, grid.lines, numeric=numeric)


def went_through_floats(column: Column) -> bool:
    """Whether the ids are all whole numbers that a column of floats has given a .0."""
    return bool(column.matches(r"^(\d+\.0)?$").all())


def identifiers(column: Column, *, were_floats: bool) -> tuple[pyarrow.Array, Bools]:
    """Per distinct text: the id, and whether it is unusable. Only a blank is missing: `NA` is an id."""
    # ="007" is how exports keep a spreadsheet from dropping the zeros.
    texts = pc.replace_substring_regex(column.texts, r'^=?"([^"]*)"$', r"\1")
    if were_floats:
        texts = pc.replace_substring_regex(texts, r"\.0$", "")
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pyarrow.array([_composed(text) for text in texts.to_pylist()], texts.type)
    length = pc.utf8_length(texts).to_numpy()
    return pc.if_else(length == 0, pyarrow.scalar(None, texts.type), texts), length > MAX_TEXT_LENGTH


def _uuids(cells: pyarrow.Array) -> pyarrow.Array:
    encoded = pc.dictionary_encode(cells.cast(pyarrow.binary(16)))
    return pyarrow.array([str(UUID(bytes=each)) for each in encoded.dictionary.to_pylist()], pyarrow.string()).take(
        encoded.indices
    )


def _composed(text: str) -> str:
    """Ids that look the same are the same."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _as_texts(distinct: pyarrow.Array, numeric: bool) -> pyarrow.Array:
    if pyarrow.types.is_timestamp(distinct.type):
        distinct = pc.local_timestamp(distinct).cast(pyarrow.date32())
    texts = distinct.cast(pyarrow.large_string())
    if pyarrow.types.is_floating(distinct.type) or pyarrow.types.is_decimal(distinct.type):
        if numeric:
            texts = pc.replace_substring_regex(texts, r"(\.\d{3})$", r"\1e0")
        else:
            texts = pyarrow.array([_cell_text(cell, numeric) for cell in distinct.to_pylist()], texts.type)
    return pc.utf8_trim(texts.fill_null(""), _PADDING)


def _cell_text(cell: object, numeric: bool) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        # A typed 1.234 is never 1234, and the exponent says so to the number parser.
        return f"{cell}e0" if numeric and "e" not in repr(cell) else repr(cell)
    if isinstance(cell, Decimal):
        digits = f"{cell:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(cell, date):
        return cell.isoformat()[:10]
    return str(cell).encode(errors="replace").decode()
