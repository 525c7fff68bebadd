"""`pricing ui` with its real daemon, driven through the API that the UI itself uses."""

import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
from helpers import query, run_ok, scalar, small_shop, wait_for, webhook, write_project, write_shop
from served import served

from pricing_pipeline.lock import locked
from pricing_pipeline.project import Project

pytestmark = pytest.mark.slow

SELECTOR = {"repositoryLocationName": "pricing_pipeline.orchestration.workspace", "repositoryName": "__repository__"}


def test_backfills_succeed_and_a_blocking_check_fails_them(tmp_path):
    shop = small_shop()
    run_ok(write_shop(tmp_path, shop))
    with (
        webhook() as (url, received),
        served(write_project(tmp_path, {}, f'[operations]\nwebhook_url = "{url}"')) as ui,
    ):
        assert [(run["jobName"], run["status"]) for run in ui.runs()] == [("refresh", "SUCCESS")]
        write_project(tmp_path, {"new.csv": shop.logs.tail(12).assign(date="2025-02-17")})
        assert ui.backfill("2025-02-16", "2025-02-17", "2025-02-18") == "COMPLETED_SUCCESS"
        assert scalar(tmp_path, "SELECT count(*) FROM logs") == len(shop.logs) + 12
        assert sum("partition_range_start" in str(run["tags"]) for run in ui.runs()) == 1
        assert ui.troubles() == {}

        parameters = query(tmp_path, "FROM demand_parameters")
        write_project(tmp_path, {"bad.csv": shop.logs.tail(12).assign(date="2025-02-18", units=-1)})
        assert ui.backfill("2025-02-17", "2025-02-18") == "COMPLETED_FAILED"
        assert query(tmp_path, "FROM demand_parameters").equals(parameters)
        assert [alert["event"] for alert in received][-2:] == ["checks_failed", "run_failed"]
        assert [name for name, status in ui.troubles().items() if status in ("ERROR", "EXECUTION_FAILED")] == [
            "check rejected_rows"
        ]

        write_project(tmp_path, {"bad.csv": shop.logs.tail(12).assign(date="2025-02-18")})
        runs = len(ui.runs())
        ui.re_execute_from_failure()
        assert ui.finished_runs(runs + 1)[0] == "FAILURE"
        assert "Launch the job refresh" in received[-1]["message"]


def test_the_results_follow_a_backfill_of_logs_alone(tmp_path):
    shop = small_shop()
    run_ok(write_shop(tmp_path, shop))
    corrected = shop.logs.drop(100)
    with served(write_project(tmp_path, {"logs.csv": corrected})) as ui:
        week = [f"2025-01-{day}" for day in range(13, 20)]
        assert ui.backfill(*week, assets=[{"path": ["logs"]}]) == "COMPLETED_SUCCESS"
        assert ui.finished_runs(3) == ["SUCCESS"] * 3
        assert scalar(tmp_path, "SELECT count(*) FROM logs") == len(corrected)
        assert "not loaded yet" not in (tmp_path / "report.html").read_text()
        assert ui.troubles() == {}


def test_the_sensor_follows_a_project_from_its_first_file(tmp_path):
    """Weekly files come to a running code location that knew of no dates, then earlier ones, then a bad one."""
    logs = small_shop(experiment_days=84).logs
    logs = logs[logs.date.dt.day_of_week == 3]
    (tmp_path / "raw").mkdir()
    write_project(tmp_path, {}, "[operations]\nautomate = true")
    with (
        webhook() as (url, received),
        served(write_project(tmp_path, {}, f'[operations]\nautomate = true\nwebhook_url = "{url}"')) as ui,
    ):
        schedule = ui.ask(
            "query($at: RepositorySelector!) { schedulesOrError(repositorySelector: $at) {"
            " ... on Schedules { results { name scheduleState { status } } } } }",
            at=SELECTOR,
        )
        statuses = {each["name"]: each["scheduleState"]["status"] for each in schedule["results"]}
        assert statuses == {"daily_refresh": "RUNNING", "draw_prices": "STOPPED"}
        assert ui.finished_runs(1) == ["FAILURE"]
        write_project(tmp_path, {"late.csv": logs.tail(96)})
        assert ui.finished_runs(2)[0] == "SUCCESS"
        write_project(tmp_path, {"early.csv": logs.iloc[:-96]})
        assert ui.finished_runs(3)[0] == "SUCCESS"
        assert scalar(tmp_path, "SELECT count(*) FROM logs") == len(logs)
        write_project(tmp_path, {"bad.csv": "not,a,log"})
        assert ui.finished_runs(4)[0] == "FAILURE"
        assert "bad.csv, line 1" in received[-1]["message"]
        weeks = logs.date.nunique() + 1
        wait_for(lambda: ui.partitions() == (weeks, weeks, 0))
        (tmp_path / "raw/bad.csv").unlink()
        assert ui.finished_runs(5)[0] == "SUCCESS"
        assert "FAILURE" not in ui.troubles().values()
        assert ui.partitions() == (weeks, weeks, 0)


def test_the_schedule_fires_and_a_killed_run_is_reported(tmp_path):
    shop, due = small_shop(), datetime.now(UTC) + timedelta(seconds=130)
    with webhook() as (url, received):
        write_shop(tmp_path, shop, f'[operations]\nautomate = true\nrun_at = "{due:%H:%M}"\nwebhook_url = "{url}"')
        with served(tmp_path) as ui:
            # While we hold the project, the scheduled run waits, and so is sure to be killed unfinished.
            with locked(Project(tmp_path)):
                os.kill(wait_for(lambda: ui.worker_of("daily_refresh"), 300), signal.SIGKILL)
                wait_for(lambda: any(alert["event"] == "run_failed" for alert in received))
            write_project(tmp_path, {"new.csv": shop.logs.tail(12).assign(date="2025-02-17")})
            wait_for(
                lambda: (
                    (tmp_path / "warehouse.duckdb").exists()
                    and scalar(tmp_path, "SELECT count(*) FROM logs") == len(shop.logs) + 12
                )
            )
