"""Loading holds a block at a time, and DuckDB keeps to its share."""

import pandas as pd
import psutil
import pyarrow
import pytest
from helpers import ORDERS, Loaded, order_lines, plain_shop, write_decisions, write_project

from pricing_pipeline.storage import logs
from pricing_pipeline.storage.access import scratch_store


def test_inserted_blocks_are_let_go_before_the_commit():
    with scratch_store(None) as store, store.transaction():
        store.execute("CREATE TABLE blocks (word VARCHAR)")
        before = pyarrow.total_allocated_bytes()
        for _ in range(20):
            store.insert("blocks", pd.DataFrame({"word": ["x" * 100] * 10_000}))
        assert store.count("blocks") == 200_000
        assert pyarrow.total_allocated_bytes() - before < 3 * 100 * 10_000


@pytest.mark.parametrize(("setting", "cap_gib", "limit"), [(None, 2, "512.0 MiB"), (3, 2, "3.0 GiB")])
def test_duckdb_takes_a_quarter_of_a_small_allowance_unless_told(monkeypatch, setting, cap_gib, limit):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (cap_gib * 2**30,) * 2)
    with scratch_store(setting) as store:
        assert store.value("SELECT current_setting('memory_limit')") == limit


@pytest.mark.parametrize("settings", [ORDERS, ORDERS + 'period = "week"\n'])
def test_loading_in_batches_gives_the_same_rows(tmp_path, monkeypatch, settings):
    rows = plain_shop(products=6, list_weeks=1, drawn_weeks=4, daily=3)
    lines = order_lines(rows.assign(price=rows.price.round() - 0.01))[["date", "product_id", "price", "units"]]
    folders = [write_decisions(write_project(tmp_path / name, {"a.csv": lines}, settings), rows) for name in "ab"]
    whole = Loaded(folders[0])
    monkeypatch.setattr(logs, "_ROWS_AT_ONCE", 10)
    pd.testing.assert_frame_equal(Loaded(folders[1]).logs, whole.logs)
    assert whole.logs.assignment_prob.notna().mean() > 0.5
