"""What shares a draw, what takes part, and a design that knows both."""

import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import plain_shop, pricing, products_of, query, write_project

import pricing_pipeline as pp
from benchmarks import shared_draws
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.experiments.design import Goal, design_experiment
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.experiments.planning import planning_shop
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.report.results import Results

ONE = plain_shop(products=12, list_weeks=2, drawn_weeks=0)
PRODUCTS = products_of(ONE).assign(category=[f"C{number // 3}" for number in range(12)])
LOGS = pd.concat(
    [
        ONE[["date", "product_id", "price", "units"]].assign(store_id=str(store), zone="NS"[store % 2])
        for store in range(4)
    ],
    ignore_index=True,
)
DAY = "2026-01-19"


def drawn(seed=0, products=PRODUCTS, **options):
    prices = pp.assign(LOGS, products, DAY, seed, strategy="split", **options).merge(products, on="product_id")
    return prices.assign(zone=prices.store_id.astype(int) % 2)


@pytest.mark.parametrize(
    ("unit", "column"), [("product", "product_id"), ("category", "category"), ("store", "store_id"), ("zone", "zone")]
)
def test_a_unit_has_one_draw(unit, column):
    prices = drawn(unit=unit)
    assert (prices.groupby(column)[["multiplier", "assignment_id"]].nunique() == 1).all(axis=None)
    assert prices.assignment_id.nunique() == prices[column].nunique()
    np.testing.assert_allclose(prices.assignment_prob, 1 / 7)


def test_mixed_draws_keep_to_their_recorded_probabilities_and_to_each_products_limit():
    products = PRODUCTS.assign(max_price=PRODUCTS.list_price.where(PRODUCTS.index % 3 == 0))
    draws = pd.concat(drawn(seed, products, category_share=0.5) for seed in range(40))
    assert draws.assignment_id.str.contains("all of").mean() == pytest.approx(0.5, abs=0.07)
    assert not (draws.price > draws.max_price).any()
    for _, alike in draws.groupby("assignment_probs"):
        for multiplier, chance in json.loads(alike.assignment_probs.iloc[0]).items():
            assert np.isclose(alike.multiplier, float(multiplier)).mean() == pytest.approx(chance, abs=0.05)


def test_only_those_named_take_part():
    prices = drawn(categories=["C0", "C1"], exclude_products=["P02"], exclude_stores=[3], product_count=4)
    assert prices.product_id.nunique() == 4
    assert set(prices.product_id) < {"P01", "P03", "P04", "P05", "P06"}
    assert set(prices.store_id) == {"0", "1", "2"}
    with pytest.raises(pp.InputError, match=r"exclude_categories names 'c1'.*Did you mean 'C1'"):
        drawn(exclude_categories=["c1"])
    with pytest.raises(pp.InputError, match=r"P01.*have no category"):
        drawn(products=PRODUCTS.assign(category=PRODUCTS.category[1:]), unit="category")


def design(goal=Goal(), shop=None, **options):  # noqa: B008
    fit = pp.fit_demand(shop.logs, shop.products) if shop else None
    panel = None if shop else panel_of(LOGS, PRODUCTS)
    table = design_experiment(
        *planning_shop(panel, fit), (1, 0), STANDARD_LADDER, pp.Rules(), goal, DrawOptions(**options), fit
    )
    return table[table.chosen].iloc[0], table.set_index(["hold_days", "weeks"])


def test_the_design_counts_only_those_who_take_part_and_mixes_where_they_may_compete():
    (whole, of_all), (half, of_half) = design(), design(stores=["0", "1"])
    assert tomllib.loads(whole.settings)["experiment"]["category_share"] == 0.5
    assert of_half.cost[7, 52] == pytest.approx(of_all.cost[7, 52] / 2, rel=0.15)
    assert of_half.precision[7, 6] > 1.2 * of_all.precision[7, 6]
    assert design(product_count=5)[0].products == 5
    assert "category_share" not in design(unit="store")[0].settings
    sharper, _ = design(Goal(gain_precision=0.8 * half.gain_precision))
    assert sharper.meets_goal
    assert sharper.gain_precision <= 0.8 * half.gain_precision


def test_no_experiment_is_advised_once_it_would_cost_more_than_it_teaches():
    def chosen(weeks, daily):
        rows = plain_shop(products=24, drawn_weeks=weeks, daily=daily, slope=-2.4)
        logs = rows[["date", "product_id", "price", "units", "assignment_prob"]]
        return design(shop=SimpleNamespace(logs=logs, products=products_of(rows)))[0]

    sure = chosen(26, 400)
    assert not sure.advised
    assert 0 <= sure.worth < sure.cost
    assert design()[0].advised


def test_a_small_segment_does_not_set_the_length_for_all():
    designs = pd.DataFrame(
        {"weeks": [52, 8, 12], "weekly_earnings": [1.0, 40, 59], "products": 9, "chosen": True, "advised": True}
    )
    assert list(Results(lambda _: designs, "", None, "", []).proposal.weeks) == [12]


def test_intervals_hold_where_a_store_shares_its_draws_and_its_shocks():
    assert shared_draws.coverage("store", range(12))["covered"] >= 10 / 12


@pytest.mark.slow
def test_a_zone_draws_as_one_across_segments_and_adopting_keeps_the_rest_of_the_settings(tmp_path):
    settings = (
        '# mine\n[model]\nsegment_by = "category"\n[experiment]\nunit = "zone"  # ours\nexclude_products = ["P01"]\n'
    )
    write_project(tmp_path, {"logs.csv": LOGS, "products.csv": PRODUCTS}, settings)
    for _ in range(2):
        assert pricing("adopt", tmp_path).exit_code == 0
    text = (tmp_path / "pricing.toml").read_text()
    assert "# mine" in text
    assert 'unit = "zone"  # ours' in text
    assert (
        tomllib.loads(text)["experiment"].items()
        > tomllib.loads((tmp_path / "experiment.toml").read_text())["experiment"].items()
    )
    result = pricing("assign", tmp_path, "--date", DAY)
    assert result.exit_code == 0, result.output
    prices = query(tmp_path, "FROM assignments")
    assert len(prices) == 44
    assert prices.groupby(prices.store_id.astype(int) % 2).multiplier.nunique().tolist() == [1, 1]
