"""A shop's own export loads with `pricing init` alone, and its revenue is the file's own."""

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, Loaded, order_lines, plain_shop, write_project
from tills import LINES, REVENUE, ROWS, WEEKLY, dollars, initialised, revenue_of, sheet

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading import formats

SHOPIFY = """\
Name,Email,Financial Status,Subtotal,Discount Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,\
Lineitem sku,Billing Name,Cancelled at,Lineitem discount
#1,zelda@example.com,paid,72,18,2026-01-05 10:30:00 -0500,2,Mug,10,MUG,Zelda Quux,,0
#1,,,,,,1,Tea,40,,,,10
#1,,,,,2026-01-05 10:30:00 -0500,3,Jam,10,JAM,,,0
#2,zelda@example.com,paid,10,4.99,2026-01-06 09:00:00 -0500,1,Mug,10,,Zelda Quux,,0
#3,zelda@example.com,paid,50,0,2026-01-06 11:00:00 -0500,1,Mug,10,MUG,Zelda Quux,2026-01-07,0
#3,,,,,2026-01-06 11:00:00 -0500,1,Tea,40,,,,0
#4,zelda@example.com,refunded,40,0,2026-01-07 11:00:00 -0500,1,Tea,40,,Zelda Quux,,0
#5,zelda@example.com,paid,10,0,2026-01-07 12:00:00 -0500,1,Jam,10,JAM,Zelda Quux,,0
#5,,,,,2026-01-07 12:00:00 -0500,1,Sample,0,FREE,,,0
#5,,,,,2026-01-07 12:00:00 -0500,,,,,,,
"""


EXPORTS = {
    "sales and quantity": {"a.csv": sheet(Quantity=LINES.units, Sales=LINES.total)},
    "a price that is a total": {"a.csv": sheet(Qty=LINES.units, Price=LINES.total)},
    "an amount that is a price": {"a.csv": sheet(Qty=LINES.units, Amount=LINES.price)},
    "a total with tax": {"a.csv": sheet(Qty=LINES.units, Price=LINES.price, Total=(1.2 * LINES.total).round(2))},
    "a total after discounts": {"a.csv": sheet(Qty=LINES.units, Price=LINES.list_price * 1.15, Total=LINES.total)},
    "gross sales and a discount": {
        "a.csv": sheet(Qty=LINES.units, **{"Gross Sales": LINES.total + 2, "Discounts": dollars(0 * LINES.total - 2)})
    },
    "a discount and tax": {
        "a.csv": sheet(Qty=LINES.units, Price=LINES.price + 1, Discount=LINES.units, Tax=2, Total=LINES.total + 2)
    },
    "returns marked by their type": {
        "a.csv": pd.concat(
            [sheet(Qty=LINES.units, Price=LINES.price, Type=kind) for kind in ("Sale", "Sale", "Refund")]
        )
    },
    "a total over the stores": {
        "a.csv": pd.concat(
            [ROWS[["date", "product_id", "price", "units"]].assign(store=name) for name in ("A", "Total")]
        )
    },
    "mixed marks": {"a.csv": sheet(Qty=LINES.units.astype(str) + ",0", Sales=dollars(LINES.total))},
    "no quantity": {"a.csv": order_lines(ROWS)[["date", "product_id", "price"]].rename(columns={"price": "money"})},
    "a date of another name": {"a.csv": sheet(Qty=LINES.units, Sales=LINES.total).rename(columns={"Date": "When"})},
    "year, month and day": {
        "a.csv": sheet(
            Qty=LINES.units, Sales=LINES.total, Year=2026, Month=LINES.date.dt.month, Day=LINES.date.dt.day
        ).drop(columns="Date")
    },
    "two columns for a product": {
        "a.csv": ROWS[["date", "price", "units"]].assign(
            item=ROWS.product_id.isin(["P01", "P02"]), size=ROWS.product_id.isin(["P01", "P03"])
        )
    },
    "square, without SKUs": {
        "a.csv": sheet(Item="Tea", Qty=LINES.units, SKU=None)
        .rename(columns={"Product": "Price Point Name"})
        .assign(**{"Gross Sales": dollars(2 * LINES.total), "Net Sales": dollars(LINES.total)})
    },
    "woocommerce": {
        "a.csv": pd.DataFrame(
            {
                "Order Number": LINES.order_id,
                "Order Status": "Completed",
                "Order Date": LINES.date,
                "Cart Discount Amount": LINES.units,
                "Item Name": LINES.product_id,
                "Quantity (- Refund)": LINES.units,
                "Item Cost": LINES.price,
                "Order Refund Amount": LINES.price,
            }
        )
    },
    "woocommerce, with refunded items": {
        "a.csv": LINES[["order_id"]].assign(
            order_date=LINES.date,
            item_sku=LINES.product_id,
            item_quantity=LINES.units + LINES.index % 2,
            item_total=LINES.total + LINES.price * (LINES.index % 2),
            item_refunded=LINES.price * (LINES.index % 2),
        )
    },
    "amazon, dated by name": {
        f"BusinessReport-{day:%Y%m%d}.csv": pd.DataFrame(
            {
                "(Child) ASIN": rows.product_id,
                "Units Ordered": rows.units,
                "Ordered Product Sales": dollars(rows.units * rows.price),
            }
        )
        for day, rows in ROWS.groupby("date")
    },
    "a column per date, of units and of prices": {
        f"{name}.csv": ROWS.pivot(index="product_id", columns="date", values=column)
        .rename(columns=lambda day: f"{day:%d/%m/%Y}")
        .reset_index()
        for name, column in {"sales": "units", "prices": "price"}.items()
    },
    "prices by week, in a file of their own": {
        "sales.csv": ROWS[["date", "product_id", "units"]],
        "shelf.csv": WEEKLY[["product_id", "date", "price"]].rename(
            columns={"date": "valid_from", "product_id": "SKU"}
        ),
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_own_revenue(tmp_path, name):
    assert f"revenue   {REVENUE:,.2f}\n" in initialised(tmp_path, EXPORTS[name])
    loaded = Loaded(tmp_path)
    assert (revenue_of(loaded), loaded.logs.units.sum()) == pytest.approx((REVENUE, ROWS.units.sum()))
    assert (loaded.logs.product_id.nunique(), loaded.logs.date.min()) == (4, ROWS.date.min())
    assert "error" not in loaded.severities("row_counts") | loaded.severities("rejected_rows")


@pytest.mark.parametrize("block_size", [formats.BLOCK_SIZE, 400])
def test_shopify_orders(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(formats, "BLOCK_SIZE", block_size)
    assert "read as Shopify orders" in initialised(tmp_path, {"orders.csv": SHOPIFY})
    loaded = Loaded(tmp_path)
    sold = loaded.logs[loaded.logs.units > 0]
    # Tea's own 10 comes off first, and the order's other 8 is a tenth of the rest. Order 2 had free shipping.
    assert list(zip(sold.product_id, sold.price, strict=True)) == [
        ("JAM", 9),
        ("MUG", 9),
        ("Tea", 27),
        ("MUG", 10),
        ("JAM", 10),
    ]
    assert dict(zip(loaded.rejected.line, loaded.rejected.kind, strict=True)) == {
        6: "cancelled",
        7: "cancelled",
        8: "refund",
        10: "free",
        11: "unnamed",
    }
    assert "error" not in loaded.severities("rejected_rows")


@pytest.mark.parametrize(
    ("refund", "mugs", "teas", "revenue"),
    [
        (0, 2, 1, 54),
        (9.9, 1, 1, 45),  # a mug, with its tax
        (24.8, 0, 1, 36),  # both, and the shipping
        (39.6, 2, 0, 18),
        (5, 2, 1, 54),  # the shipping
        (3.3, 2, 1, 51),  # for a chipped rim
        (59.4, 0, 0, 0),  # all but the shipping
        (29.7, 1, 0.5, 27),  # half, of no line in particular
    ],
)
def test_a_partial_refund_comes_off(tmp_path, refund, mugs, teas, revenue):
    orders = f"""\
Name,Financial Status,Subtotal,Shipping,Total,Discount Amount,Created at,Lineitem quantity,Lineitem name,\
Lineitem price,Refunded Amount
#1,partially_refunded,54,5,64.4,6,2026-01-05,2,Mug,10,{refund}
#1,,,,,,2026-01-05,1,Tea,40,
#2,paid,10,5,16,0,2026-01-06,1,Jam,10,0
"""
    assert f"revenue   {revenue + 10:.2f}" in initialised(tmp_path, {"orders.csv": orders})
    assert Loaded(tmp_path).logs.groupby("product_id").units.sum().to_dict() == {"Jam": 1, "Mug": mugs, "Tea": teas}


def test_an_order_cancelled_in_a_later_export_leaves(tmp_path):
    before = revenue_of(Loaded(write_project(tmp_path, {"1.csv": SHOPIFY}, ORDERS)))
    header, *lines = SHOPIFY.splitlines()
    after = Loaded(write_project(tmp_path, {"2.csv": f"{header}\n{lines[3].replace('paid', 'voided')}\n"}))
    assert revenue_of(after) == pytest.approx(before - 10)


def test_an_order_whose_product_was_renamed_between_exports_counts_once(tmp_path):
    lines = LINES[["date", "order_id", "product_id", "price", "units"]]
    files = {"1.csv": lines[lines.date < "2026-01-20"], "2.csv": lines[lines.date > "2026-01-15"].replace("P01", "Tea")}
    assert revenue_of(Loaded(write_project(tmp_path, files, ORDERS))) == pytest.approx(REVENUE)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Sales": LINES.total, "Currency": np.where(LINES.index % 9, "USD", "MXN")}, "lines in MXN, USD"),
        (
            {"Order ID": LINES.index // 3, "Total": LINES.total.groupby(LINES.index // 3).transform("sum")},
            "whole order's",
        ),
    ],
)
def test_init_names_what_it_cannot_add_up(tmp_path, columns, message):
    output = initialised(tmp_path, {"a.csv": sheet(Qty=LINES.units, **columns)})
    assert (message in output, "cannot be loaded yet" in output) == (True, True)


def test_customers_reach_no_table_and_no_message(tmp_path):
    slipped = "#6,,paid,1,0,2026-01-07,Zelda Quux,Jam,zelda@example.com,JAM,,,0\n"
    output = initialised(tmp_path, {"orders.csv": SHOPIFY + slipped})
    assert "Lineitem price is not a number" in output
    Loaded(tmp_path)
    headless = SHOPIFY.split("\n", 1)[1]
    with pytest.raises(InputError) as refusal:
        Loaded(write_project(tmp_path, {"more.csv": headless}))
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".pricing").glob("store.*"))
    assert b"zelda" not in (stored + f"{output}{refusal.value}".encode()).lower()


def test_a_tills_refunds_free_lines_and_custom_amounts(tmp_path):
    items = """Date,Item,Qty,Price Point Name,SKU,Net Sales
2026-01-05,Tea,"3,0",Regular,T,$16.50
2026-01-05,Tea,"1,0",Regular,T,($5.50)
2026-01-05,Tea,"-1,0",Regular,T,($5.50)
2026-01-05,Tea,"1,0",Regular,T,$0.00
2026-01-05,Custom Amount,"1,0",,,$7.50
2026-01-06,Tea,"0,0",Regular,T,($1.00)
"""
    initialised(tmp_path, {"items.csv": items})
    loaded = Loaded(tmp_path)
    assert (list(loaded.logs.units), list(loaded.logs.price)) == ([1], [5.5])
    assert list(loaded.rejected.kind) == ["free", "custom", "custom"]


@pytest.mark.parametrize(
    "rows", [LINES, plain_shop(daily=200).assign(total=lambda rows: (rows.price * rows.units).round(2))]
)
def test_a_price_that_is_a_total_stops_the_run(tmp_path, rows):
    files = {"a.csv": rows[["date", "product_id", "units"]].assign(price=rows.total)}
    with pytest.raises(InputError, match='revenue = "price"'):
        Loaded(write_project(tmp_path, files, ORDERS))
    assert len(Loaded(write_project(tmp_path, {}, ORDERS + "price_is_per_unit = true")).logs)
    assert revenue_of(Loaded(write_project(tmp_path, {}, ORDERS + '[columns]\nrevenue = "price"'))) == pytest.approx(
        rows.total.sum()
    )


def test_a_corrected_list_of_prices_reprices_its_dates(tmp_path):
    files = EXPORTS["prices by week, in a file of their own"]
    with pytest.raises(InputError, match="no column for price"):
        Loaded(write_project(tmp_path, {"sales.csv": files["sales.csv"]}))
    Loaded(write_project(tmp_path, files))
    dearer = files["shelf.csv"].assign(price=lambda rows: 2 * rows.price)
    assert revenue_of(Loaded(write_project(tmp_path, {"shelf.csv": dearer}))) == pytest.approx(2 * REVENUE)
