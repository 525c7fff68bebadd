"""The model-assisted estimators, support, and the checks that guard them."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pricing_pipeline as pp
from benchmarks import broken_feeds
from benchmarks import off_policy as study
from benchmarks.shops import measure_all, shops
from benchmarks.truth import held_value
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.checks import expectation
from pricing_pipeline.core.checks.reward_rate import check_reward_rate
from pricing_pipeline.demo import LADDER, Recipe, generate_shop, references_of
from pricing_pipeline.steps.policy_values import check_agreement


def estimates(shop, policy, logs=None, **model):
    return pp.evaluate(shop.logs if logs is None else logs, shop.products, policy, **model).set_index("estimator")


def multipliers(shop):
    return (shop.logs.price / shop.logs.product_id.map(shop.products.set_index("product_id").list_price)).round(2)


def found(logs, products, check):
    return pp.check_logs(logs, products).query("check_name == @check and severity != 'info'")


def test_quick_study():
    results = study.summarise(measure_all(study.measure, shops(2))).iloc[-1]
    assert results.times_less_error >= 15
    assert min(results.covered, results.gain_covered) >= 0.92
    assert results.doubly_robust_error > 5 * results.sustained_error


def test_intervals_hold_under_a_bandits_uneven_probabilities():
    results = measure_all(study.measure, shops(1, uneven_draws=True))
    assert results[["ips_covered", "doubly_robust_covered", "covered"]].mean().min() >= 0.87  # of 32


def test_direct_and_doubly_robust_are_as_usually_defined(shop):
    prices = shop.logs.price.to_numpy().reshape(-1, 40)
    logs = shop.logs.assign(reference=references_of(prices, shop.products.list_price.to_numpy(), Recipe()).ravel())
    rows = logs.dropna().merge(shop.products)

    def design(price):
        columns = [
            np.log(price),
            np.log(price / rows.reference),
            rows.date.dt.day_of_week >= 5,
            pd.get_dummies(rows.product_id),
        ]
        return np.column_stack(columns).astype(float)

    glm = sm.GLM(np.c_[rows.units, rows.sessions - rows.units], design(rows.price), sm.families.Binomial()).fit()

    def margin(price):
        return glm.predict(design(price)) * rows.sessions * (price - rows.unit_cost)

    weight = ((rows.price / rows.list_price).round(2) == 0.9) / rows.assignment_prob
    direct = margin(0.9 * rows.list_price).mean()
    robust = direct + np.mean(weight * (rows.units * (rows.price - rows.unit_cost) - margin(rows.price)))
    table = estimates(shop, pp.Constant(0.9), anchor="average", memory=0.9, pooled=True, time_effects=False)
    assert list(table.estimate[["direct", "doubly_robust"]]) == pytest.approx([direct, robust], rel=1e-6)
    assert table.horizon.to_dict() == dict.fromkeys(table.index[:4], "one_step") | {"sustained": "sustained"}
    assert table.anchor["sustained"] == "average"
    assert table.largest_weight["ips"] == pytest.approx(1 / 0.13)
    np.testing.assert_allclose(
        table.percent, 100 * (table.estimate / (rows.units * (rows.price - rows.unit_cost)).mean() - 1)
    )


def test_sustained_follows_each_kind_of_candidate(shop):
    products, day = shop.products, np.arange(84)[:, None]
    garden = np.where(products.category == "garden", 1.1, 1.0)
    mixes = np.random.default_rng(0).choice([0.9, 1.1], (40, 12, 40)).repeat(7, axis=1)
    truths = [
        (pp.ByCategory({"garden": 1.1}), [garden]),
        (pp.PriceList(dict(zip(products.product_id, (garden * products.list_price).round(2), strict=True))), [garden]),
        (pp.Promotions(0.85, every_weeks=3), [np.where(day % 21 >= 14, 0.85, 1.0)]),
        (pp.Promotions(0.9, dates=[(date(2025, 5, 26), date(2025, 6, 24))]), [np.where(day < 30, 0.9, 1.0)]),
        (pp.RandomMix({0.9: 0.5, 1.1: 0.5}), mixes),
        (lambda state: np.full(len(state.ids), 1.15 if state.day < 42 else 0.85), [np.where(day < 42, 1.15, 0.85)]),
    ]
    for policy, paths in truths:
        row, truth = (
            estimates(shop, policy).loc["sustained"],
            np.mean([held_value(shop, Recipe(), path) for path in paths]),
        )
        assert row.ci_low < truth < row.ci_high
        assert row.estimate == pytest.approx(truth, rel=0.015)


def test_sustained_heeds_a_rung_that_sold_badly(shop):
    cliff = (multipliers(shop) == 1.05) & (shop.logs.assignment_prob < 1)
    logs, truth = (
        shop.logs.assign(units=shop.logs.units.mask(cliff, shop.logs.units // 2)),
        held_value(shop, Recipe(), 1.05),
    )
    assert estimates(shop, pp.Constant(1.05), logs).estimate["sustained"] == pytest.approx(truth / 2, rel=0.06)
    plain = estimates(shop, pp.Constant(1.05), logs, pooled=True)
    assert plain.estimate["sustained"] < 0.72 * truth
    assert plain.status["sustained"] == "unreliable"
    assert "less than the model expects" in next(check_agreement(plain.assign(status="ok").reset_index())).message
    assert not list(check_agreement(estimates(shop, pp.Constant(1.05)).reset_index()))


def test_support_is_by_experiment_unless_vectors_were_recorded(shop):
    is_top, dates = multipliers(shop) == 1.15, shop.logs.date
    assert set(estimates(shop, pp.Constant(1.15), shop.logs[~(is_top & (shop.logs.product_id < "P010"))]).status) == {
        "ok"
    }
    two_experiments = shop.logs[(dates < "2025-06-30") | ((dates >= "2025-07-14") & ~is_top)]
    assert set(estimates(shop, pp.Constant(1.15), two_experiments).status) == {"unsupported"}

    full, narrow = dict(zip(LADDER.tolist(), Recipe().probabilities, strict=True)), {0.85: 0.5, 1.0: 0.5}
    vectors = pd.Series(json.dumps(full), shop.logs.index).mask(shop.logs.product_id == "P003", json.dumps(narrow))
    is_possible = (shop.logs.product_id != "P003") | multipliers(shop).isin(narrow)
    table = estimates(shop, pp.Constant(1.15), shop.logs.assign(assignment_probs=vectors)[is_possible])
    assert table.reason["sustained"].startswith("The experiment could not draw 1.15 of list price for 1 product (P003)")
    assert table.estimate.isna().all()


def test_few_draws_are_unreliable():
    shop = generate_shop(0, Recipe(products=6))
    assert set(estimates(shop, pp.Constant(1.1)).status) == {"unreliable"}


def test_misspelt_names_and_unsound_policies_are_errors(shop):
    for policy, message in (
        (pp.ByCategory({"gardn": 1.1}), "Did you mean 'garden'"),
        (lambda state: -1.0, "multipliers above 0"),
        (lambda state: 1 / 0, "ZeroDivisionError"),
        (1.1, "Expected a policy"),
    ):
        with pytest.raises(pp.InputError, match=message):
            estimates(shop, policy)


def test_zero_propensity_names_the_rungs(shop):
    assert found(shop.logs, shop.products, "zero_propensity").empty
    history = shop.logs[shop.logs.assignment_prob.isna()]
    assert list(found(history, shop.products, "zero_propensity").multiplier) == [0.9, 0.95, 1.05, 1.1, 1.15]
    assert list(found(shop.logs[multipliers(shop) != 1.15], shop.products, "zero_propensity").multiplier) == [1.15]


def test_propensity_calibration(shop):
    logs, uneven = shop.logs, generate_shop(0, Recipe(uneven_draws=True))
    assert found(logs, shop.products, "propensity_calibration").empty
    assert found(uneven.logs, uneven.products, "propensity_calibration").empty
    wrong = logs.assign(assignment_prob=logs.assignment_prob.mask(multipliers(shop) == 1.1, 0.3))
    assert list(found(wrong, shop.products, "propensity_calibration").multiplier) == [1.1]


def test_quick_broken_feed_study():
    results = measure_all(broken_feeds.measure, shops(1))
    assert results[["all", "none"]].all(axis=None)
    assert results["double"].sum() >= 14  # of 16
    assert results.false_alarm.sum() <= 1


@pytest.mark.parametrize("as_if_large", [False, True])
@pytest.mark.parametrize("fault", ["all", "none", "double"])
@pytest.mark.parametrize("what", ["day", "product for a month", "arm for six weeks"])
def test_other_broken_feeds_are_held_out_and_little_else(shop, monkeypatch, what, fault, as_if_large):
    if as_if_large:
        monkeypatch.setattr(expectation, "_ENOUGH_ROWS", 1)
        monkeypatch.setattr(expectation, "_ENOUGH_SERIES", 20)
    logs = shop.logs
    broken = {
        "day": logs.date == "2025-07-02",
        "product for a month": (logs.product_id == "P010") & (logs.date >= "2025-07-21"),
        "arm for six weeks": (multipliers(shop) == 1.05) & (logs.date >= "2025-07-07"),
    }[what]
    logs = logs.assign(units=logs.units.mask(broken, broken_feeds.FAULTS[fault](logs)))
    _, held_out = check_reward_rate(panel_of(logs, shop.products), LADDER)
    assert held_out[broken].mean() >= 0.7
    assert held_out[~broken].sum() <= 10
    assert not check_reward_rate(panel_of(logs, shop.products), LADDER, set(logs.date[broken].dt.date))[1][broken].any()


def test_products_that_seldom_sell_are_not_taken_for_a_broken_feed():
    random, days, products = np.random.default_rng(0), 500, 80
    sold = (random.random((days, products)) < 0.01) * random.integers(1, 9, (days, products))
    price = pd.DataFrame(np.where(sold, random.choice([10, 8, 3], sold.shape), np.nan)).ffill().bfill().fillna(10)
    rows = pd.MultiIndex.from_product([pd.date_range("2025-01-01", periods=days), range(products)])
    logs = rows.to_frame(False, ["date", "product_id"]).assign(price=price.to_numpy().ravel(), units=sold.ravel())
    findings, held_out = check_reward_rate(panel_of(logs, None), LADDER)
    assert not held_out.any()
    assert {finding.severity for finding in findings} <= {"info"}
