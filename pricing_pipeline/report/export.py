"""The plan as a file for a spreadsheet."""

# A row for each spell at one price.
PLAN_SPELLS = """
    SELECT min(date) AS date, max(date) + (SELECT period_days - 1 FROM demand_model)::INTEGER AS until,
        product_id, store_id, multiplier, price, evidence
    FROM (
        SELECT *, row_number() OVER (PARTITION BY product_id, store_id ORDER BY date)
            - row_number() OVER (PARTITION BY product_id, store_id, multiplier ORDER BY date) AS spell
        FROM price_plan
    )
    GROUP BY product_id, store_id, multiplier, price, evidence, spell ORDER BY product_id, store_id, date
"""
