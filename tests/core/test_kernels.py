"""The parts of the demand model, each against brute force, a closed form or an outside implementation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

import pricing_pipeline as pp
from benchmarks import outside
from benchmarks.real_shops import KINDS, LADDER, RealShop
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.demand import averaging
from pricing_pipeline.core.demand.averaging import Prior, averaged
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.market.equation import share_met
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.shop import AVERAGE_DAY
from pricing_pipeline.core.market.terms import (
    CARRY_OVER,
    CROSS_BEND,
    CROSS_FAR,
    CROSS_SKEW,
    CROSS_SPREAD,
    optional_terms,
)
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.rules import Menu

TERMS = [*optional_terms("average", LADDER), CARRY_OVER, CROSS_SPREAD, CROSS_SKEW, CROSS_BEND, CROSS_FAR]


@pytest.fixture(scope="module")
def small():
    shop = RealShop(replace(KINDS["switching"], products=12, category_size=4, sales=60), 0)
    return shop, pp.fit_demand(shop.logs, shop.products)


@pytest.mark.parametrize("term", TERMS, ids=lambda term: term.name)
def test_a_term_means_the_same_in_the_logs_along_a_path_and_when_held(small, term):
    shop, fit = small
    panel, slopes = panel_of(shop.logs, shop.products), {term.name: np.ones(12)}
    response = Response(Form("average", 0.8), slopes, fit.shop.groups.share)
    logged = response.effect(response.prices(panel, np.arange(len(shop.logs))), panel.series).reshape(-1, 12)
    market = replace(fit.shop, anchor="average", memory=0.8, slopes=slopes, outlook=np.ones((1, 12))).from_list()
    prices, at_list = shop.logs.price.to_numpy().reshape(-1, 12), np.tile(market.list_price, (70, 1))
    simulated = market.after(prices[:98]).units_along(prices[98:]) / market.units_along(at_list)
    np.testing.assert_allclose(np.log(simulated), logged[98:], atol=0.01 * np.abs(logged).max())
    assert np.abs(logged).max() > 1e-3

    held = np.tile(prices[-1], (350, 1))
    settled = (market.units_along(held)[-7:] * market.earned_per_unit(held[-1])).mean(axis=0)
    np.testing.assert_allclose(market.earned_holding(held[-1] / market.list_price), settled, rtol=0.005)


def test_a_categorys_prices_come_near_the_best_of_every_combination(small):
    """The search is local, so it can end where only two moves at once would gain."""
    market = small[1].shop
    market = replace(market, unit_cost=market.list_price * np.linspace(0.2, 0.6, 12))
    found = best_fixed(market, Menu.of(market, LADDER, pp.Rules()), 14).multipliers
    every = np.tile(np.array(list(product(LADDER, repeat=4))), 3)
    best = market.groups.total(market.earned_along(np.broadcast_to(every, (14, *every.shape)))).max(axis=0)
    np.testing.assert_allclose(market.groups.total(market.earned_along(found)), best, rtol=2e-3)
    assert len(np.unique(found)) > 2


def test_a_price_is_credited_with_what_it_does_to_the_neighbours(small):
    market, start = small[1].shop, np.linspace(0.9, 1.1, 12)
    moved, local = start * (1 + 1e-4 * (np.arange(12) == 5)), market.around(start)
    before, after = (local.earned(AVERAGE_DAY, *[each * market.list_price] * 2)[5] for each in (start, moved))
    assert after - before == pytest.approx(
        np.sum(market.earned_holding(moved) - market.earned_holding(start)), rel=0.01
    )


def test_a_sample_of_a_category_moves_as_all_of_it_would(small):
    market, series = small[1].shop, np.array([0, 5, 6, 11])
    sample, dear = market.sample(series, np.array([4.0, 2.0, 2.0, 4.0])), np.full((7, 12), 1.1)
    np.testing.assert_allclose(sample.earned_along(dear[:, :4]), market.earned_along(dear)[series])


def test_model_averaging_equals_a_sum_over_every_model(monkeypatch):
    monkeypatch.setattr(averaging, "_LEAST_CHANCE", 0.0)
    random = np.random.default_rng(0)
    design = random.normal(size=(60, 5)) + random.normal(size=(60, 1))
    response = design @ [1.0, 0.4, 0.0, 0.2, 0.0] + random.normal(size=60)
    found = averaged(design.T @ response, design.T @ design, [Prior(1e3), *[Prior(1.0, 0.4)] * 4])

    weights, means, squares, present = [], [], [], []
    for sizes in product((0.0, 0.15, 1.0), repeat=4):
        prior = np.diag(np.square([1e3, *sizes]))
        covariance = np.eye(60) + design @ prior @ design.T
        gain = np.linalg.solve(covariance, design @ prior).T
        weights.append(stats.multivariate_normal.pdf(response, cov=covariance) * np.prod(np.where(sizes, 0.2, 0.6)))
        means.append(gain @ response)
        squares.append(prior - gain @ design @ prior + np.outer(means[-1], means[-1]))
        present.append(np.array(sizes) > 0)
    mean, square, chance = (np.average(each, axis=0, weights=weights) for each in (means, squares, present))
    np.testing.assert_allclose(found.mean, mean, atol=0.003)
    np.testing.assert_allclose(found.chance[1:], chance, atol=0.01)
    np.testing.assert_allclose(found.covariance, square - np.outer(mean, mean), atol=0.001)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_sold_out_row_has_the_likelihood_of_at_least_its_units(family):
    units, sessions, score = np.array([1.0, 4, 12, 30]), np.full(4, 40.0), np.array([-2.0, -1.5, -1.0, -1.2])

    def log_likelihood(score):
        if family == "poisson":
            return stats.poisson.logsf(units - 1, sessions * np.exp(score))
        return stats.binom.logsf(units - 1, 40, 1 / (1 + np.exp(-score)))

    below, here, above = (log_likelihood(score + step) for step in (-1e-4, 0, 1e-4))
    residual, weight = Outcome(family, units, sessions, True, np.ones(4, bool)).residual_and_weight(score)
    np.testing.assert_allclose(residual, (above - below) / 2e-4, rtol=1e-5)
    np.testing.assert_allclose(weight, -(above - 2 * here + below) / 1e-8, rtol=1e-3)


@pytest.mark.parametrize(("demand", "supply"), [(77, 96), (96, 96), (140, 96), (11, 14), (11, 0), (5, np.inf)])
def test_sales_under_a_limit_equal_the_poisson_sum(demand, supply):
    wanted = np.arange(1000)
    exact = stats.poisson.pmf(wanted, demand) @ np.minimum(wanted, supply)
    assert demand * share_met(np.array(demand), np.array(supply), 0.0) == pytest.approx(exact, rel=0.005)


def test_shrunken_slopes_and_the_cross_term_agree_with_statsmodels():
    """Its mixed model is of log sales and ours of counts, so they agree closely and not to the digit."""
    found = outside.beside_statsmodels(RealShop(outside.KIND, 0))
    assert found["slope_correlation"] > 0.99
    assert found["gap_in_slopes"] < found["their_slope_error"] / 2
    assert found["cross"] == pytest.approx(found["their_cross"], abs=found["cross_std_error"])
