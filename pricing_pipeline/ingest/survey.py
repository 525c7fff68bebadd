"""The first pass over a table: parse each block every way that it can be read, and settle which way holds.

No block is typed before the last has been seen, so the size of the blocks changes no result.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandera.pandas as pa

from pricing_pipeline.core.arrays import Ints
from pricing_pipeline.core.contracts.validation import dtype_of
from pricing_pipeline.core.market.calendar import Days
from pricing_pipeline.ingest.cells import Column, went_through_floats
from pricing_pipeline.ingest.dates import ORDERS, DateTally
from pricing_pipeline.ingest.day_numbers import DayTally
from pricing_pipeline.ingest.grid import Grid
from pricing_pipeline.ingest.numbers import NumberTally, Readings, decimal_marks
from pricing_pipeline.ingest.spool import Spool
from pricing_pipeline.settings.model import InputSettings

TOTAL = r"^((grand|sub) ?)?(totals?|totale?|sum|summe|gesamt):?$"


@dataclass(frozen=True)
class Block:
    lines: Ints
    malformed: dict[int, str]
    columns: dict[str, Column]
    numbers: dict[str, Readings]
    days: Any  # per distinct text: its date under each order, or its number


class Survey:
    def __init__(
        self,
        top: Grid,
        found: dict[str, int],
        schema: pa.DataFrameSchema,
        settings: InputSettings,
        scratch: Path | None,
    ) -> None:
        self.top, self.found, self.schema, self.settings = top, found, schema, settings
        dtypes = {name: dtype_of(column) for name, column in schema.columns.items() if name in found}
        self.blocks: Spool[Block] = Spool(scratch)
        self.data_lines = 0
        self.float_ids = {name for name, dtype in dtypes.items() if dtype == "str"}
        self.has_product_called_total = False
        self.days = DayTally()
        self.lowest_day_in_file = self.days.lowest
        self._dates = DateTally()
        self._numbers = {name: NumberTally() for name, dtype in dtypes.items() if dtype == "float64"}

    def read(self, grids: Iterable[Grid]) -> None:
        for grid in grids:
            columns = {name: column_of(grid, at, numeric=name in self._numbers) for name, at in self.found.items()}
            days: Any = None
            if "date" in columns:
                days = self._dates.read(columns["date"])
            elif "day" in columns:
                days = self.days.read(columns["day"], columns.get("day_of_week"))
            numbers = {name: tally.read(columns[name]) for name, tally in self._numbers.items()}
            self.float_ids = {name for name in self.float_ids if went_through_floats(columns[name])}
            self.has_product_called_total |= bool(columns["product_id"].matches(TOTAL).any())
            self.data_lines += len(grid.lines) + len(grid.malformed)
            self.blocks.append(Block(grid.lines, grid.malformed, columns, numbers, days))

    def dates_of(self, block: Block) -> Days:
        """Per distinct text."""
        if "date" in self.found:
            return block.days[:, self._date_order]
        return self.days.day_zero(self.top, self.lowest_day_in_file, self.settings) + block.days.astype(
            "timedelta64[D]"
        )

    @cached_property
    def marks(self) -> dict[str, str]:
        return decimal_marks(self._numbers, self.settings.decimal, self.top.dot_is_decimal)

    @cached_property
    def _date_order(self) -> int:
        return ORDERS.index(self.settings.date_order or self._dates.order())


def column_of(grid: Grid, position: int, *, numeric: bool = False) -> Column:
    name = grid.header[position].strip()
    return Column.of(grid.columns[position], name, grid.label, grid.lines, numeric=numeric)
