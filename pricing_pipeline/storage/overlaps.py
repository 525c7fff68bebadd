"""Sales that stand in several files, so that each counts once.

This is settled over all the staged lines, so that a backfill of any range comes to the same result. The lines that
do not count are listed in staging.copies.
"""

from collections import Counter
from itertools import groupby

from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.storage.staging import CURRENT, queue_dates
from pricing_pipeline.storage.store import Store
from pricing_pipeline.storage.totals import require_no_file_of_totals, set_totals_apart

_MOST, _NEARLY_ALL = 0.8, 0.9
_FEWEST_LINES_TO_MATCH = 5  # fewer may be alike by chance

# An export is a version of a file, a sheet, or the parts that one job wrote. `turn` puts them in order.
_EXPORTS = f"""
    CREATE OR REPLACE TEMP TABLE exports AS
    WITH sources AS (
        SELECT source, label, sha256, arrived, min(date) AS first, max(date) AS last, CASE
            WHEN export LIKE '%/part' THEN export || regexp_extract(file, '[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}')
                || if(file LIKE '%@%', arrived, -1)
            WHEN export LIKE '%/_delta_log' THEN export ELSE label END AS name
        FROM staging.logs JOIN {CURRENT} USING (source) WHERE problem IS NULL
        GROUP BY source, label, sha256, arrived, export, file
    ), whole AS (
        SELECT source, label, sha256, min(first) OVER same AS first, max(last) OVER same AS last, name,
            max(arrived) OVER same AS arrived
        FROM sources WINDOW same AS (PARTITION BY name)
    )
    SELECT *, dense_rank() OVER (ORDER BY arrived, last, name) AS turn, true AS has_sound_ids FROM whole
"""
_LEFT = """
    CREATE OR REPLACE TEMP VIEW left_over AS
    SELECT label, line, sha256, turn, date, product_id, coalesce(store_id, '') AS store, price, units, sessions,
        if(has_sound_ids, nullif(ltrim(order_id, '#0'), ''), NULL) AS order_id
    FROM staging.logs JOIN exports USING (source) ANTI JOIN found USING (label, line) WHERE problem IS NULL;
    CREATE OR REPLACE TEMP VIEW on_shared_dates AS FROM left_over SEMI JOIN shared_dates USING (date)
"""

_SAME_FILES = """
    INSERT INTO found
    WITH days AS (
        SELECT DISTINCT label, date, store, sha256, regexp_extract(label, '\\[[^[]*\\]$') AS sheet FROM on_shared_dates
    ),
    originals AS (SELECT *, min(label) OVER (PARTITION BY date, store, sha256, sheet) AS original FROM days)
    SELECT label, line, date, 'The lines of this day are a duplicate of those in ' || original || ', which are loaded.'
    FROM on_shared_dates JOIN originals USING (label, date, store) WHERE label != original
"""
# Where two exports' shared orders have the same amounts, a product that was renamed between them is still one sale.
_SAME_AMOUNTS = f"""
    INSERT INTO found
    WITH orders AS (
        SELECT date, store, order_id, turn, min(label) AS label, sum(hash(price, units)::HUGEINT) AS amounts,
            sum(hash(product_id)::HUGEINT) AS basket
        FROM on_shared_dates WHERE order_id IS NOT NULL AND units > 0 GROUP BY ALL
    ), pairs AS (
        SELECT date, store, order_id, turn, lead(turn) OVER same AS other, lead(label) OVER same AS newer,
            lead(amounts) OVER same = amounts AS is_alike, lead(basket) OVER same != basket AS is_renamed, amounts
        FROM orders WINDOW same AS (PARTITION BY date, store, order_id ORDER BY turn) QUALIFY other IS NOT NULL
    ), renamed AS (
        FROM pairs WINDOW pair AS (PARTITION BY turn, other)
        QUALIFY is_alike AND is_renamed AND avg(is_alike::INTEGER) OVER pair > {_MOST}
            AND count(DISTINCT amounts) OVER pair >= {_FEWEST_LINES_TO_MATCH}
    )
    SELECT label, line, date, 'Order ' || order_id || ' is also in ' || newer || ', under other product ids.'
    FROM on_shared_dates JOIN renamed USING (date, store, order_id, turn) WHERE units > 0
"""
# Two tills may each count from 1. Then one id is seldom the same basket in both, and the ids settle nothing.
_REUSED_IDS = f"""
    UPDATE exports SET has_sound_ids = false WHERE turn IN (
        WITH orders AS (
            SELECT date, store, order_id, turn, sum(hash(product_id)::HUGEINT) AS basket
            FROM on_shared_dates WHERE order_id IS NOT NULL AND units > 0 GROUP BY ALL
        ), pairs AS (
            SELECT min(turn) AS one, max(turn) AS other, min(basket) = max(basket) AS is_alike
            FROM orders GROUP BY date, store, order_id HAVING one != other
        )
        SELECT unnest([one, other]) FROM pairs GROUP BY one, other
        HAVING count(*) >= {_FEWEST_LINES_TO_MATCH} AND avg(is_alike::INTEGER) < 0.5
    )
"""
# An order that ends one file and begins another, which lacks some of those lines, was cut by paging or edited since.
_CUT_ORDERS = """
    CREATE OR REPLACE TEMP TABLE cut_orders AS
    WITH ends AS (
        SELECT label, arg_min_null(order_id, line) AS first_order, arg_max_null(order_id, line) AS last_order
        FROM left_over GROUP BY label
    ), parts AS (
        SELECT date, store, order_id, turn, label, order_id = first_order AS begins, order_id = last_order AS ends,
            list(product_id) AS products, list((product_id, price, units)) AS lines
        FROM on_shared_dates JOIN ends USING (label) WHERE units > 0 AND order_id IN (first_order, last_order)
        GROUP BY ALL
    )
    SELECT date, store, order_id, head.label AS earlier, tail.label AS later
    FROM parts AS head JOIN parts AS tail USING (date, store, order_id)
    WHERE head.ends AND head.begins IS NOT TRUE AND tail.begins AND head.turn != tail.turn
        AND list_has_any(head.products, tail.products) AND NOT list_has_all(tail.lines, head.lines)
"""
# Files may each hold part of an order, as departments' do. One that repeats any of it has the order's newer form.
_SAME_ORDERS = """
    INSERT INTO found
    WITH lines AS (
        SELECT *, (date, store, order_id, units < 0) AS sale FROM on_shared_dates
        ANTI JOIN cut_orders USING (date, store, order_id) WHERE order_id IS NOT NULL
    ),
    items AS (SELECT sale, product_id, turn, min(label) AS label FROM lines GROUP BY ALL),
    repeated AS (
        SELECT sale, turn, arg_max(label, turn) OVER same AS newer FROM items
        WINDOW same AS (PARTITION BY sale, product_id) QUALIFY turn < max(turn) OVER same
    )
    SELECT label, line, date, 'Order ' || order_id || ' is also in ' || newer || ', from which it is loaded.'
    FROM lines JOIN (SELECT sale, turn, max(newer) AS newer FROM repeated GROUP BY ALL) USING (sale, turn)
"""
# An export made after an order was cancelled or refunded has the last word on it.
_CANCELLED_SINCE = f"""
    INSERT INTO found
    WITH cancelled AS (
        SELECT date, coalesce(store_id, '') AS store, ltrim(order_id, '#0') AS order_id, min(label) AS later
        FROM staging.logs JOIN {CURRENT} USING (source) WHERE set_apart IN ('cancelled', 'refund') GROUP BY ALL
    )
    SELECT label, line, date, 'Order ' || order_id || ' is cancelled or refunded in ' || later || '.'
    FROM left_over JOIN cancelled USING (date, store, order_id) WHERE label != later
"""
# Tills reuse their numbers, and then an id on two dates is seldom the same basket.
_MOVED_ORDERS = f"""
    INSERT INTO found
    WITH ids AS (
        SELECT store, order_id, min(date) != max(date) AS recurs FROM left_over WHERE units > 0 GROUP BY ALL
    ), orders AS (
        SELECT store, order_id, turn, date, min(label) AS label, sum(hash(product_id, price, units)::HUGEINT) AS basket
        FROM left_over SEMI JOIN (FROM ids WHERE recurs) USING (store, order_id) WHERE units > 0 GROUP BY ALL
    ), again AS (
        SELECT store, order_id, turn, date, basket, lead(label) OVER same AS newer,
            lead(basket) OVER same = basket AND lead(turn) OVER same > turn AS has_moved
        FROM orders WINDOW same AS (PARTITION BY store, order_id ORDER BY turn, date) QUALIFY newer IS NOT NULL
    )
    SELECT label, line, date, 'Order ' || order_id || ' is also in ' || newer || ' with another date, which is loaded.'
    FROM left_over JOIN again USING (store, order_id, turn, date)
    WHERE has_moved AND units > 0 AND (
        SELECT avg(has_moved::INTEGER) > {_MOST}
            AND (2 * count(*) < (SELECT count(*) FROM ids) OR count(DISTINCT basket) > 3)
        FROM again
    )
"""
# An export made during a day has less of that day than a later one.
_COMPLETED_DAYS = f"""
    INSERT INTO found
    WITH lines AS (
        SELECT *, units + coalesce(sessions, 0) AS size FROM on_shared_dates
        JOIN (SELECT DISTINCT turn, first, last, arrived FROM exports) USING (turn)
    ), pairs AS (
        SELECT part.label, part.line, part.date, full_day.label AS newer, part.size, full_day.size AS full_size
        FROM lines AS part JOIN lines AS full_day USING (date, store, product_id)
        WHERE part.date = part.last AND part.turn != full_day.turn AND (
            full_day.last > part.last OR full_day.arrived > part.arrived
            OR greatest(part.first, full_day.first) < part.last
        )
        WINDOW same AS (PARTITION BY part.turn, full_day.turn, part.store)
        QUALIFY sum(full_day.size) OVER same > sum(part.size) OVER same
            AND avg((full_day.size >= part.size)::INTEGER) OVER same >= {_NEARLY_ALL}
    )
    SELECT label, line, date, 'This file ends with part of the period. ' || max(newer)
        || ' has all of it, and is loaded.'
    FROM pairs GROUP BY label, line, date
"""
# A row for each day that two exports share, compared on the products that both ever have.
_SHARED_DAYS = f"""
    CREATE OR REPLACE TEMP TABLE shared_days AS
    WITH lines AS (
        SELECT turn, date, item, price, units, count(*) AS times, min(label) AS label, count(order_id) AS named
        FROM counted_lines GROUP BY ALL
    ), pairs AS (
        SELECT DISTINCT turn AS one, lead(turn) OVER same AS other
        FROM (SELECT date, item, turn, sum(named) = sum(times) AS has_ids FROM lines GROUP BY ALL)
        WINDOW same AS (PARTITION BY date, item ORDER BY turn)
        QUALIFY other IS NOT NULL AND NOT (has_ids AND lead(has_ids) OVER same)
    ), sides AS (
        SELECT one, other, turn, one + other - turn AS partner
        FROM (SELECT *, unnest([one, other]) AS turn FROM pairs)
    ), common AS (
        SELECT one, other, lines.*, turn = one AS is_first FROM lines JOIN sides USING (turn)
        SEMI JOIN (SELECT DISTINCT turn AS partner, item FROM lines) USING (partner, item)
        SEMI JOIN (SELECT DISTINCT turn AS partner, date, item[1] AS store FROM lines) AS open
            ON (open.partner, open.date, open.store) = (sides.partner, lines.date, lines.item[1])
    ), cells AS (
        SELECT one, other, date, sum(greatest(surplus, 0)) AS only_one, sum(greatest(-surplus, 0)) AS only_other,
            sum(surplus * units) = 0 AS sold_alike, sum(times) / 2 AS lines,
            min(earlier) AS earlier, min(later) AS later
        FROM (
            SELECT one, other, date, item, price, units,
                sum(times) AS times, sum(if(is_first, times, -times)) AS surplus,
                min(label) FILTER (is_first) AS earlier, min(label) FILTER (NOT is_first) AS later
            FROM common GROUP BY ALL
        ) GROUP BY one, other, date, item
    ), days AS (
        SELECT one, other, date, sum(only_one) = 0 AS is_in_other, sum(only_other) = 0 AS is_in_one, count(*) AS cells,
            count(*) FILTER (sold_alike) AS alike, sum(lines) AS lines, min(earlier) AS earlier, min(later) AS later
        FROM cells GROUP BY ALL HAVING count(earlier) > 0 AND count(later) > 0
    ), spans AS (SELECT DISTINCT turn, first, last FROM exports),
    judged AS (
        SELECT days.*, 2 * sum(alike) OVER pair >= sum(cells) OVER pair AS are_alike,
            are_alike AND sum(if(is_in_one AND is_in_other, lines, 0)) OVER pair >= {_FEWEST_LINES_TO_MATCH} AS is_sure,
            date IN (a.first, a.last) AND date IN (b.first, b.last) AS is_at_both_ends,
            date = a.last AND b.last > date OR date = a.first AND b.first < date AS one_is_cut,
            date = b.last AND a.last > date OR date = b.first AND a.first < date
                OR is_sure AND date IN (b.first, b.last) AS other_is_cut
        FROM days JOIN spans AS a ON a.turn = one JOIN spans AS b ON b.turn = other
        WINDOW pair AS (PARTITION BY one, other)
    )
    SELECT one, other, date, earlier, later, is_at_both_ends, NOT (is_sure OR $1 = 'newest') AS could_be_chance, CASE
        WHEN $1 = 'add' THEN if(is_in_one AND is_in_other AND lines >= {_FEWEST_LINES_TO_MATCH}, one, NULL)
        WHEN is_in_other AND (is_in_one AND (are_alike OR lines >= {_FEWEST_LINES_TO_MATCH}) OR one_is_cut
            OR is_sure) THEN one
        WHEN is_in_one AND other_is_cut THEN other
        WHEN $1 = 'newest' THEN one END AS repeats
    FROM judged
"""
_REPEATED_DAYS = """
    INSERT INTO found
    WITH days AS (
        SELECT repeats AS turn, date, one + other - repeats AS partner, if(repeats = one, later, earlier) AS original
        FROM shared_days WHERE repeats IS NOT NULL
    )
    SELECT label, line, date, 'The lines of this day are a duplicate of those in ' || min(original)
        || ', which are loaded.'
    FROM counted_lines JOIN days USING (turn, date)
    SEMI JOIN (SELECT DISTINCT turn AS partner, item FROM counted_lines) USING (partner, item)
    SEMI JOIN (SELECT DISTINCT turn AS partner, date, store FROM counted_lines) USING (partner, date, store)
    GROUP BY label, line, date
"""


def settle_overlaps(store: Store, settings: InputSettings) -> None:
    """Call in a transaction. Queues the dates for which the outcome has changed."""
    store.execute("CREATE OR REPLACE TEMP TABLE found AS FROM staging.copies LIMIT 0")
    set_totals_apart(store)
    if store.count(f"{CURRENT} WHERE kind = 'logs'") > 1:
        store.execute(_EXPORTS)
        store.execute("""
            CREATE OR REPLACE TEMP TABLE shared_dates AS
            SELECT date FROM staging.logs JOIN exports USING (source) GROUP BY date HAVING min(source) != max(source)
        """)
        store.execute(_LEFT)
        if settings.roll_up:
            _settle_lines(store, settings)
        elif store.count("shared_dates"):
            store.execute(_COMPLETED_DAYS)
        if store.value("SELECT min(store) = '' AND max(store) != '' FROM on_shared_dates"):
            require_no_file_of_totals(store)
    queue_dates(store, "(FROM found EXCEPT FROM staging.copies) UNION (FROM staging.copies EXCEPT FROM found)")
    store.execute("DELETE FROM staging.copies; INSERT INTO staging.copies FROM found; DROP TABLE found")


def _settle_lines(store: Store, settings: InputSettings) -> None:
    store.execute(_SAME_FILES)
    if store.rows("FROM staging.logs WHERE order_id IS NOT NULL LIMIT 1"):
        store.execute(f"{_SAME_AMOUNTS}; {_REUSED_IDS}; {_CUT_ORDERS}")
        _settle_cut_orders(store, settings)
        store.execute(f"{_CANCELLED_SINCE}; {_SAME_ORDERS}; {_MOVED_ORDERS}")
    all_have_ids = not store.rows("""
        SELECT turn FROM staging.logs JOIN exports USING (source) SEMI JOIN shared_dates USING (date)
        GROUP BY turn HAVING count(order_id) FILTER (has_sound_ids) = 0
    """)
    # A line of no units, as in a file of the days that sold nothing, adds nothing to an order export.
    store.execute(f"""
        CREATE OR REPLACE TEMP VIEW counted_lines AS SELECT *, (store, product_id, units < 0) AS item
        FROM on_shared_dates WHERE (units != 0 OR {settings.roll_up == "visits"})
            AND (order_id IS NULL OR NOT {all_have_ids})
    """)
    # Each export is compared with the next that has the same product, so taking one out can bring two together.
    while store.count("shared_dates"):
        store.execute(_SHARED_DAYS, settings.overlap or "")
        _doubt_chance_matches(store)
        if not store.value(_REPEATED_DAYS):
            if not settings.overlap:
                _require_settled(store)
            break


def _settle_cut_orders(store: Store, settings: InputSettings) -> None:
    if settings.overlap == "newest":
        store.execute("DELETE FROM cut_orders")
    elif not settings.overlap:
        for order, earlier, later in store.rows("SELECT order_id, earlier, later FROM cut_orders ORDER BY ALL LIMIT 1"):
            raise InputError(
                f"Order {order} ends {earlier} and begins {later}, with other lines for the same product. Set overlap "
                'under [input]: "add" if the files are pages of one export, "newest" if the order was edited.'
            )


def _doubt_chance_matches(store: Store) -> None:
    """A morning's lines, or a late one, may equal some of the day's others by chance. A cut keeps their order."""
    query = "SELECT item, price, units FROM counted_lines WHERE turn = ? AND date = ? ORDER BY label, line"
    for one, other, day, is_at_both_ends in store.rows(
        "SELECT one, other, date, is_at_both_ends FROM shared_days WHERE could_be_chance AND repeats IS NOT NULL"
    ):
        part, whole = sorted((store.rows(query, turn, day) for turn in (one, other)), key=len)
        items = [item for item, _ in groupby(line[0] for line in whole)]
        is_sorted_by_product = len(items) == len(set(items)) and len(part) > 1
        is_cut = is_at_both_ends and (is_sorted_by_product or part in (whole[: len(part)], whole[-len(part) :]))
        if not is_cut and Counter(part) != Counter(whole):
            store.execute("UPDATE shared_days SET repeats = NULL WHERE (one, other, date) = (?, ?, ?)", one, other, day)


def _require_settled(store: Store) -> None:
    for earlier, later, days, first in store.rows(
        "SELECT min(earlier), min(later), count(*), min(date) FROM shared_days GROUP BY one, other ORDER BY ALL"
    ):
        raise InputError(
            f"{earlier} and {later} overlap: both have lines for the same products on {counted(days, 'day')} "
            f"from {first}, and nothing shows which of them are the same sales. Export an order_id column, or "
            "drop one file (with `pricing forget`, if it has left raw/). Or set overlap under [input]: "
            '"add" if they hold separate sales, as two tills do, "newest" if the later file corrects the earlier.'
        )
