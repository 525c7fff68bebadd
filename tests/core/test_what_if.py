"""What-ifs, against closed forms and known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import plain_shop, products_of, sold_at

import pricing_pipeline as pp
from benchmarks.real_shops import HORIZON, KINDS, RealShop
from pricing_pipeline.core.studies import what_if

COLUMNS = ["date", "product_id", "price", "units", "assignment_prob"]


@pytest.fixture(scope="module")
def rows():
    """After its experiment, the shop has charged 10% above list for a month."""
    rows = plain_shop(drawn_weeks=16)
    is_since = rows.date > rows.date.max() - pd.Timedelta(weeks=4)
    rows = sold_at(rows, rows.price.mask(is_since, (1.1 * rows.list_price).round(2)))
    return rows.assign(assignment_prob=rows.assignment_prob.mask(is_since))


@pytest.fixture(scope="module")
def fit(rows):
    return pp.fit_demand(rows[COLUMNS], products_of(rows), pooled=True, anchor="none")


def by_outcome(*arguments, **options):
    return pp.what_if(*arguments, **options).set_index("outcome")


def test_no_change_is_no_gain(rows, fit):
    today = dict(zip(rows.product_id, rows.price, strict=True))
    for policy in (pp.PriceChange(0), pp.PriceList({}), pp.PriceList(today), pp.Promotions(1.0)):
        assert (by_outcome(fit, policy)[["change", "ci_low", "ci_high", "neighbours"]] == 0).all(axis=None)


def test_a_change_follows_the_elasticity_from_todays_price(fit):
    found, slope = by_outcome(fit, pp.PriceChange(-0.1), days=70), fit.long_run.estimate
    assert list(found.change / found.baseline)[:2] == pytest.approx([0.9**slope - 1, 0.9 ** (slope + 1) - 1])
    assert found.change.margin / found.baseline.margin == pytest.approx(0.9**slope * 0.41 / 0.52 - 1, abs=0.002)
    for_a_week = by_outcome(fit, pp.PriceChange(-0.1, days=7), days=70)
    assert list(for_a_week.change) == pytest.approx(list(found.change / 10))
    assert (found.ci_low < found.change).all() and (found.change < found.ci_high).all()


def test_a_rise_in_costs_changes_only_margin(fit):
    found = by_outcome(fit, pp.PriceChange(0), cost_change=0.1)
    assert list(found.change) == pytest.approx([0, 0, -0.1 * (found.baseline.revenue - found.baseline.margin)])


def test_doubts_are_warnings(rows, fit):
    with pytest.warns(UserWarning, match=r"outside those tested for 1 product \(P02\)"):
        pp.what_if(fit, pp.PriceChange(0.2, ["P02"]))
    history = pp.fit_demand(rows[COLUMNS[:-1]], pooled=True)
    with pytest.warns(UserWarning, match="observational"):
        found = pp.what_if(history, pp.PriceChange(-0.01))
    assert (list(found.outcome), set(found.evidence)) == (["units", "revenue"], {"observational"})
    with pytest.raises(pp.InputError, match="Did you mean 'P01'"):
        pp.what_if(fit, pp.PriceChange(0.1, ["p01"]))


def test_neighbours_are_counted_and_a_sample_gives_the_whole_shops_interval(monkeypatch):
    shop = RealShop(replace(KINDS["switching"], products=144), 0)
    fit, ids = pp.fit_demand(shop.logs, shop.products), shop.products.product_id
    is_cut = np.arange(len(ids)) % 3 == 0
    truth = shop.future_margin(1 - 0.1 * is_cut) - shop.future_margin(1.0)
    policy = pp.PriceChange(-0.1, list(ids[is_cut]))
    found = by_outcome(fit, policy, HORIZON).loc["margin"]
    assert found.ci_low < truth.sum() < found.ci_high
    assert found.neighbours == pytest.approx(truth[~is_cut].sum(), rel=0.3)
    monkeypatch.setattr(what_if, "_SERIES_DRAWN", 1000)
    whole = by_outcome(fit, policy, HORIZON).loc["margin"]
    assert found.ci_high - found.ci_low == pytest.approx(whole.ci_high - whole.ci_low, rel=0.3)
