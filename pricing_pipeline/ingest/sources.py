"""Read one file: decide what each table in it is, and type its rows."""

from pathlib import Path, PurePosixPath

import numpy as np

from pricing_pipeline.contracts.inputs import LOGS, PRODUCTS, logs_schema, required_columns
from pricing_pipeline.contracts.sources import Kind, Source
from pricing_pipeline.errors import InputError, some_of
from pricing_pipeline.ingest.day_numbers import day_numbers
from pricing_pipeline.ingest.files import format_of
from pricing_pipeline.ingest.formats import FORMATS, read_grids
from pricing_pipeline.ingest.grid import Grid, name_key
from pricing_pipeline.ingest.headers import match_columns, missing_columns, propose_columns, unused_columns
from pricing_pipeline.ingest.rows import column_of, type_rows
from pricing_pipeline.settings.model import DAY_COLUMNS, Settings


def read_sources(raw: Path, name: str, settings: Settings) -> list[Source]:
    if format_of(name) not in FORMATS:
        return [Source(name, "skipped", f"Its format is not read. Save data as {some_of(FORMATS, 10)}.")]
    grids = read_grids(raw / name, name, _known_names(settings), settings.input)
    layouts = [(grid, *_layout(grid, settings)) for grid in grids]
    numbered = [day_numbers(column_of(grid, found["day"])) for grid, _, found in layouts if "day" in found]
    lowest_day = min((float(np.nanmin(numbers)) for numbers in numbered), default=np.nan)

    sources = []
    for grid, kind, found in layouts:
        unused = some_of(unused_columns(grid, found), 30)
        if kind == "skipped":
            sources.append(
                Source(
                    grid.label,
                    kind,
                    f"It is no log: its first line has {unused}." if unused else "It is empty.",
                )
            )
            continue
        schema = PRODUCTS if kind == "products" else logs_schema(settings.model.controls)
        lines, values = type_rows(grid, found, schema, settings.input, lowest_day)
        data_lines = len(grid.lines) + len(grid.malformed)
        sources.append(Source(grid.label, kind, unused, list(found), data_lines, lines, values))
    return sources


def propose_mapping(raw: Path, names: list[str], settings: Settings) -> dict[str, str]:
    """The [columns] that these files seem to need, from the first few of them."""
    mapping: dict[str, str] = {}
    for name in sorted(names, key=lambda name: not _is_named_products(name, None))[:5]:
        for grid in read_grids(raw / name, name, _known_names(settings), settings.input):
            wanted = (PRODUCTS if _is_named_products(name, grid.sheet) else LOGS).columns
            found = match_columns(grid, wanted, {})
            if "date" in wanted and "date" not in found and _numbers_its_days(grid, {}):
                found["date"] = match_columns(grid, ["day"], {})["day"]
            absent = [column for column in wanted if column not in found]
            mapping = propose_columns(unused_columns(grid, found), absent) | mapping
    return mapping


def _known_names(settings: Settings) -> list[str]:
    return [*LOGS.columns, *PRODUCTS.columns, *DAY_COLUMNS, *settings.columns.values()]


def _is_named_products(file: str, sheet: str | None) -> bool:
    return "products" in (name_key(PurePosixPath(file).name.split(".")[0]), name_key(sheet or ""))


def _numbers_its_days(grid: Grid, mapping: dict[str, str]) -> bool:
    found = match_columns(grid, ["day"], mapping)
    return bool(found) and not np.isnan(day_numbers(column_of(grid, found["day"]))).all()


def _layout(grid: Grid, settings: Settings) -> tuple[Kind, dict[str, int]]:
    """What the grid is, and where its columns are."""
    mapping, schema = settings.columns, logs_schema(settings.model.controls)
    found = match_columns(grid, schema.columns, mapping)
    if "date" not in found and _numbers_its_days(grid, mapping):
        found |= match_columns(grid, DAY_COLUMNS, mapping)
    missing = [
        name for name in required_columns(schema) if name not in found and not (name == "date" and "day" in found)
    ]

    # A workbook named products may still hold logs, and notes, on sheets of other names.
    is_titled = name_key(grid.sheet) == "products" if grid.sheet else _is_named_products(grid.file, None)
    if is_titled or (missing and _is_named_products(grid.file, None) and "product_id" in found):
        found = match_columns(grid, PRODUCTS.columns, mapping)
        if "product_id" not in found:
            raise missing_columns(grid, ["product_id"], found, mapping)
        return "products", found
    if not missing:
        return "logs", found
    if _is_notes(grid, found):
        return "skipped", {}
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
