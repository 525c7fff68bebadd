"""Which rows charged the price that was drawn for them. Rounding and a few coupons leave it so; an override does not.

A price has been rounded only where the store's prices in that hold are mostly round, and are not just its list prices.
So an override to 19.99 is not taken for rounding in a shop that charges each draw to the cent.
"""

from collections.abc import Iterator

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.market.overrides import SAME_PRICE
from pricing_pipeline.storage.decisions import COVERS
from pricing_pipeline.storage.store import Store

# Each step that shops round to, with what they take off the round number.
_ENDINGS = {
    100: (0, 0.01, 1),
    10: (0, 0.01, 0.05, 0.1, 1),
    5: (0, 0.01, 0.05, 0.1, 1),
    1: (0, 0.01, 0.02, 0.03, 0.05, 0.1),
    0.5: (0, 0.01, 0.05),
    0.25: (0,),
    0.1: (0, 0.01),
    0.05: (0, 0.01),
}
_CENT = 0.0101
_TO_THE_NEAREST = 0.6  # of a step: half, and an ending
_MOST_ABOVE = 0.01
_UNITS_OF_A_COUPON = 3


def _is_round(step: float) -> str:
    on_grid = " OR ".join(
        f"abs((shown + {less}) / {step} - round((shown + {less}) / {step})) < 1e-6" for less in _ENDINGS[step]
    )
    return f"shown >= {step} * {5 if step > 1 else 0.9} AND ({on_grid})"


_STEP = f"CASE {' '.join(f'WHEN {_is_round(step)} THEN {step}' for step in _ENDINGS)} ELSE 0 END::DOUBLE"
_JUDGED = f"""
    WITH covered AS (
        SELECT sale.rowid AS row, decision.rowid AS draw, sale.product_id, coalesce(sale.store_id, '') AS store,
            decision.date AS hold, sale.date AS day, units, coalesce(display_price, sale.price) AS shown,
            decision.price AS assigned, floor(log(decision.price)) AS size, decision.multiplier
        FROM {{table}} AS sale JOIN assignments AS decision ON {COVERS}
    ), prices AS (
        SELECT hold, store, size, quantile_disc(shown, 0.5) AS shown, any_value(assigned) AS assigned,
            any_value(multiplier) AS multiplier
        FROM covered GROUP BY hold, store, size, product_id
    ), stepped AS (SELECT *, {_STEP} AS step, abs(shown - assigned) AS off FROM prices),
    habits AS (
        SELECT hold, store FROM stepped GROUP BY ALL
        HAVING avg((step > 0)::INTEGER) >= 0.75
            AND avg((abs(shown - assigned / multiplier) < {_CENT})::INTEGER) FILTER (multiplier != 1) < 0.9
            AND count(*) FILTER (off > 0.005 AND off <= step + {_CENT}) >= least(3, count(*) // 2 + 1)
    ), steps AS (
        SELECT hold, store, size, quantile_disc(step, 0.25) AS usual FROM stepped SEMI JOIN habits USING (hold, store)
        GROUP BY ALL
    ), rounding AS (
        SELECT hold, store, size, {_CENT} + usual * if(
            count(*) >= 8 AND avg((off <= usual * {_TO_THE_NEAREST} + {_CENT})::INTEGER) >= 0.85
                AND avg(sign(shown - assigned)) FILTER (off > 2 * {_CENT}) BETWEEN -0.6 AND 0.6,
            {_TO_THE_NEAREST}, 1
        ) AS leeway
        FROM stepped JOIN steps USING (hold, store, size) WHERE off <= usual + {_CENT} GROUP BY hold, store, size, usual
    ), matched AS (
        SELECT *, abs(shown - assigned) <= greatest(coalesce(leeway, 0), 0.0051 * least(assigned, 1)) AS is_as_shown,
            is_as_shown OR shown / assigned BETWEEN {1 - SAME_PRICE} AND {1 + _MOST_ABOVE} AS is_near
        FROM covered LEFT JOIN rounding USING (hold, store, size)
    ), holds AS (
        SELECT draw, store, sum(if(is_near, units, -units)) >= 0 AS is_kept, max(shown) FILTER (is_as_shown) AS standing
        FROM matched GROUP BY ALL
    ), days AS (
        SELECT day, store, 3 * (count(*) FILTER (NOT is_near) - 1) <= count(*) AS is_ordinary FROM matched GROUP BY ALL
    )
    -- A slow seller's only sale of a day may have had a coupon. The rest of its hold shows the price on display.
    SELECT row, draw, if(is_as_shown, shown, coalesce(standing, assigned)) AS on_display, is_near
        OR {{are_orders}} AND shown < assigned AND units <= {_UNITS_OF_A_COUPON} AND is_kept AND is_ordinary AS is_drawn
    FROM matched JOIN holds USING (draw, store) JOIN days USING (day, store)
"""


def join_decisions(store: Store, table: str, *, are_orders: bool) -> None:
    """The table must hold whole holds. A row that was drawn keeps a probability of its own, if that is another."""
    if store.count("assignments"):
        store.execute(f"""
            UPDATE {table} AS sale SET
                assigned_multiplier = if(decision.assignment_prob < 1, decision.multiplier, NULL),
                assignment_prob = if(judged.is_drawn, decision.assignment_prob, NULL),
                assignment_id = if(judged.is_drawn, decision.assignment_id, NULL),
                assignment_probs = if(judged.is_drawn, decision.assignment_probs, NULL),
                display_price = if(
                    judged.is_drawn AND judged.on_display > sale.price, judged.on_display, display_price
                )
            FROM ({_JUDGED.format(table=table, are_orders=are_orders)}) AS judged
            JOIN assignments AS decision ON decision.rowid = judged.draw
            WHERE sale.rowid = judged.row
                AND (judged.is_drawn AND abs(sale.assignment_prob - decision.assignment_prob) >= 0.006) IS NOT TRUE
        """)


def check_prices_charged(store: Store) -> Iterator[Finding]:
    for first, rows, product, day, charged, assigned in store.rows(f"""
        SELECT decision.date, count(*), unnest(min((sale.product_id, sale.date, sale.price, decision.price)))
        FROM logs AS sale JOIN assignments AS decision ON {COVERS} WHERE sale.assignment_prob IS NULL
        GROUP BY decision.date ORDER BY decision.date
    """):
        yield Finding(
            "assigned_prices",
            "warning",
            f"In the hold from {first}, {counted(rows, 'row')} charged another price than the one assigned, such as "
            f"{product} on {day}: {charged:g} and not {assigned:g}. They do not count as drawn. Check that "
            "the storefront loads each file in assignments/, and that nobody overrides it.",
            first,
            product_id=product,
        )
