"""Shops that the model does not describe: the plan must be right there, or say that it cannot tell."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pricing_pipeline as pp
from benchmarks import kinds as study
from benchmarks.real_shops import BLIND_KINDS, HORIZON, KINDS, LADDER, Kind, RealShop
from benchmarks.shops import measure_all
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.studies.lineup import Lineup, compare_policies
from pricing_pipeline.core.studies.scenarios import scenarios_of
from pricing_pipeline.core.studies.scope import PlanOptions, scope_of


@cache
def fitted(name):
    shop = RealShop((KINDS | BLIND_KINDS)[name], 0)
    return shop, pp.fit_demand(shop.logs, shop.products)


def gain_of(shop, plan):
    path = plan.multiplier.to_numpy().reshape(HORIZON, -1)
    return shop.future_margin(path).sum() / shop.future_margin(1.0).sum() - 1


def warnings_of(logs, products, **model):
    return pp.check_logs(logs, products, **model).query("severity != 'info'")


@pytest.mark.slow
def test_quick_study_of_every_kind():
    """One shop of each, so a kind's bounds are those of a single shop; the means are held to the targets."""
    results = measure_all(study.measure, study.cases(1, KINDS))
    by_kind = results.groupby("kind").mean()
    assert results.ok.mean() >= 0.9
    assert (results[["regret", "claim_error", "error"]].mean() <= [1.5, 3, 3]).all()
    assert results.covered.mean() >= 0.9
    assert by_kind.query("regret > 5 or claim_error > 8 or error > 8").empty


@pytest.mark.parametrize(
    ("name", "term", "truth"),
    [
        ("visits fall with price", "visits_long_run", -2.2),
        ("switching, in log prices", "cross", 1.4),
        ("switching, visits logged", "visits_cross", 2.5),
        ("stocking up for a week", "stocking_up_1_week", -1.3),
        ("a shelf that empties", "long_run", -4.0),
        ("linear demand", "bend", -3.3),
    ],
)
def test_each_term_is_found_by_name(name, term, truth):
    row = fitted(name)[1].summary().set_index("term").loc[term]
    assert abs(row.estimate - truth) < 3 * row.std_error < abs(truth)


@pytest.mark.parametrize(
    "name",
    ["switching", "a rival's price", "a rival's price for each product", "a shelf that empties", "after a peak"],
)
def test_what_real_shops_do_is_not_taken_for_a_fault(name):
    shop = RealShop(replace(KINDS[name], sales=40), 1)
    assert warnings_of(shop.logs, shop.products).message.tolist() == []


@pytest.mark.parametrize(
    "kind", [Kind(list_weeks=88, growth=0.5, peak=3), Kind(season=0.8, logs_visits=True), Kind(peak=3)]
)
def test_a_season_raises_no_warning(kind):
    shop = RealShop(kind, 0)
    assert warnings_of(shop.logs, shop.products).message.tolist() == []


def test_the_check_of_probabilities_does_not_depend_on_sales():
    shop = RealShop(Kind(), 0)
    miscounted = shop.logs.assign(assignment_prob=shop.logs.assignment_prob / 2)
    season = np.exp(2 * np.sin(shop.logs.index / 700))
    flat, seasonal = (
        warnings_of(logs, shop.products).query("check_name == 'propensity_calibration'").message.tolist()
        for logs in (miscounted, miscounted.assign(units=np.round(miscounted.units * season)))
    )
    assert flat == seasonal != []


def test_draws_by_category_are_counted_as_such():
    shop = RealShop(Kind(), 0)
    first = shop.logs.groupby(["date", shop.logs.product_id.map(shop.products.set_index("product_id").category)])
    list_price = np.tile(shop.list_price, shop.days)
    logs = shop.logs.assign(
        price=((shop.logs.price / list_price).groupby(first.ngroup()).transform("first") * list_price)
    )
    assert pp.fit_demand(logs, shop.products).model.draws == pytest.approx(8 * 16, abs=2)
    findings = pp.check_logs(logs, shop.products)
    assert "propensity_calibration" not in set(findings.check_name)
    assert findings.message.str.contains("always moved together").any()


def test_the_forecast_starts_from_todays_level_and_follows_the_year():
    for name, tolerance in (("after a peak", 0.06), ("seasons, two years", 0.1)):
        shop, fit = fitted(name)
        weeks = pp.simulate(fit, pp.Constant(1.0), 175).margin.to_numpy().reshape(25, -1).sum(axis=1)
        path = np.vstack([shop.path, np.ones((175, len(shop.cost)))])
        truth = shop.margin(path)[shop.days :].reshape(25, -1).sum(axis=1)
        np.testing.assert_allclose(weeks, truth, rtol=tolerance)


def test_a_peak_comes_back_a_year_later():
    shop, fit = fitted("seasons, two years")
    by_day = pp.simulate(fit, pp.Constant(1.0), 730).groupby("date").units.sum().rolling(7, center=True).mean()
    for year in (1, 2):
        peak = by_day.iloc[365 * (year - 1) : 365 * year].idxmax() - shop.logs.date.max()
        assert peak.days == pytest.approx(365 * year - 35, abs=10)


def test_the_plan_sells_no_more_than_is_supplied():
    for name in ("a shelf that empties", "a fixed delivery"):
        shop, fit = fitted(name)
        sold = pp.simulate(fit, pp.Constant(0.85)).groupby("product_id").units.sum().to_numpy()
        supplied = shop.shelf * HORIZON / 7 + shop.logs.stock.tail(48).to_numpy() * shop.kind.carries_over
        np.testing.assert_allclose(sold, supplied, rtol=0.03)


@pytest.mark.parametrize("name", ["a shelf that empties", "a fixed delivery"])
@pytest.mark.parametrize(
    "damaged",
    [
        lambda logs: logs.sample(frac=0.8, random_state=0),
        lambda logs: logs[logs.units > 0],
        lambda logs: logs.assign(stock=logs.stock.sample(frac=0.8, random_state=0)),
    ],
    ids=["missing rows", "no rows while sold out", "blank counts"],
)
def test_gaps_in_the_record_of_stock_leave_the_supply_and_the_plan_alone(name, damaged):
    shop, whole = fitted(name)
    fit = pp.fit_demand(damaged(shop.logs), shop.products)
    assert np.mean(np.isclose(fit.series.supply, whole.series.supply, rtol=0.05)) > 0.9
    assert gain_of(shop, pp.optimal_plan(fit)) > gain_of(shop, pp.optimal_plan(whole)) - 0.005
    assert pp.simulate(fit, pp.Constant(1)).margin.sum() == pytest.approx(shop.future_margin(1.0).sum(), rel=0.02)


def test_products_that_compete_are_told_from_those_that_do_not():
    shop, fit = fitted("some products compete")
    assert np.mean((fit.response.slopes["cross"] > 1.1) == shop.competes) > 0.9


def test_a_last_lot_is_not_sold_twice():
    shop = RealShop(Kind(slope=-4.0), 0)
    left = shop.logs.units[::-1].groupby(shop.logs.product_id).cumsum()[::-1] - shop.logs.units + 300
    logs = shop.logs.assign(stock=left.where(shop.logs.product_id == "P00000"))
    plan = pp.optimal_plan(fit := pp.fit_demand(logs, shop.products)).groupby("product_id").multiplier.mean()
    assert (plan["P00000"], plan.median()) == pytest.approx((1.15, 0.85))
    assert pp.simulate(fit, "fixed").groupby("product_id").units.sum()["P00000"] == pytest.approx(300, rel=0.02)


@pytest.mark.parametrize("stock", [0, 5, 999, -3])
def test_a_stock_that_nobody_tracks_changes_nothing(stock):
    shop, fit = fitted("plain, no memory or visits")
    other = pp.fit_demand(shop.logs.assign(stock=stock), shop.products)
    pd.testing.assert_frame_equal(*(pp.simulate(each, pp.Constant(0.85), 7) for each in (fit, other)))


@pytest.mark.parametrize("logs_stock", [True, False])
def test_outages_that_ignore_price_lower_every_value_alike(logs_stock):
    shop = RealShop(Kind(), 0)
    is_out = (np.random.default_rng(0).random((shop.days // 4, 48)) < 0.1).repeat(4, axis=0)
    logs = shop.logs.assign(units=shop.logs.units * ~is_out.ravel(), stock=np.where(is_out, 0, 200).ravel())
    logs = logs if logs_stock else logs.drop(columns="stock")
    held = pp.evaluate(logs, shop.products, pp.Constant(1.1)).set_index("estimator").loc["sustained"]
    path = np.where(np.arange(shop.days)[:, None] < shop.first_drawn, shop.path, 1.1)
    assert held.estimate == pytest.approx((shop.margin(path) * ~is_out)[shop.first_drawn :].mean(), rel=0.03)
    forecast = pp.simulate(pp.fit_demand(logs, shop.products), pp.Constant(1.0)).margin.sum()
    assert forecast == pytest.approx(0.9 * shop.future_margin(1.0).sum(), rel=0.04)
    assert set(warnings_of(logs, shop.products).check_name) - {"reward_rate"} == (set() if logs_stock else {"stock"})


def test_an_empty_shelf_without_a_stock_column_is_flagged_and_not_planned_into():
    shop, fit = fitted("a shelf that empties, no stock column")
    assert {"stock", "model_fit"} <= set(warnings_of(shop.logs, shop.products).check_name)
    assert set(pp.evaluate(shop.logs, shop.products, pp.Constant(0.9)).query("horizon == 'sustained'").status) == {
        "unreliable"
    }
    assert gain_of(shop, pp.optimal_plan(fit)) > 0


def test_lumpy_and_slow_sales_are_no_empty_shelf():
    shop = RealShop(Kind(sales=0.7, season=0.8), 0)
    for pack in (1, 12):
        assert not panel_of(shop.logs.assign(units=pack * shop.logs.units), shop.products).empty_run.any()


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("switching", "sales: neighbours"),
        ("visits fall with price", "visits: own price"),
        ("a rival's price", "sales: own price"),
        ("stocking up for a week", "sales: a week earlier"),
    ],
)
def test_the_draws_expose_a_plain_model_and_the_plan_falls_back(name, test):
    shop, plain = fitted(name)[0], {"pooled": True, "anchor": "none"}
    fit = pp.fit_demand(shop.logs, shop.products, **plain)
    assert test in set(fit.misfits.test)
    held = pp.evaluate(shop.logs, shop.products, pp.Constant(1.1), **plain).set_index("estimator").loc["sustained"]
    assert (held.status, "model is wrong" in held.reason) == ("unreliable", True)
    assert held.ci_low < shop.held_value(1.1) < held.ci_high
    assert gain_of(shop, pp.optimal_plan(fit)) > -0.005
    assert gain_of(shop, pp.optimal_plan(replace(fit, misfits=fit.misfits[:0]))) < -0.03


def test_the_draws_expose_an_effect_that_no_term_has():
    shop = RealShop(Kind(slope=-3.2, sales=30), 0)
    long_ago = np.vstack([np.ones((42, 48)), shop.path[:-42]]).ravel()
    logs = shop.logs.assign(units=np.random.default_rng(0).binomial(shop.logs.units, (long_ago / 1.15) ** 1.5))
    fit = pp.fit_demand(logs, shop.products)
    assert "sales: five to eight weeks earlier" in set(fit.misfits.test)
    assert pp.optimal_plan(fit).multiplier.mean() > 0.97
    assert pp.optimal_plan(replace(fit, misfits=fit.misfits[:0])).multiplier.mean() < 0.92


def test_without_categories_the_shop_is_one_group_and_the_interval_says_how_little_that_shows():
    shop, fit = fitted("switching, no categories")
    assert "no categories" in pp.check_logs(shop.logs, shop.products).query("check_name == 'switching'").message.item()
    held = pp.evaluate(shop.logs, shop.products, pp.Constant(1.1)).set_index("estimator").loc["sustained"]
    assert held.ci_low < shop.held_value(1.1) < held.ci_high
    assert fit.shop.groups.share.sum() == pytest.approx(1)


def test_switching_is_within_a_store():
    north, south = (RealShop(KINDS["switching, in log prices"], 0) for _ in range(2))
    south.path[south.first_drawn :] = np.random.default_rng(1).choice(LADDER, (16, 48)).repeat(7, axis=0)
    logs = pd.concat([north.logs.assign(store_id="north"), south.draw_logs().assign(store_id="south")])
    fit = pp.fit_demand(logs, north.products)
    assert fit.summary().set_index("term").estimate["cross"] == pytest.approx(1.4, abs=0.25)
    path = np.where(fit.series.store_id == "north", 0.85, 1.0)
    units = [pp.simulate(fit, lambda _, each=each: each, 7).query("store_id == 'south'").units for each in (path, 1.0)]
    np.testing.assert_allclose(*units)


def test_estimators_that_move_one_price_are_not_ok_where_products_compete():
    shop, _ = fitted("switching")
    status = pp.evaluate(shop.logs, shop.products, pp.Constant(0.9)).set_index("estimator").status
    assert list(status[status == "ok"].index) == ["sustained"]


def test_every_policy_and_the_bandit_count_the_neighbours():
    shop, fit = fitted("switching")
    panel, scope = panel_of(shop.logs, shop.products), scope_of(fit, PlanOptions())
    values = compare_policies(Lineup(panel, fit, scope, with_q_learning=False))["policy_values"].set_index("policy")
    assert (values.mean_multiplier[["greedy", "fixed", "optimal", "plan"]] > 1.05).all()
    assert pp.simulate(fit, "q_learning").multiplier.mean() > 1.03
    true_gain = gain_of(shop, pp.optimal_plan(fit)) * shop.future_margin(1.0).sum()
    assert values.gain_ci_low["plan"] < true_gain < values.gain_ci_high["plan"]
    assert pp.assign(shop.logs, shop.products, fit.model.next_date).multiplier.mean() > 1.05

    shops = {each.name: each.shop for each in scenarios_of(panel, fit, scope, ModelOptions(), False)}
    dear = np.full((7, 48), 1.1) * shop.list_price
    less, fitted_units, more = (
        each.units_along(dear).sum() for each in (shops["switching_less"], scope.shop, shops["switching_more"])
    )
    assert 1.03 * less < fitted_units < more / 1.03


def test_tax_is_the_same_as_prices_without_it():
    shop = RealShop(KINDS["tax"], 0)
    net_logs = shop.logs.assign(price=shop.logs.price / 1.2)
    net_products = shop.products.assign(list_price=shop.products.list_price / 1.2).drop(columns="tax_rate")
    pairs, rules = ((shop.logs, shop.products), (net_logs, net_products)), pp.Rules(min_margin=0.33)
    gross, net = (pp.simulate(pp.fit_demand(*each), "fixed", 14, rules=rules) for each in pairs)
    np.testing.assert_allclose(gross[["multiplier", "margin"]], net[["multiplier", "margin"]], rtol=1e-6)
    np.testing.assert_allclose(gross.revenue, 1.2 * net.revenue, rtol=1e-6)
    np.testing.assert_allclose(*(pp.evaluate(*each, pp.Constant(1.1)).estimate for each in pairs), rtol=1e-6)
    with pytest.raises(pp.InputError, match=r"such as 0\.2 or 20%"):
        pp.fit_demand(shop.logs, shop.products.assign(tax_rate=20))


def test_orange_juice_brands_compete(orange_juice):
    """A Poisson fit with the share-weighted mean of log price as one more column gives about 2."""
    products = pd.DataFrame({"product_id": orange_juice.product_id.unique(), "category": "juice"})
    cross = pp.fit_demand(orange_juice, products, controls=["deal", "feat"]).summary().set_index("term").loc["cross"]
    assert 1 < cross.ci_low < 1.9 < cross.ci_high
    assert cross.evidence == "observational"


def test_a_cross_slope_that_differs_by_category_is_not_taken_as_shrunk():
    fit = fitted("some categories compete")[1]
    by_category = fit.by_product().cross.groupby(fit.products.category).mean()
    assert by_category.iloc[:4].min() > 1.5 > 0.7 > by_category.iloc[4:].abs().max()
    assert fit.model.cross_variance_saved == 0


def test_a_neighbour_without_a_row_is_still_on_sale():
    shop = RealShop(replace(KINDS["switching, in log prices"], sales=5000), 0)
    is_monday = shop.logs.date.dt.day_of_week == 0
    logs = shop.logs[is_monday | (np.random.default_rng(0).random(len(shop.logs)) < 0.5)]
    cross = pp.fit_demand(logs, shop.products).response.slopes["cross"]
    assert cross.mean() == pytest.approx(shop.slope.mean() - shop.kind.switching, abs=0.1)


def test_switching_that_cannot_be_measured_counts_against_cuts():
    shop = RealShop(replace(KINDS["switching"], category_size=48, shocks=0.1), 0)
    fit = pp.fit_demand(shop.logs, shop.products)
    assert "only roughly" in pp.check_logs(shop.logs, shop.products).query("check_name == 'switching'").message.item()
    assert gain_of(shop, pp.optimal_plan(fit)) > gain_of(shop, pp.simulate(fit, "fixed")) + 0.04
