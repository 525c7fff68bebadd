"""What only workbooks have: hidden sheets, failed formulas, far cells and the 1904 calendar."""

import io
from datetime import date

import openpyxl
import pandas as pd
import pytest
from helpers import Loaded, write_project
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from pricing_pipeline.core.errors import InputError


def saved(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def sales_book(*rows):
    book = openpyxl.Workbook()
    for row in (["date", "product_id", "price", "units", "unit_cost"], *rows):
        book.active.append(row)
    return book


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_skipped_and_listed(tmp_path, state):
    book = sales_book(["2024-01-01", "a", 2, 3])
    copy = book.copy_worksheet(book.active)
    copy.sheet_state, copy["D2"], copy["CQ1048576"] = state, 9, "x"
    loaded = Loaded(write_project(tmp_path, {"a.xlsx": saved(book)}))
    assert list(loaded.logs.units) == [3]
    assert "a.xlsx[Sheet Copy] was skipped. The sheet is hidden" in loaded.findings[0].message


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_failed_formulas_are_reported_and_cost_a_row_only_where_it_needs_the_cell(tmp_path, name):
    cells = [("a", 2, "#N/A"), ("b", 2, "#DIV/0!"), ("c", 2, "#N/A"), ("d", "#REF!", 1), ("#N/A", 2, 1)]
    book = sales_book(*(["2024-01-01", product, price, 3, cost] for product, price, cost in cells))
    content = saved(book) if name == "a.xlsx" else "\n".join(",".join(map(str, row)) for row in book.active.values)
    loaded = Loaded(write_project(tmp_path, {name: content}))
    assert (list(loaded.logs.product_id), loaded.logs.unit_cost.count()) == (["a", "b", "c"], 0)
    assert "unit_cost has #N/A in 2 cells, on line 2, 4." in loaded.findings[0].message
    assert "#DIV/0! in 1 cell, on line 3." in loaded.findings[1].message
    assert list(loaded.rejected.reason) == [
        f"{cell} is a formula that failed." for cell in ("price '#REF!'", "product_id '#N/A'")
    ]


@pytest.mark.parametrize("cell", ["CQ1048576", "XFD1048576", "XFD2000", "Z900000"])
def test_a_far_cell_is_named(tmp_path, cell):
    book = sales_book(["2024-01-01", "a", 2, 3])
    book.active[cell] = "x"
    with pytest.raises(InputError, match=rf"a\.xlsx\[Sheet\].* {cell}\."):
        Loaded(write_project(tmp_path, {"a.xlsx": saved(book)}))
    book.active[cell] = None
    book.active[cell].number_format = "0.00"
    assert len(Loaded(write_project(tmp_path, {"a.xlsx": saved(book)})).logs) == 1


def test_a_workbook_that_counts_from_1904(tmp_path):
    book = sales_book(
        [date(2024, 1, 1), "a", 2, 3], [(date(2024, 1, 2) - date(1904, 1, 1)).days, "a", 2, 3], [20240103, "a", 2, 3]
    )
    book.epoch = CALENDAR_MAC_1904
    logs = Loaded(write_project(tmp_path, {"a.xlsx": saved(book)})).logs
    assert list(logs.date) == list(pd.date_range("2024-01-01", periods=3))
