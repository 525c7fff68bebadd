"""Store tests and the ledger of promotions, against known truth."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pricing_pipeline as pp
from benchmarks import promotions, store_tests

WHOLE_RANGE = store_tests.WORLDS["a whole range, in 8 of 40 stores"]
ONE_SHOP = store_tests.WORLDS["products in one shop, by day"]


def exact_chain(weeks=30, stores=9):
    """With no noise, so that every lift has a closed form."""
    store, product, week = np.indices((stores, 2, weeks)).reshape(3, -1)
    units = 100.0 * (1 + store) * (1 + product) * (1.5 + np.sin(week * (1 + product)))
    date = pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * week, "D")
    return pd.DataFrame({"date": date, "store_id": store, "product_id": product, "price": 12.0, "units": units})


def test_lifts_without_noise_have_their_closed_forms():
    logs, start = exact_chain(), pd.Timestamp("2025-06-09")
    is_changed = (logs.store_id < 2) & logs.date.between(start, "2025-07-07")
    logs.loc[is_changed, ["price", "units"]] *= np.array([1.1, 0.8])
    products = pd.DataFrame({"product_id": [0, 1], "unit_cost": 6, "tax_rate": 0.2})
    found = pp.read_test(logs, products, start, "2025-07-13", stores=[0, 1]).set_index("outcome")
    assert found.lift.to_dict() == pytest.approx({"units": -0.2, "revenue": -0.12, "margin": 0.8 * 5 / 4 - 1}, abs=1e-4)
    assert found.change["units"] == pytest.approx(-logs.units[is_changed].sum() / 4, rel=1e-3)
    assert set(found.status) == {"ok"}
    assert list(pp.read_test(logs, None, start, stores=0).outcome) == ["units", "revenue"]


@pytest.mark.parametrize(
    "name", [name for name in store_tests.WORLDS if "parting" not in name and "region" not in name]
)
def test_a_change_is_read_within_its_interval(name):
    found = store_tests.on_simulated_shops(store_tests.WORLDS[name], range(12))
    assert min(found["covered"], found["net covered"]) >= 0.75
    assert found["unreliable"] < 0.2


def test_stores_that_were_already_parting_fail_their_placebos():
    logs, products, test, *_ = store_tests.simulate(replace(WHOLE_RANGE, parting=0.008), 0)
    found = pp.read_test(logs, products, **test)
    assert set(found.status) == {"unreliable"}
    assert found.reason.str.startswith("Placebo tests fail").all()


def test_products_that_compete_are_not_controls():
    logs, products, test, *_ = store_tests.simulate(ONE_SHOP, 0)
    found = pp.read_test(logs, products, **test)
    assert (found.compared[0], found.changed[0], found.controls[0]) == ("products", 3, 35)
    logs.loc[logs.product_id.isin([1, 6, 11]) & (logs.date >= test["start"]), "units"] *= 3
    again = pp.read_test(logs, products, **test)
    assert list(again.lift) == pytest.approx(list(found.lift))
    assert (again.category_lift > found.category_lift + 0.1).all()
    one_category = pp.read_test(logs, products.assign(category="all"), **test)
    assert one_category.lift.isna().all()
    assert "compete with them" in one_category.reason[0]


def test_without_categories_a_large_change_may_have_moved_the_controls():
    logs = (
        exact_chain(stores=7)
        .query("product_id == 0")
        .drop(columns="product_id")
        .rename(columns={"store_id": "product_id"})
    )
    is_during = logs.date >= "2025-06-09"
    logs.loc[is_during, "units"] *= np.where(logs.product_id[is_during] == 6, 0.7, 1.1)  # all that it loses, they gain
    found = pp.read_test(logs, None, "2025-06-09", product_ids=[6]).iloc[0]
    assert (found.status, found.ci_low <= -0.3 <= found.ci_high + 0.01) == ("unreliable", True)


@pytest.mark.parametrize(
    ("start", "stores", "reason"),
    [
        ("2025-02-10", [0], "5 weeks from before"),
        ("2025-06-09", range(6), "Only 3 untouched"),
        ("2026-01-01", [0], "no sales"),
    ],
)
def test_what_cannot_be_read_says_why(start, stores, reason):
    found = pp.read_test(exact_chain(), None, start, stores=stores)
    assert set(found.status) == {"unreliable"}
    assert reason in found.reason[0]


@pytest.mark.parametrize(
    ("named", "message"),
    [({}, "must name"), ({"stores": [77]}, "store 77"), ({"stores": [1], "end": "2025-01-01"}, "ends before")],
)
def test_a_mistaken_test_is_refused(named, message):
    with pytest.raises(pp.InputError, match=message):
        pp.read_test(exact_chain(), None, "2025-06-09", **named)


def test_a_design_detects_what_it_promises():
    detected = []
    for seed in range(25):
        logs, products, test, *_ = store_tests.simulate(replace(WHOLE_RANGE, changed_products=1, stores=30), seed)
        logs = logs[logs.product_id >= 5].astype({"units": float})  # the category that nothing touched
        design = pp.design_test(logs[logs.date < test["start"]], products, stores=6, weeks=8, seed=seed).iloc[0]
        stores = json.loads(design.store_ids)
        logs.loc[logs.store_id.astype(str).isin(stores) & (logs.date >= test["start"]), "units"] *= (
            1 + design.smallest_effect
        )
        detected.append(pp.read_test(logs, products, test["start"], stores=stores).ci_low.iloc[-1] > 0)
    assert 0.5 < np.mean(detected) < 1


def test_placebo_tests_on_orange_juice(orange_juice):
    found = store_tests.on_real_sales(orange_juice, range(40), 0.1)
    assert found["error"] < 0.032 * 1.1  # a plain difference in differences
    assert found["covered"] >= 0.875


def exact_promotions(*weeks):
    """Two products sell 100 a week at a margin of 4. A promotion doubles one, takes 30 from the other, then 20 back."""
    logs = exact_chain(40, 1).drop(columns="store_id").assign(price=10.0, units=1e4, unit_cost=6.0)
    week, is_first = (logs.date - logs.date.min()).dt.days // 7, logs.product_id == 0
    logs.loc[is_first & (week - 1).isin(weeks), "units"] = 8e3
    logs.loc[is_first & week.isin(weeks), ["price", "units", "unit_cost"]] = 8, 2e4, 5.5
    logs.loc[~is_first & week.isin(weeks), "units"] = 7e3
    return logs


def test_a_promotion_is_split_into_its_own_lift_its_neighbours_and_the_dip():
    ledger = pp.review_promotions(exact_promotions(8, 18, 28), None)
    assert sorted(ledger.start.astype(str)) == ["2025-03-03", "2025-05-12", "2025-07-21"]
    assert set(ledger.until - ledger.start) == {pd.Timedelta(days=6)}
    expected = {"own_gain": 1e4, "neighbours_gain": -12e3, "dip_gain": -8e3, "extra_margin": -1e4, "extra_units": 5e3}
    assert ledger[list(expected)].mean().to_dict() == pytest.approx(expected, rel=0.03)
    assert set(ledger.advice) == {"drop"}


def test_a_neighbour_with_no_cost_still_counts():
    logs = exact_promotions(8, 18, 28)
    ledger = pp.review_promotions(logs.assign(unit_cost=logs.unit_cost.where(logs.product_id == 0)), None)
    assert ledger.neighbours_gain.mean() == pytest.approx(-12e3, rel=0.03)


def test_a_product_that_is_never_long_off_promotion_has_no_figure():
    ledger = pp.review_promotions(exact_promotions(*range(1, 39, 2)), None)
    assert len(ledger) == 19
    assert ledger.extra_margin.isna().all()
    assert set(ledger.advice) == {"unknown"}


def test_lasting_changes_draws_and_bulk_orders_are_no_promotions(shop):
    logs = exact_promotions()
    logs.loc[logs.date.between("2025-03-01", "2025-06-01") | (logs.date > "2025-09-20"), "price"] = 8
    assert pp.review_promotions(logs, None).empty
    assert pp.review_promotions(shop.logs[shop.logs.assignment_prob < 1], shop.products).empty
    orders, _, _ = promotions.simulate(promotions.World(every=99), 0)
    is_bulk = np.random.default_rng(0).random(len(orders)) < 0.1
    orders.loc[is_bulk, ["price", "units"]] *= np.array([0.8, 6])
    assert pp.review_promotions(orders, None).empty
    is_sale = np.random.default_rng(1).random(len(orders)) < 0.02
    paid = orders.price.where(is_sale).groupby(orders.product_id).ffill().fillna(orders.price)
    assert pp.review_promotions(orders.assign(price=paid, units=is_sale * 3), None).empty


@pytest.mark.parametrize("name", promotions.WORLDS)
def test_the_ledger_finds_what_promotions_earned(name):
    shops = pd.DataFrame(promotions.score(promotions.WORLDS[name], seed) for seed in range(3))
    assert shops.error.abs().mean() < 0.3 * shops.naive.abs().mean()
    assert min(shops.covered.mean(), shops.found.mean()) >= 0.85


def test_a_sitewide_sale_may_owe_its_gain_to_a_holiday():
    logs = exact_promotions()
    logs.loc[logs.date == "2025-05-12", ["price", "units"]] = 8, 3e4
    (sale,) = pp.review_promotions(logs, None).itertuples()
    assert sale.ci_low > 0
    assert (sale.advice, "holiday" in sale.reason) == ("unclear", True)
