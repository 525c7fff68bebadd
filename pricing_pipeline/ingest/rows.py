"""Turn a grid into typed rows, with the reason against each row that cannot be used."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pyarrow
import pyarrow.compute as pc

from pricing_pipeline.arrays import Bools, Floats, group_codes, group_sum
from pricing_pipeline.contracts.validation import dtype_of
from pricing_pipeline.errors import InputError
from pricing_pipeline.ingest.cells import MAX_TEXT_LENGTH, Column, identifiers
from pricing_pipeline.ingest.dates import read_dates
from pricing_pipeline.ingest.day_numbers import dates_of_days, day_numbers, require_matching_weekdays
from pricing_pipeline.ingest.grid import Grid
from pricing_pipeline.ingest.numbers import read_numbers
from pricing_pipeline.market.calendar import Days
from pricing_pipeline.settings.model import InputSettings

EARLIEST_DATE = date(1971, 1, 1)  # the epoch, and anything before it, is a stand-in for no date
YEARS_AHEAD = 5
_TOTAL = r"^((grand|sub) ?)?(totals?|totale?|sum|summe|gesamt):?$"


class _Problems:
    """Each row's first problem."""

    def __init__(self, rows: int) -> None:
        self.reasons: list[str] = []
        self.of_row = np.full(rows, -1)

    def add(self, column: Column, faulty: Bools, complaint: str) -> None:
        """`faulty` is per distinct text."""
        if not faulty.any():
            return
        reason = np.cumsum(faulty) - 1 + len(self.reasons)
        for text in column.texts.filter(faulty).to_pylist():
            self.reasons.append(f"{column.name} '{text[:40]}' {complaint}." if text else f"{column.name} is blank.")
        rows = faulty[column.codes] & (self.of_row < 0)
        self.of_row[rows] = reason[column.codes[rows]]


def column_of(grid: Grid, position: int, *, numeric: bool = False) -> Column:
    name = grid.header[position].strip()
    return Column.of(grid.columns[position], name, grid.label, grid.lines, numeric=numeric)


def type_rows(
    grid: Grid, found: dict[str, int], schema: pa.DataFrameSchema, settings: InputSettings, lowest_day: float = np.nan
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A frame of line, problem and is_header, and one of the values, with a row for every data line."""
    dtypes = {name: dtype_of(column) for name, column in schema.columns.items()}
    columns = {name: column_of(grid, at, numeric=dtypes.get(name) == "float64") for name, at in found.items()}
    problems = _Problems(len(grid.lines))
    values = {}
    if "date" in dtypes:
        values["date"] = _dates(grid, columns, settings, lowest_day, problems).astype("datetime64[us]")

    numeric = {name: column for name, column in columns.items() if dtypes.get(name) == "float64"}
    numbers = read_numbers(numeric, settings.decimal, grid.dot_is_decimal)
    for name, contract in schema.columns.items():
        if name not in columns or name == "date":
            continue
        column = columns[name]
        if name in numbers:
            distinct, unreadable = numbers[name]
            problems.add(column, unreadable, "is not a number")
            is_blank = np.isnan(distinct)
        else:
            ids, too_long = identifiers(column)
            problems.add(column, too_long & (not contract.checks), f"is longer than {MAX_TEXT_LENGTH} characters")
            problems.add(column, column.matches(r"^\d[.,]\d+e\+\d\d$"), "is an id that a spreadsheet has rounded")
            distinct = pd.array(ids, dtype="str")
            is_blank = ids.is_null().to_numpy(zero_copy_only=False)
        are_returns = name == "units" and settings.roll_up
        for check in [] if are_returns else contract.checks:
            failed = ~is_blank
            failed[~is_blank] = ~check(pd.Series(distinct[~is_blank])).check_output.to_numpy(bool)
            problems.add(column, failed, str(check.error))
        values[name] = distinct.take(column.codes)
        if not contract.nullable:
            problems.add(column, is_blank, "is missing")

    # Exports that were joined end to end repeat their header.
    is_header = np.logical_and.reduce([column.repeats_name()[column.codes] for column in columns.values()])
    _require_same_headers(grid, columns, is_header)
    if "date" in values:
        labels = [columns[name] for name in ("date", "day", "product_id", "store_id") if name in columns]
        is_header |= np.isnat(values["date"]) & np.logical_or.reduce(
            [each.matches(_TOTAL)[each.codes] for each in labels]
        )
        is_header |= _are_subtotals(columns["product_id"], values["date"], values["units"])
    reasons = pd.array([*problems.reasons, "The line is a repeated header or a total.", None], dtype="str")
    lines = pd.DataFrame(
        {
            "line": grid.lines,
            "problem": reasons.take(np.where(is_header, -2, problems.of_row)),
            "is_header": is_header,
        }
    )
    if grid.malformed:
        odd = pd.DataFrame({"line": list(grid.malformed), "problem": list(grid.malformed.values()), "is_header": False})
        lines = pd.concat([lines, odd], ignore_index=True)
    return lines, pd.DataFrame(values, copy=False).reindex(lines.index)


def _are_subtotals(product: Column, dates: Days, units: Floats) -> Bools:
    """A product may be called Total, so a dated line is a subtotal only if it sums its date's other lines."""
    is_named = product.matches(_TOTAL)[product.codes]
    if not is_named.any():
        return is_named
    day, units = group_codes(pd.factorize(dates, use_na_sentinel=False)[0]), np.nan_to_num(units)
    return is_named & np.isclose(group_sum(day, units * is_named), group_sum(day, units * ~is_named))[day]


def _require_same_headers(grid: Grid, columns: dict[str, Column], is_header: Bools) -> None:
    """Under a repeated header in another order, values would load into the wrong columns."""
    names = pyarrow.array([name.strip().lower() for name in grid.header if name.strip()], pyarrow.large_string())
    named = [pc.is_in(pc.utf8_lower(column.texts), names).to_numpy(zero_copy_only=False) for column in columns.values()]
    if len(columns) > 1 and all(each.any() for each in named):
        differs = (
            np.logical_and.reduce([each[column.codes] for each, column in zip(named, columns.values(), strict=True)])
            & ~is_header
        )
        if differs.any():
            raise InputError(
                f"{grid.label}, line {grid.lines[differs.argmax()]}: a second header has its columns in another order. "
                "Save each part as a file of its own."
            )


def _dates(
    grid: Grid, columns: dict[str, Column], settings: InputSettings, lowest_day: float, problems: _Problems
) -> Days:
    if "date" in columns:
        column = columns["date"]
        distinct = read_dates(column, settings.date_order)
        problems.add(
            column,
            np.isnat(distinct),
            "is not a date" + (f" in {settings.date_order} order" if settings.date_order else ""),
        )
    else:
        column = columns["day"]
        distinct = dates_of_days(grid, day_numbers(column), lowest_day, settings)
        problems.add(column, np.isnat(distinct), "is not a whole number")
        if "day_of_week" in columns:
            require_matching_weekdays(columns["day_of_week"], distinct[column.codes])
    latest = date.today() + timedelta(days=365 * YEARS_AHEAD)
    out_of_range = (distinct < np.datetime64(EARLIEST_DATE)) | (distinct > np.datetime64(latest))
    problems.add(column, out_of_range, f"is before {EARLIEST_DATE.year} or over {YEARS_AHEAD} years ahead")
    return distinct[column.codes]
