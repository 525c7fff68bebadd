"""Match a table's columns to ours, and so tell what it is: logs, products or notes."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

import numpy as np
import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import LOGS, ORDER_ID, PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.sources import Kind
from pricing_pipeline.core.contracts.tables import name_key, required_columns, text, with_columns
from pricing_pipeline.core.errors import InputError, nearest, some_of
from pricing_pipeline.loading.dates import day_numbers
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.survey import column_of
from pricing_pipeline.settings.model import DAY_COLUMNS, Settings

# What exports tend to call each column, the likeliest first. Used to suggest, never to load.
_USUAL_NAMES = {
    "date": "week_start sale_date order_date invoice_date transaction_date day week timestamp datetime period datum",
    "product_id": "sku product item_id item stock_code product_code article upc ean gtin asin brand product_name",
    "store_id": "store shop_id shop branch outlet location site country",
    "price": "unit_price shelf_price selling_price sale_price price_paid net_price preis prix",
    "units": "quantity qty units_sold quantity_sold qty_sold sold cartons volume purchases conversions orders menge",
    "sessions": "visits traffic views page_views visitors impressions",
    "assignment_prob": "propensity propensity_score probability prob pscore",
    "assignment_id": "draw_id draw assignment",
    "order_id": "order_number order_no receipt_id receipt_number transaction_id invoice_no invoice_number",
    "unit_cost": "cost cost_price cogs cost_per_unit",
    "list_price": "regular_price base_price rrp msrp full_price",
    "reference_price": "ref_price",
    "stock": "stock_on_hand closing_stock ending_inventory stock_left",
    "category": "department product_category group",
    "min_price": "minimum_price price_floor",
    "max_price": "maximum_price price_ceiling",
}


def match_columns(grid: Grid, wanted: Iterable[str], mapping: Mapping[str, str]) -> dict[str, int]:
    """The position of each wanted column that the grid has, under its mapped name or else ours."""
    keys = [name_key(name) for name in grid.header]
    claimed = {name_key(theirs) for theirs in mapping.values()}
    found = {}
    for ours in wanted:
        name = mapping[ours] if ours in mapping and name_key(mapping[ours]) in keys else ours
        if name != mapping.get(ours) and name_key(name) in claimed:
            continue
        positions = [position for position, key in enumerate(keys) if key == name_key(name)]
        if len(positions) > 1 and ours in mapping:
            positions = [position for position in positions if grid.header[position].strip() == name] or positions
        if len(positions) > 1:
            both = " and ".join(f"'{grid.header[position]}'" for position in positions[:2])
            raise InputError(
                f"{grid.label}, line {grid.header_line}: both {both} could be {ours}. Rename or remove one."
            )
        if positions:
            found[ours] = positions[0]
    return found


def missing_columns(grid: Grid, missing: list[str], found: dict[str, int], mapping: Mapping[str, str]) -> InputError:
    free = unused_columns(grid, found)
    proposed = propose_columns(free, missing)
    lines = [
        f"{grid.label}, line {grid.header_line}: no column for {', '.join(missing)}. "
        f"Columns found: {some_of(filter(None, grid.header), 30) or 'none'}."
    ]
    for ours in missing:
        if ours not in proposed and (near := nearest(mapping.get(ours, ours), free)):
            proposed[ours] = near
        sought = f" (mapped to '{mapping[ours]}')" if ours in mapping else ""
        if ours in proposed:
            lines.append(f"  {ours}{sought}: did you mean '{proposed[ours]}'?")
        elif sought:
            lines.append(f"  {ours}{sought}")
    example = f'{missing[0]} = "{proposed.get(missing[0], "its name")}"'
    lines.append(f"Add each to the file, or name it under [columns] in pricing.toml, such as {example}.")
    if "product_id" in found and {"date", "units"} <= set(missing):
        lines.append("If this is the product list, name the file or sheet products.")
    return InputError("\n".join(lines))


def unused_columns(grid: Grid, found: dict[str, int]) -> list[str]:
    return [
        name.strip() for position, name in enumerate(grid.header) if position not in found.values() and name.strip()
    ]


def propose_columns(header: Collection[str], wanted: Iterable[str]) -> dict[str, str]:
    """Our name for each of the header's columns that has a usual name, bare or with a unit in brackets."""
    free = {name_key(name.split("(")[0].split("[")[0]): name for name in reversed(list(header))}
    proposed = {}
    for ours in wanted:
        usual = map(name_key, [ours, *_USUAL_NAMES.get(ours, "").split()])
        if key := next((key for key in usual if key in free), None):
            proposed[ours] = free.pop(key)
    return proposed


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
    if kind == "logs" and settings.input.roll_up and ORDER_ID not in schema.columns:
        schema = with_columns(schema, {**schema.columns, ORDER_ID: text("The order.", nullable=True)})
    own = {name: text("A group of series.", nullable=True) for name in settings.own_columns}
    return schema.add_columns(own) if own else schema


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
