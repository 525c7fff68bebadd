"""A column mapping for `pricing init` to propose."""

from pathlib import Path

from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCTS
from pricing_pipeline.loading.formats import open_tables
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.headers import match_columns, propose_columns, unused_columns
from pricing_pipeline.loading.layout import (
    is_named_products,
    is_notes,
    known_names,
    numbers_its_days,
)
from pricing_pipeline.settings.model import Settings


def propose_mapping(raw: Path, names: list[str], settings: Settings) -> dict[str, str]:
    """The [columns] that these files seem to need, from the first few of them. Logs have the last word."""
    grids: list[Grid] = []
    for name in sorted(names, key=lambda name: not is_named_products(name, None))[:6]:
        with open_tables(raw, name, known_names(settings), settings.input) as tables:
            grids += map(next, tables)
    mapping: dict[str, str] = {}
    for grid in sorted(grids, key=lambda grid: is_named_products(grid.file, grid.sheet)):
        is_products = is_named_products(grid.file, grid.sheet)
        wanted = (PRODUCTS if is_products else LOGS).columns
        found = match_columns(grid, wanted, {})
        if not is_products and is_notes(grid, found):
            continue
        if not is_products and "date" not in found and numbers_its_days(grid, {}):
            found["date"] = match_columns(grid, ["day"], {})["day"]
        absent = [column for column in wanted if column not in found]
        mapping = propose_columns(unused_columns(grid, found), absent) | mapping
    return mapping
