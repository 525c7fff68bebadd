"""The Dagster definitions, in process: alone, and in a host's own."""

import re
import shutil
import warnings
from datetime import date

import dagster as dg
import pandas as pd
import pytest
from helpers import ROOT, build, query, scalar, small_shop, write_project, write_shop

from pricing_pipeline.defs import build_defs
from pricing_pipeline.steps import STEPS

START, END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
SHOP = small_shop()
DAYS = sorted(set(SHOP.logs.date.dt.strftime("%Y-%m-%d")))
LOGS = dg.AssetKey("logs")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = write_shop(tmp_path_factory.mktemp("built") / "shop", SHOP)
    build(folder, "warehouse")
    return folder


@pytest.fixture
def project(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "shop")
    build(folder, "warehouse")
    return folder


def launch(folder, job="refresh", only=None, **options):
    selection = only and [dg.AssetKey(name) for name in only]
    definition = build_defs(folder).resolve_job_def(job)
    return definition.execute_in_process(raise_on_error=False, asset_selection=selection, **options)


def tick(defs, cursor=None):
    context = dg.build_sensor_context(cursor=cursor, definitions=defs)
    return defs.resolve_sensor_def("changed_files").evaluate_tick(context)


def refusal(outcome):
    (failure,) = outcome.get_step_failure_events()
    return failure.step_failure_data.user_failure_data.description


def failed_checks(outcome):
    return {
        (check.asset_key.path[-1], check.check_name)
        for check in outcome.get_asset_check_evaluations()
        if not check.passed
    }


def materialized(outcome):
    return [event.materialization for event in outcome.get_asset_materialization_events()]


def corrected(folder, *days):
    logs = SHOP.logs.assign(units=SHOP.logs.units + SHOP.logs.date.isin(pd.to_datetime(days)))
    write_project(folder, {"logs.csv": logs})
    return logs.units.sum()


def test_loading_and_ticking_read_no_logs_and_create_nothing(tmp_path):
    write_project(tmp_path / "shop", {"a.csv": "not,a,log", "b/_delta_log/0.json": "{"})
    before = set(tmp_path.rglob("*"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for folder in ("absent", "shop"):
            dg.Definitions.validate_loadable(defs := build_defs(tmp_path / folder))
    first = tick(defs)
    assert len(first.run_requests) == 1
    assert not tick(defs, first.cursor).run_requests
    assert set(tmp_path.rglob("*")) == before


def test_the_graph_is_gated_described_and_the_same_with_segments(tmp_path):
    def specs(settings):
        return build_defs(write_project(tmp_path, {}, settings)).resolve_all_asset_specs()

    def lineage(specs):
        return {spec.key.path[0]: {dep.asset_key.path[0] for dep in spec.deps} for spec in specs}

    assert lineage(specs('[model]\nsegment_by = "category"')) == lineage(specs(""))
    assert lineage(specs("")) == {name: set(step.deps) for name, step in STEPS.items()}
    for spec in specs(""):
        assert spec.description and spec.kinds and spec.metadata["dagster/column_schema"]
        assert spec.code_version or spec.key.path == ["bandit_study"]
    graph = build_defs(tmp_path).resolve_asset_graph()
    ungated = graph.get_all_asset_keys() - dg.AssetSelection.assets("checked_logs").downstream().resolve(graph)
    assert {key.path[0] for key in ungated} - {"bandit_study"} == {"raw_logs", "logs", "products", "assignments"}
    assert dg.AssetKey("bandit_study") not in graph.materializable_asset_keys
    assert {"zero_propensity", "reward_rate", "identification"} <= {key.name for key in graph.asset_check_keys}
    assert graph.get(dg.AssetKey("report")).freshness_policy


def test_only_dagsters_public_names_are_imported():
    source = "".join(path.read_text() for path in (ROOT / "pricing_pipeline").rglob("*.py"))
    assert not re.findall(r"(from|import) dagster\._|dg\._", source)


def test_partitions_follow_the_logs_that_are_loaded(tmp_path):
    def keys(name, logs):
        build(write_project(tmp_path / name, {"a.csv": logs}), "logs")
        return build_defs(tmp_path / name).resolve_assets_def("logs").partitions_def.get_partition_keys()

    assert keys("daily", SHOP.logs)[:-7] == DAYS
    assert keys("weekly", SHOP.logs[SHOP.logs.date.dt.day_of_week == 3])[:-1] == DAYS[3::7]
    recent = SHOP.logs.assign(date=SHOP.logs.date + (pd.Timestamp(date.today()) - SHOP.logs.date.max()))
    assert str(date.today()) in keys("recent", recent)[-2:]


def test_a_past_partition_loads_its_own_date_and_the_others_wait(tmp_path):
    write_shop(tmp_path, SHOP)
    for day in (DAYS[2], DAYS[5]):
        assert launch(tmp_path, only=["logs"], partition_key=day).success
    outcome = launch(tmp_path, only=["checked_logs"])
    assert failed_checks(outcome) == {("checked_logs", "row_counts")}
    assert "Changes to 40 dates" in str(outcome.get_asset_check_evaluations())


def test_a_first_run_shows_each_day_and_explains_every_asset(tmp_path):
    """The definitions were loaded before there were any files."""
    job = build_defs(tmp_path).resolve_job_def("refresh")
    logs = SHOP.logs.assign(price=SHOP.logs.price.mask(SHOP.logs.index == 5, 0))
    write_project(tmp_path, {"logs.csv": logs, "products.csv": SHOP.products}, '[report]\ncurrency = "EUR"')
    outcome = job.execute_in_process(partition_key=str(date.today()))
    assert scalar(tmp_path, "SELECT count(*) FROM logs") == len(logs) - 1

    days = {each.partition: each.metadata for each in materialized(outcome) if each.asset_key == LOGS}
    assert [days[day]["dagster/partition_row_count"].value for day in DAYS] == [11] + [12] * 41
    assert {record.data["date"] for record in days[DAYS[9]]["preview"].records} == {DAYS[9]}
    assets = {each.asset_key.path[0]: each for each in materialized(outcome) if each.asset_key != LOGS}
    assert assets.keys() == STEPS.keys() - {"logs", "bandit_study"}
    for each in assets.values():
        assert {"dagster/row_count", "preview"} <= each.metadata.keys()
        assert each.tags["dagster/data_version_is_user_provided"]
    assert assets["price_plan"].metadata["gain over today's prices (margin in EUR, over 180 days)"].value > 0
    assert assets["raw_logs"].metadata["preview"].records[0].data.items() >= {"file": "logs.csv", "line": 2}.items()
    (failed,) = (check for check in outcome.get_asset_check_evaluations() if not check.passed)
    assert failed.metadata["rows"].records[0].data["line"] == 7


def test_a_backfill_of_logs_alone_shows_the_results_as_behind(project):
    units = corrected(project, DAYS[8])
    outcome = launch(project, only=["logs"], tags={START: DAYS[7], END: DAYS[13]})
    assert failed_checks(outcome) == {("report", "up_to_date"), ("warehouse", "up_to_date")}
    assert "Launch the job models" in refusal(launch(project, only=["report"]))
    outcome = launch(project, "models")
    assert outcome.success and not failed_checks(outcome)
    assert scalar(project, "SELECT sum(units) FROM logs") == units


@pytest.mark.slow
def test_the_latest_partition_loads_an_older_correction_too(project):
    units = corrected(project, DAYS[8])
    assert "Launch the job refresh" in refusal(launch(project, "models"))
    latest = build_defs(project).resolve_assets_def("logs").partitions_def.get_last_partition_key()
    assert not failed_checks(launch(project, partition_key=latest))
    assert scalar(project, "SELECT sum(units) FROM logs") == units


@pytest.mark.slow
def test_deleting_a_line_changes_no_other_date(project):
    logs = pd.concat([SHOP.logs, SHOP.logs.tail(1)], ignore_index=True)
    build(write_project(project, {"logs.csv": logs}), "warehouse")
    write_project(project, {"logs.csv": logs.drop(100)})
    assert not failed_checks(launch(project, tags={START: DAYS[7], END: DAYS[13]}))
    assert "no longer has 1 date of 1 product" in (project / "report.html").read_text()
    assert query(project, "SELECT file, line FROM rejected_rows").to_numpy().tolist() == [["logs.csv", len(logs)]]


def test_a_blocked_run_fails_one_check_and_nothing_gets_past_it(project):
    new = SHOP.logs.tail(12).assign(date="2025-02-17")
    write_project(project, {"new.csv": new.assign(units=-1)})
    with dg.DagsterInstance.ephemeral() as instance:
        outcome = launch(project, instance=instance)
        planned = instance.all_logs(outcome.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED)
    assert [event.step_key for event in outcome.get_step_failure_events()] == ["checked_logs"]
    assert failed_checks(outcome) == {("checked_logs", "rejected_rows")}
    assert len(planned) == 2
    for asset in ("demand_parameters", "drawn_prices", "warehouse"):
        assert "needs checked_logs, which has failed" in refusal(launch(project, only=[asset]))

    # As in a re-execution from the failure, once the file is mended.
    write_project(project, {"new.csv": new})
    assert re.search("needs raw_logs.*Launch the job refresh", refusal(launch(project, only=["checked_logs"])))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["raw/bad.csv", "pricing.toml"])
def test_the_sensor_runs_again_once_a_fault_is_undone(project, name):
    defs, path = build_defs(project), project / name
    content = path.read_bytes() if path.exists() else None
    quiet = tick(defs)
    assert quiet.skip_message == "The results are up to date."
    path.write_text("not,a,log")
    broken = tick(defs, quiet.cursor)
    assert broken.run_requests and not launch(project).success
    path.write_bytes(content) if content else path.unlink()
    assert tick(defs, broken.cursor).run_requests
    assert {each.asset_key.path[0] for each in materialized(launch(project))} == STEPS.keys() - {"bandit_study"}


@pytest.mark.slow
def test_a_hosts_own_job_on_logs_shows_the_results_as_behind_and_the_sensor_follows_it(project):
    corrected(project, DAYS[8], DAYS[20])
    defs = dg.Definitions.merge(build_defs(project), dg.Definitions(jobs=[dg.define_asset_job("ingest", ["logs"])]))
    with dg.DagsterInstance.ephemeral() as instance:
        outcome = defs.resolve_job_def("ingest").execute_in_process(partition_key=DAYS[8], instance=instance)
        context = dg.build_sensor_context(instance, definitions=defs)
        assert defs.resolve_sensor_def("backfilled_logs").evaluate_tick(context).run_requests
    assert ("report", "up_to_date") in failed_checks(outcome)
    assert ("report", "up_to_date") in failed_checks(launch(project, "models"))  # the other date still waits
    assert "Reload the code location" in refusal(launch(project, tags={"dagster/partition": "2026-12-01"}))


def test_a_segments_file_that_is_deleted_is_made_again(project):
    next(project.glob(".pricing/segments/*/backtest/calibration.parquet")).unlink()
    build(project, "backtest")
    assert list(project.glob(".pricing/segments/*/backtest/calibration.parquet"))


def test_one_result_can_be_built_alone(project):
    write_project(project, {}, "[plan]\ndays = 30")
    outcome = launch(project, only=["checked_logs", "segment_files", "held_out_rows", "demand_parameters"])
    assert materialized(outcome)[-1].asset_key.path == ["demand_parameters"]
    (segment,) = (project / ".pricing/segments").iterdir()
    assert {path.name for path in segment.iterdir()} == {"segment_files", "held_out_rows", "demand_parameters"}
    assert "needs policy_estimates" in refusal(launch(project, only=["policy_values"]))


@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_two_projects_and_a_host_load_together(project, tmp_path):
    @dg.multi_asset(specs=[dg.AssetSpec(name) for name in ("products", "report", "export")])
    def hosts_own():
        raise AssertionError

    host = dg.Definitions(
        assets=[hosts_own], jobs=[dg.define_asset_job("refresh", [hosts_own])], executor=dg.multiprocess_executor
    )
    north, south = build_defs(project, prefix="north", upstream=["export"]), build_defs(tmp_path, prefix="south")
    south = south.map_asset_specs(
        func=lambda spec: spec.merge_attributes(deps=["export"]) if spec.key.path[-1] == "raw_logs" else spec
    )
    defs = dg.Definitions.merge(host, north, south)
    dg.Definitions.validate_loadable(defs)
    for prefix in ("north", "south"):
        assert defs.resolve_asset_graph().get(dg.AssetKey([prefix, "raw_logs"])).parent_keys == {dg.AssetKey("export")}
        for job in ("refresh", "models", "assign"):
            keys = defs.resolve_job_def(f"{prefix}_{job}").asset_layer.executable_asset_keys
            assert {key.path[0] for key in keys} == {prefix}
    outcome = defs.resolve_job_def("north_refresh").execute_in_process()
    assert {each.asset_key.path[0] for each in materialized(outcome)} == {"north"}
    assert not (tmp_path / ".pricing").exists()
