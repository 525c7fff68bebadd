"""Bring a table to a row for each date and product, with every column that the mapping names."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from urllib.parse import unquote

import numpy as np
import pyarrow
import pyarrow.compute as pc

from pricing_pipeline.core.contracts.inputs import JOINED_BY, LOGS, ORDER_ID
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.cells import column_of
from pricing_pipeline.loading.dates import readings_of
from pricing_pipeline.loading.exports import propose_columns, system_of
from pricing_pipeline.loading.grid import Cells, Grid
from pricing_pipeline.settings.model import Settings

CELLS_PER_LINE = 10_000  # a cell of a table with a column per date is numbered by its line, then its column
_OWN_NAMES = set(map(name_key, [*LOGS.columns, ORDER_ID]))
_CELLS_AT_ONCE = 500_000
_NUMBERED_WEEK = re.compile(r"(?:w|wk|week)[ _.]?(\d{1,4})", re.I)
_DATE_IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d[-_.]\d\d?[-_.]\d\d?|(?:19|20)\d{6}|\d{4}-?W\d\d|\d\d?[-_.]\d\d?[-_.](?:19|20)?\d\d)(?!\d)"
)


def mapping_of(grid: Grid, settings: Settings) -> dict[str, str]:
    """[columns], and for whatever it leaves open in this table, the columns of the system that wrote it."""
    if not (system := system_of(grid.header)):
        return settings.columns
    keys = set(map(name_key, grid.header))
    own = {ours: theirs for ours, theirs in settings.columns.items() if _parts(grid, theirs)}
    given = {*own, *settings.model.controls, *(ours for ours in system.columns if name_key(ours) in keys & _OWN_NAMES)}
    given |= {"price", "revenue"} if given & {"price", "revenue"} else set()
    return settings.columns | {
        ours: theirs for ours, theirs in system.mapping(grid.header).items() if ours not in given
    }


def reshaped(grid: Grid, settings: Settings) -> Iterator[Grid]:
    """At least one."""
    if not grid.header:
        yield grid
        return
    named = dict(part.split("=", 1) for part in grid.file.split("/")[:-1] if "=" in part)
    for name, value in named.items():  # a partitioned export keeps a column in its folders' names
        if not _parts(grid, name):
            grid = _with_constant(grid, name, "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
    mapping = mapping_of(grid, settings)
    for theirs in mapping.values():
        if len(parts := _parts(grid, theirs)) > 1:
            grid = replace(grid, header=[*grid.header, theirs], columns=[*grid.columns, _joined(grid, parts)])
    if any(_parts(grid, name) for ours in ("date", "day") for name in (ours, mapping.get(ours, ours))):
        yield grid
    elif len(dated := _dated_columns(grid)) > 1:
        yield from _by_cell(grid, dated, mapping)
    else:
        yield _with_the_date_in_its_name(grid, mapping)


def _parts(grid: Grid, name: str) -> list[int]:
    """The position of the column of that name, or of each that it joins; none if any is missing."""
    keys = [name_key(each) for each in grid.header]
    wanted = [name_key(name)] if name_key(name) in keys else [name_key(part) for part in name.split(JOINED_BY)]
    return [keys.index(key) for key in wanted] if set(wanted) <= set(keys) else []


def _with_constant(grid: Grid, name: str, value: str) -> Grid:
    return replace(grid, header=[*grid.header, name], columns=[*grid.columns, pyarrow.repeat(value, len(grid.lines))])


def _joined(grid: Grid, parts: list[int]) -> Cells:
    texts = [(column := column_of(grid, at)).texts.take(column.codes).cast(pyarrow.string()) for at in parts]
    return pc.replace_substring_regex(pc.binary_join_element_wise(*texts, " - "), r"^( - )+|( - )+$", "")


def _dated_columns(grid: Grid) -> list[int]:
    """A header such as 45000 could be anything, so a bare number of five digits is no date here."""
    names = [name.strip().removesuffix(" 00:00:00") for name in grid.header]
    return [
        at
        for at, name in enumerate(names)
        if _NUMBERED_WEEK.fullmatch(name) or (any(readings_of(name)) and not re.fullmatch(r"\d{5}", name))
    ]


def _by_cell(grid: Grid, dated: list[int], mapping: dict[str, str]) -> Iterator[Grid]:
    """Its cells are units, unless its name says that they are prices. A blank one is no row."""
    holds = "price" if re.search("price|preis|prix", grid.sheet or grid.file.rsplit("/")[-1], re.I) else "units"
    if word := re.search("revenue|turnover|cost|stock|inventory", grid.sheet or grid.file.rsplit("/")[-1], re.I):
        raise InputError(f"{grid.label} has a column per date of {word[0]}. Only units and prices are read that way.")
    others = [at for at in range(len(grid.header)) if at not in dated]
    kept = [column_of(grid, at, numeric=name_key(grid.header[at]) != "productid") for at in others]
    weeks = [_NUMBERED_WEEK.fullmatch(grid.header[at].strip()) for at in dated]
    labels = {at: week[1] if week else grid.header[at] for at, week in zip(dated, weeks, strict=True)}
    header = [*(grid.header[at] for at in others), "week" if all(weeks) else "date", mapping.get(holds, holds)]
    malformed = {line * CELLS_PER_LINE: why for line, why in grid.malformed.items()}
    for batch in np.array_split(dated, min(len(dated) * len(grid.lines) // _CELLS_AT_ONCE + 1, len(dated))):
        columns = [column_of(grid, at, numeric=True) for at in batch]
        values = pyarrow.concat_arrays([each.texts.take(each.codes) for each in columns])
        is_filled = pc.not_equal(values, "")
        place, row = np.divmod(np.flatnonzero(is_filled.to_numpy(zero_copy_only=False)), max(len(grid.lines), 1))
        cells = [each.texts.take(each.codes[row]) for each in kept]
        cells += [pyarrow.array([labels[at] for at in batch]).take(place), values.filter(is_filled)]
        lines = grid.lines[row] * CELLS_PER_LINE + batch[place] + 1
        yield replace(grid, header=header, columns=cells, lines=lines, malformed=malformed)
        malformed = {}


def _with_the_date_in_its_name(grid: Grid, mapping: dict[str, str]) -> Grid:
    """Only for a table of sales with nothing like a date of its own. A name may also give a week's first and last."""
    usual = propose_columns(grid.header, ["date", "units"])
    has_units = "units" in usual or _parts(grid, mapping.get("units", "units"))
    is_dated = "date" in usual or any(re.search("date|time", name, re.I) for name in grid.header)
    found = next(filter(None, map(_DATE_IN_A_NAME.findall, [grid.sheet or "", *grid.file.split("/")[::-1]])), None)
    if not found or not has_units or is_dated:
        return grid
    spans = {
        last - first
        for first, last in zip(readings_of(found[0]), readings_of(found[-1]), strict=True)
        if first and last
    }
    if not spans & {timedelta(0), timedelta(6)}:
        raise InputError(f"{grid.label} has no date column, and its name gives no one day or week. Export each apart.")
    return _with_constant(grid, "date", found[0])
