"""No row is lost when a file's name is used again, and no sale counts twice when files overlap."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, Loaded, order_lines, plain_shop, session_of, write_project

import pricing_pipeline as pp
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.steps.raw_logs import read_changed_files
from pricing_pipeline.storage.staging import accept_current, mark_blocking

ROWS = plain_shop(products=4, list_weeks=4, drawn_weeks=0, daily=4)[["date", "product_id", "price", "units"]]
LINES = order_lines(ROWS, most=2)
DAY = (ROWS.date - ROWS.date.min()).dt.days
FORMS = {"rows": (ROWS, ""), "lines": (LINES.drop(columns="order_id"), ORDERS), "orders": (LINES, ORDERS)}


def days(table, first, last):
    return table[(table.date - ROWS.date.min()).dt.days.between(first, last)]


def after(folder, settings, *loads):
    """Each load is accepted before the next, as by a run."""
    for files in loads:
        loaded = Loaded(write_project(folder, files if isinstance(files, dict) else {"export.csv": files}, settings))
        with session_of(folder) as session:
            accept_current(session.store)
    return loaded


def assert_sales(loaded, *tables):
    def totals(table):
        table = table.assign(store_id=table.get("store_id", pd.Series("", table.index)).fillna(""))
        table = table.assign(revenue=table.price * table.units, date=table.date.astype("datetime64[ns]"))
        return table[table.units > 0].groupby(["date", "product_id", "store_id"])[["units", "revenue"]].sum()

    expected = totals(pd.concat(tables, ignore_index=True))
    pd.testing.assert_frame_equal(totals(loaded.logs), expected, check_dtype=False, check_index_type=False)
    assert "error" not in {finding.severity for finding in loaded.findings}


def said(loaded):
    return " ".join(finding.message for finding in loaded.findings)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("windows", [[(0, 25), (26, 26), (27, 27)], [(0, 13), (7, 20), (14, 27)], [(9, 27), (0, 12)]])
def test_a_file_overwritten_with_other_dates_loses_nothing(tmp_path, form, windows):
    table, settings = FORMS[form]
    loaded = after(tmp_path, settings, *(days(table, *window) for window in windows))
    assert_sales(loaded, table)
    assert "pricing forget DIR export.csv@" in said(loaded)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", ["store_id", "product_id"])
@pytest.mark.slow
def test_another_store_or_department_is_kept_and_can_still_be_corrected(tmp_path, form, column):
    table, settings = FORMS[form]
    one, other = (table.assign(**{column: name + table.get(column, "")}) for name in "AB")
    other = other.assign(price=other.price + 1)
    corrected = one.iloc[1:].assign(price=9.0)
    assert_sales(after(tmp_path, settings, one, other), one, other)
    assert_sales(after(tmp_path, settings, corrected), corrected, other)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "corrected",
    [
        lambda table: table.drop(table.index[[0, 30, -1]]),
        lambda table: table[table.product_id != "P02"],
        lambda table: table[table.date != table.date.iloc[50]],
        lambda table: table.assign(units=2 * table.units),
        lambda table: table.assign(store_id="A"),
    ],
    ids=["rows", "a product", "a date", "values", "a new column"],
)
def test_a_correction_replaces_its_dates_with_the_rows_that_it_drops(tmp_path, form, corrected):
    table, settings = FORMS[form]
    loaded = after(tmp_path, settings, table, corrected(table))
    assert_sales(loaded, corrected(table))
    assert "Kept from" not in said(loaded)


def test_a_correction_of_some_dates_or_of_one_product_leaves_the_rest(tmp_path):
    week, product = days(ROWS, 7, 13).iloc[1:], ROWS[ROWS.product_id == "P03"].assign(units=1)
    expected = ROWS.drop(days(ROWS, 7, 13).index[0])
    assert_sales(after(tmp_path, "", ROWS, week), expected)
    assert_sales(after(tmp_path, "", product), expected[expected.product_id != "P03"], product)


def test_two_dates_apart_leave_those_between(tmp_path):
    restated = ROWS[DAY.isin([0, 3])].assign(units=1)
    assert_sales(after(tmp_path, "", ROWS, restated), ROWS.drop(restated.index), restated)


@pytest.mark.parametrize("column", ["store_id", "product_id"])
def test_the_same_sales_under_corrected_ids_block_until_the_old_are_forgotten(tmp_path, column):
    first = ROWS.assign(store_id="A")
    corrected = first.assign(**{column: "0" + first[column]})
    (blocking,) = (each for each in after(tmp_path, "", first, corrected).findings if each.severity == "error")
    assert "pricing forget DIR export.csv@" in blocking.message
    assert_sales(after(tmp_path, '[input]\noverlap = "add"', {}), first, corrected)
    with session_of(tmp_path) as session:
        read_changed_files(session, ["export.csv@"])
    assert_sales(after(tmp_path, "", {}), corrected)


def test_one_late_row_does_not_wipe_the_dates_since(tmp_path):
    late = ROWS.iloc[[5]].assign(units=77)
    assert_sales(after(tmp_path, "", days(ROWS, 0, 26), pd.concat([late, days(ROWS, 27, 27)])), ROWS.drop(5), late)


def test_a_mistyped_date_goes_when_it_is_corrected(tmp_path):
    mistyped = ROWS.assign(date=ROWS.date.mask(ROWS.index == 9, ROWS.date - pd.DateOffset(years=1)))
    assert_sales(after(tmp_path, "", mistyped, ROWS), ROWS)


@pytest.mark.parametrize("form", ["lines", "orders"])
def test_a_window_that_starts_within_a_day_keeps_the_morning(tmp_path, form):
    table, settings = FORMS[form]
    assert_sales(after(tmp_path, settings, table.iloc[:150], table.iloc[55:220], table.iloc[123:]), table)


def test_exports_since_the_last_one_add_up(tmp_path):
    assert_sales(
        after(tmp_path, ORDERS, *(LINES.iloc[start:end] for start, end in [(0, 103), (103, 106), (106, None)])), LINES
    )


def test_an_empty_export_and_another_departments_products_take_nothing_away(tmp_path):
    first, second = (pd.DataFrame({"product_id": ids, "unit_cost": 1}) for ids in (["P01", "P02"], ["P03", "P04"]))
    loaded = after(
        tmp_path, "", {"export.csv": ROWS, "products.csv": first}, {"export.csv": ROWS[:0], "products.csv": second}
    )
    assert_sales(loaded, ROWS)
    assert len(loaded.products) == 4


def test_what_is_kept_can_be_forgotten(tmp_path):
    after(tmp_path, "", *(days(ROWS, *window) for window in [(0, 9), (10, 19), (20, 27)]))
    with session_of(tmp_path) as session:
        read_changed_files(session, ["export.csv@"])
    assert_sales(Loaded(tmp_path), days(ROWS, 20, 27))


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_version_that_blocked_a_run_gives_back_what_it_replaced(tmp_path, is_removed):
    after(tmp_path, "", days(ROWS, 0, 20))
    Loaded(write_project(tmp_path, {"export.csv": days(ROWS, 10, 25).assign(units=np.where(DAY[40:104] > 22, -1, 99))}))
    with session_of(tmp_path) as session:
        mark_blocking(session.store, ["export.csv"])
    if is_removed:
        (tmp_path / "raw/export.csv").unlink()
    loaded = after(tmp_path, "", {"other.csv" if is_removed else "export.csv": days(ROWS, 21, 27)})
    assert_sales(loaded, ROWS)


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


def test_a_spark_folder_written_again_replaces_its_parts_and_hides_its_working_files(tmp_path):
    table = FORMS["lines"][0]

    def parts(job, lines, count):
        for old in (tmp_path / "raw/orders").glob("part*"):
            old.unlink()
        name = f"{job * 8}-0000-0000-0000-000000000000-c000.snappy.parquet"
        return {f"orders/part-0000{each}-{name}": lines.iloc[each::count].to_parquet() for each in range(count)}

    working = {"orders/_temporary/0/part-00000.parquet": table.iloc[::2].to_parquet(), "orders/_SUCCESS": ""}
    assert_sales(after(tmp_path, ORDERS, parts("a", days(table, 0, 20), 2) | working), days(table, 0, 20))
    assert_sales(after(tmp_path, ORDERS, parts("b", days(table, 7, 27), 3)), table)


def test_a_delta_table_is_its_latest_version(tmp_path):
    table = FORMS["lines"][0]

    def commit(version, added, removed=()):
        actions = [{"remove": {"path": name}} for name in removed]
        actions += [{"add": {"path": name.replace(" ", "%20")}} for name in added]
        files = {f"orders/{name}": part.to_parquet() for name, part in added.items()}
        return files | {f"orders/_delta_log/{version:020d}.json": "\n".join(map(json.dumps, actions))}

    first = commit(0, {"a.parquet": table.iloc[::2], "b b.parquet": table.iloc[1::2]})
    assert_sales(after(tmp_path, ORDERS, first | {"orders/uncommitted.parquet": table.to_parquet()}), table)
    rewritten = commit(1, {"c.parquet": table.iloc[40::2]}, ["a.parquet"])
    assert_sales(after(tmp_path, ORDERS, rewritten), table.iloc[1::2], table.iloc[40::2])

    (tmp_path / f"raw/orders/_delta_log/{0:020d}.json").unlink()
    with pytest.raises(InputError, match="lacks version 0"):
        Loaded(tmp_path)
    checkpoint = pd.DataFrame({"add": [{"path": "a.parquet"}, {"path": "b%20b.parquet"}, None]}).to_parquet()
    loaded = after(tmp_path, ORDERS, {f"orders/_delta_log/{0:020d}.checkpoint.parquet": checkpoint})
    assert_sales(loaded, table.iloc[1::2], table.iloc[40::2])


def test_a_products_folder_is_the_products_table(tmp_path):
    part = pd.DataFrame({"product_id": ["P01", "P02"], "list_price": 3.0})
    files = {"products/part-00000.parquet": part[:1].to_parquet(), "products/category=tea/b.csv": part[1:]}
    loaded = after(tmp_path, "", files | {"products/sales.csv": ROWS})
    assert loaded.products[["product_id", "category"]].fillna("").to_numpy().tolist() == [["P01", ""], ["P02", "tea"]]
    assert_sales(loaded, ROWS)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_windows_under_any_names_in_any_order_come_to_the_same_sales(tmp_path, form, seed):
    (table, settings), random = FORMS[form], np.random.default_rng(seed)
    windows = [(start - random.integers(5), start + 6 + random.integers(5)) for start in random.permutation(4) * 7]
    loads = [{f"{random.integers(2)}.csv": days(table, *window)} for window in windows]
    assert_sales(after(tmp_path, settings, *loads), table)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("age", [3, 6, -365])
@pytest.mark.slow
def test_one_old_line_does_not_stretch_a_window(tmp_path, form, age):
    table, settings = FORMS[form]
    old = days(table, age, age).head(1) if age > 0 else table.head(1).assign(date=pd.Timestamp("2025-01-05"))
    old = old.assign(order_id=7) if age < 0 and form == "orders" else old
    loads = days(table, 0, 13), pd.concat([old, days(table, 7, 27)])
    if (form, age) == ("lines", 3):  # with no id, a repeat cannot be told from a late sale
        with pytest.raises(InputError, match="1 day from 2026-01-08"):
            after(tmp_path, settings, *loads)
        return
    loaded = after(tmp_path, settings, *loads)
    assert_sales(loaded, table, old[: int(age < 0)])


@pytest.mark.parametrize("form", ["lines", "orders"])
def test_refunds_under_the_same_name_do_not_replace_the_sales(tmp_path, form):
    table, settings = FORMS[form]
    refunds = table.drop_duplicates(["date", "product_id"]).assign(units=-1)
    assert after(tmp_path, settings, table, refunds).logs.units.sum() == table.units.sum() - len(refunds)


def test_a_store_with_no_id_is_another_unless_its_sales_are_the_same(tmp_path):
    other = ROWS.assign(store_id="B", units=ROWS.units[::-1].to_numpy())
    assert_sales(after(tmp_path / "other", "", ROWS, other), ROWS, other)
    with pytest.raises(InputError, match=r"a\.csv has the same sales as b\.csv"):
        after(tmp_path / "same", "", {"a.csv": days(ROWS, 0, 19), "b.csv": days(ROWS, 10, 27).assign(store_id="B")})


def test_a_window_of_some_departments_leaves_the_others(tmp_path):
    is_other = ROWS.product_id > "P02"
    loaded = after(tmp_path, "", days(ROWS, 0, 20), days(ROWS[~is_other], 14, 27))
    assert_sales(loaded, ROWS[~is_other], days(ROWS[is_other], 0, 20))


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


def test_a_product_list_under_a_new_name_takes_over(tmp_path):
    products = pd.DataFrame({"product_id": ["P01"], "unit_cost": 1})
    after(tmp_path, "", {"export.csv": ROWS, "products.csv": products})
    (tmp_path / "raw/products.csv").unlink()
    loaded = after(tmp_path, "", {"products.parquet": products.assign(unit_cost=2).to_parquet()})
    assert list(loaded.products.unit_cost) == [2]


RANGE = plain_shop(products=20, list_weeks=1, drawn_weeks=0, daily=4)[ROWS.columns]
RANGES = {"rows": RANGE, "lines": order_lines(RANGE, 2).drop(columns="order_id"), "orders": order_lines(RANGE, 2)}


@pytest.mark.parametrize(("form", "last"), [("rows", "P12"), ("rows", "P16"), ("lines", "P12"), ("orders", "P16")])
def test_an_export_filtered_to_some_products_leaves_the_others(tmp_path, form, last):
    table = RANGES[form]
    is_shown = table.product_id <= last
    filtered = table[is_shown].iloc[1:].assign(price=9.0)
    products = [table[["product_id"]].drop_duplicates().assign(min_price=2)[:count] for count in (20, 12)]
    loads = (
        {"export.csv": rows, "products.csv": listed} for rows, listed in zip((table, filtered), products, strict=True)
    )
    loaded = after(tmp_path, FORMS[form][1], *loads)
    assert_sales(loaded, filtered, table[~is_shown])
    assert len(loaded.products) == 20


@pytest.mark.parametrize("new_id", [lambda ids: ids + "x", lambda ids: "P01"], ids=["renamed", "merged"])
def test_products_whose_sales_moved_to_other_ids_are_not_kept(tmp_path, new_id):
    table = RANGES["lines"]
    corrected = table.assign(product_id=table.product_id.mask(table.product_id > "P12", new_id(table.product_id)))
    loaded = after(tmp_path, ORDERS, table, corrected)
    assert loaded.logs.units.sum() == table.units.sum()


def test_rows_that_are_gone_are_the_first_warning(tmp_path):
    after(tmp_path, "", {"export.csv": ROWS, "old.xls": "x"})
    loaded = Loaded(write_project(tmp_path, {"export.csv": ROWS[ROWS.product_id != "P02"]}))
    assert "rows are gone" in next(each.message for each in loaded.findings if each.severity == "warning")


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
