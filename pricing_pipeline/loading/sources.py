"""Read a file as sources of typed rows, and see that the sources agree with each other and with the settings."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_pipeline.core.contracts.sources import Facts, Kind, Source
from pricing_pipeline.core.errors import InputError, did_you_mean, some_of
from pricing_pipeline.loading.dates import start_key_of
from pricing_pipeline.loading.files import format_of
from pricing_pipeline.loading.formats import FORMATS, open_tables
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.layout import (
    is_named_products,
    known_names,
    lacking,
    layout_of,
    missing_columns,
    schema_of,
    shown_header,
    unused_columns,
)
from pricing_pipeline.loading.numbers import currency_of
from pricing_pipeline.loading.rows import typed_rows
from pricing_pipeline.loading.shapes import reshaped
from pricing_pipeline.loading.survey import Survey
from pricing_pipeline.settings.model import Settings

_OTHER_DATA_FORMATS = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".zip", ".bz2", ".zst", ".xz", ".tab", ".dat")
_MOST_LINES_OF_NOTES = 30
_MUST_AGREE = {
    "currency": "{} has prices in {}, and {} in {}. Convert them to one currency.",
    "currency_code": "{} is in {}, and {} in {}. Convert them to one currency.",
    "first_day": "{} starts at day {}, and {} at day {}. Set first_day under [input] to the day that start_date names.",
}


def read_sources(raw: Path, name: str, settings: Settings, scratch: Path | None = None) -> list[Source]:
    """`scratch` is where to keep a large file's blocks between the two passes."""
    if format_of(name) not in FORMATS:
        facts = Facts(may_hold_data=format_of(name) in _OTHER_DATA_FORMATS)
        return [Source(name, "skipped", f"Its format is not read. Save data as {some_of(FORMATS, 10)}.", facts)]
    with open_tables(raw, name, known_names(settings), settings.input, scratch) as tables:
        return sources_of_tables(tables, settings, scratch)


def sources_of_tables(tables: Iterable[Iterator[Grid]], settings: Settings, scratch: Path | None) -> list[Source]:
    skipped, surveys = [], []
    for table in tables:
        grids = (each for grid in table for each in reshaped(grid, settings))
        top = next(grids)
        kind, found = layout_of(top, settings)
        if kind == "skipped":
            skipped.append(_skipped(top, found))
            continue
        survey = Survey(top, found, schema_of(kind, settings), settings.input, scratch, settings.operations.own_zone)
        survey.read(chain([top], grids))
        surveys.append((kind, survey))
    for _, survey in surveys:
        survey.lowest_day_in_file = min(each.days.lowest for _, each in surveys)
    return [*(_source(kind, survey, settings) for kind, survey in surveys), *skipped]


def _source(kind: Kind, survey: Survey, whole: Settings) -> Source:
    top, found, settings = survey.top, survey.found, survey.settings
    start_key = start_key_of(top, settings) if "day" in found else None
    is_guessed = np.isfinite(survey.days.lowest) and not start_key and settings.first_day is None
    money = next((found[name] for name in ("price", "revenue", "list_price") if name in found), None)
    facts = Facts(
        headers={ours: top.header[position] for ours, position in found.items()},
        unused=unused_columns(top, found),
        currency=None if money is None else currency_of(top.columns[money][:20]),
        currency_code=min(survey.currencies, default=None),
        first_day=int(survey.lowest_day_in_file) if is_guessed else None,
        start_key=start_key,
        errors=survey.errors_in_words(),
    )
    missing = [] if kind == "products" else lacking(found, whole)
    note = str(missing_columns(top, missing, found, whole.columns)) if missing else ""
    return Source(top.label, kind, note, facts, survey.data_lines, partial(typed_rows, survey))


def _skipped(grid: Grid, found: dict[str, int]) -> Source:
    header = shown_header(grid)
    if grid.is_hidden:
        facts = Facts(may_hold_data=is_named_products("", grid.sheet))
        return Source(grid.label, "skipped", "The sheet is hidden. To load it, unhide it.", facts)
    if not "".join(grid.header).strip():
        return Source(grid.label, "skipped", "It is empty.")
    note = f"It is no log: its first line has {some_of(header, 12)}."
    may_hold_data = len(header) > 1 and (len(found) > 1 or len(grid.lines) > _MOST_LINES_OF_NOTES)
    if may_hold_data:
        note += " If it is one, give it the others' headers; if it lists the products, name it products."
    return Source(grid.label, "skipped", note, Facts(may_hold_data=may_hold_data))


def require_agreement(sources: pd.DataFrame, settings: Settings, raw: Path) -> None:
    """`sources` has a row for each table that is stored: its label, kind, note and facts."""
    # A log without prices and a list of prices need each other.
    halves = sources[sources["kind"].isin(["logs", "prices"]) & (sources["note"] != "")]
    if halves["kind"].nunique() == 1 and not (halves := halves[~halves["is_archived"]]).empty:
        raise InputError(halves["note"].iloc[0])
    if not (sources["kind"] == "logs").any():
        skipped = "".join(
            f"\n  {row.label}: {row.note}" for row in sources.query("kind == 'skipped'").head().itertuples()
        )
        raise InputError(
            f"{raw} holds no logs. Put a file there ({some_of(FORMATS, 10)}) with date, product_id, price and "
            f"units, or name its columns under [columns] in pricing.toml.{skipped}"
        )
    facts = dict(zip(sources["label"], sources["facts"], strict=True))
    for ours, theirs in settings.columns.items():
        # A total is read in place of a price.
        if not any(ours in each.headers or (ours == "price" and theirs in each.unused) for each in facts.values()):
            raise InputError(
                f'pricing.toml: [columns] {ours} = "{theirs}", but no file has that column. Correct or remove the line.'
                + did_you_mean(theirs, [name for each in facts.values() for name in each.unused])
            )
    for control in settings.model.controls:
        if not any(control in each.headers for each in facts.values()):
            raise InputError(
                f"pricing.toml: '{control}' is a control, but no file has that column. Put back a file that has it, or "
                "drop the control." + did_you_mean(control, [name for each in facts.values() for name in each.unused])
            )
    for own in (own for own in settings.own_columns if not any(own in each.headers for each in facts.values())):
        raise InputError(
            f'pricing.toml: {settings.own_columns[own]} = "{own}", but no file in raw/ has that column.'
            + did_you_mean(own, [name for each in facts.values() for name in each.unused] + ["category", "store_id"])
        )
    for key in set(settings.input.start_dates) - {each.start_key for each in facts.values()}:
        raise InputError(
            f"pricing.toml: start_dates names '{key}', but no numbered log is called that.{did_you_mean(key, facts)}"
        )
    for name, message in _MUST_AGREE.items():
        labels = {getattr(each, name): label for label, each in facts.items() if getattr(each, name) is not None}
        if len(labels) > 1:
            (one, here), (other, there), *_ = labels.items()
            raise InputError(message.format(here, one, there, other))
