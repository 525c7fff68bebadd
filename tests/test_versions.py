"""No row is lost when a file's name is used again."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ORDERS, Loaded, order_lines, plain_shop, session_of, write_project
from loads import DAY, FORMS, LINES, ROWS, after, assert_sales, days, said

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.steps.raw_logs import read_changed_files
from pricing_pipeline.storage.staging import mark_blocking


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
