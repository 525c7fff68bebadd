"""An edit changes the future only, and draws and plans start from today's price."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from helpers import Loaded, plain_shop, pricing, products_of, query, run_ok, scalar, session_of, sold_at, write_project

import pricing_pipeline as pp
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.storage.product_history import restate
from pricing_pipeline.storage.splitting import read_rows

LOG = ["date", "product_id", "price", "units", "assignment_prob"]
ROWS = plain_shop(products=12, list_weeks=1, drawn_weeks=6, daily=400)
PRODUCTS = products_of(ROWS).assign(category=lambda table: table.index // 3)
RAISED = PRODUCTS.assign(list_price=(1.15 * PRODUCTS.list_price).round(2), unit_cost=1.1 * PRODUCTS.unit_cost)
LAST = ROWS.date.max()


def adopted(weeks):
    """Further weeks at the plan's prices."""
    later = plain_shop(products=12, list_weeks=weeks, drawn_weeks=0)[["date", "product_id"]]
    later = later.merge(ROWS.drop_duplicates("product_id").drop(columns="date"), on="product_id")
    later["date"] += LAST - ROWS.date.min() + pd.Timedelta(days=1)
    return sold_at(later, (1.15 * later.list_price).round(2), seed=1)[LOG]


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["", '[model]\nsegment_by = "half"'])
def test_adopting_a_plan_restates_nothing_and_does_not_ratchet(tmp_path, settings):
    def results():
        plan = query(tmp_path, "SELECT max(price) FROM price_plan GROUP BY product_id ORDER BY product_id")
        return scalar(tmp_path, "SELECT max(logged_value) FROM policy_estimates"), list(plan.iloc[:, 0])

    old, new = (table.assign(half=table.index // 6) for table in (PRODUCTS, RAISED))
    run_ok(write_project(tmp_path, {"logs.csv": ROWS[LOG], "products.csv": old}, settings))
    margin, plan = results()
    assert plan == list(RAISED.list_price)
    assert "pricing restate" in run_ok(write_project(tmp_path, {"products.csv": new}))
    assert results() == (margin, plan)
    run_ok(write_project(tmp_path, {"later.csv": adopted(14)}))
    assert results() == (margin, plan)
    assert scalar(tmp_path, "SELECT max(abs(gain)) FROM policy_values WHERE policy = 'plan'") < 0.01

    assert "restated" in pricing("restate", tmp_path).output
    assert results()[0] < 0.95 * margin


def panel_after(folder, *loads):
    Loaded(write_project(folder, {"logs.csv": ROWS[LOG], "products.csv": PRODUCTS}))
    with session_of(folder) as session:
        session.store.execute("INSERT INTO runs (run_id) VALUES ('first')")
    for files in loads:
        Loaded(write_project(folder, files))
    return panel_of(folder)


def panel_of(folder):
    with session_of(folder) as session:
        return build_panel(*read_rows(session.store))


def test_each_row_keeps_the_cost_of_its_date(tmp_path):
    later, again = adopted(2), RAISED.assign(unit_cost=1.2 * PRODUCTS.unit_cost)
    edits = [{"products.csv": RAISED, "a.csv": later[:84]}, {"products.csv": again}, {"b.csv": later[84:]}]
    panel, before = panel_after(tmp_path, *edits), len(ROWS)
    costs = panel.unit_cost / PRODUCTS.unit_cost.to_numpy()[panel.series]
    np.testing.assert_allclose(costs, np.repeat([1, 1.1, 1.2], [before, 84, 84]))
    np.testing.assert_array_equal(panel.regular_price[:before], ROWS.list_price)
    np.testing.assert_array_equal(panel.regular_price[before:], later.price)
    np.testing.assert_allclose(panel.catalogue.unit_cost, again.unit_cost)

    with session_of(tmp_path) as session:
        with pytest.raises(pp.InputError, match="Did you mean 'P01'"):
            restate(session.store, ["p01"], None)
        restate(session.store, ["P01"], date(2026, 1, 12))
    costs = panel_of(tmp_path).unit_cost / PRODUCTS.unit_cost.to_numpy()[panel.series]
    np.testing.assert_allclose(costs[::12], np.repeat([1, 1.2], [7, 56]))
    assert costs[before - 1] == 1


def test_a_first_cost_holds_for_the_past_and_a_removed_one_stays_there(tmp_path):
    panel = panel_after(tmp_path, {"products.csv": PRODUCTS[1:]})
    np.testing.assert_array_equal(panel.unit_cost, ROWS.unit_cost)
    assert list(panel.catalogue.unit_cost.isna()) == [True] + [False] * 11
    Loaded(write_project(tmp_path, {"new.csv": ROWS[LOG].head(1).assign(product_id="Q")}))
    Loaded(write_project(tmp_path, {"products.csv": pd.concat([PRODUCTS[1:], PRODUCTS[:1].assign(product_id="Q")])}))
    assert not np.isnan(panel_of(tmp_path).unit_cost).any()


@pytest.mark.parametrize("weeks", [1, 14])
def test_a_list_price_in_the_logs_does_not_ratchet_either(weeks):
    later = adopted(weeks)
    fit = pp.fit_demand(pd.concat([ROWS[[*LOG, "list_price"]], later.assign(list_price=later.price)]), PRODUCTS)
    assert list(pp.optimal_plan(fit).groupby("product_id").price.max()) == list(RAISED.list_price)
    assert pp.simulate(fit, pp.Constant(1), 7).units.sum() == pytest.approx(later.units.sum() / weeks, rel=0.02)


@pytest.mark.parametrize("period_days", [1, 7])
@pytest.mark.parametrize(
    ("weekly", "regular"),
    [
        ([10] * 40 + [13] * 12, 13),
        ([10] * 50 + [13] * 2, 13),
        ([10] * 44 + [13] * 6 + [11] * 2, 13),
        ([13] * 46 + [10] * 6, 10),
        ([10, 10, 8, 8] * 13, 10),
        ([10] * 48 + [14, 10, 10, 10], 10),
    ],
    ids=["a rise", "a new rise", "a promotion", "a lasting cut", "high and low", "a spike"],
)
def test_draws_start_from_todays_regular_price(weekly, regular, period_days):
    dates = pd.date_range("2025-01-06", periods=364)
    logs = pd.DataFrame({"date": dates, "product_id": "A", "price": np.repeat(weekly, 7), "units": 9})[::period_days]
    for week in range(3):
        day = dates[-1] + pd.Timedelta(days=1 + 7 * week)
        (drawn,) = pp.assign(logs, None, day).itertuples()
        assert drawn.price == pytest.approx(drawn.multiplier * regular)
        hold = {"date": pd.date_range(day, periods=7), "product_id": "A", "price": drawn.price, "units": 9}
        logs = pd.concat([logs, pd.DataFrame(hold)[::period_days].assign(assignment_prob=drawn.assignment_prob)])


def test_nothing_is_drawn_or_planned_below_cost_unless_the_user_says_so():
    costs = PRODUCTS.assign(unit_cost=PRODUCTS.list_price * np.r_[1.3, np.full(11, 0.93)])
    logs, day = sold_at(ROWS.assign(slope=-3.0), ROWS.price)[LOG], LAST + pd.Timedelta(days=1)
    fit = pp.fit_demand(logs, costs)
    for rules, lowest, products in ((pp.Rules(), 0.95, 11), (pp.Rules(below_cost=True), 0.85, 12)):
        plan, drawn = pp.optimal_plan(fit, aim="revenue", rules=rules), pp.assign(logs, costs, day, rules=rules)
        assert (plan.multiplier.min(), plan.product_id.nunique(), len(drawn)) == (lowest, products, products)
        assert drawn.assignment_probs.str.startswith(f'{{"{lowest}"').all()
    assert (pp.simulate(fit, pp.Constant(0.85)).multiplier == 0.85).all()
    assert pp.check_logs(logs, costs).message.str.contains(r"below cost for 1 product \(P01\)").any()


def test_orange_juice_draws_stay_near_recent_prices(orange_juice):
    drawn = pp.assign(
        orange_juice.drop(columns="unit_cost", errors="ignore"),
        None,
        pd.Timestamp(orange_juice.date.max()) + pd.Timedelta(days=7),
    )
    recent = (
        orange_juice.sort_values("date")
        .groupby(["product_id", "store_id"])
        .tail(8)
        .astype({"store_id": str, "product_id": str})
    )
    charged = drawn.merge(recent, on=["product_id", "store_id"], suffixes=("", "_then"))
    is_near = (charged.price / charged.multiplier - charged.price_then).abs() < 0.01
    assert is_near.groupby(charged.assignment_id).any().all()


def test_an_edit_outranks_the_values_logged_before_it(tmp_path):
    logged = ROWS[[*LOG, "list_price", "unit_cost"]]
    panel = panel_after(tmp_path, {"logs.csv": logged}, {"products.csv": RAISED}, {"later.csv": adopted(1)})
    np.testing.assert_allclose(panel.catalogue[["list_price", "unit_cost"]], RAISED[["list_price", "unit_cost"]])
    np.testing.assert_allclose(panel.unit_cost, np.r_[ROWS.unit_cost, np.tile(RAISED.unit_cost, 7)])
