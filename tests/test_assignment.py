"""Drawing prices, designing experiments, and the bandit study."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pricing_pipeline as pp
from benchmarks import experiments as study
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.experiments.design import Goal, design_experiment
from pricing_pipeline.core.experiments.planning import noise_of, planning_shop
from pricing_pipeline.core.experiments.strategies import bounded
from pricing_pipeline.core.policies.rules import EndedRung
from pricing_pipeline.demo import LADDER, Recipe, generate_shop
from pricing_pipeline.settings.model import Settings

NEXT = "2025-08-18"
STRATEGIES = ["split", "epsilon_greedy", "ucb1", "beta_thompson", "model_thompson"]


def vectors(table):
    """(series, rungs)"""
    chances = pd.DataFrame(list(table.assignment_probs.map(json.loads)), table.product_id).fillna(0)
    return chances.rename(columns=float).sort_index(axis=1)


def multipliers(shop):
    return (shop.logs.price / shop.logs.product_id.map(shop.products.set_index("product_id").list_price)).round(2)


@pytest.mark.parametrize("seed", range(20))
def test_bounds_hold_and_keep_the_order_and_proportions_of_the_rest(seed):
    random = np.random.default_rng(seed)
    wanted, is_open = random.dirichlet(np.full(7, 0.3), 50).T, random.random((7, 50)) < 0.6
    is_open[random.integers(7, size=50), np.arange(50)] = True
    floor, ceiling = random.choice([0, 0.02, 1 / 7]), random.choice([0.5, 0.8, 1])
    chances = bounded(wanted, is_open, floor, ceiling, range(50))
    np.testing.assert_allclose(chances.sum(axis=0), 1, atol=1e-12)
    assert not chances[~is_open].any()
    drawn = is_open & (is_open.sum(axis=0) > 1)
    assert floor <= chances[drawn].min() <= chances[drawn].max() <= ceiling
    scale = np.where(drawn & (chances > floor) & (chances < ceiling), chances / wanted, np.nan)
    assert not (np.fmax.reduce(scale) > (1 + 1e-9) * np.fmin.reduce(scale)).any()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_records_exactly_what_it_drew_from(shop, strategy):
    table = pp.assign(shop.logs, shop.products, NEXT, seed=3, strategy=strategy)
    chances = vectors(table)
    assert (len(table), set(table.strategy), set(table.seed)) == (40, {strategy}, {3})
    assert list(table.assignment_prob) == [chances.loc[row.product_id, row.multiplier] for row in table.itertuples()]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert 0.02 <= chances.min(axis=None) <= chances.max(axis=None) <= 0.8
    np.testing.assert_allclose(table.price, table.multiplier * shop.products.list_price, atol=0.0051)
    pd.testing.assert_frame_equal(table, pp.assign(shop.logs, shop.products, NEXT, seed=3, strategy=strategy))


def test_frequencies_match_the_logged_probabilities():
    shop = generate_shop(0, Recipe(products=3000, history_days=0, experiment_days=14))
    for strategy in ("split", "beta_thompson"):
        table = pp.assign(shop.logs, shop.products, NEXT, strategy=strategy)
        assert stats.chisquare(table.multiplier.value_counts().sort_index(), vectors(table).sum()).pvalue > 0.001
        assert np.mean(1 / table.assignment_prob) == pytest.approx(7, rel=0.1)
    later = pp.assign(shop.logs, shop.products, "2025-08-25", strategy="beta_thompson")
    assert not later.multiplier.equals(table.multiplier)


def test_history_is_never_trusted_and_later_rows_are_not_seen(shop):
    history = shop.logs[shop.logs.assignment_prob.isna()]
    for logs, date in (
        (history, NEXT),
        (history[history.date < "2025-01-20"], NEXT),
        (history.head(0), NEXT),
        (shop.logs, "2025-05-26"),
    ):
        table = pp.assign(logs, shop.products, date)
        assert (len(table), set(table.strategy)) == (40, {"split"})
        np.testing.assert_allclose(table.assignment_prob, 1 / 7)


def test_the_default_scores_holding_a_price_and_covers_new_products(shop):
    new = pd.DataFrame({"product_id": ["NEW"], "list_price": 20.0, "unit_cost": 12.0, "category": "garden"})
    chances = vectors(pp.assign(shop.logs, pd.concat([shop.products, new]), NEXT))
    assert (chances.idxmax(axis=1) == 1.15).all()
    assert "NEW" in chances.index


def test_eligibility(shop):
    products = shop.products.set_index("product_id").assign(min_price=np.nan, max_price=np.nan)
    products.loc["P001", "max_price"] = products.list_price["P001"]
    products.loc["P002", ["min_price", "max_price"]] = products.list_price["P002"]
    table = pp.assign(shop.logs, products.reset_index(), NEXT, rules=pp.Rules(exclude=["P003"]))
    assert list(vectors(table).loc["P001"] > 0) == [True] * 4 + [False] * 3
    assert table.loc[1:2, ["multiplier", "assignment_prob"]].to_numpy().tolist() == [[1, 1], [1, 1]]
    assert len(pp.assign(shop.logs, shop.products, NEXT, product_count=7)) == 7
    with pytest.raises(pp.InputError, match="leave P002 no price"):
        pp.assign(shop.logs, products.assign(max_price=0.5 * products.min_price).reset_index(), NEXT)
    with pytest.raises(pp.InputError, match=r"Keep floor at most 0\.143"):
        pp.assign(shop.logs, shop.products, NEXT, floor=0.2)


def test_without_costs_only_a_split_is_allowed(shop):
    products = shop.products.drop(columns="unit_cost")
    assert set(pp.assign(shop.logs, products, NEXT).strategy) == {"split"}
    with pytest.raises(pp.InputError, match="needs unit_cost"):
        pp.assign(shop.logs, products, NEXT, strategy="ucb1")


@pytest.mark.parametrize("strategy", [None, "beta_thompson"])
def test_a_broken_feed_attracts_no_traffic(shop, strategy):
    broken = (multipliers(shop) == 0.9) & (shop.logs.date >= "2025-08-04")
    logs = shop.logs.assign(units=shop.logs.units.mask(broken, shop.logs.sessions))
    without, fooled = (
        vectors(pp.assign(each, shop.products, NEXT, strategy=strategy))[0.9].mean() for each in (logs[~broken], logs)
    )
    assert fooled == pytest.approx(without, abs=0.005)


def test_pending_sales_are_not_zeros_and_a_proxy_counts_only_if_it_tracks(shop):
    random, is_late = np.random.default_rng(0), shop.logs.date >= "2025-07-28"
    logs = shop.logs.assign(units=shop.logs.units.mask(is_late, shop.logs.units // 2))

    def chances(logs):
        return vectors(pp.assign(logs, shop.products, NEXT, strategy="epsilon_greedy", reward_delay_days=21))

    def warnings(logs):
        return len(pp.check_logs(logs[~is_late], shop.products).query("check_name == 'proxy_reward'"))

    pd.testing.assert_frame_equal(chances(logs), chances(shop.logs))
    tracking = logs.assign(proxy_units=2 * shop.logs.units + random.poisson(0.1 * shop.logs.units))
    noise = logs.assign(proxy_units=random.poisson(30, len(logs)))
    assert (warnings(tracking), warnings(noise)) == (0, 1)
    pd.testing.assert_frame_equal(chances(noise), chances(logs))
    matured = vectors(pp.assign(shop.logs, shop.products, NEXT, strategy="epsilon_greedy"))
    assert (chances(tracking) - matured).abs().sum(axis=None) < (chances(logs) - matured).abs().sum(axis=None) / 2


@pytest.mark.parametrize("fading", [{"window_days": 84}, {"discount": 0.96}])
def test_old_evidence_fades(fading):
    before = generate_shop(0, Recipe(anchor="none", history_days=0, experiment_days=252, long_run=-1.0))
    after = generate_shop(0, Recipe(anchor="none", history_days=0, long_run=-5.5, first_day="2025-09-15"))
    logs = pd.concat([before.logs, after.logs]).drop(columns="assignment_id")
    remembering, forgetting = (
        vectors(pp.assign(logs, before.products, "2025-12-08", model={"anchor": "none"}, **each))
        for each in ({}, fading)
    )
    assert (forgetting @ LADDER).mean() < 0.97 < 1.05 < (remembering @ LADDER).mean()


def design(shop, goal, fit=None):
    panel = panel_of(shop.logs, shop.products)
    return design_experiment(*planning_shop(panel, fit), noise_of(panel, fit), LADDER, pp.Rules(), goal)


def test_a_design_meets_its_goal_and_is_a_block_of_settings(shop):
    history = generate_shop(0, Recipe(products=400, history_days=21, experiment_days=0))
    history.products.pop("category")  # or its four would each take part whole
    table = design(history, Goal(precision=0.4))
    chosen, errors = table[table.chosen].iloc[0], table.set_index(["hold_days", "weeks"]).std_error
    assert (chosen.meets_goal, chosen.slopes) == (True, "assumed")
    assert chosen.precision == pytest.approx(0.4, abs=0.005)
    assert errors[1, 12] > 1.5 * errors[7, 12] > 1.5 * errors[7, 52]
    options = Settings(**tomllib.loads(chosen.settings)).experiment.options
    assert options.product_count == chosen.products < 400

    table = design(shop, Goal(budget=100_000), pp.fit_demand(shop.logs, shop.products))
    chosen = table[table.chosen].iloc[0]
    assert 50_000 < chosen.cost <= 100_000
    assert (chosen.lowest, chosen.highest, chosen.slopes) == (0.85, 1.2, "fitted")


def test_predicted_errors_come_true():
    (row,) = study.design_check([Recipe(history_days=35)], 40).itertuples()
    assert row.predicted == pytest.approx(row.simulated, rel=0.3)  # 40 fits measure the spread to 11%
    assert row.predicted == pytest.approx(row.reported, rel=0.2)


@pytest.mark.slow
def test_quick_bandit_study():
    regret = pd.DataFrame(study.regrets(0, Recipe())).set_index(["setting", "strategy"]).regret_percent
    assert regret["no_floors", "model_thompson"] <= regret["no_floors", "beta_thompson"] / 4
    assert regret["steady", "model_thompson"] <= regret["steady", "beta_thompson"] / 2
    assert regret["steady", "beta_thompson"] < regret["steady", "split"]


def test_rules_that_cannot_be_applied_are_errors_and_withdrawn_products_get_no_price(shop):
    for products, rules, message in (
        (shop.products, pp.Rules(exclude=["p001"]), "Did you mean 'P001'"),
        (shop.products.drop(columns="unit_cost"), pp.Rules(min_margin=0.2), "with no unit_cost"),
        (shop.products, pp.Rules(max_step=0.03), "gap between rungs"),
    ):
        with pytest.raises(pp.InputError, match=message):
            pp.assign(shop.logs, products, NEXT, rules=rules)
    logs = shop.logs[(shop.logs.product_id != "P001") | (shop.logs.date < "2025-03-01")]
    assert "P001" not in set(pp.assign(logs, shop.products, NEXT).product_id)


def test_an_experiment_with_price_endings_can_value_its_rungs(shop):
    history, weeks = shop.logs[shop.logs.assignment_prob.isna()], []
    products = shop.products.assign(list_price=shop.products.list_price + 20)
    for day in pd.date_range("2025-05-26", periods=3, freq="7D"):
        weeks.append(
            pp.assign(history, products, day, rules=pp.Rules(price_endings=[0.99])).assign(sessions=50, units=9)
        )
    table = pp.evaluate(pd.concat(weeks), products, EndedRung(1.1, LADDER, [0.99]))
    assert table.estimate.notna()[0]
