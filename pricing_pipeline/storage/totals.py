"""Lines with no store that only sum those of the stores, and would count every sale twice."""

from pricing_pipeline.core.checks.totals import FEWEST_TOTALS, SHARE_OF_TOTALS
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.storage.staging import CURRENT
from pricing_pipeline.storage.store import Store

# A blank store may be a web shop, so its lines are totals only if nearly all of a file's sum those of its stores.
_TOTALS = f"""
    INSERT INTO found
    WITH lines AS NOT MATERIALIZED (
        SELECT source, label, line, date, product_id, store_id, units FROM staging.logs JOIN {CURRENT} USING (source)
        WHERE problem IS NULL AND list_contains($1, source)
    ), cells AS (
        SELECT source, date, product_id, max(abs(units)) > 0 AS has_sold,
            abs(sum(if(store_id IS NULL, units, -units))) < 1e-6 AS is_alike
        FROM lines GROUP BY source, date, product_id HAVING count(store_id) BETWEEN 1 AND count(*) - 1
    ), totals AS (
        FROM cells WINDOW file AS (PARTITION BY source)
        QUALIFY count(*) FILTER (has_sold) OVER file >= {FEWEST_TOTALS}
            AND avg(is_alike::INTEGER) FILTER (has_sold) OVER file > {SHARE_OF_TOTALS}
    )
    SELECT label, line, date, 'The line has no store, and is the total of the stores, which are loaded.'
    FROM lines SEMI JOIN totals USING (source, date, product_id) WHERE store_id IS NULL
"""


def set_totals_apart(store: Store) -> None:
    """Adds those within one file to `found`."""
    if mixed := store.value("""
        SELECT list(source) FROM (
            SELECT source FROM staging.logs WHERE problem IS NULL
            GROUP BY source HAVING count(store_id) BETWEEN 1 AND count(*) - 1
        )
    """):
        store.execute(_TOTALS, mixed)


def require_no_file_of_totals(store: Store) -> None:
    """Among the lines of `on_shared_dates`."""
    for unnamed, named in store.rows(f"""
        WITH cells AS (
            SELECT min(label) FILTER (store = '') AS unnamed, min(label) FILTER (store != '') AS named,
                sum(if(store = '', units, -units)) = 0 AS is_alike
            FROM on_shared_dates WHERE units > 0 GROUP BY date, product_id HAVING unnamed != named
        )
        SELECT min(unnamed), min(named) FROM cells
        HAVING count(*) >= {FEWEST_TOTALS} AND avg(is_alike::INTEGER) > {SHARE_OF_TOTALS}
    """):
        raise InputError(
            f"{unnamed} has the same sales as {named} on the dates that they share, but no store_id, so they would "
            "count twice. Add its store_id, or take those dates out of it."
        )
