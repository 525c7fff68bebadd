"""`pricing init`: a folder with raw/, commented settings, and a proposed mapping of columns."""

from collections.abc import Iterator
from pathlib import Path

from pricing_pipeline.core.contracts.inputs import LOGS, PRODUCTS
from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.loading.files import format_of, list_files
from pricing_pipeline.loading.formats import FORMATS, open_tables
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.layout import (
    is_named_products,
    is_notes,
    known_names,
    match_columns,
    numbers_its_days,
    propose_columns,
    unused_columns,
)
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings, settings_template
from pricing_pipeline.settings.model import Settings


def start_project(project: Project) -> Iterator[str]:
    """Yields what to tell the user. Settings that exist are never changed, and no file is moved."""
    project.raw.mkdir(parents=True, exist_ok=True)
    settings = load_settings(project.settings)
    in_raw = [file.name for file in list_files(project.raw) if format_of(file.name) in FORMATS]
    beside = [] if in_raw else sorted(p.name for p in project.folder.iterdir() if format_of(p.name) in FORMATS)
    try:
        mapping = propose_mapping(project.raw if in_raw else project.folder, in_raw or beside, settings)
    except InputError as error:
        mapping = {}
        yield f"No column mapping is proposed. {error}"

    if project.settings.exists():
        yield f"Kept {project.settings} as it is."
    else:
        project.settings.write_text(settings_template(mapping), encoding="utf-8")
        yield f"Wrote {project.settings}."
    if proposed := {ours: theirs for ours, theirs in mapping.items() if ours not in settings.columns}:
        yield "Proposed under [columns], from the headers of your files. Check each:"
        yield from (f'  {ours} = "{theirs}"' for ours, theirs in proposed.items())
    if beside:
        yield f"Move {some_of(beside)} into {project.raw}."
    elif not in_raw:
        yield f"Put your logs, and a products file if you have one, in {project.raw}."
    yield f"Then: pricing run {project.folder}"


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
