"""Every line is loaded or listed, whatever happens to the files."""

import gzip
from datetime import date

import numpy as np
import pandas as pd
import pytest
from helpers import Loaded, build, session_of, write_project

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.steps.raw_logs import read_changed_files
from pricing_pipeline.storage.gate import check_row_counts, sources_over_limit
from pricing_pipeline.storage.staging import accept_current

HEADER = "date,product_id,price,units\n"


def days(first, last, units=1, products=1):
    return HEADER + "".join(
        f"2024-01-{day:02d},p{n},2,{units}\n" for day in range(first, last + 1) for n in range(products)
    )


def test_overlapping_exports_load_once_and_count_toward_no_limit(tmp_path):
    loaded = Loaded(write_project(tmp_path, {"a.csv": days(1, 5), "later/b.csv": days(3, 8)}))
    assert len(loaded.logs) == 8
    assert loaded.rejected[["file", "line"]].to_numpy().tolist() == [["later/b.csv", line] for line in (2, 3, 4)]
    assert "duplicate of a.csv line 4" in loaded.rejected.reason[0]
    assert loaded.severities("rejected_rows") == {"info"}


def test_conflicting_rows_are_all_rejected_naming_each_other(tmp_path):
    loaded = Loaded(write_project(tmp_path, {"a.csv": days(1, 3), "b.csv": days(3, 3, units=9), "c.csv": days(3, 4)}))
    assert list(loaded.logs.date.dt.day) == [1, 2, 4]
    assert list(loaded.rejected.file) == ["a.csv", "b.csv", "c.csv"]
    assert "Conflicts with b.csv line 2, c.csv line 2:" in loaded.rejected.reason[0]
    assert "Conflicts with a.csv line 4, c.csv line 2:" in loaded.rejected.reason[1]


@pytest.mark.parametrize(
    ("bad", "settings", "severity"),
    [(2, "", "warning"), (3, "", "error"), (3, "[checks]\nmax_rejected_share = 0.05", "warning")],
)
def test_a_few_bad_rows_warn_and_more_block(tmp_path, bad, settings, severity):
    loaded = Loaded(
        write_project(tmp_path, {"a.csv": days(1, 20, products=10) + "2024-01-21,p,free,1\n" * bad}, settings)
    )
    assert loaded.severities("rejected_rows") == {severity}
    assert len(loaded.logs) == 200


def test_products_are_held_to_the_same_rules(tmp_path):
    products = "Product ID,List Price\np0,2\np0,2\np1,2\np1,3\np2,-1\n"
    loaded = Loaded(write_project(tmp_path, {"a.csv": days(1, 2), "Products.csv": products}))
    assert list(loaded.products.product_id) == ["p0"]
    assert list(loaded.rejected.kind) == ["copy", "conflict", "conflict", "invalid"]


def test_only_new_or_changed_files_are_read_and_only_changed_dates_wait(tmp_path):
    assert Loaded(write_project(tmp_path, {"a.csv": days(1, 5), "b.csv": days(6, 9)})).files_read == ["a.csv", "b.csv"]
    loaded = Loaded(write_project(tmp_path, {"a.csv": days(1, 5), "c.csv": days(10, 10)}))
    assert (loaded.files_read, loaded.waiting) == (["c.csv"], ["2024-01-10"])
    loaded = Loaded(write_project(tmp_path, {"b.csv": days(6, 8).replace("07,p0,2,1", "07,p0,2,5")}))
    assert (loaded.files_read, loaded.waiting) == (["b.csv"], ["2024-01-07"])
    assert list(loaded.logs.units) == [1, 1, 1, 1, 1, 1, 5, 1, 1, 1]


def test_archiving_keeps_rows_and_only_forget_removes_them(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 5), "b.csv": days(6, 9), "products.csv": "product_id\np0"}))
    for name in ("a.csv", "products.csv"):
        (tmp_path / "raw" / name).unlink()
    loaded = Loaded(write_project(tmp_path, {}, "[input]\ndecimal = '.'"))
    assert (len(loaded.logs), len(loaded.products)) == (9, 1)
    with session_of(tmp_path) as session:
        with pytest.raises(InputError, match="still in raw/"):
            read_changed_files(session, ["b.csv"])
        with pytest.raises(InputError, match=r"Did you mean 'a\.csv'"):
            read_changed_files(session, ["aa.csv"])
        read_changed_files(session, ["a.csv"])
    assert list(Loaded(tmp_path).logs.date.dt.day) == [6, 7, 8, 9]


def test_a_renamed_file_takes_over_from_its_old_name(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 5)}))
    (tmp_path / "raw/a.csv").rename(tmp_path / "raw/b.csv")
    assert Loaded(tmp_path).rejected.empty
    assert list(Loaded(write_project(tmp_path, {"b.csv": days(1, 2, units=3)})).logs.units) == [3, 3, 1, 1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_any_history_of_edits_and_backfills_equals_a_clean_load(tmp_path, seed):
    random, latest = np.random.default_rng(seed), {}
    for edit in range(8):
        first = 1 + 3 * random.integers(4)
        name, price = f"{first}.csv", f",{random.integers(2, 4)},"
        latest[name] = days(first, first + 5 + edit).replace(",2,", price) + f"bad,p,{edit + 1},1\n"
        start = date(2024, 1, random.integers(1, 15))
        Loaded(write_project(tmp_path / "grown", {name: latest[name]}), start, start.replace(day=start.day + 9))
    for name in list(latest)[::2]:
        (tmp_path / "grown/raw" / name).unlink()
    for first, last in ((16, 31), (1, 15), (10, 20)):
        grown = Loaded(tmp_path / "grown", date(2024, 1, first), date(2024, 1, last))
    clean = Loaded(write_project(tmp_path / "clean", latest))
    pd.testing.assert_frame_equal(grown.logs, clean.logs)
    pd.testing.assert_frame_equal(grown.rejected, clean.rejected)


def test_a_lost_row_fails_the_count(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 5, products=2)}))
    with session_of(tmp_path) as session:
        session.store.execute("DELETE FROM logs WHERE date = '2024-01-02' AND product_id = 'p0'")
        assert [finding.severity for finding in check_row_counts(session.store, session.settings.input)] == ["error"]


def test_an_unreadable_file_changes_nothing(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 5)}))
    with pytest.raises(InputError):
        Loaded(write_project(tmp_path, {"a.csv": days(1, 2), "z.csv": "what,is,this\n"}))
    for name in ("a.csv", "z.csv"):
        (tmp_path / "raw" / name).unlink()
    assert len(Loaded(tmp_path).logs) == 5


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"notes.md": "hello"}, "", "holds no logs"),
        (
            {"a.csv": days(1, 2).replace("units", "units,cost").replace(",1\n", ",1,1\n")},
            '[columns]\nunit_cost = "cots"',
            "no file has that column.*Did you mean 'cost'",
        ),
        ({"a.csv": days(1, 2) + "1984-01-03,p,1,1"}, "", r"a\.csv, line 4.*limit of 20 years"),
        ({"a.csv": days(1, 2)}, '[model]\ncontrols = ["deal"]', "'deal' is a control, but no file has"),
    ],
)
def test_projects_that_cannot_load(tmp_path, files, settings, message):
    with pytest.raises(InputError, match=message):
        Loaded(write_project(tmp_path, files, settings))


def test_controls_with_awkward_names_come_and_go(tmp_path):
    names = ["line", "file", 'x"; DROP TABLE logs; --']
    table = pd.DataFrame(
        {"date": ["2024-01-01"], "product_id": "a", "price": 1, "units": 1} | dict.fromkeys(names, "yes")
    )
    assert "line" not in Loaded(write_project(tmp_path, {"a.csv": table})).logs
    assert Loaded(write_project(tmp_path, {}, f"[model]\ncontrols = {names}")).logs[names].to_numpy().tolist() == [
        [1, 1, 1]
    ]
    assert "line" not in Loaded(write_project(tmp_path, {}, "")).logs


ORDERS = HEADER + "".join(
    f"2024-01-{line}\n"
    for line in (
        "01 09:00,a,10,2",
        "01 09:00,a,10,2",
        "01 11:00,a,4,2",
        "01 12:00,a,10,-1",
        "02,a,10,-3",
        "03,a,10,4",
        "08,a,9,1",
    )
)


def test_order_lines_are_summed_net_of_returns(tmp_path):
    loaded = Loaded(write_project(tmp_path, {"a.csv": ORDERS, "a (1).csv": ORDERS}, '[input]\nroll_up = "orders"'))
    assert loaded.logs[["units", "price"]].to_numpy().tolist() == [[5, 8], [4, 10], [1, 9]]
    assert loaded.rejected.kind.value_counts().to_dict() == {"copy": 7, "return": 1}
    assert loaded.severities("rejected_rows") == {"info"}


def test_order_lines_roll_up_to_weeks(tmp_path):
    write_project(tmp_path, {"a.csv": ORDERS}, '[input]\nroll_up = "orders"')
    Loaded(tmp_path)
    loaded = Loaded(write_project(tmp_path, {}, '[input]\nroll_up = "orders"\nperiod = "week"\nweek_starts = "sun"'))
    assert dict(zip(loaded.logs.date.astype(str), loaded.logs.units, strict=True)) == {"2023-12-31": 6, "2024-01-07": 1}


def test_order_lines_without_the_setting_point_to_it(tmp_path):
    assert 'roll_up = "orders"' in Loaded(write_project(tmp_path, {"a.csv": ORDERS})).findings[-1].message


def test_visits_become_sessions_and_mixed_draws_are_rejected(tmp_path):
    visits = "date,product_id,price,units,assignment_prob\n" + "2024-01-01,a,5,0,0.2\n" * 3 + "2024-01-01,a,5,1,0.2\n"
    mixed = "2024-01-02,a,5,1,0.2\n2024-01-02,a,6,0,0.1\n"
    loaded = Loaded(write_project(tmp_path, {"a.csv": visits + mixed}, '[input]\nroll_up = "visits"'))
    assert loaded.logs[["sessions", "units", "price", "assignment_prob"]].to_numpy().tolist() == [[4, 1, 5, 0.2]]
    assert list(loaded.rejected.line) == [6, 7]


def messages(loaded):
    return " ".join(finding.message for finding in loaded.findings if finding.severity == "warning")


def test_reusing_an_archived_files_name_keeps_its_rows(tmp_path):
    Loaded(write_project(tmp_path, {"export.csv": days(1, 10), "other.csv": days(30, 30)}))
    for content, rows in ((days(9, 20), 21), (days(9, 21, units=2), 22)):
        (tmp_path / "raw/export.csv").unlink()
        Loaded(tmp_path)
        loaded = Loaded(write_project(tmp_path, {"export.csv": content}))
        assert (len(loaded.logs), list(loaded.rejected.kind)) == (rows, [])


def test_a_correction_says_which_dates_went(tmp_path):
    Loaded(write_project(tmp_path, {"export.csv": days(1, 10)}))
    with session_of(tmp_path) as session:
        accept_current(session.store)
    assert "no longer has 2 dates" in messages(
        Loaded(write_project(tmp_path, {"export.csv": days(1, 4) + days(7, 10)}))
    )


def test_order_lines_are_not_counted_twice_when_files_are_gzipped_or_overlap(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 3, products=6)}, '[input]\nroll_up = "orders"'))
    (tmp_path / "raw/a.csv").unlink()
    files = {"a.csv.gz": gzip.compress(days(1, 3, products=6).encode()), "b.csv": days(3, 4, products=6)}
    assert Loaded(write_project(tmp_path, files)).logs.units.sum() == 24
    (tmp_path / "raw/b.csv").unlink()
    with pytest.raises(InputError, match="pricing forget"):
        Loaded(write_project(tmp_path, {"b_fixed.csv": days(4, 4, units=2, products=6)}))


def test_part_of_a_week_is_loaded_but_not_modelled(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 16)}, '[input]\nroll_up = "orders"\nperiod = "week"'))
    build(tmp_path, "held_out_rows")
    with session_of(tmp_path) as session:
        assert session.store.rows("SELECT date::VARCHAR FROM held_out_rows") == [("2024-01-15",)]


def test_a_week_that_waits_is_counted_once(tmp_path):
    Loaded(write_project(tmp_path, {"a.csv": days(1, 21)}, '[input]\nroll_up = "orders"\nperiod = "week"'))
    changed = days(1, 17) + days(18, 18, units=2) + days(19, 21)
    loaded = Loaded(write_project(tmp_path, {"a.csv": changed}), date(2024, 1, 1), date(2024, 1, 7))
    assert "error" not in loaded.severities("row_counts")
    assert "2024-01-18" in messages(loaded)


def test_archived_rows_under_an_old_mapping_are_pointed_out(tmp_path):
    files = {
        name: days(day, day).replace("units", "units,net").replace(",1\n", ",1,1.5\n")
        for day, name in ((1, "a.csv"), (2, "b.csv"))
    }
    Loaded(write_project(tmp_path, files))
    (tmp_path / "raw/a.csv").unlink()
    assert "a.csv was archived before price" in messages(
        Loaded(write_project(tmp_path, {}, '[columns]\nprice = "net"'))
    )


def test_a_file_can_be_forgotten_as_its_replacement_arrives(tmp_path):
    Loaded(write_project(tmp_path, {"wrong.csv": days(1, 2)}))
    (tmp_path / "raw/wrong.csv").unlink()
    with session_of(write_project(tmp_path, {"right.csv": days(1, 2, units=5)})) as session:
        read_changed_files(session, ["wrong.csv"])
    assert list(Loaded(tmp_path).logs.units) == [5, 5]


def test_only_files_of_the_table_that_blocked_are_blamed(tmp_path):
    files = {
        "a.csv": days(1, 20, products=20),
        "b.csv": days(21, 22) + "x,p,1,1",
        "products.csv": "product_id,list_price\np0,-1",
    }
    Loaded(write_project(tmp_path, files))
    with session_of(tmp_path) as session:
        assert sources_over_limit(session.store, 0.01) == ["products.csv"]


def test_folder_names_and_a_product_lists_own_key(tmp_path):
    files = {f"store_id={store}/a.csv": days(1, 1).replace("p0", "101.0") for store in ("1", "a%20b")}
    loaded = Loaded(write_project(tmp_path, files | {"products.csv": "SKU,list_price\n101,2"}))
    assert loaded.logs[["product_id", "store_id"]].to_numpy().tolist() == [["101", "1"], ["101", "a b"]]
    assert list(loaded.products.product_id) == ["101"]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (
            {"a.csv": days(1, 1).replace(",2,", ",£2,"), "b.csv": days(2, 2).replace(",2,", ",25 kr,")},
            "",
            "one currency",
        ),
        (
            {f"{day}.csv": f"day,product_id,price,units\n{day},p,1,1" for day in (0, 1)},
            "[input]\nstart_date = 2024-01-01",
            "first_day",
        ),
        (
            {"a.csv": "day,product_id,price,units\n0,p,1,1"},
            "[input]\nstart_date = 2024-01-01\nstart_dates = { b = 2024-02-01 }",
            "names 'b'",
        ),
        ({"a.csv": HEADER + "25-03-13,p,1,1"}, "", "date_order"),
        ({"a.csv": days(1, 2) + "date,product_id,units,price\n2024-01-03,p0,1,2"}, "", "line 4: a second header"),
    ],
)
def test_files_that_would_load_wrongly_together_stop_the_run(tmp_path, files, settings, message):
    with pytest.raises(InputError, match=message):
        Loaded(write_project(tmp_path, files, settings))
