"""What the shop's own changes earned: its promotions, and its tests in stores or on products."""

from contextlib import suppress

import pandas as pd

from pricing_pipeline.core.contracts.findings import Finding, findings_table
from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.contracts.tables import conform
from pricing_pipeline.core.errors import NotIdentifiedError, counted
from pricing_pipeline.core.history.grid import Grid
from pricing_pipeline.core.history.next_test import TEST_DESIGN, WEEKS_OF_HISTORY, design_test
from pricing_pipeline.core.history.promotions import PROMOTION_TOTAL, PROMOTIONS, SALE_WEEKS, review
from pricing_pipeline.core.history.spells import Spells
from pricing_pipeline.core.history.spotting import TEST_CANDIDATES, spot_tests
from pricing_pipeline.core.history.store_tests import LEAST_CONTROLS, TEST_PATHS, TEST_RESULTS, read_change
from pricing_pipeline.core.market.frames import NO_PRODUCTS, build_panel
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step, segment_step
from pricing_pipeline.storage.roll_up import partial_weeks

_STORE_WEEKS = """
    SELECT date, store_id, 'all' AS product_id, sum(units) AS units,
        sum(units * price / (1 + coalesce(tax_rate, 0))) / sum(units) AS price,
        if(count(cost) = count(*), sum(units * cost) / sum(units), NULL) AS unit_cost
    FROM (
        SELECT logs.*, tax_rate, coalesce(logs.unit_cost, products.unit_cost) AS cost
        FROM logs LEFT JOIN products USING (product_id)
    )
    WHERE store_id IS NOT NULL AND date > (SELECT max(date) FROM logs) - $1::INTEGER
        AND NOT list_contains($2::DATE[], date)
    GROUP BY date, store_id HAVING sum(units) > 0 ORDER BY ALL
"""


@segment_step(
    PROMOTIONS,
    PROMOTION_TOTAL,
    SALE_WEEKS,
    TEST_CANDIDATES,
    deps=["segment_files", "held_out_rows"],
    group="history",
    aside=True,
)
def promotions(inputs: Inputs) -> Result:
    """What each past promotion earned, and the lasting changes of price that look like a test."""
    spells = Spells.of(Grid.of(inputs.panel))
    candidates = spot_tests(spells, is_part_of_a_shop=bool(inputs.settings.model.segment_by))
    return Result(review(spells) | {"test_candidates": candidates}, {"promotions": spells.count})


@project_step(
    TEST_RESULTS,
    TEST_PATHS,
    TEST_DESIGN,
    deps=["checked_logs", "held_out_rows"],
    group="history",
    checks={"test_placebos": "Each of the shop's own tests has enough controls, which it followed before the change."},
)
def store_tests(session: Session) -> Result:
    """What the changes under [[tests]] did, and what the next store test could detect."""
    store, settings = session.store, session.settings
    changes, results, paths = [test.change for test in settings.tests], None, None
    if changes:
        # The controls may be in any segment.
        held_out = "ANTI JOIN held_out_rows AS held ON (logs.date, logs.product_id, logs.store_id) IS NOT DISTINCT FROM"
        logs = store.frame(f"FROM logs {held_out} (held.date, held.product_id, held.store_id)")
        panel = build_panel(logs, store.frame("FROM products"), store.frame("FROM product_history"))
        for change in changes:
            change.require_known(panel.catalogue)
        grid = Grid.of(panel)
        readings = [read_change(grid, each, [other for other in changes if other is not each]) for each in changes]
        results, paths = (pd.concat(parts) for parts in zip(*readings, strict=True))
    store.replace(TEST_RESULTS, results)
    store.replace(TEST_PATHS, paths)
    store.replace(TEST_DESIGN, _design(session))
    doubts = store.rows(
        "SELECT test, min(reason) FROM test_results WHERE reason IS NOT NULL GROUP BY test ORDER BY test"
    )
    findings = [Finding("test_placebos", "warning", f"The test '{name}' is unreliable. {why}") for name, why in doubts]
    store.replace_findings("store_tests", findings_table(findings, "store_tests"))
    return Result(figures={"tests": len(changes)}, outcome=counted(len(changes), "test"))


def _design(session: Session) -> pd.DataFrame | None:
    store, settings = session.store, session.settings
    sales = store.frame(_STORE_WEEKS, 7 * WEEKS_OF_HISTORY, partial_weeks(store, settings.input))
    if sales["store_id"].nunique() > LEAST_CONTROLS:
        with suppress(NotIdentifiedError):
            return design_test(Grid.of(build_panel(conform(sales, LOGS), NO_PRODUCTS)), seed=settings.experiment.seed)
    return None
