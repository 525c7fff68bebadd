"""Prices for the lines that have none; and what the staged lines, taken together, show to be misread."""

from pricing_pipeline.core.errors import TotalsError
from pricing_pipeline.core.market.calendar import require_days_or_weeks
from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.storage.staging import CURRENT, IS_ARCHIVED, queue_dates, staged_dates
from pricing_pipeline.storage.store import Store

_NO_PRICE = "No price is known for this product on this date."
# A list of prices holds until its next entry. With none, a period that sold nothing takes the price of its week.
_FILLED = f"""
    CREATE OR REPLACE TEMP TABLE filled AS
    WITH lines AS NOT MATERIALIZED (
        SELECT *, coalesce(store_id, '') AS store FROM staging.logs SEMI JOIN {CURRENT} USING (source)
        WHERE problem IS NULL OR problem = '{_NO_PRICE}'
    ), listed AS (
        SELECT product_id, coalesce(store_id, '') AS store, coalesce(date, DATE '1970-01-01') AS date,
            arg_max(price, (arrived, source, line)) AS price
        FROM staging.prices JOIN {CURRENT} USING (source) WHERE problem IS NULL GROUP BY ALL
    ), sold AS (
        SELECT product_id, store, date, max(coalesce(display_price, price)) AS price FROM lines
        SEMI JOIN (FROM lines WHERE is_unpriced AND units = 0) USING (product_id, store)
        WHERE is_unpriced IS NOT TRUE AND units >= 0 GROUP BY ALL
    )
    SELECT line.source, line.line, line.date, line.units, coalesce(own.price, chain.price, CASE
        WHEN units != 0 THEN NULL
        WHEN yearweek(before.date) IS DISTINCT FROM yearweek(line.date) AND yearweek(later.date) = yearweek(line.date)
            THEN later.price
        ELSE coalesce(before.price, later.price) END) AS found
    FROM (FROM lines WHERE is_unpriced) AS line
    ASOF LEFT JOIN listed AS own
        ON own.product_id = line.product_id AND own.store = line.store AND own.date <= line.date
    ASOF LEFT JOIN (FROM listed WHERE store = '') AS chain
        ON chain.product_id = line.product_id AND chain.date <= line.date
    ASOF LEFT JOIN sold AS before
        ON before.product_id = line.product_id AND before.store = line.store AND before.date <= line.date
    ASOF LEFT JOIN sold AS later
        ON later.product_id = line.product_id AND later.store = line.store AND later.date >= line.date
    WHERE found IS DISTINCT FROM line.price OR (found IS NULL) = (line.problem IS NULL)
"""
_LEAST_LINES = 20
# Within a product, a total grows in step with the quantity, and comes to whole cents a unit. A price does neither.
_TOTALS = f"""
    WITH series AS (
        SELECT header, min(label) AS label, count(*) - 1 AS lines, regr_sxy(ln(price), ln(units)) AS together,
            regr_sxx(ln(price), ln(units)) AS of_units, regr_syy(ln(price), ln(units)) AS of_price,
            count(*) FILTER (units >= 3) AS several,
            count(*) FILTER (units >= 3 AND abs(100 * price / units - round(100 * price / units)) < 1e-6) AS in_cents
        FROM staging.logs JOIN (SELECT source, label, facts ->> '$.headers.price' AS header
            FROM {CURRENT} WHERE NOT {IS_ARCHIVED}) USING (source)
        WHERE problem IS NULL AND units > 0 AND is_unpriced IS NOT TRUE AND header != ''
        GROUP BY header, product_id, store_id
    )
    SELECT header, min(label) FROM series GROUP BY header
    HAVING sum(lines) >= {_LEAST_LINES} AND sum(together) > 4 * sqrt(sum(of_units) * sum(of_price) / sum(lines)) AND (
        sum(together) / sum(of_units) BETWEEN 0.6 AND 1.4 AND sum(together)^2 > 0.4 * sum(of_units) * sum(of_price)
        OR sum(several) >= {_LEAST_LINES} AND sum(in_cents) > 0.95 * sum(several)
            AND sum(together) > 0.25 * sum(of_units)
    )
"""


def fill_prices(store: Store) -> None:
    """Over all the staged lines, so that the order in which files came changes nothing."""
    if not store.rows("FROM staging.logs WHERE is_unpriced LIMIT 1"):
        return
    store.execute(_FILLED)
    queue_dates(store, "FROM filled")
    store.execute(f"""
        UPDATE staging.logs AS line SET price = found, problem = if(found IS NULL, '{_NO_PRICE}', NULL),
            set_apart = if(found IS NULL AND filled.units = 0, 'unsold', NULL)
        FROM filled WHERE line.source = filled.source AND line.line = filled.line;
        DROP TABLE filled
    """)


def require_sense(store: Store, settings: InputSettings) -> None:
    for header, label in [] if settings.price_is_per_unit else store.rows(_TOTALS):
        raise TotalsError(
            f"{label}: '{header}' grows with the quantity, so it is a line's total and not a price per unit. Under "
            f'[columns], write revenue = "{header}" in place of price. If it really is per unit, set '
            "price_is_per_unit = true under [input]."
        )
    require_days_or_weeks(staged_dates(store))
