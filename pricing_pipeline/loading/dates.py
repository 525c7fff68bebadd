"""Dates as people write them, or as numbered days. Day-first or month-first is settled over the whole column."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import PurePosixPath

import numpy as np
import pyarrow.compute as pc

from pricing_pipeline.core.arrays import Floats, Ints, group_first
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar, Days
from pricing_pipeline.loading.cells import Column
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.settings.model import InputSettings

_FIRST_YEAR_OF_THE_1900S = 70  # of those written with two digits
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
TIME_OF_DAY = r"(?i)(T|,? +(at +)?)\d{1,2}:\d{2}.*$"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
ORDERS = ("dmy", "mdy", "ymd")

_Reading = tuple[date | None, ...]  # under each order


@dataclass
class DateTally:
    """What a column's blocks have shown of its order."""

    rows: Counter[_Reading] = field(default_factory=Counter)
    places: dict[_Reading, str] = field(default_factory=dict)

    def read(self, column: Column) -> Days:
        """(distinct texts, orders); NaT where it is no date. A time of day is dropped, with no change of zone."""
        days = pc.dictionary_encode(pc.replace_substring_regex(column.texts, TIME_OF_DAY, ""))
        day_of_text, is_weeks = days.indices.to_numpy(), names_weeks(column.name)
        readings, day = (
            [tuple(readings_of(text, is_a_week=is_weeks)) for text in days.dictionary.to_pylist()],
            day_of_text[column.codes],
        )
        for reading, rows, first in zip(readings, np.bincount(day).tolist(), group_first(day), strict=True):
            if reading not in self.places:
                self.places[reading] = column.place(first)
            self.rows[reading] += rows
        return _as_days(readings)[day_of_text]

    def order(self) -> str:
        by_order = dict(zip(ORDERS, _as_days(list(self.rows)).T, strict=True))
        rows = np.array(list(self.rows.values()))
        unread = {name: int(rows[np.isnat(dates)].sum()) for name, dates in by_order.items()}
        viable = [name for name in ORDERS if unread[name] == min(unread.values())]
        # 24 in 01/02/24 could be a day, but not if that scatters the log over many more years.
        if "ymd" in viable and len(viable) > 1 and _span(by_order["ymd"]) > _span(by_order[viable[0]]):
            viable.remove("ymd")
        chosen = by_order[viable[0]]
        for other in ORDERS if len(viable) == 1 else viable[1:]:
            differs = (chosen != by_order[other]) & ~np.isnat(by_order[other]) & ~np.isnat(chosen)
            if differs.any() and (other in viable or _is_rival(chosen, by_order[other], other)):
                day = int(differs.argmax())
                raise InputError(
                    f"{list(self.places.values())[day]} could be {chosen[day]} or {by_order[other][day]}, and the "
                    f'column does not settle it. Set date_order = "{viable[0]}" or "{other}" under [input].'
                )
        return viable[0]


def _as_days(readings: list[_Reading]) -> Days:
    return np.array(readings, "datetime64[D]").reshape(-1, len(ORDERS))


def _is_rival(chosen: Days, other: Days, name: str) -> bool:
    """Whether a losing order still has a case: dates that only it can read, or one slip against it."""
    if name == "ymd":
        return False
    only_chosen, only_other = (
        np.sum(~np.isnat(chosen) & np.isnat(other)),
        np.sum(np.isnat(chosen) & ~np.isnat(other)),
    )
    return bool(10 * only_other > only_chosen or (only_chosen == 1 and 3 * _span(other) < _span(chosen)))


def _span(dates: Days) -> int:
    known = dates[~np.isnat(dates)].astype(int)
    return int(np.ptp(known)) if len(known) else 0


def readings_of(text: str, *, is_a_week: bool = False) -> list[date | None]:
    """The date under each order. They are all the same where the text leaves no choice."""
    text = _WEEKDAY.sub("", text[:60].lower().strip("\"'="))
    if re.fullmatch(r"[2-7]\d{4}(\.\d+)?", text):
        return [_SPREADSHEET_EPOCH + timedelta(int(text[:5]))] * 3
    if re.fullmatch(r"(19|20)\d{6}", text):
        return [_date(text[:4], text[4:6], text[6:])] * 3
    if week := re.fullmatch(rf"(\d{{4}})[- /]*w{'?' * is_a_week}(\d\d?)", text):
        try:
            return [date.fromisocalendar(int(week[1]), int(week[2]), 1)] * 3
        except ValueError:
            return [None] * 3
    parts = re.findall(r"[0-9]+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b( of)?", "", text))
    if len(parts) == 2 and 4 in (len(part) for part in parts if part.isdigit()):  # a month
        year, month = sorted(parts, key=lambda part: not (part.isdigit() and len(part) == 4))
        return [_date(year, month, "1")] * 3
    if len(parts) != 3:
        return [None] * 3
    first, second, third = parts
    dmy, mdy, ymd = _date(third, second, first), _date(third, first, second), _date(first, second, third)
    if len(first) == 4 and first.isdigit():
        return [ymd] * 3
    if first.isalpha():
        return [mdy] * 3
    return [dmy] * 3 if second.isalpha() else [dmy, mdy, ymd if len(third) <= 2 else None]


def _date(year: str, month: str, day: str) -> date | None:
    try:
        century = {4: 0, 2: 2000 if int(year) < _FIRST_YEAR_OF_THE_1900S else 1900}[len(year)]
        return date(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except (ValueError, KeyError, OverflowError):
        return None


def names_weeks(header: str) -> bool:
    return bool(re.search(r"week(?!day)|^wk|woche|semaine|semana", header, re.I))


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
    step: int = 1  # in days; 7 where it numbers weeks
    offsets: Ints = field(default_factory=lambda: np.zeros(7, np.intp))  # rows by weekday less day, modulo 7
    weekday_numbers: set[float] = field(default_factory=set)  # none where weekdays are named
    example: tuple[str, int] | None = None  # the place of a weekday, and its day

    def read(self, days: Column, weekdays: Column | None) -> Floats:
        numbers, self.step = day_numbers(days), 7 if names_weeks(days.name) else 1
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
                f"{grid.label} numbers its {'days' if self.step == 1 else 'weeks'} and has no date column. Under "
                "[input], set start_date to the date of its first day, such as start_date = 2024-01-01, or "
                "give each sheet its own in start_dates."
            )
        first = self.lowest if own_start else lowest_in_file
        if not own_start and settings.first_day is not None:
            first = settings.first_day
        elif not own_start and first not in (0, 1):
            raise InputError(
                f"{grid.label} starts at day {first:.0f}, so start_date could be the date of day 0, 1 or {first:.0f}. "
                "Set first_day under [input] to the number of that day."
            )
        zero = np.datetime64(start, "D") - np.timedelta64(self.step * int(first), "D")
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
