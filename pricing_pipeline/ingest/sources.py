"""Read one file: decide what each table in it is, and type its rows."""

from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

import numpy as np
import pandera.pandas as pa

from pricing_pipeline.contracts.columns import text
from pricing_pipeline.contracts.inputs import LOGS, PRODUCTS, logs_schema, required_columns
from pricing_pipeline.contracts.sources import Facts, Kind, Source
from pricing_pipeline.contracts.validation import name_key
from pricing_pipeline.errors import InputError, some_of
from pricing_pipeline.ingest.day_numbers import day_numbers, start_key_of
from pricing_pipeline.ingest.files import format_of
from pricing_pipeline.ingest.formats import FORMATS, open_tables
from pricing_pipeline.ingest.grid import Grid, with_folder_columns
from pricing_pipeline.ingest.headers import match_columns, missing_columns, propose_columns, unused_columns
from pricing_pipeline.ingest.numbers import currency_of
from pricing_pipeline.ingest.rows import typed_rows
from pricing_pipeline.ingest.survey import Survey, column_of
from pricing_pipeline.settings.model import DAY_COLUMNS, Settings

_OTHER_DATA_FORMATS = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".zip", ".bz2", ".zst", ".xz", ".tab", ".dat")
_MOST_LINES_OF_NOTES = 30


def read_sources(raw: Path, name: str, settings: Settings, scratch: Path | None = None) -> list[Source]:
    """`scratch` is where to keep a large file's blocks between the two passes."""
    if format_of(name) not in FORMATS:
        facts = Facts(may_hold_data=format_of(name) in _OTHER_DATA_FORMATS)
        return [Source(name, "skipped", f"Its format is not read. Save data as {some_of(FORMATS, 10)}.", facts)]
    skipped, surveys = [], []
    with open_tables(raw, name, _known_names(settings), settings.input, scratch) as tables:
        for table in tables:
            grids = map(with_folder_columns, table)
            top = next(grids)
            kind, found = _layout(top, settings)
            if kind == "skipped":
                skipped.append(_skipped(top, found))
                continue
            survey = Survey(top, found, _schema_of(kind, settings), settings.input, scratch)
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
    )
    return Source(top.label, kind, "", facts, survey.data_lines, partial(typed_rows, survey))


def _schema_of(kind: Kind, settings: Settings) -> pa.DataFrameSchema:
    schema = PRODUCTS if kind == "products" else logs_schema(settings.model.controls)
    own = settings.own_segment_column
    return schema.add_columns({own: text("The segment.", nullable=True)}) if own else schema


def propose_mapping(raw: Path, names: list[str], settings: Settings) -> dict[str, str]:
    """The [columns] that these files seem to need, from the first few of them. Logs have the last word."""
    grids: list[Grid] = []
    for name in sorted(names, key=lambda name: not _is_named_products(name, None))[:6]:
        with open_tables(raw, name, _known_names(settings), settings.input) as tables:
            grids += map(next, tables)
    mapping: dict[str, str] = {}
    for grid in sorted(grids, key=lambda grid: _is_named_products(grid.file, grid.sheet)):
        is_products = _is_named_products(grid.file, grid.sheet)
        wanted = (PRODUCTS if is_products else LOGS).columns
        found = match_columns(grid, wanted, {})
        if not is_products and _is_notes(grid, found):
            continue
        if not is_products and "date" not in found and _numbers_its_days(grid, {}):
            found["date"] = match_columns(grid, ["day"], {})["day"]
        absent = [column for column in wanted if column not in found]
        mapping = propose_columns(unused_columns(grid, found), absent) | mapping
    return mapping


def _skipped(grid: Grid, found: dict[str, int]) -> Source:
    header = [name for name in grid.header if name.strip()]
    if not header:
        return Source(grid.label, "skipped", "It is empty.")
    note = f"It is no log: its first line has {some_of(header, 12)}."
    may_hold_data = len(header) > 1 and (len(found) > 1 or len(grid.lines) > _MOST_LINES_OF_NOTES)
    if may_hold_data:
        note += " If it is one, give it the others' headers; if it lists the products, name it products."
    return Source(grid.label, "skipped", note, Facts(may_hold_data=may_hold_data))


def _known_names(settings: Settings) -> list[str]:
    return [*LOGS.columns, *PRODUCTS.columns, *DAY_COLUMNS, *settings.columns.values()]


def _is_named_products(file: str, sheet: str | None) -> bool:
    return "products" in (name_key(PurePosixPath(file).name.split(".")[0]), name_key(sheet or ""))


def _numbers_its_days(grid: Grid, mapping: dict[str, str]) -> bool:
    found = match_columns(grid, ["day"], mapping)
    return bool(found) and not (len(grid.lines) and np.isnan(day_numbers(column_of(grid, found["day"]))).all())


def _layout(grid: Grid, settings: Settings) -> tuple[Kind, dict[str, int]]:
    """What the grid is, and where its columns are."""
    mapping, schema = settings.columns, _schema_of("logs", settings)
    found = match_columns(grid, schema.columns, mapping)
    if "date" not in found and _numbers_its_days(grid, mapping):
        found |= match_columns(grid, DAY_COLUMNS, mapping)
    missing = [
        name for name in required_columns(schema) if name not in found and not (name == "date" and "day" in found)
    ]

    # A workbook named products may still hold logs, and notes, on sheets of other names.
    is_titled = name_key(grid.sheet) == "products" if grid.sheet else _is_named_products(grid.file, None)
    if is_titled or (missing and _is_named_products(grid.file, None) and "product_id" in found):
        found = match_columns(grid, _schema_of("products", settings).columns, mapping)
        if "product_id" not in found:
            # One mapping serves every file, and a product list often calls its key by another usual name.
            usual = propose_columns(unused_columns(grid, found), ["product_id"])
            found |= match_columns(grid, usual, usual)
        if "product_id" not in found:
            raise missing_columns(grid, ["product_id"], found, mapping)
        return "products", found
    if not missing:
        return "logs", found
    if _is_notes(grid, found):
        return "skipped", found
    raise missing_columns(grid, missing, found, mapping)


def _is_notes(grid: Grid, found: dict[str, int]) -> bool:
    """Only sheets and text files hold notes. With most of a log's columns, by any name, it is a log."""
    if grid.sheet is None and not grid.header:
        raise InputError(f"{grid.label} is empty. Export it again, or remove it from raw/.")
    if grid.sheet is None and format_of(grid.file) != ".txt":
        return False
    required = required_columns(LOGS)
    guessed = propose_columns(unused_columns(grid, found), required)
    return len({*found, *guessed} & {*required, "day"}) < 3
