"""The plan's table: a row of text for every series, and the evidence that each product's row opens."""

import pandas as pd

from pricing_pipeline.report.money import figure
from pricing_pipeline.report.results import Results

ROWS_WITHOUT_SCRIPTS = 200


def plan_rows(results: Results) -> list[list[str]]:
    """Name, what else it is found by, today's price, the new one, its range, from when, the gain; and its product."""
    plan, money = results.plan_table, results.money
    names = plan["product_name"].fillna(plan["product_id"])
    ids = plan["product_id"].where(plan["product_name"].notna(), ""), ("store " + plan["store_id"]).fillna("")
    details = zip(*ids, plan.get("segment", plan["category"]).fillna(""), strict=True)
    columns = ["today_price", "first_price", "lowest_price", "highest_price", "edge", "change", "product_id"]
    starts = plan["start"].dt.strftime("%d %b %Y").str.lstrip("0")
    rows = []
    for name, about, start, row in zip(names, details, starts, plan[columns].itertuples(index=False), strict=True):
        varies = f"{money.price(row.lowest_price)} to {money.price(row.highest_price)}"
        note = varies if row.lowest_price < row.highest_price else "" if pd.isna(row.edge) else f"{row.edge} of range"
        prices = map(money.price, (row.today_price, row.first_price))
        rows.append(
            [name, ", ".join(filter(None, about)), *prices, note, start, money(row.change, "+"), row.product_id]
        )
    return rows


def product_evidence(results: Results) -> dict[str, tuple[str, list[list[str]]]]:
    """By product: a sentence on its neighbours, and for each price tested that price, its periods and their sales."""
    money, tested = results.money, dict[str, list[list[str]]]()
    for row in results.tested_prices.itertuples(index=False):
        tested.setdefault(row.product_id, []).append([money.price(row.price), f"{row.periods:,}", figure(row.units)])
    found = {}
    for product, amount in results.plan_products.groupby("product_id")["neighbours"].sum().items():
        how = f"{'adds' if amount > 0 else 'takes'} about {money(abs(amount))} {'to' if amount > 0 else 'from'}"
        sentence = f"Its new price {how} the rest of its category, which their rows count."
        found[product] = (
            sentence if abs(amount) >= 0.005 else "No effect on other products is counted.",
            tested.get(product, []),
        )
    return found
