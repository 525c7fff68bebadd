"""Shorthand for the tables and the kinds of column that the schemas use."""

from copy import copy

import numpy as np
import pandera.pandas as pa

POSITIVE = pa.Check.gt(0, error="must be above 0")
NOT_NEGATIVE = pa.Check.ge(0, error="must not be negative")
PROBABILITY = pa.Check.in_range(0, 1, include_min=False, error="must be above 0 and at most 1")
FINITE = pa.Check(np.isfinite, error="must be finite")


def table(name: str, about: str, /, **columns: pa.Column) -> pa.DataFrameSchema:
    return pa.DataFrameSchema(columns, name=name, description=about)


def with_columns(schema: pa.DataFrameSchema, columns: dict[str, pa.Column]) -> pa.DataFrameSchema:
    """The same table with these columns instead. Pandera's own methods copy every check, in milliseconds."""
    changed = copy(schema)
    changed.columns = {name: each if each.name == name else copy(each).set_name(name) for name, each in columns.items()}
    return changed


def text(description: str, *, nullable: bool = False, among: tuple[str, ...] = ()) -> pa.Column:
    checks = [pa.Check.isin(among)] if among else []
    return pa.Column("str", checks, nullable=nullable, description=description)


def number(description: str, *checks: pa.Check, nullable: bool = False) -> pa.Column:
    return pa.Column("float64", [FINITE, *checks], nullable=nullable, description=description)


def count(description: str) -> pa.Column:
    return pa.Column("int64", description=description)


def flag(description: str) -> pa.Column:
    return pa.Column("bool", description=description)


def day(description: str, *, nullable: bool = False) -> pa.Column:
    return pa.Column("datetime64[ns]", nullable=nullable, description=description)


def interval(of: str, prefix: str = "", *, nullable: bool = False) -> dict[str, pa.Column]:
    return {
        f"{prefix}ci_{end}": number(f"The {end} end of the 95% interval of {of}.", nullable=nullable)
        for end in ("low", "high")
    }


PRODUCT = text("The product.")
STORE = text("The store, where there are several.", nullable=True)
EVIDENCE = text("Whether the prices behind it were drawn at random.", among=("randomised", "observational"))
MEASURE = text("What is counted as earned.", among=("margin", "revenue"))
BASIS = {"measure": MEASURE, "evidence": EVIDENCE}
