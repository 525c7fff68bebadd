"""No sale counts twice when files overlap."""

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, order_lines
from loads import DAY, FORMS, LINES, ROWS, after, assert_sales, days, said

import pricing_pipeline as pp
from pricing_pipeline.core.errors import InputError


@pytest.mark.parametrize("at_once", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("form", ["lines", "orders"])
@pytest.mark.parametrize(
    "cuts",
    [
        [(0, 200), (90, None)],
        [(0, 150), (100, 250), (200, None)],
        [(0, 101), (0, 202), (0, None)],
        [(0, None), (0, None)],
    ],
)
def test_overlapping_exports_count_each_sale_once(tmp_path, form, cuts, at_once):
    table, settings = FORMS[form]
    files = {f"orders_{number}.csv": table.iloc[slice(*cut)] for number, cut in enumerate(cuts)}
    loads = [files] if at_once else [{name: part} for name, part in files.items()]
    assert_sales(after(tmp_path, settings, *loads), table)


def test_the_later_export_has_the_last_word_on_an_order(tmp_path):
    baskets = LINES.sort_values("date", kind="stable").assign(order_id=LINES.date.dt.day * 100 + LINES.index % 3)
    newer = days(baskets, 10, 27).drop(days(baskets, 12, 12).index[:1]).assign(price=5.0)
    loaded = after(tmp_path, ORDERS, {"a.csv": days(baskets, 0, 19), "b.csv": newer})
    assert_sales(loaded, days(baskets, 0, 9), newer)
    assert loaded.rejected.reason.str.contains(r"Order \d+ is also in b.csv").all()


def test_an_order_whose_date_moved_counts_once(tmp_path):
    moved = days(LINES, 9, 9).tail(1).assign(date=lambda line: line.date + pd.Timedelta(days=1))
    loaded = after(tmp_path, ORDERS, {"a.csv": days(LINES, 0, 9), "b.csv": pd.concat([moved, days(LINES, 10, 27)])})
    assert_sales(loaded, LINES.drop(moved.index), moved)


def test_an_id_may_come_again_for_another_day_store_department_or_refund(tmp_path):
    daily = LINES.assign(order_id=LINES.groupby("date").cumcount() // 3, store_id="A")
    refund = daily.iloc[[1]].assign(units=-1)
    files = {
        f"{product} {day.day}.csv": part for (product, day), part in days(daily, 0, 3).groupby(["product_id", "date"])
    }
    files |= {"refunds.csv": refund, "b.csv": days(daily, 0, 3).assign(store_id="B")}
    loaded = after(tmp_path, ORDERS, files)
    assert loaded.logs.units.sum() == 2 * days(daily, 0, 3).units.sum() - 1


def test_an_overlap_that_cannot_be_settled_stops_the_run_until_the_user_says(tmp_path):
    table = FORMS["lines"][0]
    earlier, later = days(table, 0, 19), days(table, 10, 27).drop(days(table, 14, 14).index[:2])
    with pytest.raises(InputError, match=r"a\.csv and b\.csv overlap.*1 day from 2026-01-19.*order_id"):
        after(tmp_path, ORDERS, {"a.csv": earlier, "b.csv": later})
    assert_sales(after(tmp_path, ORDERS + 'overlap = "newest"', {}), days(table, 0, 9), later)


def test_parts_add_up_and_tills_do_once_the_user_says(tmp_path):
    table = FORMS["lines"][0]
    till = np.random.default_rng(0).integers(3, size=len(table))
    with pytest.raises(InputError, match="two tills"):
        after(tmp_path / "tills", ORDERS, {f"till {each}.csv": table[till == each] for each in range(3)})
    assert_sales(after(tmp_path / "tills", ORDERS + 'overlap = "add"', {}), table)
    parts = {f"orders/part-0000{each}.parquet": table.iloc[each::2].to_parquet() for each in range(2)}
    assert_sales(loaded := after(tmp_path / "parts", ORDERS, parts), table)
    assert "overlap" not in said(loaded)

    one_day = {f"till {each}.csv": days(table[till == each], 0, 0) for each in range(3)}
    with pytest.raises(InputError, match="overlap"):
        after(tmp_path / "day", ORDERS, one_day)
    assert_sales(after(tmp_path / "day", ORDERS + 'overlap = "add"', {}), days(table, 0, 0))


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("window", [(26, 27), (20, 26)])
def test_a_later_file_completes_a_partial_last_day(tmp_path, window, at_once):
    partial = days(ROWS.assign(units=ROWS.units.mask(DAY == 26, ROWS.units // 3)), 0, 26)
    files = {"b.csv": partial, "a.csv": days(ROWS, *window)}
    loaded = after(tmp_path, "", *([files] if at_once else [{name: part} for name, part in files.items()]))
    assert_sales(loaded, days(ROWS, 0, window[1]))
    assert set(loaded.rejected.kind) == {"copy"}


def test_two_stores_without_a_store_column_still_conflict(tmp_path):
    day = days(ROWS, 0, 0)
    assert set(after(tmp_path, "", {"a.csv": day, "b.csv": day.assign(units=99)}).rejected.kind) == {"conflict"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_windows_under_any_names_in_any_order_come_to_the_same_sales(tmp_path, form, seed):
    (table, settings), random = FORMS[form], np.random.default_rng(seed)
    windows = [(start - random.integers(5), start + 6 + random.integers(5)) for start in random.permutation(4) * 7]
    loads = [{f"{random.integers(2)}.csv": days(table, *window)} for window in windows]
    assert_sales(after(tmp_path, settings, *loads), table)


def test_exports_cut_at_noon_are_not_taken_for_each_other(tmp_path):
    table = order_lines(ROWS.assign(units=20))[ROWS.columns].sample(frac=1, random_state=0).sort_values("date")
    with pytest.raises(InputError, match="overlap"):
        after(tmp_path, ORDERS, table[:410], table[410:])
    assert_sales(after(tmp_path, ORDERS + 'overlap = "add"', {}), table)
    assert_sales(after(tmp_path / "restated", ORDERS, table[:410], table[400:]), table)


def test_ids_settle_what_they_can_however_they_are_written(tmp_path):
    gapped = LINES.assign(order_id=LINES.order_id.astype(str).mask(LINES.index % 10 == 0))
    padded = gapped.assign(order_id="00" + gapped.order_id)
    assert_sales(after(tmp_path, ORDERS, {"a.csv": days(gapped, 0, 19), "b.csv": days(padded, 10, 27)}), LINES)


def test_two_tills_may_count_from_the_same_number(tmp_path):
    till = np.random.default_rng(0).integers(2, size=len(LINES))
    tills = [LINES[till == each].sample(frac=1, random_state=each) for each in range(2)]
    files = {f"{at}.csv": each.assign(order_id=each.groupby("date").cumcount() + 1) for at, each in enumerate(tills)}
    with pytest.raises(InputError, match="two tills"):
        after(tmp_path, ORDERS, files)
    assert_sales(after(tmp_path, ORDERS + 'overlap = "add"', {}), LINES)


def test_an_order_that_two_pages_share_keeps_its_lines(tmp_path):
    baskets = LINES.assign(order_id=LINES.groupby(["date", "product_id"]).ngroup(), units=1 + LINES.index % 5)
    cut = baskets.index[baskets.order_id.duplicated()][40]
    with pytest.raises(InputError, match=r"Order \d+ ends 1\.csv and begins 2\.csv"):
        after(tmp_path, ORDERS, {"1.csv": baskets[:cut], "2.csv": baskets[cut:]})
    assert_sales(after(tmp_path, ORDERS + 'overlap = "add"', {}), baskets)
    assert_sales(after(tmp_path / "again", ORDERS, {"1.csv": baskets[:cut], "2.csv": baskets[cut - 1 :]}), baskets)


@pytest.mark.parametrize("name", ["export.csv", "late.csv"])
def test_a_late_line_that_equals_a_stored_one_is_not_taken_for_a_copy(tmp_path, name):
    table = FORMS["lines"][0].drop_duplicates(["date", "product_id"])
    late = days(table, 20, 20).tail(1)
    with pytest.raises(InputError, match="overlap"):
        after(tmp_path, ORDERS, days(table, 0, 26), {name: pd.concat([late, days(table, 27, 27)])})
    assert_sales(after(tmp_path, ORDERS + 'overlap = "add"', {}), table, late)


@pytest.mark.parametrize("form", ["rows", "lines"])
def test_totals_with_a_blank_store_are_no_store(tmp_path, form):
    north, south, web = (ROWS.assign(units=np.roll(ROWS.units, by) + 1, store_id=name) for by, name in enumerate("NS "))
    totals, web = web.assign(units=north.units + south.units, store_id=None), web.assign(store_id=None)
    loaded = after(tmp_path / "totals", FORMS[form][1], pd.concat([north, south, totals]))
    assert_sales(loaded, north, south)
    assert list(loaded.rejected.kind) == ["copy"] * len(totals)
    assert_sales(after(tmp_path / "web", FORMS[form][1], pd.concat([north, south, web])), north, south, web)
    assert len(pp.check_logs(pd.concat([north, south, web])))
    with pytest.raises(InputError, match="totals"):
        pp.fit_demand(pd.concat([north, south, totals]))
