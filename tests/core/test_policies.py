"""The simulator and its policies, against closed forms, brute force and plain loops."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import pricing_pipeline as pp
from benchmarks import plans as study
from benchmarks import textbook
from benchmarks.shops import measure_all
from benchmarks.truth import future_margin, true_shop
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.policies.optimal import solve
from pricing_pipeline.core.policies.paths import poisson_quantile
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.q_learning import Training, train
from pricing_pipeline.core.policies.rules import Menu, obeying
from pricing_pipeline.core.studies.lineup import BY_NAME, Lineup, compare_policies
from pricing_pipeline.core.studies.plan import rule_costs
from pricing_pipeline.core.studies.scenarios import scenarios_of
from pricing_pipeline.core.studies.scope import PlanOptions, scope_of
from pricing_pipeline.core.studies.sensitivity import exploration_costs, study_sensitivity
from pricing_pipeline.demo import LADDER, Recipe, generate_shop

HIGH_LOW = Recipe(long_run=-2.5, short_run=-6.0)


@pytest.fixture(scope="module")
def fit(shop):
    return pp.fit_demand(shop.logs, shop.products)


@pytest.fixture(scope="module")
def high_low():
    shop = generate_shop(0, HIGH_LOW)
    products = shop.products.assign(max_price=1.12 * shop.products.list_price.where(shop.products.index % 2 == 0))
    return shop, pp.fit_demand(shop.logs, products)


def lineup_of(shop, fit, **options):
    return Lineup(panel_of(shop.logs, shop.products), fit, scope_of(fit, PlanOptions(**options)), with_q_learning=False)


@pytest.mark.parametrize("anchor", ["none", "average", "loss_averse", "lowest"])
def test_the_simulator_equals_the_generators_own_equation(anchor):
    recipe = Recipe(products=5, anchor=anchor)
    shop, path = generate_shop(0, recipe), np.random.default_rng(0).choice(LADDER, (30, 5))
    run = run_policy(true_shop(shop, recipe), Schedule("any", path), 30)
    assert run.earned.sum() == pytest.approx(future_margin(shop, recipe, path), rel=1e-12)


def test_simulate_gives_a_row_per_day_and_product_from_today_or_from_list(shop, fit):
    table = pp.simulate(fit, pp.Constant(1.1), days=10)
    assert (len(table), table.date.min()) == (400, shop.logs.date.max() + pd.Timedelta(days=1))
    np.testing.assert_allclose(table.revenue, table.units * table.price)
    assert set(table.basis) == {"model"}
    assert table.margin.sum() == pytest.approx(future_margin(shop, Recipe(), np.full((10, 40), 1.1)), rel=0.03)
    at_list = pp.simulate(fit, pp.Constant(1.0), days=8, start="list").groupby("date").units.sum()
    assert at_list.iloc[0] == pytest.approx(at_list.iloc[7])


def test_without_memory_the_best_price_has_a_closed_form():
    recipe = Recipe(products=6, anchor="none", long_run=-2.4)
    shop = replace(true_shop(generate_shop(0, recipe), recipe), family="poisson")
    ladder = np.linspace(0.5, 2.0, 301)
    best = shop.unit_cost * shop.slopes["long_run"] / (1 + shop.slopes["long_run"]) / shop.list_price
    np.testing.assert_allclose(
        solve(shop, Menu.of(shop, ladder, pp.Rules()), 3).policy.multipliers[0], best, atol=0.005
    )


@pytest.mark.parametrize(
    "rules", [pp.Rules(), pp.Rules(max_step=0.15), pp.Rules(min_hold_days=3), pp.Rules(max_step=0.15, min_hold_days=2)]
)
@pytest.mark.parametrize("anchor", ["average", "loss_averse", "lowest"])
def test_optimal_equals_brute_force(anchor, rules):
    recipe, days, ladder = replace(HIGH_LOW, products=6, anchor=anchor, memory=0.6), 8, np.array([0.85, 1.0, 1.15])
    shop = true_shop(generate_shop(0, recipe), recipe).from_list()
    every = np.array(list(product(ladder, repeat=days)))
    moves = np.abs(np.diff(every, prepend=1.0))
    lawful = (moves <= (rules.max_step or 1) + 1e-9).all(axis=1)
    changes = (moves > 0) | (np.arange(days) == 0)
    for gap in range(1, rules.min_hold_days):
        lawful &= ~(changes[:, gap:] & changes[:, :-gap]).any(axis=1)
    best = shop.earned_along(every[lawful].T[..., None]).max(axis=0)
    found = solve(shop, Menu.of(shop, ladder, rules), days, tail=0).policy.multipliers
    np.testing.assert_allclose(shop.earned_along(found), best, rtol=1e-4)


def test_optimal_trails_no_policy_and_holds_no_closing_sale(shop, fit, high_low):
    for each in ((shop, fit), high_low):
        values = compare_policies(lineup_of(*each))["policy_values"].set_index("policy")
        worth = values.margin + values.left_behind
        assert (worth <= worth["optimal"] * (1 + 1e-4)).all()
    # Neighbours' best prices depend a little on the horizon, and would shift the cycles.
    alone = pp.fit_demand(high_low[0].logs, high_low[0].products, pooled=True)
    short, long = (pp.simulate(alone, "optimal", days).multiplier for days in (30, 90))
    assert (short == long[: len(short)]).mean() > 0.99


def test_the_plan_is_constant_unless_high_low_clearly_wins(fit, high_low):
    assert (pp.optimal_plan(fit).groupby("product_id").price.nunique() == 1).all()
    plan = lineup_of(*high_low).plan
    assert plan.is_high_low
    assert plan.lead > 0.01 * plan.constant_total
    assert pp.optimal_plan(high_low[1]).groupby("product_id").price.nunique().max() > 1


def test_quick_plan_study():
    results = measure_all(study.measure, study.all_shops(1))
    assert results.plan_loss.mean() <= min(results.textbook_loss.mean() / 5, 0.6)


@pytest.mark.parametrize(
    "policy", ["rule", "greedy", "fixed", "optimal", pp.Constant(0.5), pp.RandomMix({0.8: 0.5, 1.3: 0.5}, 1)]
)
def test_no_policy_breaks_a_rule(high_low, policy):
    _, fit = high_low
    rules = pp.Rules(min_margin=0.33, max_step=0.15, min_hold_days=4, price_endings=[0.49, 0.99], exclude=["P002"])
    scope = scope_of(fit, PlanOptions(rules=rules))
    market = scope.shop
    built = BY_NAME[policy](scope) if isinstance(policy, str) else policy
    path = run_policy(market, obeying(built, scope.menu), 60).paths[:, 0]
    assert (path[:, 1] == 1).all()
    path, market = np.delete(path, 1, axis=1), market.only(market.ids.product_id.to_numpy() != "P002")
    price = (path * market.list_price).round(2)
    assert set((price * 100).round().ravel() % 100) <= {49, 99}
    assert (1 - market.unit_cost / price >= 0.33).all()
    assert not (price > market.max_price).any()
    assert (np.abs(np.diff(path, axis=0, prepend=[market.price / market.list_price])) <= 0.151).all()
    assert all(np.diff(np.flatnonzero(np.r_[1, np.diff(column)])).min(initial=4) >= 4 for column in price.T)


def test_contradictory_rules_name_the_product(shop):
    products = shop.products.assign(min_price=2 * shop.products.list_price.where(shop.products.product_id == "P005"))
    with pytest.raises(pp.InputError, match=r"leave P005 no price.*min_price"):
        pp.optimal_plan(pp.fit_demand(shop.logs, products))


def test_a_plan_needs_evidence_and_stays_within_it(shop):
    history = pp.fit_demand(shop.logs[shop.logs.assignment_prob.isna()], shop.products)
    with pytest.raises(pp.NotIdentifiedError, match="No price was set at random"):
        pp.optimal_plan(history)
    assert pp.optimal_plan(history, allow_observational=True).multiplier.max() <= 1
    narrow = shop.logs[
        shop.logs.price < 1.07 * shop.logs.product_id.map(shop.products.set_index("product_id").list_price)
    ]
    assert pp.optimal_plan(pp.fit_demand(narrow, shop.products)).multiplier.max() == 1.05


def test_what_a_rule_costs_is_what_lifting_it_gains(fit):
    rules = pp.Rules(min_hold_days=7, exclude=["P034"])
    costs = rule_costs(scope_of(fit, PlanOptions(rules=rules)), LADDER).set_index("rule")
    gain = pp.simulate(fit, pp.Constant(1.15)).margin - pp.simulate(fit, pp.Constant(1.0)).margin
    assert costs.cost["exclude"] == pytest.approx(
        gain[33::40].sum(), rel=0.08
    )  # the cost also counts the reference left
    assert costs.series_affected["exclude"] == 1
    assert costs.cost["min_hold_days"] < 0.001 * costs.cost["exclude"]


def test_q_learning_learns_what_a_plain_loop_does():
    recipe = Recipe(products=30)
    shop = generate_shop(0, recipe)
    market = true_shop(shop, recipe)
    ours = train(market, Menu.of(market, LADDER, pp.Rules()), [Training("q", 0.9, 100, 60)])[0].values
    theirs = textbook.q_learning(shop.products.merge(shop.answer_key), 0.9, 100, 60)
    # Other random numbers, so the tables agree in level and in the prices that they favour, not cell by cell.
    np.testing.assert_allclose(np.mean(ours.max(axis=2) / theirs.max(axis=2), axis=0), 1, atol=0.06)
    np.testing.assert_allclose(*(LADDER[table.argmax(axis=2)].mean(axis=0) for table in (ours, theirs)), atol=0.04)


@pytest.mark.parametrize("anchor", ["none", "average", "loss_averse", "lowest"])
def test_q_learning_without_discount_finds_a_periods_reward_under_every_anchor(anchor):
    recipe = Recipe(products=3, anchor=anchor, sessions=1e6)
    market = replace(true_shop(generate_shop(0, recipe), recipe), weekend=0.0, memory=1.0)
    market = replace(market, traffic=market.traffic[[0] * 7])
    learnt = train(market, Menu.of(market, LADDER, pp.Rules()), [Training("q", 0.0, 3000, 2)])[0].values
    prices = LADDER[:, None] * market.list_price
    expected = market.units(0, prices, 0.99 * market.list_price) * market.earned_per_unit(prices)
    np.testing.assert_allclose(learnt[:, 2].T, expected, rtol=0.1)


def test_policies_that_learn_are_sampled_on_common_random_numbers(fit):
    class Nervous:
        learns = True

        def __init__(self):
            self.last = np.inf

        def choose(self, state):
            fell = state.sold is not None and state.sold < self.last
            self.last = np.inf if state.sold is None else state.sold
            return np.where(fell, 0.95, 1.05)

    first, again = (pp.simulate(fit, Nervous(), 20) for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    assert first.multiplier.nunique() > 4


@pytest.mark.slow
def test_intervals_from_draws_cover_the_true_gain():
    covered = []
    for seed in range(12):
        recipe = Recipe(weekly_product_shock=0.15 * (seed % 2))
        shop = generate_shop(seed, recipe)
        lineup = lineup_of(shop, pp.fit_demand(shop.logs, shop.products))
        rule, plan = lineup.rule(lineup.scope).multipliers, lineup.plan.policy.multipliers
        row = compare_policies(lineup)["policy_values"].set_index("policy").loc["plan"]
        covered.append(
            row.gain_ci_low < future_margin(shop, recipe, plan) - future_margin(shop, recipe, rule) < row.gain_ci_high
        )
        assert row.chance_to_beat_rule > 0.95
    assert sum(covered) >= 10


def test_sensitivity_study(shop, fit):
    lineup = lineup_of(shop, fit)
    tables = study_sensitivity(lineup, list(scenarios_of(lineup.panel, fit, lineup.scope, ModelOptions(), False)))
    assert len(tables["sensitivity"]) == 12
    regrets, risk = tables["policy_regrets"], tables["robustness"].iloc[0]
    assert regrets.regret.min() == 0
    assert risk.safest_worst_regret == regrets[regrets.plausible].groupby("policy").regret.max().min()
    rivalled = replace(lineup.scope.shop, competitor=risk.competitor_slope)
    plan, rule = (
        run_policy(rivalled, policy, 180).earned.sum() for policy in (lineup.plan.policy, lineup.rule(lineup.scope))
    )
    assert plan == pytest.approx(rule, rel=1e-4)


def test_the_cost_of_exploring_has_a_closed_form_without_memory():
    shop = generate_shop(0, Recipe(anchor="none"))
    fit = pp.fit_demand(shop.logs, shop.products, anchor="none", pooled=True)
    costs = exploration_costs(lineup_of(shop, fit), LADDER).query("is_own_ladder")
    gap = pp.simulate(fit, "fixed").margin.sum() - np.mean(
        [pp.simulate(fit, pp.Constant(rung)).margin.sum() for rung in LADDER]
    )
    np.testing.assert_allclose(costs.cost, costs.share_of_days * gap, rtol=0.08)


def test_a_sample_of_a_large_catalogue_stands_for_it():
    shop = generate_shop(0, Recipe(products=500, history_days=35, experiment_days=42, slope_spread=1.0))
    scope = scope_of(pp.fit_demand(shop.logs, shop.products), PlanOptions())
    series, weight = scope.sampled
    earned = run_policy(scope.shop, pp.Constant(1.15), 30).earned
    assert len(series) == 100
    assert earned[series] @ weight == pytest.approx(earned.sum(), rel=0.02)


def test_the_rule_replays_the_calendar_through_gaps(shop, fit):
    logs = shop.logs[shop.logs.date.dt.day_of_week != 6]
    rule = Lineup(panel_of(logs, shop.products), fit, scope_of(fit, PlanOptions())).rule(scope_of(fit, PlanOptions()))
    expected = np.where((224 + np.arange(180)) // 7 % 5 == 3, 0.85, 1.0)
    np.testing.assert_allclose(rule.multipliers, np.tile(expected[:, None], 40), atol=0.001)


def test_products_outside_the_experiment_are_not_credited_with_the_marketing_push():
    recipe = Recipe(experiment_days=28)
    shop = generate_shop(0, recipe)
    at_list = generate_shop(0, replace(recipe, history_days=168, experiment_days=0)).logs
    is_out = shop.logs.product_id > "P020"
    fit = pp.fit_demand(pd.concat([shop.logs[~is_out], at_list[is_out]]), shop.products)
    assert (fit.series.level - shop.answer_key.intercept)[20:].mean() == pytest.approx(0, abs=0.04)


def test_a_sitewide_experiment_has_too_few_draws_for_a_plan():
    one = generate_shop(0, Recipe(products=1, sessions=5000, anchor="none"))
    with pytest.raises(pp.NotIdentifiedError, match="only 12 draws"):
        pp.optimal_plan(pp.fit_demand(one.logs, one.products))


def test_poisson_quantiles_are_scipys():
    random = np.random.default_rng(0)
    share, mean = np.r_[random.random(3000), [1e-12, 1 - 1e-9] * 50], 10 ** random.uniform(-4, 5, 3100)
    assert np.array_equal(poisson_quantile(share, mean), poisson.ppf(share, mean))
    assert not poisson_quantile(share, 0 * mean).any()
