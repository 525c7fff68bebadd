"""From a file's typed lines to staged ones: each with a price per unit, or the reason that it is set apart."""

from collections.abc import Collection, Iterable
from itertools import chain

import pandas as pd

from pricing_pipeline.core.contracts.inputs import LINE_COLUMNS, SET_APART
from pricing_pipeline.storage.store import Store, column_list, literal

_OF_THE_ORDER = (
    "order_discount",
    "order_subtotal",
    "order_refund",
    "order_status",
    "cancelled_at",
    "product_name",
    "is_bare",
    "maybe_bundle",
)
_TYPES = {
    "order_id": "VARCHAR",
    "store_id": "VARCHAR",
    "product_id": "VARCHAR",
    "price": "DOUBLE",
    "display_price": "DOUBLE",
}
_SAME_ORDER = "PARTITION BY order_id, date, store_id, if(order_id IS NULL, basket, 0)"
_CUSTOM = r"^(custom (amount|sale)|montant personnalisé|importe personalizado)( - .*)?$"

_WORTH = "greatest(price * units - coalesce(discount, 0), 0)"
_MOST_GOODWILL = 0.25  # of a line
_IS_WHOLE = "units > 0 AND round({0} / each) BETWEEN 1 AND units AND abs({0} - round({0} / each) * each) < 0.016"

# Each step runs if the file has the column that it is listed under, and reads `lines`.
_STEPS = {
    # An order's own fields may stand on its first line only.
    "is_bare": """
        SELECT * REPLACE (
            if(order_id IS NULL, date, coalesce(last_value(date IGNORE NULLS) OVER so_far, max(date) OVER own)) AS date,
            if(order_id IS NULL, store_id, last_value(store_id IGNORE NULLS) OVER so_far) AS store_id
        ) FROM (
            SELECT * REPLACE (
                if(date IS NULL AND problem IS NULL AND coalesce(product_id, product_name) IS NOT NULL,
                    last_value(order_id IGNORE NULLS) OVER (ORDER BY line), order_id) AS order_id
            ) FROM lines
        ) WINDOW own AS (PARTITION BY order_id), so_far AS (own ORDER BY line)
    """,
    # With no id, an order runs from one subtotal to the next.
    "order_subtotal": """
        SELECT * REPLACE (
            if(coalesce(product_id, product_name) IS NULL, line, -count(order_subtotal) OVER (ORDER BY line)) AS basket
        ) FROM lines
    """,
    "order_status": f"""
        SELECT * REPLACE (
            if(order_status = 'return', -abs(units), units) AS units,
            nullif(coalesce(order_status, max(order_status) OVER ({_SAME_ORDER})), 'return') AS order_status
        ) FROM lines
    """,
    "cancelled_at": f"""
        SELECT * REPLACE (coalesce(max(cancelled_at) OVER ({_SAME_ORDER}), order_status) AS order_status) FROM lines
    """,
    # A product that only sometimes has its SKU is still one product.
    "product_name": """
        SELECT * REPLACE (coalesce(
            product_id,
            if(product_name IS NOT NULL AND min(product_id) OVER named = max(product_id) OVER named,
                min(product_id) OVER named, NULL),
            product_name
        ) AS product_id) FROM lines WINDOW named AS (PARTITION BY product_name)
    """,
    # A second count beside the units is the size of a bundle, if a product's price grows with it.
    "maybe_bundle": """
        SELECT * REPLACE (if((
            SELECT 2 * sum(together) > sum(spread) FROM (
                SELECT regr_sxy(ln(price), ln(maybe_bundle)) AS together,
                    regr_sxx(ln(price), ln(maybe_bundle)) AS spread
                FROM lines WHERE price > 0 AND maybe_bundle > 0 GROUP BY product_id
            )
        ) AND maybe_bundle > 0, maybe_bundle, NULL) AS bundle) FROM lines
    """,
    "bundle": "SELECT * REPLACE (round(price / coalesce(bundle, 1), 9) AS price) FROM lines",
    # Tills give a refund a negative amount, a negative quantity, or both.
    "revenue": """
        SELECT * REPLACE (if(revenue < 0, -abs(units), units) AS units,
            round(abs(revenue / nullif(units, 0)), 9) AS price)
        FROM lines
    """,
    "discount": "SELECT * REPLACE (coalesce(abs(discount), 0) AS discount) FROM lines",
    # An order's discount includes those of its lines, and may include shipping, which its subtotal does not.
    "order_discount": f"""
        SELECT * EXCLUDE (worth, left_to_spread) REPLACE (
            coalesce(discount, 0) + coalesce(left_to_spread * worth / nullif(sum(worth) OVER ({_SAME_ORDER}), 0), 0)
            AS discount
        ) FROM (
            SELECT *, {_WORTH} AS worth, greatest(0, least(
                coalesce(max(abs(order_discount)) OVER own, 0) - coalesce(sum(discount) OVER own, 0),
                round(sum(worth) OVER own - max(order_subtotal) OVER own, 6)
            )) AS left_to_spread
            FROM lines WINDOW own AS ({_SAME_ORDER})
        )
    """,
    # A refund names no line. It goes to one whose units it pays for, with or without shipping, and else to all.
    "order_refund": f"""
        SELECT * EXCLUDE (worth, each, shipping, with_tax, amounts, fitting) REPLACE (CASE
            WHEN count(fitting) OVER own > 0 THEN if(line = min(line) FILTER (fitting > 0) OVER own, fitting, 0)
            WHEN abs(amounts[2]) > 0.016 THEN amounts[1] * worth / nullif(sum(worth) OVER own, 0) END AS refunded
        ) FROM (
            SELECT *, {_WORTH} AS worth, worth / nullif(units, 0) AS each,
                coalesce(max(order_shipping) OVER own, 0) AS shipping,
                greatest((max(order_total) OVER own - shipping) / nullif(sum(worth) OVER own, 0), 1) AS with_tax,
                [max(abs(order_refund)) OVER own / with_tax, (max(abs(order_refund)) OVER own - shipping) / with_tax]
                    AS amounts,
                list_filter(amounts, lambda amount: {_IS_WHOLE.format("amount")})[1] AS fitting
            FROM lines WINDOW own AS ({_SAME_ORDER})
        ) WINDOW own AS ({_SAME_ORDER})
    """,
    # Units have come back, unless the amount is small and fits none: that lowers the price paid, as a coupon does.
    "refunded": f"""
        SELECT * EXCLUDE (each, back, returned) REPLACE (
            units - returned AS units, if(returned > 0, NULL, revenue) AS revenue,
            if(returned > 0, discount * (1 - returned / units), coalesce(discount, 0) + back) AS discount
        ) FROM (
            SELECT *, {_WORTH} / nullif(units, 0) AS each,
                if(order_status != '' OR units <= 0 OR each = 0, 0, coalesce(abs(refunded), 0)) AS back,
                CASE WHEN {_IS_WHOLE.format("back")} THEN round(back / each)
                    WHEN back > each * units * {_MOST_GOODWILL} THEN least(round(back / each, 9), units)
                    ELSE 0 END AS returned
            FROM lines
        )
    """,
}
_REASONS = " ".join(f"WHEN '{kind}' THEN {literal(reason)}" for kind, reason in SET_APART.items())
_JUDGED = f"""
    SELECT * REPLACE (
        paid AS price, if(paid < price AND paid > 0, coalesce(display_price, price), display_price) AS display_price,
        CASE set_apart {_REASONS} ELSE coalesce(problem, CASE
            WHEN date IS NULL THEN 'The date is blank.'
            WHEN product_id IS NULL THEN 'The product is blank.'
            WHEN units < 0 AND NOT {{are_summed}} THEN 'The amount is negative.' END) END AS problem
    ), set_apart IS NULL AND paid IS NULL AS is_unpriced FROM (
        SELECT *, CASE
            WHEN units = 0 THEN nullif(price, 0)
            WHEN discount > 0 THEN round(greatest(price - discount / abs(units), 0), 9) ELSE price END AS paid,
        CASE
            WHEN is_header THEN NULL
            WHEN order_status != '' THEN order_status
            WHEN {{are_orders}} AND product_id IS NULL AND (problem IS NULL OR units IS NULL AND date IS NOT NULL)
                THEN 'unnamed'
            WHEN problem IS NOT NULL THEN NULL
            WHEN units = 0 AND revenue != 0 OR {{are_orders}} AND regexp_matches(product_id, '{_CUSTOM}', 'i')
                THEN 'custom'
            WHEN paid = 0 THEN 'free' END AS set_apart
        FROM lines
    )
"""


def stage_lines(store: Store, blocks: Iterable[pd.DataFrame], roll_up: str | None) -> None:
    blocks = iter(blocks)
    first = next(blocks)
    query = _query(first.columns, roll_up)
    if first.columns.isin(_OF_THE_ORDER).any():  # its lines depend on each other
        store.insert("typed", first, "CREATE OR REPLACE TEMP TABLE typed AS FROM incoming")
        for block in blocks:
            store.insert("typed", block)
        store.execute(f"INSERT INTO staging.logs BY NAME WITH incoming AS (FROM typed) {query}; DROP TABLE typed")
    else:
        for block in chain([first], blocks):
            store.insert("staging.logs", block, f"INSERT INTO staging.logs BY NAME {query}")


def _query(columns: Collection[str], roll_up: str | None) -> str:
    types = _TYPES | {
        name: "DOUBLE" if str(each.dtype) == "float64" else "VARCHAR" for name, each in LINE_COLUMNS.items()
    }
    absent = "".join(f", NULL::{kind} AS {name}" for name, kind in types.items() if name not in columns)
    present = {*columns, *["bundle"] * ("maybe_bundle" in columns), *["refunded"] * ("order_refund" in columns)}
    steps = [step for name, step in _STEPS.items() if name in present]
    query = f"SELECT *, line AS basket{absent} FROM incoming"
    for step in [*steps, _JUDGED.format(are_orders=roll_up == "orders", are_summed=bool(roll_up))]:
        query = f"FROM (WITH lines AS ({query}) {step})"
    spent = {*LINE_COLUMNS, "paid", "basket", *{"is_bare", "maybe_bundle"}.intersection(columns)}
    return f"SELECT * EXCLUDE ({column_list(sorted(spent))}) {query}"
