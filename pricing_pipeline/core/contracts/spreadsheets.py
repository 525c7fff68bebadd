"""CSV that a spreadsheet can open without taking a user's text for a formula."""

from typing import BinaryIO

import pandas as pd

_NEEDS_APOSTROPHE = r"^([=+\-@\t\r'])"


def to_csv(table: pd.DataFrame) -> str:
    """Text that starts like a formula gets an apostrophe before it. Empty columns are left out."""
    table = table.dropna(axis="columns", how="all")
    texts = {
        name: table[name].str.replace(_NEEDS_APOSTROPHE, r"'\1", regex=True) for name in table.select_dtypes("str")
    }
    return str(table.assign(**texts).to_csv(index=False, lineterminator="\r\n"))


def from_csv(file: BinaryIO) -> pd.DataFrame:
    """What `to_csv` wrote, as text."""
    table = pd.read_csv(file, dtype="str", keep_default_na=False, na_values=[""])
    return table.apply(lambda column: column.str.removeprefix("'"))
