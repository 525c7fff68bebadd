"""An edit to a list price or a cost holds from then on. What it replaced is kept, with the last date that it held."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta

from pricing_pipeline.core.errors import InputError, counted, did_you_mean
from pricing_pipeline.storage.decisions import COVERS, MOST_DAYS_AHEAD
from pricing_pipeline.storage.staging import CURRENT
from pricing_pipeline.storage.store import Store

_A_CENT = 0.011
_LONGEST_GAP_DAYS = 31
_LONGEST_LAG_DAYS = 14
_KNOWN_UNTIL = "logs_before_products"
_VALUES = "(SELECT product_id, field, value FROM products UNPIVOT (value FOR field IN (list_price, unit_cost)))"
_USABLE = f"staging.logs AS sale SEMI JOIN {CURRENT} USING (source)"
# Nothing has sold tomorrow, so a later date in the logs is mistyped, unless the logs are set in the future.
_LAST_DATE = f"""
    SELECT coalesce(max(date) FILTER (date <= $1 OR date - before <= {_LONGEST_GAP_DAYS}), max(date))
    FROM (SELECT date, lag(date) OVER (ORDER BY date) AS before
        FROM (SELECT DISTINCT date FROM {_USABLE} WHERE problem IS NULL))
"""


def note_last_date(store: Store) -> None:
    """Call before the staged files change. Rows up to this date are from before any edit that comes with them."""
    if not store.recall(_KNOWN_UNTIL):
        store.remember(_KNOWN_UNTIL, store.value(_LAST_DATE, date.today()))


@contextmanager
def keeping_history(store: Store, ladder: Sequence[float]) -> Iterator[None]:
    """Around a change to `products`. Until a run has succeeded there is no past to keep."""
    known_until = store.recall(_KNOWN_UNTIL)
    store.remember(_KNOWN_UNTIL, None)
    if not store.count("runs"):
        yield
        return
    store.execute(f"CREATE OR REPLACE TEMP TABLE values_before AS FROM {_VALUES}")
    yield
    last, yesterday = store.value(_LAST_DATE, date.today()), date.today() - timedelta(1)
    if last and 0 < (yesterday - last).days <= _LONGEST_LAG_DAYS:
        last = yesterday  # the days that the logs have yet to bring were before the edit too
    # Rows that come with the edit are from before it, up to the first that shows the new list price.
    store.execute(
        f"""
        INSERT INTO product_history
        WITH edits AS (
            SELECT product_id, field, old.value, new.value AS new_value
            FROM values_before AS old LEFT JOIN {_VALUES} AS new USING (product_id, field)
            WHERE old.value IS DISTINCT FROM new.value
        ), first_seen AS (
            SELECT product_id, min(date) - 1 AS until FROM (
                FROM {_USABLE} ANTI JOIN assignments AS decision ON {COVERS} WHERE problem IS NULL AND date > $1::DATE
            ) JOIN edits USING (product_id)
            WHERE field = 'list_price' AND if(
                assignment_prob < 1,
                list_bool_or([abs(price - rung * new_value) < {_A_CENT} FOR rung IN $3::DOUBLE[]])
                    AND NOT list_bool_or([abs(price - rung * value) < {_A_CENT} FOR rung IN $3::DOUBLE[]]),
                abs(price - new_value) < {_A_CENT}
            ) GROUP BY product_id
        ), decided AS (
            SELECT product_id, 'list_price' AS field, max(until) AS until FROM assignments
            WHERE date <= greatest($2, $4::DATE) + {MOST_DAYS_AHEAD} GROUP BY ALL
        ), earlier AS (SELECT product_id, field, max(until) AS until FROM product_history GROUP BY ALL)
        SELECT product_id, field, value, coalesce(first_seen.until, greatest($2, decided.until)) AS last
        FROM edits LEFT JOIN first_seen USING (product_id) LEFT JOIN decided USING (product_id, field)
        LEFT JOIN earlier USING (product_id, field) WHERE coalesce(last > earlier.until, last IS NOT NULL)
        """,
        *(known_until, last, list(ladder), date.today()),
    )


def restate(store: Store, products: Collection[str], since: date | None) -> int:
    """Makes today's values hold from that date, or always, for these products or all. Returns how many changed."""
    edited = {product for (product,) in store.rows("SELECT product_id FROM product_history")}
    for product in set(products) - edited:
        raise InputError(f"No list price or cost of '{product}' has been edited.{did_you_mean(product, edited)}")
    chosen, until = sorted(products or edited), since - timedelta(1) if since else None
    with store.transaction():
        store.execute(
            """
            CREATE OR REPLACE TEMP TABLE restated AS
            SELECT product_id, field, coalesce(arg_min(value, until) FILTER (until >= $2),
                arg_max(value, until)) AS value,
                coalesce(min(until) FILTER (until >= $2), max(until)) AS since
            FROM product_history WHERE list_contains($1::VARCHAR[], product_id) GROUP BY ALL
            """,
            *(chosen, until or date.min),
        )
        store.execute("""
            DELETE FROM product_history AS old USING restated
            WHERE (old.product_id, old.field) = (restated.product_id, restated.field) AND until >= since
        """)
        if until:
            store.execute("INSERT INTO product_history SELECT product_id, field, value, ? FROM restated", until)
    return len(chosen)


def edits_in_words(store: Store) -> Iterator[str]:
    """The latest."""
    query = "SELECT until, count(DISTINCT product_id) FROM product_history GROUP BY until ORDER BY until DESC LIMIT 1"
    for until, products in store.rows(query):
        yield (
            f"The list price or cost of {counted(products, 'product')} was edited, and the old one holds up to "
            f"{until}. If the edit corrects a mistake, run `pricing restate`."
        )
