"""What real shops have, from the files to the first screen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import Loaded, query, run_ok, scalar, small_shop, write_project, write_shop

import pricing_pipeline as pp
from benchmarks.real_shops import KINDS, RealShop


def short(name, **changes):
    return RealShop(replace(KINDS[name], products=24, list_weeks=0, drawn_weeks=8, sales=150, **changes), 0)


@pytest.mark.slow
def test_a_run_plans_as_python_does_and_says_what_it_counted(tmp_path):
    shop = short("a mixture", tax_rate=0.2, shelf_weeks=1.25)
    products = shop.products.assign(tax_rate="20%")
    output = run_ok(write_project(tmp_path, {"logs.csv": shop.logs, "products.csv": products}))
    fit = pp.fit_demand(shop.logs, shop.products)
    plan = query(tmp_path, "FROM price_plan ORDER BY date, product_id")
    np.testing.assert_array_equal(plan.price, pp.optimal_plan(fit).price)
    assert scalar(tmp_path, "SELECT margin FROM policy_values WHERE policy = 'fixed'") == pytest.approx(
        pp.simulate(fit, "fixed").margin.sum()
    )
    for words in ("take sales from each other", "of visits", "between 1.05 and 1.10", "supply limits", "tax"):
        assert words in output
    assert {"switching_more", "switching_less"} <= set(query(tmp_path, "FROM sensitivity").scenario)
    assert "random half" not in output + (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_first_screen_says_what_failed_and_what_was_not_measured(tmp_path):
    shop = short("a rival's price", has_categories=False)
    assert "There are no categories" in run_ok(write_shop(tmp_path, shop))
    run_ok(write_project(tmp_path, {}, "[model]\npooled = true"))
    verdict = query(tmp_path, "FROM verdict").iloc[0]
    assert verdict.tone != "plan"
    assert "fails a check" in verdict.evidence
    assert "than the model expects" in verdict.evidence
    assert scalar(tmp_path, "SELECT max(multiplier) FROM price_plan") <= 1.05


@pytest.mark.slow
def test_segments_that_cut_a_category_say_so(tmp_path):
    shop = short("switching")
    shop.products["buyer"] = np.where(shop.products.index < 9, "first", "second")
    output = run_ok(write_shop(tmp_path, shop, '[model]\nsegment_by = "buyer"'))
    assert "splits the category C001" in scalar(tmp_path, "SELECT evidence FROM verdict")
    assert "warning switching" in output
    assert "plan" not in set(query(tmp_path, "FROM segments").tone)
    assert "ok" not in set(query(tmp_path, "FROM policy_estimates").status)


@pytest.mark.parametrize(("period", "stock"), [("day", [3, 20]), ("week", [20])])
def test_order_lines_roll_up_to_the_closing_stock(tmp_path, period, stock):
    left = {"date": ["2025-01-06"] * 2 + ["2025-01-07"] * 2, "stock": [3, 4, 20, None]}
    lines = pd.DataFrame(left).assign(product_id="A", price=2, units=1)
    write_project(tmp_path, {"orders.csv": lines}, f'[input]\nroll_up = "orders"\nperiod = "{period}"')
    assert list(Loaded(tmp_path).logs.stock) == stock


@pytest.mark.parametrize("name", ["stock", "Stock"])
def test_a_control_may_be_called_stock(tmp_path, name):
    shop = small_shop()
    logs = shop.logs.assign(**{name: (shop.logs.index % 3 > 0) * 1.0})
    loaded = Loaded(write_project(tmp_path, {"logs.csv": logs}, f'[model]\ncontrols = ["{name}"]')).logs
    np.testing.assert_array_equal(loaded[name], logs[name])
    fit, renamed = (
        pp.fit_demand(logs.rename(columns={name: each}), shop.products, controls=[each]) for each in (name, "other")
    )
    np.testing.assert_allclose(fit.summary().estimate, renamed.summary().estimate)
