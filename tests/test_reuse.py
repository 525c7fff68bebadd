"""Work that is reused, put off or done in threads gives what a plain run from scratch does."""

import os
import shutil

import dagster as dg
import pandas as pd
import pytest
from helpers import build, departments, query, run_ok, session_of, small_shop, wait_for, write_project, write_shop

from pricing_pipeline.defs import events
from pricing_pipeline.defs.launch import dagster_home, record_old_dates
from pricing_pipeline.defs.spare_cores import modelling_ahead
from pricing_pipeline.graph import segment
from pricing_pipeline.graph.segment_folder import current_segments
from pricing_pipeline.graph.step import is_result
from pricing_pipeline.project import Project
from pricing_pipeline.steps import STEPS

RESULTS = [name for step in STEPS.values() if is_result(step) for name in step.table_names]


def assert_same(ours, theirs, tables):
    for name in tables:
        pd.testing.assert_frame_equal(*(read(f"FROM {name} ORDER BY ALL") for read in (ours, theirs)), obj=name)


def test_a_correction_and_a_new_day_give_what_a_first_run_does(tmp_path):
    shop = departments({"a": "Kitchen", "b": "Garden"})
    logs, is_last = shop.logs, shop.logs.date == shop.logs.date.max()
    wrong = logs.assign(units=logs.units + (logs.index == 100))
    files = {"logs.csv": wrong[~is_last], "products.csv": shop.products}
    daily, fresh = write_project(tmp_path / "1/shop", files, '[model]\nsegment_by = "department"'), tmp_path / "2/shop"
    build(daily, "segments")
    build(write_project(daily, {"new.csv": logs[is_last]}), "segments")
    assert run_ok(write_project(daily, {"logs.csv": logs[~is_last]})).count("(unchanged)") == 1

    shutil.copytree(daily / "raw", fresh / "raw")
    shutil.copy(daily / "pricing.toml", fresh)
    run_ok(fresh)
    assert_same(lambda sql: query(daily, sql), lambda sql: query(fresh, sql), ["logs", "verdict", *RESULTS])
    assert len(query(fresh, "FROM price_plan"))
    assert (daily / "price_plan.csv").read_bytes() == (fresh / "price_plan.csv").read_bytes()


def test_steps_that_run_aside_give_the_same(tmp_path, monkeypatch):
    plain, threaded = (write_shop(tmp_path / name / "shop", small_shop()) for name in "12")
    build(plain, "segments")
    monkeypatch.setattr(segment, "ROWS_FOR_A_THREAD", 0)
    build(threaded, "segments")
    with session_of(plain) as one, session_of(threaded) as other:
        assert one.store.count("backtest")
        assert_same(one.store.frame, other.store.frame, ["findings", *RESULTS])


@pytest.mark.slow
def test_the_ui_records_the_old_dates_that_a_command_left(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_MANY_DATES", 40)
    shop, project = small_shop(), Project(tmp_path)
    run_ok(write_shop(tmp_path, shop))
    dates, key = set(shop.logs.date.astype(str)), dg.AssetKey("logs")
    with dg.DagsterInstance.from_config(str(dagster_home(project))) as instance:
        shown = instance.get_materialized_partitions(key)
        assert (max(dates) in shown, min(dates) in shown) == (True, False)
        record_old_dates(project, dagster_home(project))
        assert instance.get_materialized_partitions(key) >= dates
        first = instance.fetch_materializations(dg.AssetRecordsFilter(key, [min(dates)]), 9).records
        assert [each.asset_materialization.metadata["dagster/partition_row_count"].value for each in first] == [12]
    assert "up to date" in run_ok(tmp_path)


@pytest.mark.slow
def test_a_spare_core_models_the_segments_as_the_run_would(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    shop, settings = departments({name: name for name in "abcd"}), '[model]\nsegment_by = "department"'
    plain, helped = (write_shop(tmp_path / name / "shop", shop, settings) for name in "12")
    build(helped, "segment_files")
    with session_of(helped) as session:
        segments = current_segments(session.store)
    with modelling_ahead(Project(helped), segments, ["demand_parameters"]):
        wait_for(lambda: all(each.folder(Project(helped), "demand_parameters").exists() for each in segments))
    for folder in (plain, helped):
        build(folder, "demand_parameters")
    with session_of(plain) as one, session_of(helped) as other:
        assert one.store.value("SELECT count(DISTINCT segment) FROM demand_parameters") == 4
        assert_same(one.store.frame, other.store.frame, STEPS["demand_parameters"].table_names)
