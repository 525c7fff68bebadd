"""Match a table's columns to ours, and so tell what it is: logs, products or notes."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import PurePosixPath

import numpy as np
import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import JOINED_BY, LINE_COLUMNS, LOGS, ORDER_ID, PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.sources import Kind
from pricing_pipeline.core.contracts.tables import name_key, number, required_columns, text, with_columns
from pricing_pipeline.core.errors import InputError, nearest, some_of
from pricing_pipeline.loading.cells import MAX_TEXT_LENGTH, column_of
from pricing_pipeline.loading.dates import day_numbers
from pricing_pipeline.loading.exports import SYSTEMS, propose_columns
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.shapes import mapping_of
from pricing_pipeline.settings.model import DAY_COLUMNS, Settings

PRICES = with_columns(LOGS, {name: LOGS.columns[name] for name in ("date", "product_id", "store_id", "price")})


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
    if "price" in missing and "price" not in proposed and (total := propose_columns(free, ["revenue"])):
        missing, proposed = ["revenue" if name == "price" else name for name in missing], proposed | total
    lines = [
        f"{grid.label}, line {grid.header_line}: no column for {', '.join(missing)}. "
        f"Columns found: {some_of(shown_header(grid), 30) or 'none'}."
    ]
    for ours in missing:
        if ours not in proposed and (
            near := nearest(mapping.get(ours, ours), [each for each in free if "order" not in each.lower()])
        ):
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
    used = {part for at in found.values() for part in (grid.header[at].strip(), *grid.header[at].split(JOINED_BY))}
    return [name for name in shown_header(grid) if name not in used]


def shown_header(grid: Grid) -> list[str]:
    """A file without a header begins with a customer's order, which no message or table may repeat."""
    is_an_order = any(re.search(r"\S@\S+\.", name) or len(name) > MAX_TEXT_LENGTH for name in grid.header)
    return [] if is_an_order else [name.strip() for name in grid.header if name.strip()]


def layout_of(grid: Grid, settings: Settings) -> tuple[Kind, dict[str, int]]:
    """What the grid is, and where its columns are. A log may lack prices, and a list of prices has no units."""
    if grid.is_hidden:
        return "skipped", {}
    mapping = mapping_of(grid, settings)
    found = _log_columns(grid, mapping, settings)
    missing = lacking(found, settings)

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
        if "product_name" not in found:  # only ever shown, so a guess does no harm
            usual = propose_columns(unused_columns(grid, found), ["product_name"])
            found |= {ours: grid.header.index(theirs) for ours, theirs in usual.items() if theirs in grid.header}
        return "products", found
    if not missing or (missing == ["price"] and not _names_money(grid, found)):
        return "logs", found
    if {"units"} <= set(missing) <= {"units", "date", "product_id"} and (listed := _price_columns(grid, found)):
        return "prices", listed
    if is_notes(grid, found):
        return "skipped", found
    raise missing_columns(grid, missing, found, mapping)


def lacking(found: Collection[str], settings: Settings) -> list[str]:
    """Of the columns that a log needs."""
    stand_ins = {"date": "day", "product_id": "product_name", "price": "revenue"}
    needed = [name for name in required_columns(LOGS) if name != "units" or not settings.input.one_unit_a_line]
    return [name for name in needed if name not in found and stand_ins.get(name) not in found]


def _log_columns(grid: Grid, mapping: Mapping[str, str], settings: Settings) -> dict[str, int]:
    controls = settings.model.controls
    wanted = [name for name in schema_of("logs", settings).columns if name not in LINE_COLUMNS or name in controls]
    found = match_columns(grid, wanted, mapping)
    found.pop("maybe_bundle", None)
    found |= match_columns(grid, ["currency"] * ("currency" not in wanted), mapping)
    keys = set(map(name_key, grid.header))
    mapped = [name for name in LINE_COLUMNS if name_key(mapping.get(name, "")) in keys - {""} and name not in controls]
    unpriced = ["revenue"] * ("price" not in found and "revenue" not in controls)
    found |= match_columns(grid, {*mapped, *unpriced}, mapping)
    if "revenue" in found and "revenue" not in controls:
        found.pop("price", None)
    if "date" not in found and (days := numbered_column(grid, mapping)):
        found |= match_columns(grid, DAY_COLUMNS, {**mapping, "day": days})
    if (
        {"price", "units"} <= found.keys()
        and "bundle" not in found
        and "qty" in map(name_key, unused_columns(grid, found))
    ):
        found |= match_columns(grid, ["maybe_bundle"], {"maybe_bundle": "qty"})
    return found


def _names_money(grid: Grid, found: dict[str, int]) -> bool:
    free = unused_columns(grid, found)
    return bool(
        propose_columns(free, ["price", "revenue"]) or get_close_matches("price", map(name_key, free), cutoff=0.8)
    )


def _price_columns(grid: Grid, found: dict[str, int]) -> dict[str, int]:
    """One mapping serves every file, and a list of prices often has other usual names for its keys."""
    usual = propose_columns(
        unused_columns(grid, found), [name for name in (*PRICES.columns, "units") if name not in found]
    )
    listed = {
        name: at for name, at in (found | match_columns(grid, usual, usual)).items() if name in (*PRICES.columns, "day")
    }
    is_named = "price" in grid.label.lower()
    is_a_list = {"product_id", "price"} <= listed.keys() and "units" not in usual
    is_dated = "date" in listed or "day" in listed
    has_other_dates = any(re.search("date|from|start|week", name, re.I) for name in unused_columns(grid, listed))
    return listed if is_a_list and (is_dated or (is_named and not has_other_dates)) else {}


def schema_of(kind: Kind, settings: Settings) -> pa.DataFrameSchema:
    if kind == "prices":
        return PRICES
    schema = PRODUCTS if kind == "products" else logs_schema(settings.model.controls)
    if kind == "logs":
        of_orders = {ORDER_ID: text("The order.", nullable=True)} if settings.input.roll_up else {}
        guessed = {"maybe_bundle": number("A second count.", nullable=True)}
        schema = with_columns(schema, {**of_orders, **LINE_COLUMNS, **guessed, **schema.columns})
    own = {name: text("A group of series.", nullable=True) for name in settings.own_columns}
    return with_columns(schema, {**schema.columns, **own})


def known_names(settings: Settings) -> list[str]:
    mapped = [part for theirs in settings.columns.values() for part in (theirs, *theirs.split(JOINED_BY))]
    return [
        *LOGS.columns,
        *PRODUCTS.columns,
        *DAY_COLUMNS,
        *mapped,
        *(name for each in SYSTEMS for name in each.known_by),
    ]


def is_named_products(file: str, sheet: str | None) -> bool:
    return "products" in (name_key(PurePosixPath(file).name.split(".")[0]), name_key(sheet or ""))


def _is_in_products_folder(file: str) -> bool:
    return any(is_named_products(folder, None) for folder in file.split("/")[:-1])


def numbered_column(grid: Grid, mapping: Mapping[str, str]) -> str | None:
    """The header of one that numbers days or weeks."""
    for name in (mapping.get("day", "day"), "day", "week"):
        for at in match_columns(grid, ["day"], {"day": name}).values():
            if not (len(grid.lines) and np.isnan(day_numbers(column_of(grid, at))).all()):
                return grid.header[at].strip()
    return None


def is_notes(grid: Grid, found: dict[str, int]) -> bool:
    """Only sheets and text files hold notes. With most of a log's columns, by any name, it is a log."""
    if grid.sheet is None and not grid.header:
        raise InputError(f"{grid.label} is empty. Export it again, or remove it from raw/.")
    if grid.sheet is None and format_of(grid.file) != ".txt":
        return False
    required = required_columns(LOGS)
    guessed = propose_columns(unused_columns(grid, found), required)
    return len({*found, *guessed} & {*required, "day"}) < 3
