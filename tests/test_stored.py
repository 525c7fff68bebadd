"""Projects that earlier releases stored open whole. tests/stored/write.py had each release write its own."""

import shutil
import tarfile

import pandas as pd
import pytest
from helpers import ROOT, Loaded, query, run_ok, scalar, write_project

RELEASES = ["f4ce613", "dee1dd7"]


def stored_by(commit, folder):
    with tarfile.open(ROOT / f"tests/stored/{commit}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    assert scalar(folder, "FROM warehouse_info") == 1
    return query(folder, "FROM logs ORDER BY date, product_id")


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("lost", [".pricing", "nothing"])
def test_every_row_is_still_there_and_the_next_export_adds_to_them(tmp_path, commit, lost):
    before = stored_by(commit, tmp_path)
    shutil.rmtree(tmp_path / lost, ignore_errors=True)
    assert len(before) == 210
    loaded = Loaded(tmp_path)
    pd.testing.assert_frame_equal(
        *(each.dropna(axis=1, how="all") for each in (loaded.logs, before)), check_dtype=False
    )
    assert list(loaded.rejected.kind) == ["invalid"]

    day = before.tail(6).assign(date=pd.Timestamp("2026-02-09"), stock=50).dropna(axis=1)
    assert list(Loaded(write_project(tmp_path, {"export.csv": day})).logs.stock.notna()) == [False] * 210 + [True] * 6


@pytest.mark.slow
@pytest.mark.parametrize("commit", RELEASES)
def test_a_run_keeps_the_record_and_the_past(tmp_path, commit):
    before = stored_by(commit, tmp_path)
    record = {name: query(tmp_path, f"FROM {name}") for name in ("assignments", "runs", "run_files", "plan_history")}
    margin = "SELECT max(logged_value) FROM policy_estimates"
    earned, products = scalar(tmp_path, margin), query(tmp_path, "FROM products")
    shutil.rmtree(tmp_path / "assignments")

    run_ok(write_project(tmp_path, {"products.csv": products.assign(unit_cost=1.1 * products.unit_cost)}))
    assert scalar(tmp_path, "FROM warehouse_info") == 4
    assert scalar(tmp_path, margin) == pytest.approx(earned)
    assert (tmp_path / "assignments/2026-02-09.csv").exists()
    for name, table in (record | {"logs": before}).items():
        pd.testing.assert_frame_equal(query(tmp_path, f"FROM {name}")[table.columns][: len(table)], table)
