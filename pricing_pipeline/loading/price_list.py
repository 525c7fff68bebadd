"""A candidate's file of product_id and price."""

from itertools import chain
from pathlib import Path

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.formats import FORMATS, open_tables
from pricing_pipeline.loading.headers import match_columns, missing_columns
from pricing_pipeline.loading.rows import typed_rows
from pricing_pipeline.loading.survey import Survey
from pricing_pipeline.settings.model import Settings

_SCHEMA = pa.DataFrameSchema({name: LOGS.columns[name] for name in ("product_id", "price")})


def read_price_list(folder: Path, name: str, settings: Settings) -> dict[str, float]:
    """Any bad line is an error: without it, the list would be another policy."""
    if format_of(name) not in FORMATS:
        raise InputError(f"The price list {name} must be one of {some_of(FORMATS, 10)}.")
    with open_tables(folder, name, [*_SCHEMA.columns, *settings.columns.values()], settings.input) as (grids, *_):
        grid = next(grids)
        found = match_columns(grid, _SCHEMA.columns, {}) | match_columns(grid, _SCHEMA.columns, settings.columns)
        if missing := [column for column in _SCHEMA.columns if column not in found]:
            raise missing_columns(grid, missing, found, settings.columns)
        survey = Survey(grid, found, _SCHEMA, settings.input, None)
        survey.read(chain([grid], grids))
    lines, values = (pd.concat(blocks, ignore_index=True) for blocks in zip(*typed_rows(survey), strict=True))
    values = values[~lines["is_header"]].drop_duplicates()
    problem = (
        lines["problem"].reindex(values.index).mask(values["product_id"].duplicated(), "The product has two prices.")
    )
    if (first := problem.first_valid_index()) is not None:
        raise InputError(f"{grid.label}, line {lines['line'][first]}: {problem[first]} Correct or remove the line.")
    return dict(zip(values["product_id"], values["price"], strict=True))
