"""Fill in the periods that sold nothing, for which an order export has no line.

A period is a zero while the store was open, the product's feed ran, and the product was on sale. Whether it was on
sale depends on the sales before and after, so every load works all of them out again.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.storage.decisions import COVERS
from pricing_pipeline.storage.staging import CURRENT
from pricing_pipeline.storage.store import Store, column_list, quoted

MAX_ZEROS = 200_000_000
_QUIET_UNITS = 3  # a period; a feed that usually sells more in a store was not running when it shows nothing
_SALES_MISSED = 10  # periods in a gap that would usually have sold; with that many, the product was not on sale
_SURPRISE_AT_AN_END = 5  # minus the log of the chance of such a run before its first sale, or after its last
_HELD_FOR_A_WEEK = 0.9  # of series-weeks at one price, for logged draws to count as weekly

_SAME_SERIES = "{0}.product_id = {1}.product_id AND {0}.store_id IS NOT DISTINCT FROM {1}.store_id"
_GAPS = f"""
    CREATE OR REPLACE TEMP TABLE open_periods AS
    WITH active AS (SELECT feed, store_id, date, sum(units) AS units
        FROM sold JOIN feeds USING (product_id) GROUP BY ALL),
    quiet AS (
        SELECT feed, store_id, min(date) AS first, max(date) AS last FROM active
        GROUP BY ALL HAVING avg(units) < {_QUIET_UNITS}
    )
    SELECT *, hash(feed, store_id) AS outlet, row_number() OVER (PARTITION BY feed, store_id ORDER BY date) AS place
    FROM (
        SELECT feed, store_id, date FROM active
        UNION SELECT feed, store_id, date FROM quiet JOIN (SELECT DISTINCT date FROM sold)
            ON date BETWEEN first AND last
    );

    CREATE OR REPLACE TEMP TABLE gaps AS
    WITH sales AS (
        SELECT sold.*, outlet, place, coalesce(display_price, price) AS shown,
            if(assignment_prob < 1 OR assigned_multiplier IS NOT NULL, NULL, shown) AS undrawn
        FROM sold JOIN feeds USING (product_id)
        JOIN open_periods AS open ON open.outlet = hash(feeds.feed, sold.store_id) AND open.date = sold.date
    ), smoothed AS (
        -- A lone lower price between two equal ones was a coupon.
        SELECT *, if(lag(undrawn) OVER in_turn = lead(undrawn) OVER in_turn AND undrawn IS NOT NULL,
            greatest(undrawn, lag(undrawn) OVER in_turn), undrawn) AS usual
        FROM sales WINDOW in_turn AS (PARTITION BY product_id, store_id ORDER BY place)
    ), placed AS (
        SELECT product_id, store_id, outlet, place, stock, places, lead(place) OVER in_turn AS next,
            (count(*) OVER series - 1) / greatest(max(place) OVER series - min(place) OVER series, 1) AS sells,
            lag(place) OVER in_turn IS NULL AS is_first, date AS sold_on, lead(date) OVER in_turn AS next_sold_on,
            controls, lead(controls) OVER in_turn AS next_controls,
            coalesce(usual, lead(usual) OVER in_turn, last_value(usual IGNORE NULLS) OVER in_turn, shown) AS standing,
            lead(usual) OVER in_turn AS next_standing
        FROM smoothed JOIN (SELECT outlet, max(place) AS places FROM open_periods GROUP BY outlet) USING (outlet)
        WINDOW series AS (PARTITION BY product_id, store_id), in_turn AS (series ORDER BY place)
    ), found AS (
        SELECT *, place + 1 AS start, coalesce(next, places + 1) - start AS length, next IS NULL AS is_end FROM placed
        UNION ALL BY NAME
        SELECT * REPLACE (NULL AS stock), 1 AS start, place - 1 AS length, true AS is_end FROM placed WHERE is_first
    )
    SELECT *, is_end AND (sells = 0 OR -length * ln(1 - least(sells, 0.99)) > {_SURPRISE_AT_AN_END}) AS needs_decision
    FROM found WHERE length > 0 AND length * sells < {_SALES_MISSED}
        AND (NOT needs_decision OR product_id IN (SELECT product_id FROM assignments))
"""
# A hold, or a store's day, that mostly sold at other prices was overridden, and so were its zeros.
_HOLDS = f"""
    decided AS (
        SELECT decision.date, sale.product_id, sale.store_id,
            sum(if(sale.assignment_prob IS NULL, -units, units)) >= 0 AS is_kept,
            median(coalesce(display_price, sale.price)) FILTER (sale.assignment_prob IS NOT NULL) AS shown,
            median(sale.price) FILTER (sale.assignment_prob IS NULL) AS override
        FROM sold AS sale JOIN assignments AS decision ON {COVERS} GROUP BY ALL
    ),
    overridden AS (
        SELECT date, store_id, true AS is_overridden FROM sold WHERE assigned_multiplier IS NOT NULL
        GROUP BY ALL HAVING count(*) >= 3 AND 3 * count(assignment_prob) < count(*)
    ),
    own AS (FROM sold WHERE assignment_prob < 1 AND assigned_multiplier IS NULL),
    start AS (SELECT min(date) AS first FROM own),
    weeks AS (
        SELECT product_id, store_id, (date - first) // 7 AS week, count(*) AS sales,
            max(coalesce(display_price, price)) AS shown, min(coalesce(display_price, price)) / shown > 0.97 AS is_held,
            min(assignment_prob) AS chance, min(assignment_id) AS draw, min(assignment_probs) AS chances
        FROM own, start GROUP BY product_id, store_id, week
        QUALIFY avg(is_held::INTEGER) FILTER (sales > 1) OVER () >= {_HELD_FOR_A_WEEK}
    )
"""
_ZEROS = f"""
    CREATE OR REPLACE TEMP TABLE zeros AS
    WITH {_HOLDS},
    unsold AS (
        -- Prices and promotions tend to change between weeks.
        SELECT gaps.*, date, date > sold_on AND yearweek(date) = yearweek(next_sold_on)
            AND yearweek(date) != yearweek(sold_on) AS is_with_next
        FROM (SELECT * REPLACE (unnest(range(start, start + length)) AS place) FROM gaps) AS gaps
        JOIN open_periods USING (outlet, place)
    ),
    unknown AS (
        SELECT date, product_id, store_id FROM staging.logs JOIN {CURRENT} USING (source)
        LEFT JOIN (SELECT file AS label, line, kind AS fault, date AS period FROM rejected_rows) USING (label, line)
        WHERE fault = 'invalid' OR fault = 'conflict'
    )
    SELECT sale.date, sale.product_id, sale.store_id, 0.0 AS units,
        CASE WHEN NOT is_kept THEN override ELSE coalesce(decided.shown, decision.price, weeks.shown,
        if(is_with_next, next_standing, NULL), standing) END AS price,
        if(decision.assignment_prob < 1, decision.multiplier, NULL) AS assigned_multiplier,
        if(NOT is_kept OR is_overridden, NULL, coalesce(decision.assignment_prob, chance)) AS assignment_prob,
        if(NOT is_kept OR is_overridden, NULL, coalesce(decision.assignment_id, draw)) AS assignment_id,
        if(NOT is_kept OR is_overridden, NULL, coalesce(decision.assignment_probs, chances)) AS assignment_probs,
        {{carried}}
    FROM unsold AS sale CROSS JOIN start
    ANTI JOIN unknown ON unknown.date = sale.date AND {_SAME_SERIES.format("unknown", "sale")}
    LEFT JOIN assignments AS decision ON {COVERS}
    LEFT JOIN decided ON decided.date = decision.date AND {_SAME_SERIES.format("decided", "sale")}
    LEFT JOIN overridden ON overridden.date = sale.date AND overridden.store_id IS NOT DISTINCT FROM sale.store_id
    LEFT JOIN weeks ON week = floor((sale.date - start.first) / 7) AND {_SAME_SERIES.format("weeks", "sale")}
    LEFT JOIN (SELECT date, [{{shared}}]::DOUBLE[] AS shared FROM sold GROUP BY date) AS dates ON dates.date = sale.date
    WHERE NOT needs_decision OR decision.date IS NOT NULL
"""


def remove_zeros(store: Store) -> None:
    if store.count("filled_zeros"):
        store.execute(f"""
            DELETE FROM logs USING filled_zeros AS zero
            WHERE logs.date = zero.date AND {_SAME_SERIES.format("logs", "zero")};
            DELETE FROM filled_zeros
        """)


def fill_zeros(store: Store, controls: Sequence[str]) -> None:
    """Not where the lines give sessions: those of a period with no line are unknown."""
    if not store.count("logs") or store.value("SELECT count(sessions) FROM logs"):
        return
    _number_feeds(store)
    # The controls go in a list, so that their names cannot meet any of ours.
    own, listed = column_list(LOGS.columns), f"[{column_list(controls)}]::DOUBLE[]"
    store.execute(f"CREATE OR REPLACE TEMP VIEW sold AS SELECT {own}, {listed} AS controls FROM logs; {_GAPS}")
    if (count := store.value("SELECT coalesce(sum(length), 0) FROM gaps")) > MAX_ZEROS:
        raise InputError(
            f"The order lines leave {count:,} periods with no sale to fill in; the limit is {MAX_ZEROS:,}. "
            'Set period = "week" under [input], or leave out the products that hardly sell.'
        )
    # A control takes the date's value where every product has the same, and otherwise that of a sale nearby.
    places = {name: at for at, name in enumerate(controls, 1)}
    shared = ", ".join(
        f"if(min(controls[{at}]) = max(controls[{at}]) AND count(*) > 1, min(controls[{at}]), NULL)"
        for at in places.values()
    )
    carried = [
        f"coalesce(shared[{at}], if(is_with_next, next_controls, controls)[{at}]) AS {quoted(name)}"
        for name, at in places.items()
    ]
    carried += [] if "stock" in map(str.lower, controls) else ["stock"]
    store.execute(_ZEROS.format(shared=shared, carried=", ".join(carried)))
    store.execute("""
        INSERT INTO logs BY NAME FROM zeros ORDER BY date, product_id, store_id;
        INSERT INTO filled_zeros SELECT date, product_id, store_id FROM zeros;
        DROP TABLE zeros; DROP TABLE gaps
    """)


def _number_feeds(store: Store) -> None:
    """Products that share a file, directly or through others, are one feed."""
    links = store.frame(
        f"SELECT DISTINCT source, product_id FROM staging.logs SEMI JOIN {CURRENT} USING (source) WHERE problem IS NULL"
    )
    product, names = links["product_id"].factorize()
    source = len(names) + links["source"].to_numpy()
    graph = coo_array((np.ones(len(links), bool), (product, source)), shape=(source.max() + 1,) * 2)
    feeds = names.to_frame(index=False, name="product_id").assign(feed=connected_components(graph)[1][: len(names)])
    store.execute("CREATE OR REPLACE TEMP TABLE feeds (product_id VARCHAR, feed INTEGER)")
    store.insert("feeds", feeds)
