"""What reading a file hands to the warehouse."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # listing the files must not wait for pandas
    import pandas as pd

Kind = Literal["logs", "products", "prices", "skipped"]
TOTAL = (
    r"^(((grand|sub|daily|day|weekly|week|store|overall)[ -]?)?(totals?|totale?|sum|summe|gesamt)"
    r"|all (products|items|stores|locations)):?$"
)


@dataclass(frozen=True)
class RawFile:
    name: str  # relative to raw/
    signature: str  # size and change times: cheap to take, and different after any write


@dataclass(frozen=True)
class Facts:
    """How a table was read: what it takes to see, later, that two files do not belong together."""

    headers: dict[str, str] = field(default_factory=dict)  # ours to its own
    unused: list[str] = field(default_factory=list)
    currency: str | None = None
    currency_code: str | None = None  # from a column of its own
    first_day: int | None = None  # the number that start_date was taken to name
    start_key: str | None = None  # the entry of start_dates that dated it
    may_hold_data: bool = False  # though it was skipped
    errors: list[str] = field(default_factory=list)  # sentences on cells such as #N/A that were read as blanks


@dataclass(frozen=True)
class Source:
    """A file, or one sheet of it."""

    label: str
    kind: Kind
    note: str = ""  # why it was skipped; or what it lacks, should no other table make up for that
    facts: Facts = field(default_factory=Facts)
    data_lines: int = 0
    # A block at a time, as often as asked: a frame of line, problem and is_header, and one of those lines' values.
    rows: Callable[[], Iterable[tuple["pd.DataFrame", "pd.DataFrame"]]] = list
