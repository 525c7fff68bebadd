"""Everyday noise leaves an experiment whole, and what would bias it is left out or said."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, Loaded, order_lines, plain_shop, products_of, sold_at, write_decisions, write_project

import pricing_pipeline as pp

LOG = ["date", "product_id", "price", "units"]
ROWS, SLOW = plain_shop(), plain_shop(daily=0.8, slope=-4.0)
IS_DRAWN = ROWS.assignment_prob.notna()


def load(folder, rows, logs, settings=""):
    return Loaded(write_decisions(write_project(folder, {"logs.csv": logs}, settings), rows)).logs


def assert_slope(logs, rows):
    slope = pp.fit_demand(logs, products_of(rows), pooled=True, anchor="none").long_run
    assert slope.evidence == "randomised"
    assert abs(slope.estimate - rows.slope[0]) < 3 * slope.std_error


def estimates(logs, rows, multiplier=1.1):
    return pp.evaluate(logs, products_of(rows), pp.Constant(multiplier)).set_index("estimator")


@pytest.mark.parametrize(
    ("prices", "rounded"),
    [
        ((1, 4), lambda price: price.round(1)),
        ((1, 4), lambda price: np.ceil(price * 10) / 10 - 0.01),
        ((1, 4), lambda price: (price * 20).round() / 20),
        ((8, 40), lambda price: np.floor(price) + 0.99),
        ((8, 40), lambda price: (price * 2).round() / 2 - 0.01),
        ((4, 20), lambda price: np.where(price < 10, price.round(1) - 0.01, price.round() - 0.05)),
        ((80, 400), lambda price: price.round(-1) - 1),
    ],
)
def test_rounded_prices_are_drawn(tmp_path, prices, rounded):
    rows = plain_shop(prices=prices)
    rows = sold_at(rows, rows.price.mask(IS_DRAWN, np.round(rounded(rows.price), 2)))
    logs = load(tmp_path, rows, rows[LOG])
    assert logs.assignment_prob.count() >= 0.995 * IS_DRAWN.sum()
    assert_slope(logs, rows)
    assert set(estimates(logs, rows).status) == {"ok"}
    assert "propensity_calibration" not in set(pp.check_logs(logs, products_of(rows)).check_name)


@pytest.mark.parametrize("rows", [ROWS, SLOW], ids=["fast", "slow"])
def test_a_few_coupons_leave_rows_drawn_and_count_against_the_margin(tmp_path, rows):
    lines = order_lines(rows)
    lines["price"] = lines.price.mask(np.random.default_rng(0).random(len(lines)) < 0.03, (0.8 * lines.price).round(2))
    logs = load(tmp_path, rows, lines[LOG], ORDERS)
    assert logs.assignment_prob.count() >= 0.99 * IS_DRAWN.sum()
    assert logs.price @ logs.units == pytest.approx(lines.price.sum())
    assert_slope(logs, rows)
    drawn = logs.dropna(subset="assignment_prob").drop(columns="unit_cost").merge(products_of(rows), on="product_id")
    assert estimates(logs, rows).logged_value.iloc[0] == pytest.approx(
        ((drawn.price - drawn.unit_cost) * drawn.units).mean()
    )


def overridden(share, multiplier=1.2, lift=2.0):
    is_busy = IS_DRAWN & (np.random.default_rng(1).random(len(ROWS)) < share)
    price = ROWS.price.mask(is_busy, (multiplier * ROWS.list_price).round(2))
    return sold_at(ROWS, price, np.where(is_busy, lift, 1)), is_busy


@pytest.mark.parametrize("multiplier", [1.2, 0.8])
@pytest.mark.parametrize("has_decisions", [True, False])
def test_an_override_is_not_drawn_whatever_the_log_says(tmp_path, multiplier, has_decisions):
    rows, is_busy = overridden(0.1, multiplier)
    logs = rows[[*LOG, "assignment_prob"]]
    if has_decisions:
        logs = load(tmp_path, rows, logs)
        assert list(logs.assignment_prob.notna()) == list(IS_DRAWN & ~is_busy)
    assert_slope(logs, rows)
    assert estimates(logs, rows).status["sustained"] == "ok"


def test_an_override_to_a_round_price_is_no_rounding(tmp_path):
    is_changed = IS_DRAWN & (ROWS.product_id == "P01") & (ROWS.date.dt.day == 9)
    logs = load(tmp_path, ROWS, ROWS[LOG].assign(price=ROWS.price.mask(is_changed, np.ceil(ROWS.price + 0.4) - 0.01)))
    assert list(logs.assignment_prob.notna()) == list(IS_DRAWN & ~is_changed)


@pytest.mark.parametrize("share", [0.35, 0.4 * (ROWS.multiplier < 0.92)], ids=["many", "only cuts"])
@pytest.mark.slow
def test_overrides_that_could_bias_the_rest_make_it_unreliable(tmp_path, share):
    rows, _ = overridden(share)
    logs = load(tmp_path, rows, rows[LOG])
    table = estimates(logs, rows)
    assert (set(table.status), table.reason.str.contains("overridden").all()) == ({"unreliable"}, True)
    with pytest.raises(pp.NotIdentifiedError, match="overridden"):
        pp.optimal_plan(pp.fit_demand(logs, products_of(rows)))


def test_weeks_that_the_storefront_ignored_are_left_out_whole(tmp_path):
    is_ignored = ROWS.date.between("2026-03-02", "2026-03-29")
    rows = sold_at(ROWS, ROWS.price.mask(is_ignored, ROWS.list_price))
    logs = load(tmp_path, rows, rows[LOG])
    assert pp.fit_demand(logs, products_of(rows)).model.rows == (IS_DRAWN & ~is_ignored).sum()
    assert estimates(logs, rows).status["sustained"] == "ok"


def test_days_that_sold_nothing_are_filled_in_at_the_assigned_price(tmp_path):
    logs = load(tmp_path, SLOW, order_lines(SLOW)[LOG], ORDERS)
    drawn = logs.dropna(subset="assignment_prob")[LOG].reset_index(drop=True)
    pd.testing.assert_frame_equal(drawn, SLOW.loc[IS_DRAWN, LOG].reset_index(drop=True), check_dtype=False)
    history = logs[logs.assignment_prob.isna()].merge(SLOW, on=["date", "product_id"])
    assert len(history) > 0.98 * (~IS_DRAWN).sum()
    assert (history.price_x == history.price_y).all()
    assert_slope(logs, SLOW)
    pd.testing.assert_frame_equal(Loaded(tmp_path, *[pd.Timestamp("2026-03-04").date()] * 2).logs, logs)


def test_a_control_may_have_any_name(tmp_path):
    names, rows = ["week", "place", "shown", "multiplier", "draw", "stock", "a{shared}"], SLOW[SLOW.product_id < "P09"]
    lines = order_lines(rows)[LOG].assign(**dict.fromkeys(names, 3))
    logs = load(tmp_path, rows, lines, f"{ORDERS}[model]\ncontrols = {names}")
    assert logs.assignment_prob.count() == rows.assignment_prob.count()
    assert (logs[names] == 3).all(axis=None)


def test_zeros_take_the_draw_that_their_weeks_lines_logged(tmp_path):
    rows = plain_shop(daily=1.2, slope=-4.0)
    logs = Loaded(write_project(tmp_path, {"a.csv": order_lines(rows)[[*LOG, "assignment_prob"]]}, ORDERS)).logs
    assert logs.assignment_prob.count() > 0.98 * IS_DRAWN.sum()
    assert_slope(logs, rows)
    assert not pp.fit_demand(logs, products_of(rows)).model.lacks_zeros


def test_zeros_whose_draw_is_unknown_withhold_the_plan(tmp_path):
    rows = plain_shop(daily=0.25, slope=-4.0)
    filled = Loaded(write_project(tmp_path, {"a.csv": order_lines(rows)[[*LOG, "assignment_prob"]]}, ORDERS)).logs
    sold = SLOW[SLOW.units > 0]
    refunded = sold.assign(units=sold.units.mask(sold.index == sold.index[0], 0))
    for logs in (filled, refunded[[*LOG, "assignment_prob"]]):
        with pytest.raises(pp.NotIdentifiedError, match="without a sale are absent"):
            pp.optimal_plan(pp.fit_demand(logs, products_of(rows)))


def test_no_zero_where_the_store_was_shut_the_feed_missing_or_the_product_not_on_sale(tmp_path):
    rows = plain_shop(products=12, list_weeks=12, drawn_weeks=0, daily=1.5)
    rows = pd.concat([rows.assign(store_id="A"), rows.assign(store_id="B")], ignore_index=True)
    day, is_dairy = (rows.date - rows.date[0]).dt.days, rows.product_id > "P06"
    is_absent = (day == 10) | ((rows.store_id == "B") & (day % 7 == 6)) | (is_dairy & (day > 80))
    is_absent |= ((rows.product_id == "P01") & (day < 30)) | ((rows.product_id == "P02") & (day > 50))
    is_absent |= (rows.product_id == "P03") & day.between(20, 60)
    lines = order_lines(rows[~is_absent].assign(rain=day % 2))[[*LOG, "store_id", "rain"]]
    files = {"dry.csv": lines[lines.product_id <= "P06"], "dairy.csv": lines[lines.product_id > "P06"]}
    logs = Loaded(write_project(tmp_path, files, ORDERS + '[model]\ncontrols = ["rain"]')).logs
    found = rows.merge(logs, on=["date", "product_id", "store_id"], how="left")
    assert found.units_y[is_absent].isna().all()
    assert found.units_y[~is_absent].notna().mean() > 0.99
    assert (found.rain.dropna() == (day % 2)[found.rain.notna()]).all()


@pytest.mark.parametrize("allowed", [[0.85, 0.9, 0.95, 1.0], [0.85, 0.9, 0.95, 1.0, 1.05], [0.95, 1.0]])
def test_a_probability_alone_does_not_show_that_a_price_was_allowed(allowed):
    is_limited = IS_DRAWN & (ROWS.product_id <= "P04")
    week = (ROWS.date - ROWS.date[0]).dt.days // 7
    draws = np.random.default_rng(0).choice(allowed, (16, 24))[week, ROWS.index % 24]
    rows = sold_at(ROWS, ROWS.price.mask(is_limited, (draws * ROWS.list_price).round(2)))
    logs = rows[LOG].assign(assignment_prob=rows.assignment_prob.mask(is_limited, 1 / len(allowed)))
    table = estimates(logs, rows, 1.15)
    assert set(table.status) == {"unsupported"}
    assert "4 products (P01, P02, P03, P04)" in table.reason["ips"]
    assert set(estimates(logs, rows, 0.95).status) == {"ok"}


def test_moving_probabilities_do_not_show_it_either():
    random, ladder = np.random.default_rng(0), np.array([0.9, 1.0, 1.1])

    def logged(allowed):
        chances = (0.5 + random.random((len(ROWS), 3))) * allowed
        chances /= chances.sum(axis=1, keepdims=True)
        rung = (random.random((len(ROWS), 1)) > chances.cumsum(axis=1)).sum(axis=1)
        rows = sold_at(ROWS, (ladder[rung] * ROWS.list_price).round(2))
        return rows[LOG].assign(assignment_prob=chances[ROWS.index, rung])

    assert set(estimates(logged(np.ones(3)), ROWS).status) == {"ok"}
    limited = logged(np.where(ROWS[["product_id"]] <= "P02", [1, 1, 0], 1))
    assert "2 products (P01, P02)" in estimates(limited, ROWS).reason["ips"]
    assert set(estimates(limited, ROWS, 0.9).status) == {"ok"}


def test_a_hold_left_at_list_prices_that_end_in_99_is_not_rounded(tmp_path):
    rows, is_ignored = (
        ROWS.assign(list_price=ROWS.list_price // 8 + 0.99),
        ROWS.date.between("2026-03-02", "2026-03-08"),
    )
    rows = sold_at(rows, (rows.multiplier.mask(is_ignored, 1) * rows.list_price).round(2))
    logs = load(tmp_path, rows, rows[LOG])
    assert list(logs.assignment_prob.notna()) == list(IS_DRAWN & ~(is_ignored & (rows.multiplier != 1)))


@pytest.mark.slow
def test_a_weekend_sale_on_slow_sellers_is_no_coupon(tmp_path):
    rows = plain_shop(daily=1.5)
    is_sale = rows.date.dt.day_of_week >= 5
    rows = sold_at(rows, rows.price.mask(is_sale, (0.7 * rows.price).round(2)))
    logs = load(tmp_path, rows, order_lines(rows)[LOG], ORDERS).dropna(subset="assignment_prob")
    assert logs.date.dt.day_of_week.max() == 4


def test_a_price_that_the_recorded_draw_could_not_give_is_an_override():
    is_cleared = IS_DRAWN & (ROWS.product_id <= "P08") & ROWS.date.between("2026-03-02", "2026-03-22")
    rows = sold_at(ROWS, ROWS.price.mask(is_cleared, (0.7 * ROWS.list_price).round(2)), np.where(is_cleared, 2, 1))
    vector = json.dumps(dict.fromkeys(ROWS.multiplier.unique().tolist(), 1 / 7))
    for record in ({"assignment_probs": vector}, {"assigned_multiplier": ROWS.multiplier.where(IS_DRAWN)}, {}):
        assert_slope(rows[[*LOG, "assignment_prob"]].assign(**record), rows)


def test_rounding_that_nothing_records_leaves_the_weighted_estimates_unreliable():
    rows = plain_shop(prices=(1, 4))
    rows = sold_at(rows, (20 * rows.price).round() / 20)
    assert estimates(rows[[*LOG, "assignment_prob"]], rows, 0.85).status["ips"] == "unreliable"
    assert set(
        estimates(
            rows[[*LOG, "assignment_prob"]].assign(assigned_multiplier=rows.multiplier.where(IS_DRAWN)), rows
        ).status
    ) == {"ok"}
