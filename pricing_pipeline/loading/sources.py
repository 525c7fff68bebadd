"""Read one file: each table in it becomes a source of typed rows, or is skipped."""

from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from pricing_pipeline.core.contracts.sources import Facts, Kind, Source
from pricing_pipeline.core.errors import some_of
from pricing_pipeline.loading.day_numbers import start_key_of
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.formats import FORMATS, open_tables
from pricing_pipeline.loading.grid import Grid, with_folder_columns
from pricing_pipeline.loading.headers import unused_columns
from pricing_pipeline.loading.layout import (
    is_named_products,
    known_names,
    layout_of,
    schema_of,
)
from pricing_pipeline.loading.numbers import currency_of
from pricing_pipeline.loading.rows import typed_rows
from pricing_pipeline.loading.survey import Survey
from pricing_pipeline.settings.model import Settings

_OTHER_DATA_FORMATS = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".zip", ".bz2", ".zst", ".xz", ".tab", ".dat")
_MOST_LINES_OF_NOTES = 30


def read_sources(raw: Path, name: str, settings: Settings, scratch: Path | None = None) -> list[Source]:
    """`scratch` is where to keep a large file's blocks between the two passes."""
    if format_of(name) not in FORMATS:
        facts = Facts(may_hold_data=format_of(name) in _OTHER_DATA_FORMATS)
        return [Source(name, "skipped", f"Its format is not read. Save data as {some_of(FORMATS, 10)}.", facts)]
    skipped, surveys = [], []
    with open_tables(raw, name, known_names(settings), settings.input, scratch) as tables:
        for table in tables:
            grids = map(with_folder_columns, table)
            top = next(grids)
            kind, found = layout_of(top, settings)
            if kind == "skipped":
                skipped.append(_skipped(top, found))
                continue
            survey = Survey(top, found, schema_of(kind, settings), settings.input, scratch)
            survey.read(chain([top], grids))
            surveys.append((kind, survey))
    for _, survey in surveys:
        survey.lowest_day_in_file = min(each.days.lowest for _, each in surveys)
    return [*(_source(kind, survey) for kind, survey in surveys), *skipped]


def _source(kind: Kind, survey: Survey) -> Source:
    top, found, settings = survey.top, survey.found, survey.settings
    start_key = start_key_of(top, settings) if "day" in found else None
    is_guessed = np.isfinite(survey.days.lowest) and not start_key and settings.first_day is None
    money = found.get("price", found.get("list_price"))
    facts = Facts(
        headers={ours: top.header[position] for ours, position in found.items()},
        unused=unused_columns(top, found),
        currency=None if money is None else currency_of(top.columns[money][:20]),
        first_day=int(survey.lowest_day_in_file) if is_guessed else None,
        start_key=start_key,
        errors=survey.errors_in_words(),
    )
    return Source(top.label, kind, "", facts, survey.data_lines, partial(typed_rows, survey))


def _skipped(grid: Grid, found: dict[str, int]) -> Source:
    header = [name for name in grid.header if name.strip()]
    if grid.is_hidden:
        facts = Facts(may_hold_data=is_named_products("", grid.sheet))
        return Source(grid.label, "skipped", "The sheet is hidden. To load it, unhide it.", facts)
    if not header:
        return Source(grid.label, "skipped", "It is empty.")
    note = f"It is no log: its first line has {some_of(header, 12)}."
    may_hold_data = len(header) > 1 and (len(found) > 1 or len(grid.lines) > _MOST_LINES_OF_NOTES)
    if may_hold_data:
        note += " If it is one, give it the others' headers; if it lists the products, name it products."
    return Source(grid.label, "skipped", note, Facts(may_hold_data=may_hold_data))
