"""Dates for logs that number their days."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.contracts.validation import name_key
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.loading.cells import Column
from pricing_pipeline.loading.grid import Grid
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


@dataclass
class DayTally:
    """What the blocks of a numbered log have shown of its first day, and of its weekdays."""

    lowest: float = np.inf
    offsets: Ints = field(default_factory=lambda: np.zeros(7, np.intp))  # rows by weekday less day, modulo 7
    weekday_numbers: set[float] = field(default_factory=set)  # none where weekdays are named
    example: tuple[str, int] | None = None  # the place of a weekday, and its day

    def read(self, days: Column, weekdays: Column | None) -> Floats:
        numbers = day_numbers(days)
        self.lowest = float(np.nanmin(numbers, initial=self.lowest))
        if weekdays:
            stated = day_numbers(weekdays)
            self.weekday_numbers |= {0, 1, 2, 3, 4, 5, 6, 7} & set(stated)
            if np.isnan(stated).all():
                names = [weekdays.text(code)[:3].lower() for code in range(len(stated))]
                stated = np.array([WEEKDAYS.index(name) if name in WEEKDAYS else np.nan for name in names])
            offset = (stated[weekdays.codes] - numbers[days.codes]) % 7
            known = np.flatnonzero(~np.isnan(offset))
            self.offsets += np.bincount(offset[known].astype(np.intp), minlength=7)
            if len(known) and not self.example:
                self.example = weekdays.place(known[0]), int(numbers[days.codes[known[0]]])
        return numbers

    def day_zero(self, grid: Grid, lowest_in_file: float, settings: InputSettings) -> np.datetime64:
        """Its date."""
        if np.isinf(self.lowest):
            return np.datetime64("NaT", "D")
        own_start = settings.start_dates.get(start_key_of(grid, settings) or "")
        start = own_start or settings.start_date
        if start is None:
            raise InputError(
                f"{grid.label} numbers its days and has no date column. Under [input], set start_date to the date "
                "of its first day, such as start_date = 2024-01-01, or give each sheet its own in start_dates."
            )
        first = self.lowest if own_start else lowest_in_file
        if not own_start and settings.first_day is not None:
            first = settings.first_day
        elif not own_start and first not in (0, 1):
            raise InputError(
                f"{grid.label} starts at day {first:.0f}, so start_date could be the date of day 0, 1 or {first:.0f}. "
                "Set first_day under [input] to the number of that day."
            )
        zero = np.datetime64(start, "D") - np.timedelta64(int(first), "D")
        self._require_matching_weekdays(Calendar(zero, 1))
        return zero

    def _require_matching_weekdays(self, calendar: Calendar) -> None:
        """A wrong start date would put the weekend on the wrong days. Weeks may start on Monday or Sunday."""
        seen = self.weekday_numbers
        shifts = np.array([0] if not seen else [0, 1] if 0 in seen else [1, 2] if 7 in seen else [0, 1, 2])
        if self.example and self.offsets[calendar.weekday_of(shifts)].max() < 0.9 * self.offsets.sum():
            place, day = self.example[0], np.array(self.example[1])
            raise InputError(
                f"{place} disagrees with the start date, which makes that day {calendar.date_of(day)}, a "
                f"{WEEKDAYS[calendar.weekday_of(day)].title()}. Correct start_date or start_dates under [input]."
            )
