"""A small shop whose files arrive one load after another."""

import pandas as pd
from helpers import ORDERS, Loaded, order_lines, plain_shop, session_of, write_project

from pricing_pipeline.storage.staging import accept_current

ROWS = plain_shop(products=4, list_weeks=4, drawn_weeks=0, daily=4)[["date", "product_id", "price", "units"]]
LINES = order_lines(ROWS, most=2)
DAY = (ROWS.date - ROWS.date.min()).dt.days
FORMS = {"rows": (ROWS, ""), "lines": (LINES.drop(columns="order_id"), ORDERS), "orders": (LINES, ORDERS)}


def days(table, first, last):
    return table[(table.date - ROWS.date.min()).dt.days.between(first, last)]


def after(folder, settings, *loads):
    """Each load is accepted before the next, as by a run."""
    for files in loads:
        loaded = Loaded(write_project(folder, files if isinstance(files, dict) else {"export.csv": files}, settings))
        with session_of(folder) as session:
            accept_current(session.store)
    return loaded


def assert_sales(loaded, *tables):
    def totals(table):
        table = table.assign(store_id=table.get("store_id", pd.Series("", table.index)).fillna(""))
        table = table.assign(revenue=table.price * table.units, date=table.date.astype("datetime64[ns]"))
        return table[table.units > 0].groupby(["date", "product_id", "store_id"])[["units", "revenue"]].sum()

    expected = totals(pd.concat(tables, ignore_index=True))
    pd.testing.assert_frame_equal(totals(loaded.logs), expected, check_dtype=False, check_index_type=False)
    assert "error" not in {finding.severity for finding in loaded.findings}


def said(loaded):
    return " ".join(finding.message for finding in loaded.findings)
