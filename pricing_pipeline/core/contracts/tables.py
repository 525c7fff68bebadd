"""Declare a table, and bring a frame to its columns and types or say everything that is wrong with it."""

import re
import unicodedata
from copy import copy

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pyarrow
from pandera.errors import SchemaErrors

from pricing_pipeline.core.errors import InputError, counted, did_you_mean, some_of

POSITIVE = pa.Check.gt(0, error="must be above 0")
NOT_NEGATIVE = pa.Check.ge(0, error="must not be negative")
PROBABILITY = pa.Check.in_range(0, 1, include_min=False, error="must be above 0 and at most 1")
FINITE = pa.Check(np.isfinite, error="must be finite")
_PLAIN_WORDS = {
    "not_nullable": "must not be missing",
    "multiple_fields_uniqueness": "must be unique",
}


def table(name: str, about: str, /, **columns: pa.Column) -> pa.DataFrameSchema:
    return pa.DataFrameSchema(columns, name=name, description=about)


def required_columns(schema: pa.DataFrameSchema) -> list[str]:
    return [name for name, column in schema.columns.items() if not column.nullable]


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


def conform(frame: pd.DataFrame, schema: pa.DataFrameSchema, *, check_keys: bool = True) -> pd.DataFrame:
    """A validated copy with exactly the schema's columns; optional ones that are absent are null."""
    found = [str(name) for name in frame.columns]
    for name in required_columns(schema):
        if name not in found:
            raise InputError(
                f"{schema.name} has no column '{name}'. It has: {some_of(found, 20)}."
                + did_you_mean(name, set(found) - set(schema.columns))
            )
    frame = frame.reset_index(drop=True)
    typed = pd.DataFrame({name: _typed(frame, name, schema) for name in schema.columns}, copy=False)
    # An absent column is all null, which breaks no rule, and pandera takes a millisecond a column.
    present = with_columns(schema, {name: column for name, column in schema.columns.items() if name in found})
    present.unique = schema.unique if check_keys else None
    try:
        present.validate(typed, lazy=True, inplace=True)
    except SchemaErrors as errors:
        if not check_keys:
            return conform(frame, schema)  # so that every fault is reported together
        raise InputError(_describe(errors.failure_cases, schema)) from None
    return typed


def conform_input(frame: pd.DataFrame, schema: pa.DataFrameSchema, *, check_keys: bool = True) -> pd.DataFrame:
    """For a user's frame, whose column names match as a file's do: whatever their case and spacing."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{schema.name} must be a pandas DataFrame, not a {type(frame).__name__}.")
    ours = {name_key(name): name for name in schema.columns if name not in frame}
    return conform(
        frame.rename(columns=lambda name: ours.get(name_key(str(name)), name)), schema, check_keys=check_keys
    )


def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def empty(schema: pa.DataFrameSchema) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype_of(column)) for name, column in schema.columns.items()})


def dtype_of(column: pa.Column) -> str:
    name = str(column.dtype)
    return "str" if name.startswith("str") else name


def nulls(column: pa.Column, rows: int) -> pd.Series:
    """In next to no memory."""
    if (dtype := dtype_of(column)) == "float64":
        return pd.Series(np.broadcast_to(np.nan, rows), copy=False)
    return pd.Series(pyarrow.nulls(rows, pyarrow.large_string()) if dtype == "str" else None, range(rows), dtype)


def _typed(frame: pd.DataFrame, name: str, schema: pa.DataFrameSchema) -> pd.Series:
    dtype = dtype_of(schema.columns[name])
    if name not in frame:
        return nulls(schema.columns[name], len(frame))
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(f"{schema.name} has two columns named '{name}'. Keep one.")
    try:
        if dtype.startswith("datetime"):
            # Left to guess, pandas reads 01/02/2024 as January.
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            days = pd.to_datetime(distinct, format="ISO8601").tz_localize(None).normalize()
            values = pd.Series(days.astype(dtype).to_numpy()[codes], copy=False)
        elif dtype == "str" and values.dtype.kind == "f":
            values = values.convert_dtypes()  # so that the id 7.0 is "7"
        return values.astype(dtype)
    except (ValueError, TypeError) as error:
        kind = "dates, as datetime64 or YYYY-MM-DD" if dtype.startswith("datetime") else f"{dtype} values"
        raise InputError(f"{schema.name}.{name} must hold {kind}: {str(error).split('. ')[0]}.") from None


def _describe(failures: pd.DataFrame, schema: pa.DataFrameSchema) -> str:
    repeated = failures["check"] == "multiple_fields_uniqueness"
    failures = failures.assign(column=failures["column"].mask(repeated, " + ".join(schema.unique or [])))
    lines = []
    for (column, check), cases in failures.groupby(["column", "check"], sort=False):
        rows = sorted(set(cases["index"].dropna()))
        rule = _PLAIN_WORDS.get(check, check)
        lines.append(f"  {column} {rule}: {counted(len(rows), 'row')}, at position {some_of(rows)}")
    return "\n".join([f"{schema.name} breaks its contract. Correct or drop these rows:", *lines])
