"""A rollout is drawn by whole groups, written once, and read in every run."""

import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, build, pricing, query, run_ok, scalar, session_of, webhook, write_project, write_shop

import pricing_pipeline as pp
from benchmarks import rollouts
from benchmarks.real_shops import FIRST_DAY, KINDS, Kind, RealShop
from pricing_pipeline.core.experiments.rollout import draw_holdout
from pricing_pipeline.graph.session import Request
from pricing_pipeline.steps import STEPS

SHOP = RealShop(Kind(products=96, sales=40), 0)
START = SHOP.logs.date.max() + pd.Timedelta(days=1)
DAY = f"{START:%Y-%m-%d}"


def sales_at(shop, prices, days, factor=1.0):
    """The shop's next days, at these prices by product."""
    multipliers = prices.set_index("product_id").price.reindex(shop.products.product_id).to_numpy() / shop.list_price
    shop = copy(shop)
    first, shop.path = len(shop.path), np.vstack([shop.path, np.tile(multipliers, (days, 1))])
    shop.days, shop.level = len(shop.path), shop.level * factor
    logs = shop.draw_logs().drop(columns="assignment_prob")
    return shop, logs[logs.date >= pd.Timestamp(FIRST_DAY) + pd.Timedelta(days=first)]


def standing_and_plan(categories, stores):
    category, store = np.indices((categories, stores, 2)).reshape(3, -1)[:2]
    keys = pd.DataFrame({"product_id": 2 * category + np.arange(len(store)) % 2, "store_id": store}).astype(str)
    revenue = np.random.default_rng(0).lognormal(0, 0.6, len(keys))
    standing = keys.assign(category=category.astype(str), today_price=10.0, revenue=revenue)
    return standing, keys.assign(date=START, until=START + pd.Timedelta(days=179), price=11.0)


@pytest.mark.parametrize(
    ("categories", "stores", "whole"), [(22, 3, ["category"]), (3, 22, ["store_id"]), (4, 4, ["category", "store_id"])]
)
def test_the_holdout_is_whole_groups_balanced_and_as_likely_as_it_says(categories, stores, whole):
    standing, plan = standing_and_plan(categories, stores)
    draws = [draw_holdout(standing, plan, 0.25, seed) for seed in range(120)]
    held = np.array([each.arm == "holdout" for each in draws])
    first = draws[0]
    assert (first.groupby(whole).arm.nunique() == 1).all()
    assert first.assignment_id.nunique() == first.groupby(whole).ngroups
    assert (first.price == np.where(held[0], 10, 11)).all()
    chance = np.where(held[0], first.assignment_prob, 1 - first.assignment_prob)
    assert np.abs(held.mean(axis=0) - chance).max() < 4 * np.sqrt(0.25 * 0.75 / 120)
    sizes = first.groupby(whole).revenue.sum()
    unbalanced = sizes.std() * np.sqrt(len(sizes) * 0.25 * 0.75)
    assert np.std(held @ first.revenue.to_numpy()) < unbalanced / 2


def test_stores_that_share_a_price_share_an_arm():
    standing, plan = standing_and_plan(9, 24)
    by_product = draw_holdout(standing, plan, 0.25, 0, standing.product_id)
    assert (by_product.groupby("category").arm.nunique() == 1).all()
    by_zone = draw_holdout(standing, plan, 0.25, 0, standing.store_id.astype(int) // 2)
    assert (by_zone.groupby("unit").arm.nunique() == 1).all()


def test_a_reading_uses_no_later_row_and_goes_by_the_draw():
    drawn = pp.rollout(SHOP.logs, SHOP.products, START)
    assert len(drawn) == 96
    assert drawn.arm.value_counts().to_dict() == {"plan": 72, "holdout": 24}
    shop, new = sales_at(SHOP, drawn, 28)
    logs = pd.concat([SHOP.logs, new])
    reading = pp.read_rollout(logs, SHOP.products, drawn)
    assert list(reading.date) == list(new.date.unique())
    pd.testing.assert_frame_equal(pp.read_rollout(logs[:-960], SHOP.products, drawn), reading[:-10])
    is_plan, at_list = drawn.arm.eq("plan").to_numpy(), SHOP.margin(np.ones_like(shop.path))[-28:]
    truth = shop.margin(shop.path)[-28:, is_plan].sum() / at_list[:, is_plan].sum() - 1
    assert 0 < reading.ci_low.iloc[-1] < truth < reading.ci_high.iloc[-1]
    assert set(reading.advice[:13]) == {"continue"}
    assert reading.advice.iloc[-1] == "adopt"

    _, ignored = sales_at(SHOP, drawn.assign(price=drawn.today_price), 28)
    assert set(pp.read_rollout(pd.concat([SHOP.logs, ignored]), SHOP.products, drawn).advice) == {"continue"}
    assert pp.read_rollout(SHOP.logs, SHOP.products, drawn).empty


def test_too_few_groups_are_offered_alternating_periods():
    shop = RealShop(Kind(products=24, sales=80), 1)
    with pytest.raises(pp.NotIdentifiedError, match=r"needs 8 .* has 4.*alternating.*washout"):
        pp.rollout(shop.logs, shop.products, START)
    drawn, parts = pp.rollout(shop.logs, shop.products, START, alternate=True), [shop.logs]
    for _, period in list(drawn.groupby("date"))[:12]:
        shop, new = sales_at(shop, period, 14)
        parts.append(new)
    assert (drawn.groupby("assignment_id").arm.nunique() == 2).all()
    last = pp.read_rollout(pd.concat(parts), shop.products, drawn).iloc[-1]
    plan = drawn[drawn.arm == "plan"].head(192).drop_duplicates("product_id").price.to_numpy() / shop.list_price
    truth = shop.margin(np.tile(plan, (7, 1))).sum() / shop.margin(np.ones((7, 24))).sum() - 1
    assert 0 < last.ci_low < truth < last.ci_high


def test_quick_study():
    drifting = rollouts.study(rollouts.WORLDS["no effect, seasons of 30%"], range(12))
    assert drifting["either, in 90 days"] <= 2 / 12
    assert rollouts.study(rollouts.WORLDS["-10%"], range(4))["stop in 28"] == 1


def test_sales_that_part_from_the_forecast_lead_the_report(tmp_path):
    small = RealShop(Kind(products=24, sales=40, list_weeks=1, drawn_weeks=6), 2)
    build(write_project(tmp_path, {"logs.csv": small.logs, "products.csv": small.products}), "warehouse")
    plan = query(tmp_path, "SELECT product_id, first_price AS price FROM plan_products")
    for factor, has_parted in ((1.0, False), (0.7, True)):
        build(write_project(tmp_path, {"new.csv": sales_at(small, plan, 14, factor)[1]}), "warehouse")
        (check,) = query(tmp_path, "FROM forecast_check").itertuples()
        assert check.earned / check.forecast == pytest.approx(factor, abs=0.04)
        assert check.has_parted == has_parted
        assert ("fallen short" in scalar(tmp_path, "SELECT headline FROM verdict")) == has_parted


@pytest.mark.slow
@pytest.mark.parametrize("segments", ["", '[model]\nsegment_by = "half"\n'])
def test_a_losing_rollout_fails_a_check_tells_the_webhook_and_leads_the_report(tmp_path, segments):
    products = SHOP.products.assign(half=SHOP.category % 2)
    with webhook() as (url, received):
        write_project(
            tmp_path,
            {"logs.csv": SHOP.logs, "products.csv": products},
            f'{segments}[operations]\nwebhook_url = "{url}"',
        )
        assert "Charge the rollout's prices" in pricing("rollout", tmp_path, "--date", DAY).output
        path = tmp_path / f"assignments/rollouts/{DAY}.csv"
        content, drawn = path.read_bytes(), query(tmp_path, "FROM rollouts")
        assert "already drawn" in pricing("rollout", tmp_path, "--date", DAY, "--holdout", 0.5).output
        assert "End it" in pricing("assign", tmp_path, "--date", DAY).output
        path.unlink()
        _, new = sales_at(SHOP, drawn, 14, np.where(drawn.arm == "plan", 0.7, 1))
        assert "Stop the rollout" in run_ok(write_project(tmp_path, {"new.csv": new}))
    assert path.read_bytes() == content
    assert any("rollout" in alert.get("checks", ()) for alert in received)
    assert "<h1>Stop the rollout" in (tmp_path / "report.html").read_text()
    assert list(pd.read_csv(tmp_path / "prices_to_go_back_to.csv").price) == list(SHOP.list_price)
    assert not (tmp_path / "price_plan.csv").exists()
    status = query(tmp_path, "FROM rollout_status").iloc[0]
    assert status.ci_high < 0 < status.forecast

    assert (
        "The rollout lost"
        in pricing("rollout", tmp_path, "--end", "--date", (START + pd.Timedelta(days=14)).date()).output
    )
    assert not scalar(tmp_path, "SELECT count(*) FROM findings WHERE check_name = 'rollout'")


@pytest.mark.slow
def test_the_whole_loop_in_a_shop_with_switching(tmp_path):
    """History, design, draws, plan, rollout, adoption and the next plan, all by command."""
    shop = RealShop(replace(KINDS["switching"], products=144, sales=20, drawn_weeks=0), 3)
    shop.level = np.tile(shop.level[:56], (10, 1))

    def ok(*words):
        result = pricing(words[0], tmp_path, *words[1:])
        assert result.exit_code == 0, result.output
        return result.output

    def charge(prices, days):
        nonlocal shop
        shop, logs = sales_at(shop, prices, days)
        write_project(tmp_path, {f"{logs.date.min():%Y%m%d}.csv": logs})

    def today():
        return (pd.Timestamp(FIRST_DAY) + pd.Timedelta(days=len(shop.path))).date()

    write_project(tmp_path, {"history.csv": shop.logs, "products.csv": shop.products})
    assert "No price plan" in ok("run")
    assert "category_share = 0.5" in ok("adopt")
    settings = (tmp_path / "pricing.toml").read_text()
    assert "Already in" in ok("adopt")
    assert (tmp_path / "pricing.toml").read_text() == settings
    design, holds = query(tmp_path, "FROM experiment_design WHERE chosen").iloc[0], []
    for start in pd.date_range(today(), periods=7 * design.weeks // design.hold_days, freq=f"{design.hold_days}D"):
        ok("assign", "--date", start.date())
        holds.append(pd.read_csv(tmp_path / f"assignments/{start.date()}.csv"))
    for number, hold in enumerate(holds, 1):
        charge(
            pd.concat([hold, shop.products.rename(columns={"list_price": "price"})]).drop_duplicates("product_id"),
            design.hold_days,
        )
        if number == 2:
            assert "to go: keep drawing" in ok("run")
            assert "Prices charged as drawn: 100%" in (tmp_path / "report.html").read_text()
    assert "take sales from each other" in ok("run")

    ok("rollout", "--date", today())
    drawn = query(tmp_path, "FROM rollouts")
    charge(drawn, 28)
    assert "Adopt the plan everywhere" in ok("run")
    adopted = pd.read_csv(tmp_path / "prices_to_adopt.csv")
    ok("rollout", "--end", "--date", today())
    charge(adopted, 28)
    assert "fallen short" not in ok("run")

    def value(prices):
        return shop.margin(np.tile(prices, (7, 1))).sum()

    best = max(value(np.full(144, rung)) for rung in (0.85, 0.9, 0.95, 1, 1.05, 1.1, 1.15))
    following = query(tmp_path, "SELECT mean_multiplier FROM plan_products ORDER BY product_id").mean_multiplier
    assert value(np.ones(144)) < 0.98 * best < min(value(adopted.price / shop.list_price), value(following))


@pytest.fixture(scope="module")
def fortnight():
    """A rollout of a plan that gains, its first 14 days, the day of each row, and whether it is of the plan's arm."""
    drawn = pp.rollout(SHOP.logs, SHOP.products, START)
    new = sales_at(SHOP, drawn, 14)[1]
    return drawn, new, (new.date - START).dt.days, new.product_id.isin(drawn.product_id[drawn.arm == "plan"])


def reading_of(drawn, new, before=SHOP.logs):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pp.read_rollout(pd.concat([before, new]), SHOP.products, drawn)


@pytest.mark.parametrize("first", [0, 5, 10])
@pytest.mark.parametrize("fault", ["plan", "holdout", "zeros", "categories"])
def test_a_hole_in_the_feed_is_left_out_of_the_reading(fortnight, fault, first):
    drawn, new, day, is_plan = fortnight
    some = new.product_id.isin(SHOP.products.product_id[SHOP.category < 8])
    is_lost = day.between(first, first + 3) & {"holdout": ~is_plan, "categories": is_plan & some}.get(fault, is_plan)
    reading = reading_of(drawn, new.assign(units=new.units * ~is_lost) if fault == "zeros" else new[~is_lost])
    assert len(reading) == 14
    assert "stop" not in set(reading.advice)
    # The other ten days, as if they had been all.
    kept = new[~day.between(first, first + 3)]
    kept = kept.assign(date=START + pd.to_timedelta(kept.date.rank(method="dense") - 1, "D"))
    assert reading.lift.iloc[-1] == pytest.approx(reading_of(drawn, kept).lift.iloc[-1])


def test_a_hole_before_the_rollout_is_no_gain(fortnight):
    drawn, new, *_ = fortnight
    is_then = (START - SHOP.logs.date).dt.days.between(20, 27)
    is_lost = is_then & SHOP.logs.product_id.isin(drawn.product_id[drawn.arm == "plan"])
    lifts = [reading_of(drawn, new, SHOP.logs[~rows]).lift.iloc[-1] for rows in (is_lost, is_then)]
    assert lifts[0] == pytest.approx(lifts[1])


@pytest.mark.parametrize(("since", "left"), [(0, 0), (3, 0), (0, 0.002)])
def test_a_plan_that_kills_sales_is_stopped_though_it_leaves_no_rows(fortnight, since, left):
    drawn, new, day, is_plan = fortnight
    units = np.random.default_rng(0).binomial(new.units.astype(int), np.where(is_plan & (day >= since), left, 1))
    assert reading_of(drawn, new.assign(units=units)[units > 0]).advice.iloc[-1] == "stop"


def test_a_hole_is_left_out_of_both_periods_of_a_pair():
    drawn = pp.rollout(SHOP.logs, SHOP.products, START, alternate=True)
    days = pd.DataFrame({"date": pd.date_range(START, drawn.until.max())})
    usual = SHOP.logs[SHOP.logs.date == SHOP.logs.date.max()][["product_id", "price", "units"]]
    new, last = days.merge(usual, "cross"), drawn.until[drawn.arm == "plan"].min()
    assert reading_of(drawn, new[~(last - new.date).dt.days.between(0, 2)]).lift.iloc[-1] == pytest.approx(0)


def rolled_out(folder, settings=""):
    """A small shop with a rollout on record, and its first 14 days as `fortnight` has them."""
    shop = RealShop(Kind(products=48, sales=40, list_weeks=0, drawn_weeks=6), 0)
    start = shop.logs.date.max() + pd.Timedelta(days=1)
    build(write_project(folder, {"logs.csv": shop.logs, "products.csv": shop.products}, settings), "rollout")
    drawn = ask(folder, day=start.date())
    new = sales_at(shop, drawn, 14)[1]
    return new, (new.date - start).dt.days, new.product_id.isin(drawn.product_id[drawn.arm == "plan"])


def ask(folder, **rollout):
    with session_of(folder) as session:
        session.request = Request(rollout=rollout)
        STEPS["rollout"].run(session)
        return session.store.frame("FROM rollouts")


def first_screen(folder, new):
    build(write_project(folder, {"new.csv": new}), "warehouse")
    return " ".join(query(folder, "SELECT headline, gain, next_step FROM verdict").iloc[0])


def test_the_first_screen_says_which_sales_are_missing(tmp_path):
    new, day, is_plan = rolled_out(tmp_path)
    said = first_screen(tmp_path, new[~is_plan & (day < 4)])
    assert "Stop" not in said and "4 dates" in said
    is_zeroed = (day >= 6) & new.product_id.isin(new.product_id[is_plan].iloc[:6])
    said = first_screen(tmp_path, new.assign(units=new.units * ~(is_zeroed & (day < 13)))[~is_plan | (day >= 4)])
    assert "Stop" not in said and "11 dates" in said
    assert scalar(tmp_path, "SELECT severity FROM findings WHERE check_name = 'rollout'") == "warning"


def test_order_lines_that_cease_stop_the_rollout(tmp_path):
    new, _, is_plan = rolled_out(tmp_path, ORDERS)
    said = first_screen(tmp_path, new[~is_plan])
    assert "Stop the rollout" in said and "no sales logged on 14 dates" in said


def test_a_refuted_plan_is_not_rolled_out_again_until_prices_are_drawn(tmp_path):
    new, _, is_plan = rolled_out(tmp_path)
    assert "Stop the rollout" in first_screen(tmp_path, new.assign(units=(new.units * (1 - 0.4 * is_plan)).round()))
    after = new.date.max() + pd.Timedelta(days=1)
    with pytest.raises(pp.InputError, match="cannot be withdrawn"):
        ask(tmp_path, day=new.date.min().date(), end=True)
    ask(tmp_path, day=after.date(), end=True)
    with pytest.raises(pp.NotIdentifiedError, match=r"lost to its holdout.*pricing assign"):
        ask(tmp_path, day=after.date())
    drawn = new[new.date == new.date.max()].assign(date=after, assignment_prob=0.5)
    build(write_project(tmp_path, {"drawn.csv": drawn}), "rollout")
    assert ask(tmp_path, day=(after + pd.Timedelta(days=1)).date()).start.nunique() == 2


def test_a_rollout_takes_every_step_of_the_plan():
    rules = pp.Rules(max_step=0.05)
    drawn = pp.rollout(SHOP.logs, SHOP.products, START, rules=rules)
    plan = pp.optimal_plan(pp.fit_demand(SHOP.logs, SHOP.products), rules=rules)
    days = drawn.merge(plan, on="product_id", suffixes=("", "_due")).query("date <= date_due <= until")
    assert len(days) == len(plan)
    assert (days.plan_price == days.price_due).all()


def test_taking_turns_moves_a_price_by_one_step(tmp_path):
    build(write_shop(tmp_path, SHOP, "[rules]\nmax_step = 0.05"), "rollout")
    drawn = ask(tmp_path, day=pd.Timestamp(START).date(), alternate=True)
    with session_of(tmp_path) as session:
        plan = session.store.frame("FROM plan_products")
    both = drawn.merge(plan, on="product_id")
    assert (both.plan_price == both.first_price).all()
    assert (plan.first_price != plan.final_price).any()
