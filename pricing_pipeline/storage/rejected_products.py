"""The products whose line was rejected. Their limits and tax are unknown, so nothing may set their price."""

from pricing_pipeline.storage.staging import CURRENT
from pricing_pipeline.storage.store import Store

# A line whose id cannot be read may be that of any product without one.
_REJECTED = f"""
    WITH faults AS (
        SELECT product_id FROM staging.products JOIN {CURRENT} USING (source) SEMI JOIN (
            SELECT file AS label, line FROM rejected_rows WHERE input = 'products' AND kind IN ('invalid', 'conflict')
        ) USING (label, line)
    )
    SELECT DISTINCT product_id FROM logs ANTI JOIN products USING (product_id)
    WHERE product_id IN (FROM faults)
        OR EXISTS (FROM faults WHERE regexp_matches(faults.product_id, '^#|[eE][+]') IS NOT FALSE)
    ORDER BY product_id
"""


def rejected_products(store: Store) -> list[str]:
    return [product for (product,) in store.rows(_REJECTED)]
