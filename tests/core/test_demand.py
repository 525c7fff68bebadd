"""The demand model against known truth, and on awkward data."""

import numpy as np
import pandas as pd
import pytest

import pricing_pipeline as pp
from benchmarks import demand as study
from benchmarks.shops import measure_all, shops
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.demand.evidence import evidence_sample
from pricing_pipeline.core.demand.linearised import Cells, linearise, response_of
from pricing_pipeline.core.demand.mixed import Mixed, Spread
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.studies.validation import backtest
from pricing_pipeline.demo import Recipe, generate_shop, references_of
from pricing_pipeline.steps.backtest import check_backtest


def terms(fit):
    return fit.summary().set_index("term")


def causes(logs, products, **model):
    findings = pp.check_logs(logs, products, **model)
    return " ".join(findings.query("check_name == 'identification' and severity == 'warning'").message)


@pytest.mark.slow
def test_quick_recovery_study():
    """Bounds leave room for the noise of 48 shops; the full study is held to the targets."""
    results = measure_all(study.measure, shops(3))
    assert results.right_anchor.mean() >= 0.9
    assert results.memory_error.mean() <= 0.03
    assert results.covered.mean() >= 0.9
    different = results[results.products == "different"]
    assert different.product_error.mean() <= 0.6 * different.pooled_error.mean()


def test_shrinkage_equals_a_dense_mixed_model():
    """With effects of time by category and for the shop, and gaps in the logs."""
    shop = generate_shop(2, Recipe(products=8, history_days=0, slope_spread=1.0, weekly_product_shock=0.2))
    panel = panel_of(shop.logs[shop.logs.date.dt.day_of_week < 5].sample(frac=0.9, random_state=0), shop.products)
    sample, form = evidence_sample(panel, ModelOptions(time_effects=False))[1], Form("average", 0.9)
    prices, glm = sample.price_terms(form), sample.fit(form)
    linearised = linearise(Cells(sample, with_times=True), glm)
    sums = linearised.sums(
        [(name, linearised.split(each)) for name, each in prices.items()], linearised.split(response_of(glm))
    )
    slopes = {("product", "long_run"): 0.8, ("product", "short_run"): 0.2, ("category", "long_run"): 0.3}
    spreads = {Spread(level, ((name, 1.0),)): variance for (level, name), variance in slopes.items()}
    mixed = Mixed(sums, spreads | {Spread("category", pattern="shock"): 0.01, Spread("shop", pattern="drift"): 0.005})

    def same(codes):
        return codes[:, None] == codes

    category, week = panel.category_of_product, sample.week
    alike = {"product": same(sample.product), "category": same(category[sample.product])}
    covariance = np.diag(linearised.dispersion / linearised.weight) + linearised.shock * same(sample.product_week)
    covariance += sum(
        size * np.outer(prices[name], prices[name]) * alike[level] for (level, name), size in slopes.items()
    )
    precision = np.linalg.inv(covariance + 0.01 * same(week) * alike["category"] + 0.005 * np.minimum.outer(week, week))
    design = np.c_[np.array(list(prices.values())).T, np.eye(8)[sample.product]]
    information = design.T @ precision @ design
    centre = np.linalg.solve(information, design.T @ precision @ response_of(glm))
    pull = np.bincount(sample.product, prices["long_run"] * (precision @ (response_of(glm) - design @ centre)))
    assert linearised.shock > 0.01
    np.testing.assert_allclose(mixed.by_product[:, 0], centre[0] + 0.8 * pull + 0.3 * same(category) @ pull, atol=1e-6)
    np.testing.assert_allclose(mixed.centre.covariance, np.linalg.inv(information)[:2, :2], rtol=1e-6)


def test_only_randomised_rows_set_the_price_terms(shop):
    garbled = shop.logs.assign(units=shop.logs.units.where(shop.logs.assignment_prob < 1, shop.logs.sessions // 2))
    pd.testing.assert_frame_equal(*(pp.fit_demand(logs, shop.products).summary() for logs in (shop.logs, garbled)))


def test_a_new_product_borrows_from_its_category():
    keen, calm = (generate_shop(seed, Recipe(products=15, long_run=slope)) for seed, slope in ((1, -4.0), (2, -1.0)))
    logs, products = (
        pd.concat([a.assign(category="keen"), b.assign(product_id="C" + b.product_id, category="calm")])
        for a, b in (
            (keen.logs.drop(columns="assignment_id"), calm.logs.drop(columns="assignment_id")),
            (keen.products, calm.products),
        )
    )
    is_new = logs.product_id.isin(["P001", "CP001"])
    slopes = (
        pp.fit_demand(logs[~is_new | (logs.date == logs.date.max())], products).by_product().set_index("product_id")
    )
    assert slopes.long_run["P001"] < -3 < -2 < slopes.long_run["CP001"]


@pytest.mark.parametrize("anchor", ["average", "lowest"])
def test_a_supplied_reference_is_used_and_gives_the_memory(anchor):
    recipe = Recipe(anchor=anchor, memory=0.8)
    shop = generate_shop(4, recipe)
    references = references_of(shop.logs.price.to_numpy().reshape(-1, 40), shop.products.list_price.to_numpy(), recipe)
    fit = pp.fit_demand(shop.logs.assign(reference_price=references.ravel()), shop.products)
    assert (fit.anchor, fit.model.memory_source) == (anchor, "reference_price")
    assert fit.model.memory == pytest.approx(0.8, abs=1e-3)


def test_estimating_memory_widens_the_long_run_interval(shop):
    free = pp.fit_demand(shop.logs, shop.products)
    given = pp.fit_demand(shop.logs, shop.products, anchor="average", memory=free.model.memory)
    assert free.long_run.std_error > 1.2 * given.long_run.std_error
    assert free.long_run.estimate == pytest.approx(free.by_product().long_run.mean())


def test_thin_data_keeps_the_reference_effect_and_says_that_anchors_are_close():
    shop = generate_shop(0, Recipe(products=6, sessions=8))
    fit = pp.fit_demand(shop.logs, shop.products)
    assert fit.anchor != "none"
    assert fit.long_run.ci_low < -1.6 < fit.long_run.ci_high
    assert pp.check_logs(shop.logs, shop.products).message.str.contains("cannot tell").any()


def test_identification_names_the_cause(shop):
    logs, products = shop.logs, shop.products
    history = logs[logs.assignment_prob.isna()]
    assert causes(logs, products) == ""
    assert "no variation" in causes(history[history.date < "2025-01-20"], products)
    assert "only sitewide" in causes(history, products)
    daily, rising = generate_shop(0, Recipe(hold_days=1)), generate_shop(0, Recipe(long_run=1.5, anchor="none"))
    assert "redrawn too often" in causes(daily.logs, daily.products)
    assert "sales rise with price" in causes(rising.logs, rising.products)
    sold = history[history.units > 0]
    assert "derived from quantity" in causes(
        sold.assign(price=(sold.price * sold.units**0.95).round(2) / sold.units), None
    )
    sale = (history.price < history.groupby("product_id").price.transform("max")) * 1
    assert "only together with" in causes(history.assign(sale=sale), products, controls=["sale"])


def test_logs_without_their_zeros_give_no_plan():
    shop = generate_shop(0, Recipe(sessions=4))
    logs = shop.logs[shop.logs.units > 0].drop(columns="sessions")
    assert "without a sale are absent" in causes(logs, shop.products)
    assert set(pp.evaluate(logs, shop.products, pp.Constant(1.1)).status) == {"unreliable"}
    with pytest.raises(pp.NotIdentifiedError, match="without a sale"):
        pp.optimal_plan(pp.fit_demand(logs, shop.products))


def first(logs):
    return logs.product_id == "P001"


AWKWARD = {
    "never sells": lambda logs: logs.assign(units=logs.units.mask(first(logs), 0)),
    "always sells": lambda logs: logs.assign(units=logs.units.mask(first(logs), logs.sessions)),
    "zero sessions": lambda logs: logs.assign(
        **{name: logs[name].mask(logs.index % 9 == 0, 0) for name in ("units", "sessions")}
    ),
    "some sessions unknown": lambda logs: logs.assign(sessions=logs.sessions.mask(logs.index % 9 == 0)),
    "more units than sessions": lambda logs: logs.assign(units=3 * logs.units),
    "one product": lambda logs: logs[logs.product_id == "P018"],
    "closed at weekends": lambda logs: logs.assign(units=logs.units.mask(logs.date.dt.day_of_week >= 5, 0)),
    "gaps": lambda logs: logs.sample(frac=0.5, random_state=0),
    "stores": lambda logs: pd.concat([logs.assign(store_id=1), logs.iloc[::3].assign(store_id=2)]),
    "spreadsheet headers": lambda logs: logs.rename(columns=lambda name: name.replace("_", " ").title()),
}


@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_data_gives_sound_results(shop, change):
    logs = AWKWARD[change](shop.logs)
    fit = pp.fit_demand(logs, shop.products)
    assert fit.long_run.evidence == "randomised"
    assert np.isfinite(fit.summary().select_dtypes("number")).all(axis=None)
    assert np.isfinite(fit.by_product().select_dtypes("number")).all(axis=None)
    assert -5 < fit.first_response[0] < -2
    assert np.isfinite(pp.simulate(fit, "optimal", 14).margin).all()
    assert np.isfinite(pp.evaluate(logs, shop.products, pp.Constant(1.0)).estimate).all()


def test_collinear_controls_are_dropped_and_named(shop):
    rain = np.random.default_rng(0).normal(size=len(shop.logs))
    logs = shop.logs.assign(rain=rain, wet=2 * rain + 1, one=1.0)
    assert list(terms(pp.fit_demand(logs, shop.products, controls=["rain", "wet", "one"])).index[-2:]) == [
        "weekend",
        "rain",
    ]
    assert (
        pp.check_logs(logs, shop.products, controls=["rain", "wet", "one"])
        .message.str.contains("explain wet, one")
        .any()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda logs: logs.assign(units=0), "never sells"),
        (
            lambda logs: logs.assign(
                units=logs.sessions * (logs.price < logs.groupby("product_id").price.transform("median"))
            ),
            "no finite solution",
        ),
        (lambda logs: logs.head(0), "no rows"),
        (lambda logs: pd.concat([logs, logs.head(1)]), "must be unique"),
        (lambda logs: logs.assign(price=-logs.price), "price must be above 0"),
        (lambda logs: logs.assign(date="01/02/2024"), "must hold dates"),
        (lambda logs: logs.rename(columns={"units": "unit"}), "Did you mean 'unit'"),
        (lambda logs: "logs.csv", "must be a pandas DataFrame"),
    ],
)
def test_hopeless_data_gives_a_clear_error(shop, change, message):
    with pytest.raises(pp.PricingError, match=message):
        pp.fit_demand(change(shop.logs), shop.products)


def test_the_backtest_credits_a_right_model_and_flags_one_that_has_stopped_being_right(shop):
    def scores_of(logs):
        panel = panel_of(logs, shop.products)
        return backtest(panel, pp.fit_demand(shop.logs, shop.products), ModelOptions())

    scores, calibration = scores_of(shop.logs)
    assert (scores.rows[0], list(check_backtest(scores))) == (40 * 21, [])
    assert scores.improvement_ci_low[0] > 0.2
    np.testing.assert_allclose(calibration.observed, calibration.predicted, atol=0.08)

    late = shop.logs.date >= scores.first_date[0]
    rate = shop.logs.units.groupby(shop.logs.product_id).transform("mean") / shop.logs.sessions.groupby(
        shop.logs.product_id
    ).transform("mean")
    deaf = shop.logs.units.mask(late, np.random.default_rng(0).binomial(shop.logs.sessions, rate))
    assert [finding.severity for finding in check_backtest(scores_of(shop.logs.assign(units=deaf))[0])] == ["warning"]


def test_an_unlogged_rise_in_list_prices_is_not_taken_for_evidence(shop):
    later = shop.logs.date >= "2025-07-07"
    inflated = shop.logs.assign(price=shop.logs.price.mask(later, (1.1 * shop.logs.price).round(2)))
    fit = pp.fit_demand(inflated, shop.products)
    assert fit.model.time_effects
    assert fit.long_run.ci_low < -1.6 < fit.long_run.ci_high


def test_one_slip_does_not_change_the_family(shop):
    logs = shop.logs.assign(sessions=shop.logs.sessions.mask(shop.logs.index == 7000, shop.logs.units - 1))
    assert pp.fit_demand(logs, shop.products).model.family == "binomial"
