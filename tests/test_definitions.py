"""The Dagster definitions, in process."""

import warnings
from datetime import UTC, datetime

import dagster as dg
import pandas as pd
import pytest
from helpers import query, scalar, small_shop, write_project, write_shop

from pricing_pipeline.orchestration.definitions import load_definitions
from pricing_pipeline.project import Project

START, END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"


def definitions(folder):
    return load_definitions(Project(folder))


def partitions(folder):
    return definitions(folder).resolve_assets_def("logs").partitions_def


def tick(defs, cursor=None):
    context = dg.build_sensor_context(cursor=cursor, definitions=defs)
    return defs.resolve_sensor_def("changed_files").evaluate_tick(context)


def refresh(defs, **options):
    return defs.resolve_job_def("refresh").execute_in_process(raise_on_error=False, **options)


def test_they_load_without_a_project_and_without_warnings(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        defs = definitions(tmp_path / "absent")
        dg.Definitions.validate_loadable(defs)
    assert not (tmp_path / "absent").exists()
    graph = defs.resolve_asset_graph()
    gated = dg.AssetSelection.assets("checked_logs").downstream().resolve(graph)
    assert {key.to_user_string() for key in graph.get_all_asset_keys() - gated} == {"raw_logs", "logs", "products"}
    assert {"zero_propensity", "reward_rate", "identification"} <= {key.name for key in graph.asset_check_keys}
    assert all(node.description and node.kinds for node in graph.asset_nodes)
    assert graph.get(dg.AssetKey("report")).freshness_policy


def test_partitions_follow_the_data(tmp_path):
    logs = small_shop().logs
    daily = partitions(write_project(tmp_path / "daily", {"a.csv": logs}))
    assert daily.get_partition_keys()[:2] == ["2025-01-06", "2025-01-07"]
    weekly = partitions(write_project(tmp_path / "weekly", {"a.csv": logs[logs.date.dt.day_of_week == 3]}))
    assert weekly.get_partition_keys()[:2] == ["2025-01-09", "2025-01-16"]


def test_one_partition_loads_one_date_and_an_empty_one_succeeds(tmp_path):
    defs = definitions(write_shop(tmp_path, small_shop()))
    assert refresh(defs, partition_key="2025-01-08").success
    assert refresh(defs, partition_key="2025-06-01").success
    assert list(query(tmp_path, "SELECT DISTINCT date FROM logs").date) == [pd.Timestamp("2025-01-08")]


@pytest.mark.slow
def test_the_sensor_reloads_just_the_dates_that_changed(tmp_path):
    shop = small_shop()
    defs = definitions(write_shop(tmp_path, shop))
    first = tick(defs)
    outcome = refresh(defs, tags=first.run_requests[0].tags)
    assert all(check.passed for check in outcome.get_asset_check_evaluations())
    assert not tick(defs, first.cursor).run_requests

    write_project(tmp_path, {"new.csv": shop.logs.tail(12).assign(date="2025-02-17")})
    (request,) = tick(defs, first.cursor).run_requests
    assert request.tags[START] == request.tags[END] == "2025-02-17"

    # The schedule catches up with whatever changed, here a date before the first partition.
    write_project(tmp_path, {"old.csv": shop.logs.head(12).assign(date="2025-01-01")})
    context = dg.build_schedule_context(scheduled_execution_time=datetime(2025, 2, 18, 6, tzinfo=UTC))
    (request,) = defs.resolve_schedule_def("daily_refresh").evaluate_tick(context).run_requests
    assert request.tags[START] == "2025-02-17"
    assert refresh(defs, tags=request.tags).success
    assert scalar(tmp_path, "SELECT count(*) FROM logs") == len(shop.logs) + 24


@pytest.mark.parametrize("asset", ["demand_parameters", "policy_estimates", "report", "warehouse"])
def test_no_launch_gets_past_a_failed_gate(tmp_path, asset):
    defs = definitions(
        write_project(tmp_path, {"a.csv": "date,product_id,price,units\n2025-01-01,a,1,1\n2025-01-01,b,x,1"})
    )
    outcome = refresh(defs, partition_key="2025-01-01")
    assert [event.step_key for event in outcome.get_step_failure_events()] == ["checked_logs"]
    assert [check.check_name for check in outcome.get_asset_check_evaluations() if not check.passed] == [
        "rejected_rows"
    ]
    alone = defs.resolve_job_def("models").execute_in_process(
        asset_selection=[dg.AssetKey(asset)], raise_on_error=False
    )
    assert (
        "which has failed or has not run"
        in alone.get_step_failure_events()[0].step_failure_data.user_failure_data.description
    )


def test_every_asset_explains_itself(tmp_path):
    shop = small_shop()
    defs = definitions(
        write_project(
            tmp_path,
            {
                "logs.csv": shop.logs.assign(price=shop.logs.price.mask(shop.logs.index == 5, 0)),
                "products.csv": shop.products,
            },
        )
    )
    assert all("dagster/column_schema" in spec.metadata for spec in defs.resolve_all_asset_specs())
    assert defs.resolve_assets_def("logs").get_asset_spec().metadata["dagster/column_lineage"]
    outcome = refresh(defs, tags={START: "2025-01-06", END: "2025-02-16"})
    metadata = {
        event.asset_key.to_user_string(): event.materialization.metadata
        for event in outcome.get_asset_materialization_events()
    }
    assert all({"dagster/row_count", "preview"} <= set(entries) for entries in metadata.values())
    assert metadata["demand_parameters"]["long_run"].value < 0
    assert metadata["report"]["report"].value == (tmp_path / "report.html").as_uri()
    (failed,) = (check for check in outcome.get_asset_check_evaluations() if not check.passed)
    assert failed.metadata["rows"].records[0].data["line"] == 7
