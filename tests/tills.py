"""One small shop's sales, to export in many forms."""

import numpy as np
import pandas as pd
from helpers import order_lines, plain_shop, pricing, write_project

ROWS = plain_shop(products=4, list_weeks=1, drawn_weeks=3, daily=6).query("units > 0")
LINES = order_lines(ROWS, most=3).assign(total=lambda lines: (lines.price * lines.units).round(2))
REVENUE = LINES.total.sum()


def initialised(folder, files):
    write_project(folder, files).joinpath("pricing.toml").unlink()
    output = pricing("init", folder).output
    assert {path.name for path in folder.iterdir()} == {"raw", "pricing.toml"}
    return output


def revenue_of(loaded):
    return (loaded.logs.price * loaded.logs.units).sum()


def dollars(amounts):
    return amounts.map(lambda amount: f"${amount:,.2f}" if amount >= 0 else f"(${-amount:,.2f})")


def sheet(**columns):
    return pd.DataFrame({"Date": LINES.date, "Product": LINES.product_id, **columns})


WEEKLY = ROWS[ROWS.date.dt.day_of_week == 0].assign(week=lambda rows: rows.date.dt.isocalendar().week)
BUNDLE = np.where(WEEKLY.week % 2, 1, 3)
