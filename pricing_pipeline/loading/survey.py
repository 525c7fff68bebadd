"""The first pass over a table: parse each block every way that it can be read, and settle which way holds.

No block is typed before the last has been seen, so the size of the blocks changes no result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandera.pandas as pa

from pricing_pipeline.core.arrays import Ints
from pricing_pipeline.core.contracts.inputs import ORDER_ID
from pricing_pipeline.core.contracts.sources import TOTAL
from pricing_pipeline.core.contracts.tables import dtype_of
from pricing_pipeline.core.errors import InputError, counted, some_of
from pricing_pipeline.core.market.calendar import Days
from pricing_pipeline.loading.cells import ERROR, Column, column_of, went_through_floats
from pricing_pipeline.loading.dates import ORDERS, DateTally, DayTally
from pricing_pipeline.loading.grid import Grid, Spool
from pricing_pipeline.loading.numbers import NumberTally, Readings, decimal_marks
from pricing_pipeline.loading.zones import ZoneTally, with_offsets
from pricing_pipeline.settings.model import InputSettings

_ERRORS_LISTED = 50  # of each kind in each column
_LAST_SERIAL_DATE = 80_000
# A row means something else without these.
_NEVER_BLANKED = (
    "store_id",
    "revenue",
    "bundle",
    "discount",
    "order_discount",
    "refunded",
    "order_refund",
    "min_price",
    "max_price",
    "tax_rate",
)


@dataclass(frozen=True)
class Block:
    lines: Ints
    malformed: dict[int, str]
    columns: dict[str, Column]
    numbers: dict[str, Readings]
    days: Any  # per distinct text: its date under each order, or its number
    local_days: Days | None  # the same in the shop's zone


class Survey:
    def __init__(
        self,
        top: Grid,
        found: dict[str, int],
        schema: pa.DataFrameSchema,
        settings: InputSettings,
        scratch: Path | None,
        zone: str | None = None,
    ) -> None:
        self.top, self.found, self.schema, self.settings = top, found, schema, settings
        dtypes = {name: dtype_of(column) for name, column in schema.columns.items() if name in found}
        self.blocks: Spool[Block] = Spool(scratch)
        self.data_lines = 0
        self.float_ids = {name for name, dtype in dtypes.items() if dtype == "str"}
        self.called_total: set[str] = set()  # the columns in which a line is
        self.currencies: set[str] = set()
        self.has_bare_lines = False  # that leave their date or store to their order's first
        self.days = DayTally()
        self.lowest_day_in_file = self.days.lowest
        self._dates, self._zones = DateTally(), ZoneTally(zone) if zone else None
        self._errors: Counter[tuple[str, str]] = Counter()  # by column and text
        self._error_lines: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._numbers = {name: NumberTally() for name, dtype in dtypes.items() if dtype == "float64"}

    def read(self, grids: Iterable[Grid]) -> None:
        for grid in map(self._with_readable_dates, grids):
            columns = {name: column_of(grid, at, numeric=name in self._numbers) for name, at in self.found.items()}
            columns = {name: self._without_errors(name, column) for name, column in columns.items()}
            days: Any = None
            local_days = None
            if "date" in columns:
                days = self._dates.read(columns["date"])
                local_days = self._zones.read(columns["date"], days) if self._zones else None
            elif "day" in columns:
                days = self.days.read(columns["day"], columns.get("day_of_week"))
            numbers = {name: tally.read(columns[name]) for name, tally in self._numbers.items()}
            self.float_ids = {name for name in self.float_ids if went_through_floats(columns[name])}
            self.called_total |= {
                name for name in ("product_id", "store_id") if name in columns and columns[name].matches(TOTAL).any()
            }
            if "currency" not in self.schema.columns and (currency := columns.pop("currency", None)):
                self._require_one_currency(currency)
            of_the_order = [columns[name] for name in ("date", "store_id") if name in columns and ORDER_ID in columns]
            self.has_bare_lines |= any(each.matches("^$").any() for each in of_the_order)
            self.data_lines += len(grid.lines) + len(grid.malformed)
            self.blocks.append(Block(grid.lines, grid.malformed, columns, numbers, days, local_days))

    def errors_in_words(self) -> list[str]:
        return [
            f"{name} has {error} in {counted(count, 'cell')}, on line "
            + some_of(self._error_lines[name, error], _ERRORS_LISTED)
            + (" and later." if count > _ERRORS_LISTED else ".")
            for (name, error), count in self._errors.items()
        ]

    def _require_one_currency(self, column: Column) -> None:
        self.currencies |= {column.text(code).upper() for code in np.flatnonzero(column.matches("^[a-z]{3}$")).tolist()}
        if len(self.currencies) > 1:
            raise InputError(
                f"{column.label} has lines in {some_of(sorted(self.currencies))}. Export one currency; or, if its "
                f"prices are already converted, rename the column '{column.name}'."
            )

    def _without_errors(self, name: str, column: Column) -> Column:
        """A failed formula is a blank, and is reported, in a column that a row can do without."""
        contract = self.schema.columns.get(name)
        if (
            not (contract and contract.nullable)
            or name in _NEVER_BLANKED
            or not (is_error := column.matches(ERROR)).any()
        ):
            return column
        for code in np.flatnonzero(is_error).tolist():
            key, lines = (column.name, column.text(code)), column.lines[column.codes == code]
            self._errors[key] += len(lines)
            self._error_lines[key] = (self._error_lines[key] + lines[:_ERRORS_LISTED].tolist())[:_ERRORS_LISTED]
        return column.blanked(is_error)

    def _with_readable_dates(self, grid: Grid) -> Grid:
        if "date" not in self.found:
            return grid
        columns, at = list(grid.columns), self.found["date"]
        if grid.serial_shift:
            columns[at] = [
                cell + grid.serial_shift if isinstance(cell, int | float) and cell < _LAST_SERIAL_DATE else cell
                for cell in columns[at]
            ]
        if self._zones:
            columns[at] = with_offsets(columns[at])
        return replace(grid, columns=columns)

    def dates_of(self, block: Block) -> Days:
        """Per distinct text."""
        if self._zones and self._zones.has_times and block.local_days is not None:
            return block.local_days[:, self._date_order]
        if "date" in self.found:
            return block.days[:, self._date_order]
        zero = self.days.day_zero(self.top, self.lowest_day_in_file, self.settings)
        return zero + (self.days.step * block.days).astype("timedelta64[D]")

    @cached_property
    def marks(self) -> dict[str, str]:
        return decimal_marks(self._numbers, self.settings.decimal, self.top.dot_is_decimal)

    @cached_property
    def _date_order(self) -> int:
        return ORDERS.index(self.settings.date_order or self._dates.order())
