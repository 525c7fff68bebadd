"""What a table is: logs, products or notes."""

from pathlib import PurePosixPath

import numpy as np
import pandera.pandas as pa

from pricing_pipeline.core.contracts.columns import text, with_columns
from pricing_pipeline.core.contracts.inputs import LOGS, ORDER_ID, PRODUCTS, logs_schema, required_columns
from pricing_pipeline.core.contracts.sources import Kind
from pricing_pipeline.core.contracts.validation import name_key
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.day_numbers import day_numbers
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.headers import match_columns, missing_columns, propose_columns, unused_columns
from pricing_pipeline.loading.survey import column_of
from pricing_pipeline.settings.model import DAY_COLUMNS, Settings


def layout_of(grid: Grid, settings: Settings) -> tuple[Kind, dict[str, int]]:
    """What the grid is, and where its columns are."""
    if grid.is_hidden:
        return "skipped", {}
    mapping, schema = settings.columns, schema_of("logs", settings)
    found = match_columns(grid, schema.columns, mapping)
    if "date" not in found and numbers_its_days(grid, mapping):
        found |= match_columns(grid, DAY_COLUMNS, mapping)
    missing = [
        name for name in required_columns(schema) if name not in found and not (name == "date" and "day" in found)
    ]

    # A workbook named products may still hold logs, and notes, on sheets of other names.
    is_titled = name_key(grid.sheet) == "products" if grid.sheet else is_named_products(grid.file, None)
    is_a_part = _is_in_products_folder(grid.file) and {"date", "units"} <= set(missing)
    is_a_part = is_a_part and ("product_id" in found or not is_notes(grid, found))
    if is_titled or is_a_part or (missing and is_named_products(grid.file, None) and "product_id" in found):
        found = match_columns(grid, schema_of("products", settings).columns, mapping)
        if "product_id" not in found:
            # One mapping serves every file, and a product list often calls its key by another usual name.
            usual = propose_columns(unused_columns(grid, found), ["product_id"])
            found |= match_columns(grid, usual, usual)
        if "product_id" not in found:
            raise missing_columns(grid, ["product_id"], found, mapping)
        return "products", found
    if not missing:
        return "logs", found
    if is_notes(grid, found):
        return "skipped", found
    raise missing_columns(grid, missing, found, mapping)


def schema_of(kind: Kind, settings: Settings) -> pa.DataFrameSchema:
    schema = PRODUCTS if kind == "products" else logs_schema(settings.model.controls)
    own = settings.own_segment_column
    if kind == "logs" and settings.input.roll_up and ORDER_ID not in schema.columns:
        schema = with_columns(schema, {**schema.columns, ORDER_ID: text("The order.", nullable=True)})
    return schema.add_columns({own: text("The segment.", nullable=True)}) if own else schema


def known_names(settings: Settings) -> list[str]:
    return [*LOGS.columns, *PRODUCTS.columns, *DAY_COLUMNS, *settings.columns.values()]


def is_named_products(file: str, sheet: str | None) -> bool:
    return "products" in (name_key(PurePosixPath(file).name.split(".")[0]), name_key(sheet or ""))


def _is_in_products_folder(file: str) -> bool:
    return any(is_named_products(folder, None) for folder in file.split("/")[:-1])


def numbers_its_days(grid: Grid, mapping: dict[str, str]) -> bool:
    found = match_columns(grid, ["day"], mapping)
    return bool(found) and not (len(grid.lines) and np.isnan(day_numbers(column_of(grid, found["day"]))).all())


def is_notes(grid: Grid, found: dict[str, int]) -> bool:
    """Only sheets and text files hold notes. With most of a log's columns, by any name, it is a log."""
    if grid.sheet is None and not grid.header:
        raise InputError(f"{grid.label} is empty. Export it again, or remove it from raw/.")
    if grid.sheet is None and format_of(grid.file) != ".txt":
        return False
    required = required_columns(LOGS)
    guessed = propose_columns(unused_columns(grid, found), required)
    return len({*found, *guessed} & {*required, "day"}) < 3
