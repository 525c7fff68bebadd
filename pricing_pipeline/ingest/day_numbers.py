"""Dates for logs that number their days."""

from pathlib import PurePosixPath

import numpy as np

from pricing_pipeline.arrays import Floats
from pricing_pipeline.contracts.validation import name_key
from pricing_pipeline.errors import InputError
from pricing_pipeline.ingest.cells import Column
from pricing_pipeline.ingest.grid import Grid
from pricing_pipeline.market.calendar import WEEKDAYS, Calendar, Days
from pricing_pipeline.settings.model import InputSettings


def day_numbers(column: Column) -> Floats:
    """Per distinct text; NaN unless it is a whole number."""
    whole = column.matches(r"^-?\d{1,5}(\.0*)?$")
    return np.array([float(column.text(code)) if is_whole else np.nan for code, is_whole in enumerate(whole)])


def start_key_of(grid: Grid, settings: InputSettings) -> str | None:
    """The entry of start_dates that names this sheet or file."""
    keys, path = {name_key(key): key for key in settings.start_dates}, PurePosixPath(grid.file)
    names = (grid.label, grid.sheet or grid.file, grid.file, path.name, path.name.split(".")[0])
    return next((keys[name_key(name)] for name in names if name_key(name) in keys), None)


def dates_of_days(grid: Grid, numbers: Floats, lowest_in_file: float, settings: InputSettings) -> Days:
    if not len(numbers):
        return numbers.astype("datetime64[D]")
    own_start = settings.start_dates.get(start_key_of(grid, settings) or "")
    start = own_start or settings.start_date
    if start is None:
        raise InputError(
            f"{grid.label} numbers its days and has no date column. Under [input], set start_date to the date "
            "of its first day, such as start_date = 2024-01-01, or give each sheet its own in start_dates."
        )
    first = np.nanmin(numbers) if own_start else lowest_in_file
    if not own_start and settings.first_day is not None:
        first = settings.first_day
    elif not own_start and first not in (0, 1):
        raise InputError(
            f"{grid.label} starts at day {first:.0f}, so start_date could be the date of day 0, 1 or {first:.0f}. "
            "Set first_day under [input] to the number of that day."
        )
    return np.datetime64(start, "D") + (numbers - first).astype("timedelta64[D]")


def require_matching_weekdays(weekdays: Column, dates: Days) -> None:
    """A wrong start date would put the weekend on the wrong days. Weeks may start on Monday or Sunday."""
    numbers = day_numbers(weekdays)
    names = [weekdays.text(code)[:3].lower() for code in range(len(numbers))]
    named = np.array([WEEKDAYS.index(name) if name in WEEKDAYS else np.nan for name in names])
    if np.isnan(numbers).all():
        stated, shifts = named[weekdays.codes], {0}
    else:
        stated = numbers[weekdays.codes]
        shifts = {0, 1} if 0 in numbers else {1, 2} if 7 in numbers else {0, 1, 2}
    known = ~np.isnan(stated) & ~np.isnat(dates)
    actual = Calendar(np.datetime64(0, "D"), 1).weekday_of(dates.astype(np.intp) * known)
    if known.any() and max(np.mean((stated - actual)[known] % 7 == shift) for shift in shifts) < 0.9:
        row = int(known.argmax())
        raise weekdays.refuse(
            weekdays.codes[row],
            f"disagrees with the start date, which makes that day {dates[row]}, a {WEEKDAYS[actual[row]].title()}. "
            "Correct start_date or start_dates under [input].",
        )
