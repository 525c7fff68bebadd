"""A product whose line was rejected has limits that nobody knows, so its price is left alone."""

from datetime import timedelta

import pytest
from helpers import Loaded, build, plain_shop, products_of, session_of, write_project

from pricing_pipeline.graph.session import Request
from pricing_pipeline.steps import STEPS
from pricing_pipeline.storage.rejected_products import rejected_products

ROWS = plain_shop(products=6, list_weeks=1, drawn_weeks=8, daily=200, slope=-4)
LOGS = ROWS[["date", "product_id", "price", "units", "assignment_prob", "unit_cost", "list_price"]]
LINES = products_of(ROWS).assign(min_price=1, max_price=99, tax_rate=0).to_csv(index=False).splitlines()
BROKEN = "P01,20,8,#N/A,99,0"


def shop_with(folder, line):
    files = {"logs.csv": LOGS, "products.csv": "\n".join([LINES[0], line, *LINES[2:]])}
    return write_project(folder, files, "[checks]\nmax_rejected_share = 0.5")


@pytest.mark.parametrize(
    "line",
    [
        BROKEN,
        "P01,20,8,19,#REF!,0",
        "P01,20,8,19,99,#N/A",
        "P01,-20,8,19,99,0",
        "#N/A,20,8,19,99,0",
        "P01,20,8,19,50,99,0",
        "P01,20,8,19,99,0\nP01,20,8,18,99,0",
    ],
)
def test_the_product_is_found_and_named_whatever_is_wrong_with_its_line(tmp_path, line):
    loaded = Loaded(shop_with(tmp_path, line))
    assert any("P01 is left out" in each.message for each in loaded.findings if each.severity == "warning")
    with session_of(tmp_path) as session:
        assert rejected_products(session.store) == ["P01"]


def test_no_price_is_drawn_for_it(tmp_path):
    build(shop_with(tmp_path, BROKEN), "segment_files")
    with session_of(tmp_path) as session:
        session.request = Request(draw_for=ROWS.date.max().date() + timedelta(1))
        for name in ("drawn_prices", "assignments"):
            STEPS[name].run(session)
        assert sorted(session.store.frame("FROM assignments").product_id) == ["P02", "P03", "P04", "P05", "P06"]


def test_no_price_is_planned_for_it(tmp_path):
    build(shop_with(tmp_path, BROKEN), "price_plan")
    with session_of(tmp_path) as session:
        assert set(session.store.frame("FROM price_plan").product_id) == {"P02", "P03", "P04", "P05", "P06"}
