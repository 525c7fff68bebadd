"""The second pass over a table: typed rows, with the reason against each row that cannot be used."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from pricing_pipeline.core.arrays import Bools
from pricing_pipeline.core.contracts.inputs import LINE_COLUMNS, ORDER_ID
from pricing_pipeline.core.contracts.sources import TOTAL
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.market.calendar import Days
from pricing_pipeline.loading.cells import ERROR, MAX_TEXT_LENGTH, Column, identifiers
from pricing_pipeline.loading.exports import STATUSES
from pricing_pipeline.loading.survey import Block, Survey

EARLIEST_DATE = date(1971, 1, 1)  # the epoch, and anything before it, is a stand-in for no date
YEARS_AHEAD = 5
_ROUNDED_ID = r"^\d[.,]\d+e\+\d\d$"
_NO_SKU = "^(-+|n/a|none|null)$"
_NOT_SET = "^(|0|no?|false|null|nan|nat|none|-)$"
_PERSONAL = re.compile("e-?mail|billing|address|phone|(customer|buyer|first|last|shipping)[ _-]?name|^customer$", re.I)


class _Problems:
    """Each row's first problem."""

    def __init__(self, rows: int, header: list[str]) -> None:
        # A line that has slipped sideways could have a customer's name under any header.
        self._may_quote = not any(map(_PERSONAL.search, header))
        self.reasons: list[str] = []
        self.of_row = np.full(rows, -1)

    def add(self, column: Column, faulty: Bools, complaint: str, among: Bools | bool = True) -> None:
        """`faulty` is per distinct text, and `among` per row."""
        if not faulty.any():
            return
        reason = np.cumsum(faulty) - 1 + len(self.reasons)
        for text in column.texts.filter(faulty).to_pylist():
            value = f" '{text[:40]}'" if self._may_quote else ""
            self.reasons.append(f"{column.name}{value} {complaint}." if text else f"{column.name} is blank.")
        rows = faulty[column.codes] & (self.of_row < 0) & among
        self.of_row[rows] = reason[column.codes[rows]]


def typed_rows(survey: Survey) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """For each block: a frame of line, problem and is_header, and one of the values, with a row for every data line."""
    is_dated = "date" in survey.found or "day" in survey.found
    can_sum = is_dated and "units" in survey.found
    subtotalled = {name: _dates_with_subtotals(survey, name) for name in survey.called_total if can_sum}
    for block in survey.blocks:
        problems, columns = _Problems(len(block.lines), survey.top.header), block.columns
        values = {"date": _dates(survey, block, problems).astype("datetime64[us]")} if is_dated else {}
        if _is_of_a_log(survey):
            values |= {} if "units" in columns else {"units": np.ones(len(block.lines))}
            values |= {"is_bare": np.ones(len(block.lines), bool)} if survey.has_bare_lines else {}
        for name in sorted(survey.schema.columns, key=lambda name: name in LINE_COLUMNS):
            if name in columns and name != "date":
                values[name] = _values(survey, block, name, problems)

        # Exports that were joined end to end repeat their header.
        is_header = np.logical_and.reduce([column.repeats_name()[column.codes] for column in columns.values()])
        _require_same_headers(survey.top.header, list(columns.values()), is_header)
        if is_dated:
            labels = [
                columns[name]
                for name in ("date", "day", "product_id", "product_name", "store_id", ORDER_ID)
                if name in columns
            ]
            is_header |= np.isnat(values["date"]) & np.logical_or.reduce(
                [_says_total(each, f"{TOTAL}| total$") for each in labels]
            )
        else:
            is_unnamed = (key := columns["product_id"]).matches("^$")[key.codes]
            is_header |= is_unnamed & np.logical_or.reduce([_says_total(each) for each in columns.values()])
        for name, dates in subtotalled.items():
            is_header |= _says_total(columns[name]) & np.isin(values["date"], dates)
        reasons = pd.array([*problems.reasons, "The line is a repeated header or a total.", None], dtype="str")
        problem = reasons.take(np.where(is_header, -2, problems.of_row))
        lines = pd.DataFrame({"line": block.lines, "problem": problem, "is_header": is_header})
        if block.malformed:
            odd = {"line": list(block.malformed), "problem": list(block.malformed.values()), "is_header": False}
            lines = pd.concat([lines, pd.DataFrame(odd)], ignore_index=True)
        yield lines, pd.DataFrame(values, copy=False).reindex(lines.index)


def _values(survey: Survey, block: Block, name: str, problems: _Problems) -> np.ndarray:
    column, contract = block.columns[name], survey.schema.columns[name]
    if name in ("order_status", "cancelled_at") and name not in block.numbers:
        return _kinds_of(column, name).take(column.codes)
    if name == "product_name":
        names = pc.utf8_slice_codeunits(identifiers(column, were_floats=False)[0], 0, MAX_TEXT_LENGTH)
        return pd.array(names, dtype="str").take(column.codes)
    problems.add(column, column.matches(ERROR), "is a formula that failed")
    if name in block.numbers:
        distinct, unreadable = block.numbers[name].under(survey.marks[name])
        problems.add(column, unreadable, "is not a number")
        is_blank = np.isnan(distinct)
    else:
        if name == "product_id" and "product_name" in block.columns and _is_of_a_log(survey):
            column = column.blanked(column.matches(_NO_SKU))
        if name == ORDER_ID:  # a sale is still a sale without it
            column = column.blanked(column.matches(_ROUNDED_ID))
        ids, too_long = identifiers(column, were_floats=name in survey.float_ids)
        problems.add(column, too_long & (not contract.checks), f"is longer than {MAX_TEXT_LENGTH} characters")
        problems.add(column, column.matches(_ROUNDED_ID), "is an id that a spreadsheet has rounded")
        distinct = pd.array(ids, dtype="str")
        is_blank = ids.is_null().to_numpy(zero_copy_only=False)
    is_of_a_log, roll_up = _is_of_a_log(survey), survey.settings.roll_up
    if name in ("price", "revenue") and is_of_a_log and name in block.numbers:
        # A line that sold nothing needs no amount, and an order's line may be free.
        is_nil = distinct == 0 if name == "price" else np.zeros(len(distinct), bool)
        has_sold = _has_sold(survey, block)
        problems.add(column, distinct < 0 if name == "price" else is_nil, "must be above 0")
        problems.add(column, is_nil & (roll_up != "orders"), "must be above 0", among=has_sold)
        problems.add(column, is_blank, "is missing", among=has_sold)
        return distinct.take(column.codes)
    are_returns = name == "units" and roll_up
    may_be_unnamed = name == "product_id" and is_of_a_log and (roll_up == "orders" or "product_name" in block.columns)
    for check in [] if are_returns else contract.checks:
        failed = ~is_blank
        failed[~is_blank] = ~check(pd.Series(distinct[~is_blank])).check_output.to_numpy(bool)
        problems.add(column, failed, str(check.error))
    if not contract.nullable and not may_be_unnamed:
        problems.add(column, is_blank, "is missing")
    return distinct.take(column.codes)


def _is_of_a_log(survey: Survey) -> bool:
    return "units" in survey.schema.columns


def _has_sold(survey: Survey, block: Block) -> Bools | bool:
    if "units" not in block.numbers:
        return True
    return (block.numbers["units"].under(survey.marks["units"])[0] != 0)[block.columns["units"].codes]


def _kinds_of(column: Column, name: str) -> pd.api.extensions.ExtensionArray:
    """Per distinct text: the kind that its lines are set apart as, an empty one for a sale, and none for a blank."""
    if name == "cancelled_at":
        return pd.Series("cancelled", range(len(column.texts))).mask(column.matches(_NOT_SET)).array
    kinds = np.select([column.matches(f"^({words})$") for words in STATUSES.values()], list(STATUSES), "")
    return pd.Series(kinds).mask(column.matches("^$")).array


def _dates(survey: Survey, block: Block, problems: _Problems) -> Days:
    distinct, order = survey.dates_of(block), survey.settings.date_order
    if column := block.columns.get("date"):
        is_no_date = np.isnat(distinct) & ~(column.matches("^$") & survey.has_bare_lines)
        problems.add(column, is_no_date, "is not a date" + (f" in {order} order" if order else ""))
    else:
        column = block.columns["day"]
        problems.add(column, np.isnat(distinct), "is not a whole number")
    latest = date.today() + timedelta(days=365 * YEARS_AHEAD)
    out_of_range = (distinct < np.datetime64(EARLIEST_DATE)) | (distinct > np.datetime64(latest))
    problems.add(column, out_of_range, f"is before {EARLIEST_DATE.year} or over {YEARS_AHEAD} years ahead")
    return distinct[column.codes]


def _says_total(column: Column, words: str = TOTAL) -> Bools:
    return column.matches(words)[column.codes]


def _dates_with_subtotals(survey: Survey, name: str) -> Days:
    """A product or a store may be called Total, so a line is a subtotal only if it sums its date's others."""
    sums = []
    for block in survey.blocks:
        problems, is_named = _Problems(len(block.lines), []), _says_total(block.columns[name])
        units = _values(survey, block, "units", problems)
        parts = pd.DataFrame({"named": units * is_named, "others": units * ~is_named})
        sums.append(parts.groupby(_dates(survey, block, problems)).sum())
    by_date = pd.concat(sums).groupby(level=0).sum()
    return by_date.index[np.isclose(by_date["named"], by_date["others"])].to_numpy()


def _require_same_headers(header: list[str], columns: list[Column], is_header: Bools) -> None:
    """Under a repeated header in another order, values would load into the wrong columns."""
    names = pyarrow.array([name.strip().lower() for name in header if name.strip()], pyarrow.large_string())
    named = [pc.is_in(pc.utf8_lower(column.texts), names).to_numpy(zero_copy_only=False) for column in columns]
    if len(columns) > 1 and all(each.any() for each in named):
        has_names = np.logical_and.reduce([each[column.codes] for each, column in zip(named, columns, strict=True)])
        if (differs := has_names & ~is_header).any():
            raise InputError(
                f"{columns[0].label}, line {columns[0].lines[differs.argmax()]}: a second header has its columns in "
                "another order. Save each part as a file of its own."
            )
