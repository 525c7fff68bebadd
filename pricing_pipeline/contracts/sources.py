"""What reading a file hands to the warehouse."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

Kind = Literal["logs", "products", "skipped"]


@dataclass(frozen=True)
class RawFile:
    name: str  # relative to raw/
    signature: str  # size and change times: cheap to take, and different after any write


@dataclass(frozen=True)
class Source:
    """A file, or one sheet of it."""

    label: str
    kind: Kind
    note: str = ""  # why it was skipped, or which of its columns are not used
    columns: list[str] = field(default_factory=list)  # ours that it has
    data_lines: int = 0
    lines: pd.DataFrame | None = None  # line, problem, is_header
    values: pd.DataFrame | None = None  # the table's columns, a row for each of `lines`
