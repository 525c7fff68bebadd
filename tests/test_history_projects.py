"""A shop with only history is told what its own tests and promotions earned."""

import pandas as pd
import pytest
from helpers import build, query, session_of, write_project, write_shop

import pricing_pipeline as pp
from benchmarks import store_tests
from pricing_pipeline.demo import Recipe, generate_shop


def stored(folder, sql):
    with session_of(folder) as session:
        return session.store.frame(sql)


@pytest.mark.parametrize("segments", ["", '[model]\nsegment_by = "category"\n'])
def test_a_change_is_spotted_and_its_settings_read_it(tmp_path, segments):
    logs, products, test, *_ = store_tests.simulate(
        store_tests.World(stores=14, changed_stores=3, changed_products=1), 0
    )
    build(write_project(tmp_path, {"logs.csv": logs, "products.csv": products}, segments), "warehouse")
    (found,) = query(tmp_path, "FROM test_candidates").itertuples()
    assert (found.start, found.stores, found.products) == (test["start"], 3, 1)
    assert "look like tests" in (tmp_path / "report.html").read_text()
    assert query(tmp_path, "FROM test_design WHERE chosen").weeks.item() >= 8

    build(write_project(tmp_path, {}, segments + found.settings.replace("rise of", "<b>")), "warehouse")
    pd.testing.assert_series_equal(query(tmp_path, "FROM test_results").lift, pp.read_test(logs, products, **test).lift)
    page = (tmp_path / "report.html").read_text()
    assert "look like tests" not in page
    assert "&lt;b&gt; 2026-01-05&#39; changed margin by" in page[: page.index("</section>")]
    assert page.index('id="tests"') < page.index('id="plan"')


def test_another_tests_stores_are_no_controls_and_a_clash_is_named(tmp_path):
    logs, products, *_ = store_tests.simulate(store_tests.World(stores=14, changed_stores=3), 0)
    stores = {"a": [0, 1, 2], "b": [3, 4], "c": [4, 5]}
    settings = "".join(
        f'[[tests]]\nname = "{name}"\nstart = 2026-01-05\nstores = {ids}\n' for name, ids in stores.items()
    )
    build(write_project(tmp_path, {"logs.csv": logs, "products.csv": products}, settings), "store_tests")
    found = stored(tmp_path, "FROM test_results WHERE outcome = 'units'")
    assert (list(found.controls), list(found.status)) == ([8, 8, 8], ["ok", "unreliable", "unreliable"])
    assert len(stored(tmp_path, "FROM findings WHERE check_name = 'test_placebos'")) == 2
    with pytest.raises(pp.InputError, match="names the store 99"):
        build(write_project(tmp_path, {}, settings.replace("[3, 4]", "[99]")), "store_tests")


def test_sitewide_sales_give_the_textbooks_first_look(tmp_path):
    shop = generate_shop(0, Recipe(experiment_days=0))
    build(write_shop(tmp_path, shop), "promotions")
    week = (shop.logs.date - shop.logs.date.min()).dt.days // 7 % 5
    sums = shop.logs.groupby(week.map({3: "sale", 4: "following"}).fillna("ordinary"))[["units", "sessions"]].sum()
    found = stored(tmp_path, "FROM sale_weeks").set_index("kind").conversion
    assert found.to_dict() == pytest.approx((sums.units / sums.sessions).to_dict())
    assert found["following"] < found["ordinary"] < found["sale"]
    ledger = stored(tmp_path, "FROM promotions")
    assert (len(ledger), ledger.sitewide.all(), set(ledger.products)) == (4, True, {40})
    assert stored(tmp_path, "FROM promotion_total").extra_margin.item() == pytest.approx(ledger.extra_margin.sum())
