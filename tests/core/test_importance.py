import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import pricing_pipeline as pp


def by_estimator(table):
    return table.set_index("estimator")


def test_open_bandit_figures(real_data):
    log = pd.read_csv(real_data / "open_bandit_bts.csv")
    table = by_estimator(pp.estimate_value(log.click, log.propensity_score, np.full(len(log), 1 / 34)))
    assert table.estimate["ips"] == pytest.approx(0.00300863, abs=5e-9)
    assert table.estimate["snips"] == pytest.approx(0.00318942, abs=5e-9)
    assert table.effective_sample_size["ips"] == pytest.approx(655.7, abs=0.05)
    assert list(table.status) == ["ok", "ok"]


def test_by_hand():
    table = by_estimator(pp.estimate_value([1, 2, 3, 4], [0.5, 0.25, 0.5, 0.5], [1, 1, 0, 0]))
    assert table.estimate.to_dict() == pytest.approx({"ips": 10 / 4, "snips": 10 / 6})
    assert table.effective_sample_size["ips"] == pytest.approx(36 / 20)
    assert set(table.status) == {"unreliable"}


def test_clustered_errors_equal_statsmodels():
    random = np.random.default_rng(0)
    cluster = np.arange(300).repeat(7)
    target, reward = (random.random(300) < 0.3)[cluster] * 1.0, random.gamma(2, size=300)[cluster] + random.random(2100)
    table = by_estimator(pp.estimate_value(reward, 0.3, target, cluster))
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}}
    outside = {
        "ips": sm.OLS(target / 0.3 * reward, np.ones(2100)).fit(**clustered),
        "snips": sm.WLS(reward, np.ones(2100), target / 0.3).fit(**clustered),
    }
    for name, result in outside.items():
        half_width = stats.t.ppf(0.975, table.effective_sample_size[name] - 1) * result.bse[0]
        assert table.ci_high[name] == pytest.approx(result.params[0] + half_width)


def test_a_choice_never_logged_is_unsupported_not_zero():
    table = pp.estimate_value([1.0, 2.0], [0.5, 0.5], [0, 0])
    assert set(table.status) == {"unsupported"}
    assert table[["estimate", "ci_low", "ci_high"]].isna().all(axis=None)


def test_probabilities_that_cannot_be_right_are_unreliable():
    target = np.arange(4000) % 4 == 0
    table = pp.estimate_value(np.ones(4000), 0.5, target)
    assert set(table.status) == {"unreliable"}
    assert "average 0.50" in table.reason[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [0.5, 0], 1), "logged_prob must be above 0"),
        (([1, 2], 0.5, [1, 2]), "target_prob must be between"),
        (([1, np.nan], 0.5, 1), "reward is missing or infinite at position 1"),
        (([1, 2], [0.5], 1), "one number for each row"),
        (([], [], []), "one number for each row"),
        (([1, 2], 0.5, 1, ["a", None]), "cluster must have a label"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(pp.InputError, match=message):
        pp.estimate_value(*arguments)


@pytest.mark.parametrize("reward", ["margin", "margin_per_session", "conversion", "revenue"])
def test_evaluate_is_the_definition_clustered_on_the_draw(shop, reward):
    rows = shop.logs.dropna().merge(shop.products)
    margin = rows.units * (rows.price - rows.unit_cost)
    rewards = {"margin": margin, "margin_per_session": margin / rows.sessions, "conversion": rows.units / rows.sessions}
    matches = (rows.price / rows.list_price).round(2) == 1.10
    expected = pp.estimate_value(
        rewards.get(reward, rows.units * rows.price), rows.assignment_prob, matches, rows.assignment_id
    )
    found = by_estimator(pp.evaluate(shop.logs, shop.products, pp.Constant(1.10), reward)).loc[["ips", "snips"]]
    columns = ["estimate", "ci_low", "ci_high", "effective_sample_size"]
    np.testing.assert_allclose(found[columns], expected[columns])


@pytest.mark.parametrize("change", ["no ids", "ids name the week", "three stores share each draw"])
def test_draws_are_inferred(shop, change):
    logs = shop.logs.drop(columns="assignment_id")
    if change == "ids name the week":
        logs = logs.assign(assignment_id=shop.logs.assignment_id.str.split("-").str[1])
    if change == "three stores share each draw":
        logs = pd.concat(logs.assign(store_id=store) for store in "abc")
    named, inferred = (by_estimator(pp.evaluate(each, shop.products, pp.Constant(1.0))) for each in (shop.logs, logs))
    columns = ["estimate", "ci_low", "effective_sample_size"]
    np.testing.assert_allclose(inferred.loc["ips", columns].astype(float), named.loc["ips", columns].astype(float))


def test_unsupported_candidates_say_why(shop):
    def reason(logs, products, multiplier):
        table = pp.evaluate(logs, products, pp.Constant(multiplier))
        assert set(table.status) == {"unsupported"}
        assert table.estimate.isna().all()
        return table.reason[0]

    assert "1.30" in reason(shop.logs, shop.products, 1.30)
    assert "No price was randomised" in reason(shop.logs[shop.logs.assignment_prob.isna()], shop.products, 1.0)
    capped = shop.products.assign(max_price=shop.products.list_price.where(shop.products.product_id == "P007"))
    is_above = shop.logs.price > shop.logs.product_id.map(capped.set_index("product_id").max_price)
    assert "(P007)" in reason(shop.logs[~is_above], capped, 1.10)
    # A limit that the draws broke was set after them, and leaves their evidence as it was.
    pd.testing.assert_frame_equal(*(pp.evaluate(shop.logs, each, pp.Constant(1.1)) for each in (capped, shop.products)))


def test_margin_is_never_revenue_in_disguise(shop):
    with pytest.raises(pp.InputError, match="reward='revenue'"):
        pp.evaluate(shop.logs, shop.products.drop(columns="unit_cost"), pp.Constant(1.1))
