"""What a new version of an export replaces of the older ones, whose other lines are kept.

Only lines within its dates and stores are in question. If it has at least half of an older version's facts there, it
is a correction, and replaces them all. Otherwise it is about something else, and replaces only the facts that it has.
"""

from pricing_pipeline.warehouse.staging import CURRENT, IS_ARCHIVED, split_off
from pricing_pipeline.warehouse.store import Store

_STRAY_DAYS = 14  # from a correction's dates; a lone, thin date further out was mistyped

_LINES = {
    "logs": "SELECT source, line, problem, date, store_id, product_id, order_id, units FROM staging.logs",
    "products": """
        SELECT source, line, problem, DATE '2000-01-01' AS date, NULL::VARCHAR AS store_id, product_id,
            NULL::VARCHAR AS order_id, 0 AS units
        FROM staging.products
    """,
}

# A store, or an order's id, counts only where both versions have them.
_REPLACED = """
    WITH lines AS NOT MATERIALIZED ({lines}),
    new AS (FROM lines WHERE source IN ({new}) AND problem IS NULL),
    old AS (FROM lines WHERE source IN ({old})),
    span AS (
        SELECT min(date) AS first, max(date) AS last, count(store_id) > 0 AS has_stores, count(order_id) > 0 AS has_ids
        FROM new
    ),
    versions AS (
        SELECT source, first, last, has_stores AND count(store_id) > 0 AS by_store,
            has_ids AND count(order_id) > 0 AS by_order, {are_lines} AND min(date) < first AS has_moved,
            count(*) / count(DISTINCT date) AS lines_a_date
        FROM old, span WHERE problem IS NULL GROUP BY source, first, last, has_stores, has_ids
    ),
    keyed AS (
        SELECT source, line, date, product_id, units, by_store, by_order, {keys},
            has_moved AND date = first AS is_edge
        FROM old JOIN versions USING (source) WHERE problem IS NULL AND date BETWEEN first AND last
    ),
    restated AS (
        SELECT by_store, by_order, {keys}, product_id, {measure} AS measure, count(*) AS times
        FROM new, (SELECT DISTINCT by_store, by_order FROM versions) GROUP BY ALL
    ),
    compared AS (
        SELECT keyed.*, facts.fact IS NOT NULL AS is_restated,
            {occurrence} <= coalesce(same.times, 0) AS is_repeated
        FROM keyed SEMI JOIN restated USING (by_store, by_order, store)
        LEFT JOIN (SELECT DISTINCT by_store, by_order, store, fact, product_id FROM restated) AS facts
            USING (by_store, by_order, store, fact, product_id)
        LEFT JOIN restated AS same ON same.measure = {measure} AND (same.by_store, same.by_order, same.store, same.fact,
            same.product_id) = (keyed.by_store, keyed.by_order, keyed.store, keyed.fact, keyed.product_id)
    ),
    by_product AS (
        SELECT source, store, product_id, count(*) AS facts, count(*) FILTER (is_restated) AS again
        FROM (SELECT DISTINCT source, store, product_id, fact, is_restated FROM compared) GROUP BY ALL
    ),
    by_store AS (SELECT source, store, 2 * sum(again) >= sum(facts) AS is_correction FROM by_product GROUP BY ALL),
    -- A window that has moved may begin within a day: with the day's last lines, or where the older one ended.
    edges AS (
        SELECT source, store, count(*) FILTER (is_edge AND is_repeated) AS repeated,
            count(*) FILTER (is_edge) AS held, bool_and(is_edge) AND 2 * repeated < held AS carries_on,
            repeated < held AND repeated = (
                SELECT sum(times) FROM restated, span WHERE fact = first::VARCHAR AND restated.store = compared.store
            ) AS is_a_part
        FROM compared GROUP BY source, store
    ),
    replaced AS (
        SELECT source, line FROM compared JOIN by_store USING (source, store) JOIN edges USING (source, store)
        JOIN by_product USING (source, store, product_id)
        WHERE CASE
            WHEN is_edge AND by_order THEN is_restated
            WHEN is_edge AND is_a_part THEN is_repeated
            WHEN is_edge AND carries_on THEN false
            ELSE is_correction OR is_repeated OR is_restated AND (by_order OR 2 * again >= facts) END
    ),
    strays AS (
        SELECT source, min(date) AS date FROM old JOIN versions USING (source)
        WHERE problem IS NULL AND date NOT BETWEEN first AND last
            AND source IN (SELECT source FROM by_store WHERE is_correction)
        GROUP BY source, date < first, first, last, lines_a_date
        HAVING min(date) = max(date) AND 2 * count(*) < lines_a_date
            AND min(date) NOT BETWEEN first - {stray_days} AND last + {stray_days}
    )
    FROM replaced
    UNION ALL SELECT source, line FROM old JOIN strays USING (source, date) WHERE problem IS NULL
    UNION ALL SELECT source, line FROM old, span
    WHERE problem IS NOT NULL AND coalesce(date BETWEEN first AND last, true)
        AND source IN (SELECT source FROM replaced)
"""
_KEYS = """
    if(by_store, coalesce(store_id, ''), '*') AS store,
    if(by_order AND order_id IS NOT NULL, '#' || order_id, date::VARCHAR) AS fact
"""
_OCCURRENCE = "row_number() OVER (PARTITION BY source, keyed.store, keyed.fact, keyed.product_id, units ORDER BY line)"


def replace_older(store: Store, export: str, arrived: int, *, are_lines: bool) -> None:
    """For the files of the export that arrived then. `are_lines` where the logs are rolled up."""
    sources = store.rows(
        f"""
        SELECT source, kind, file, arrived = $2 AS is_new FROM {CURRENT}
        WHERE export = $1 AND (is_new OR {IS_ARCHIVED})
        """,
        *(export, arrived),
    )
    successor = min(file for _, _, file, is_new in sources if is_new)
    for kind, lines in _LINES.items():
        new, old = (
            ", ".join(str(source) for source, its_kind, _, is_new in sources if (its_kind, is_new) == (kind, wanted))
            for wanted in (True, False)
        )
        if new and old:
            are_summed = are_lines and kind == "logs"
            measure, occurrence = ("units", _OCCURRENCE) if are_summed else ("0", "1")
            parts = {"keys": _KEYS, "measure": measure, "occurrence": occurrence, "stray_days": _STRAY_DAYS}
            query = _REPLACED.format(lines=lines, new=new, old=old, are_lines=are_summed, **parts)
            split_off(store, kind, query, successor)
    # With no usable line left, an older version has nothing to keep.
    usable = " UNION ".join(f"SELECT source FROM staging.{kind} WHERE problem IS NULL" for kind in _LINES)
    store.execute(
        f"""
        UPDATE staging.sources SET replaced_by = $2 WHERE replaced_by IS NULL AND list_contains($1, source)
            AND source NOT IN ({usable})
        """,
        *([source for source, *_, is_new in sources if not is_new], successor),
    )
