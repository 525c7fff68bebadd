"""What a new version of an export replaces of the older ones, whose other lines are kept.

Only lines within its dates and stores are in question. If it has at least half of an older version's facts there, it
is a correction, and replaces them all, but for the products that a filter has left out. Otherwise it is about something
else, and replaces only the rows that it has.
Order lines that both are left with go to overlaps.py, as those of any two files do.
"""

from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.storage.staging import CURRENT, IS_ARCHIVED, split_off
from pricing_pipeline.storage.store import Store

_FEWEST_FACTS = 3  # of one product, for it alone to count as corrected
_MOST_DROPPED = 0.25  # of the facts, in whole products
_MOST_PRODUCTS_DROPPED = 3

_LINES = {
    "logs": "SELECT source, line, problem, date, store_id, product_id, order_id, units FROM staging.logs",
    "products": """
        SELECT source, line, problem, DATE '2000-01-01' AS date, NULL::VARCHAR AS store_id, product_id,
            NULL::VARCHAR AS order_id, 0 AS units
        FROM staging.products
    """,
    "prices": """
        SELECT source, line, problem, coalesce(date, DATE '2000-01-01') AS date, store_id, product_id,
            NULL::VARCHAR AS order_id, 0 AS units
        FROM staging.prices
    """,
}
_KEYS = """
    if(by_store, coalesce(store_id, ''), '') AS store, (product_id, units < 0) AS item, date,
    if(by_order, coalesce(order_id, ''), '') AS sale
"""

# A late or a mistyped row must not stretch a version's dates, so they run between those that are full and in a run.
_DATES = """
    new_dates AS (
        SELECT date, count(*) AS lines, date - lag(date) OVER (ORDER BY date) AS before,
            lead(date) OVER (ORDER BY date) - date AS after
        FROM new GROUP BY date
    ),
    span AS (
        SELECT min(date) AS earliest, max(date) AS latest, 2 * any_value(step) AS near, bool_or(is_solid) AS has_a_run,
            coalesce(min(date) FILTER (is_solid), earliest) AS first,
            coalesce(max(date) FILTER (is_solid), latest) AS last
        FROM (
            SELECT date, if(bool_and(before % 7 = 0) OVER (), 7, 1) AS step,
                2 * lines >= median(lines) OVER () AND least(before, after) <= 2 * step AS is_solid
            FROM new_dates
        )
    )
"""
# Stores and orders' ids count only where both versions have them.
_VERSIONS = """
    has AS (SELECT count(store_id) > 0 AS has_stores, count(order_id) > 0 AS has_ids FROM new),
    versions AS (
        SELECT source, has_stores = (count(store_id) > 0) AS by_store, has_ids AND count(order_id) > 0 AS by_order,
            if(min(date) >= earliest AND first - earliest <= near, earliest, first) AS start,
            if(max(date) <= latest AND latest - last <= near, latest, last) AS until,
            min(date) < start AS has_moved, count(*) / count(DISTINCT date) AS lines_a_date
        FROM old, span, has WHERE problem IS NULL GROUP BY source, earliest, latest, near, first, last, has_stores,
            has_ids
    )
"""
_FACTS = f"""
    old_lines AS (
        SELECT source, line, product_id, units, by_store, by_order, {_KEYS}, has_moved,
            date BETWEEN start AND until AND (has_a_run IS TRUE OR date IN (SELECT date FROM new_dates)) AS is_within,
            date = start AS is_first
        FROM old JOIN versions USING (source), span WHERE problem IS NULL AND date BETWEEN earliest AND latest
    ),
    new_facts AS (
        SELECT by_store, by_order, {_KEYS}, count(*) AS new_lines, sum(units) AS new_units
        FROM new, (SELECT DISTINCT by_store, by_order FROM versions) GROUP BY ALL
    ),
    facts AS (
        FROM (SELECT * EXCLUDE (line, units), count(*) AS lines, sum(units) AS units FROM old_lines GROUP BY ALL)
        SEMI JOIN new_facts USING (by_store, by_order, store)
        LEFT JOIN new_facts USING (by_store, by_order, store, item, date, sale)
    )
"""
# Where only one version names stores, the other may be another store's, unless their sales are the same.
_REPLACED = f"""
    WITH lines AS NOT MATERIALIZED ({{lines}}),
    new AS NOT MATERIALIZED (FROM lines WHERE source IN ({{new}}) AND problem IS NULL),
    old AS NOT MATERIALIZED (FROM lines WHERE source IN ({{old}})),
    {_DATES}, {_VERSIONS}, {_FACTS},
    items AS (
        SELECT source, store, item, count(*) AS facts, count(new_lines) AS again, max(has_moved) AS has_moved,
            count(*) FILTER (by_store OR units = new_units) AS same_store
        FROM facts WHERE is_within GROUP BY ALL
    ),
    stores AS (
        SELECT source, store, 2 * sum(again) >= sum(facts) AS is_correction,
            max(has_moved) AND sum(if(again = 0, facts, 0)) > {_MOST_DROPPED} * sum(facts) AS keeps_other_products
        FROM items GROUP BY source, store HAVING 2 * sum(same_store) >= sum(facts)
    ),
    -- A version that lacks more than a few products was filtered, unless their sales have moved to other ids.
    restated AS (FROM facts SEMI JOIN (FROM stores WHERE is_correction) USING (source, store) WHERE is_within),
    lacked AS (
        SELECT product_id, count(*) AS facts, sum(lines + abs(units)) AS size
        FROM restated ANTI JOIN new USING (product_id) GROUP BY product_id
    ),
    filtered_out AS (
        SELECT product_id FROM lacked WHERE (
            SELECT (count(*) FILTER (facts >= {_FEWEST_FACTS}) > {_MOST_PRODUCTS_DROPPED}
                    OR count(*) > 1 AND sum(facts) > {_MOST_DROPPED} * (SELECT count(*) FROM restated))
                AND sum(size) / 2 <= (SELECT sum(lines + abs(units)) FROM restated) - (
                    SELECT sum(new_lines + abs(new_units)) FROM new_facts
                    SEMI JOIN restated USING (by_store, by_order, store, date)
                )
            FROM lacked
        )
    ),
    -- A window that has moved may begin within a day: with the day's last lines, or where the older one ended.
    edges AS (
        SELECT source, store, {{are_summed}} AND if(
            bool_and(is_first), max(has_moved) OR {{adds_up}},
            max(has_moved) AND sum(new_lines) FILTER (is_first) < sum(lines) FILTER (is_first)
        ) AS is_cut
        FROM facts WHERE is_within GROUP BY source, store
    ),
    leaving_facts AS (
        SELECT source, store, item, date, sale FROM facts LEFT JOIN stores USING (source, store)
        LEFT JOIN edges USING (source, store) LEFT JOIN items USING (source, store, item)
        WHERE CASE
            WHEN is_correction IS NULL AND NOT by_store OR is_first AND is_cut THEN false
            WHEN is_within AND is_correction AND NOT (keeps_other_products AND again = 0) THEN true
            WHEN NOT {{are_summed}} THEN new_lines > 0
            ELSE is_within AND new_lines > 0 AND again >= {_FEWEST_FACTS} AND 2 * again >= items.facts END
    ),
    -- A line alone on a date outside a correction was mistyped, if the correction has it on one of its own dates.
    corrected AS (FROM versions SEMI JOIN (FROM stores WHERE is_correction) USING (source)),
    strays AS (
        SELECT source, line, product_id, units FROM old JOIN corrected USING (source), span
        WHERE problem IS NULL AND date NOT BETWEEN earliest AND latest
        QUALIFY 2 * count(*) OVER (PARTITION BY source, date) <= lines_a_date
            AND count(*) OVER (PARTITION BY source, date < earliest) < lines_a_date
    ),
    suspects AS (SELECT DISTINCT source, product_id, units FROM strays),
    gained AS (
        SELECT source, product_id, units FROM (
            SELECT suspects.*, date, 1 AS change FROM new JOIN suspects USING (product_id, units)
            UNION ALL SELECT suspects.*, date, -1 FROM old JOIN suspects USING (source, product_id, units)
        ) SEMI JOIN old_lines USING (source, date) GROUP BY source, date, product_id, units HAVING sum(change) > 0
    )
    SELECT source, line FROM old_lines SEMI JOIN leaving_facts USING (source, store, item, date, sale)
    ANTI JOIN filtered_out USING (product_id)
    UNION ALL SELECT source, line FROM strays SEMI JOIN gained USING (source, product_id, units)
    UNION ALL SELECT source, line FROM old, span
    WHERE problem IS NOT NULL AND coalesce(date BETWEEN earliest AND latest, true)
        AND source IN (SELECT source FROM leaving_facts)
"""


def replace_older(store: Store, export: str, arrived: int, settings: InputSettings) -> None:
    """For the files of the export that arrived then."""
    sources = store.rows(
        f"SELECT source, kind, file, arrived = $2 AS is_new FROM {CURRENT} "
        f"WHERE export = $1 AND (is_new OR {IS_ARCHIVED})",
        *(export, arrived),
    )
    successor = min(file for _, _, file, is_new in sources if is_new)
    for kind, lines in _LINES.items():
        new, old = (
            ", ".join(str(source) for source, its_kind, _, is_new in sources if (its_kind, is_new) == (kind, wanted))
            for wanted in (True, False)
        )
        if new and old:
            how = {"are_summed": bool(settings.roll_up) and kind == "logs", "adds_up": settings.overlap == "add"}
            split_off(store, kind, _REPLACED.format(lines=lines, new=new, old=old, **how), successor)
    # With no usable line left, an older version has nothing to keep.
    usable = " UNION ".join(f"SELECT source FROM staging.{kind} WHERE problem IS NULL" for kind in _LINES)
    store.execute(
        f"""
        UPDATE staging.sources SET replaced_by = $2
        WHERE replaced_by IS NULL AND list_contains($1, source) AND source NOT IN ({usable})
        """,
        *([source for source, *_, is_new in sources if not is_new], successor),
    )
