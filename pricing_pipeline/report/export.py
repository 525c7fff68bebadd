"""The plan as a file for a spreadsheet."""

import pandas as pd

# A row for each spell at one price.
PLAN_SPELLS = """
    SELECT min(date) AS date, max(date) + (SELECT period_days - 1 FROM demand_model)::INTEGER AS until,
        product_id, store_id, multiplier, price, evidence
    FROM (
        SELECT *, row_number() OVER (PARTITION BY product_id, store_id ORDER BY date)
            - row_number() OVER (PARTITION BY product_id, store_id, multiplier ORDER BY date) AS spell
        FROM price_plan
    )
    GROUP BY product_id, store_id, multiplier, price, evidence, spell ORDER BY product_id, store_id, date
"""


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """With a byte order mark, so that Excel reads UTF-8, and an apostrophe before text that would be a formula."""
    table = table.dropna(axis="columns", how="all")
    texts = {
        name: table[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name in table.select_dtypes("str")
    }
    return bytes(table.assign(**texts).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"))
