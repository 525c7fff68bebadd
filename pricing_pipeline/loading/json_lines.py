"""JSON with an object on each line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.grid import Cells, Grid, line_numbers, require_width
from pricing_pipeline.loading.spool import Spool


def read_json_lines(blocks: Iterable[str], name: str, scratch: Path | None) -> Iterator[Grid]:
    """A key may first appear on the last line, so the header is known only after a pass over them all."""
    grids: Spool[Grid] = Spool(scratch)
    header: dict[str, None] = {}
    first_line, first_malformed, has_records = 1, None, False
    for text in blocks:
        grid = _read_block(text, name, first_line)
        header |= dict.fromkeys(grid.header)
        require_width(name, len(header))
        grids.append(grid)
        first_line += text.count("\n")
        first_malformed, has_records = (
            first_malformed or min(grid.malformed, default=None),
            has_records or bool(len(grid.lines)),
        )
    if first_malformed and not has_records:
        raise InputError(f"{name}, line {first_malformed}: not a JSON object. Write one whole object on each line.")
    for grid in grids:
        by_key, blank = dict(zip(grid.header, grid.columns, strict=True)), [None] * len(grid.lines)
        yield replace(grid, header=list(header), columns=[by_key.get(key, blank) for key in header])


def _read_block(text: str, name: str, first_line: int) -> Grid:
    records, malformed = {}, {}
    for line, content in enumerate(text.split("\n"), first_line):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            records[line] = record
        else:
            malformed[line] = "The line is not one JSON object."
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    require_width(name, len(header))
    columns: list[Cells] = [[record.get(key) for record in records.values()] for key in header]
    return Grid(name, header, columns, line_numbers(list(records)), malformed=malformed)
