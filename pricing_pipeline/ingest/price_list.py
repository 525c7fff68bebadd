"""A candidate's file of product_id and price."""

from pathlib import Path

import pandera.pandas as pa

from pricing_pipeline.contracts.inputs import LOGS
from pricing_pipeline.errors import InputError, some_of
from pricing_pipeline.ingest.files import format_of
from pricing_pipeline.ingest.formats import FORMATS, read_grids
from pricing_pipeline.ingest.headers import match_columns, missing_columns
from pricing_pipeline.ingest.rows import type_rows
from pricing_pipeline.settings.model import Settings

_SCHEMA = pa.DataFrameSchema({name: LOGS.columns[name] for name in ("product_id", "price")})


def read_price_list(folder: Path, name: str, settings: Settings) -> dict[str, float]:
    """Any bad line is an error: without it, the list would be another policy."""
    if format_of(name) not in FORMATS:
        raise InputError(f"The price list {name} must be one of {some_of(FORMATS, 10)}.")
    grid = read_grids(folder / name, name, [*_SCHEMA.columns, *settings.columns.values()], settings.input)[0]
    found = match_columns(grid, _SCHEMA.columns, {}) | match_columns(grid, _SCHEMA.columns, settings.columns)
    if missing := [column for column in _SCHEMA.columns if column not in found]:
        raise missing_columns(grid, missing, found, settings.columns)
    lines, values = type_rows(grid, found, _SCHEMA, settings.input)
    values = values[~lines["is_header"]].drop_duplicates()
    problem = (
        lines["problem"].reindex(values.index).mask(values["product_id"].duplicated(), "The product has two prices.")
    )
    if (first := problem.first_valid_index()) is not None:
        raise InputError(f"{grid.label}, line {lines['line'][first]}: {problem[first]} Correct or remove the line.")
    return dict(zip(values["product_id"], values["price"], strict=True))
