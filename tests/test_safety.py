"""Bad input, kills, full disks and other users never cost the last good results."""

import os
import re
import resource
import shutil
import signal
import subprocess

import duckdb
import pandas as pd
import pytest
from helpers import PRICING, Loaded, build, pricing, query, run_ok, scalar, small_shop, webhook, write_project

from pricing_pipeline.last_run import is_up_to_date
from pricing_pipeline.lock import locked
from pricing_pipeline.project import Project

SHOP = small_shop()
LAST_DAY = SHOP.logs.date == SHOP.logs.date.max()
ROWS = len(SHOP.logs)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = write_project(
        tmp_path_factory.mktemp("template"), {"logs.csv": SHOP.logs[~LAST_DAY], "products.csv": SHOP.products}
    )
    run_ok(folder)
    return folder


@pytest.fixture
def project(template, tmp_path):
    """A project that has run once, on all but its last day."""
    return shutil.copytree(template, tmp_path / "shop")


def results(folder):
    tables = {
        name: query(folder, f"FROM {name} ORDER BY ALL").to_csv()
        for name in ("logs", "demand_parameters", "price_plan")
    }
    return tables | {"report": (folder / "report.html").read_bytes()}


def add_last_day(folder):
    return write_project(folder, {"last.csv": SHOP.logs[LAST_DAY]})


def rows(folder):
    return scalar(folder, "SELECT count(*) FROM logs")


def test_unreadable_input_names_file_place_and_fix(project):
    before = results(project)
    write_project(project, {"new.csv": SHOP.logs[LAST_DAY].rename(columns={"price": "prise"})})
    finished = subprocess.run([*PRICING, "run", project], capture_output=True, text=True)
    assert finished.returncode == 1
    assert "new.csv, line 1: no column for price" in finished.stderr
    assert 'price = "prise"' in finished.stderr
    assert "Traceback" not in finished.stderr
    assert results(project) == before


def test_a_blocked_run_keeps_results_lists_the_rows_and_tells_the_webhook(project):
    before = results(project)
    with webhook() as (url, received):
        write_project(
            project,
            {"logs.csv": SHOP.logs.assign(price=SHOP.logs.price.mask(LAST_DAY, -1))},
            f'[operations]\nwebhook_url = "{url}"',
        )
        result = pricing("run", project)
    assert result.exit_code == 1
    assert f"logs.csv, line {ROWS - 10}: price '-1.0' must be above 0" in result.output
    assert "Traceback" not in result.output
    assert results(project) == before
    assert scalar(project, "SELECT count(*) FROM rejected_rows") == 12
    assert scalar(project, "SELECT severity FROM findings WHERE check_name = 'rejected_rows'") == "error"
    assert [alert["event"] for alert in received] == ["checks_failed", "run_failed"]

    # Taking the bad version away brings back the good one, and the webhook being down costs nothing.
    (project / "raw/logs.csv").unlink()
    run_ok(project)
    assert results(project)["demand_parameters"] == before["demand_parameters"]
    assert scalar(project, "SELECT count(*) FROM rejected_rows") == 0
    assert b"secret-token" not in (project / "warehouse.duckdb").read_bytes()


@pytest.mark.slow
def test_results_trace_to_files_settings_and_code_and_old_ones_stay(project):
    first = query(project, "FROM demand_parameters")
    run_ok(write_project(add_last_day(project), {}, "[model]\nmemory = 0.5"))
    old, new = query(project, "FROM runs ORDER BY finished_at").itertuples()
    assert '"memory": 0.5' in new.settings
    assert new.code_version.startswith("0.")
    assert list(query(project, f"FROM run_files WHERE run_id = '{new.run_id}'").file) == [
        "last.csv",
        "logs.csv",
        "products.csv",
    ]
    pd.testing.assert_frame_equal(
        query(project, f"SELECT * EXCLUDE run_id FROM parameter_history WHERE run_id = '{old.run_id}'"), first
    )


@pytest.mark.slow
def test_backfills_are_idempotent_and_reach_before_the_first_date(project):
    earlier = SHOP.logs.head(24).assign(date=lambda logs: logs.date - pd.Timedelta(days=2))
    write_project(project, {"earlier.csv": earlier})
    assert "not loaded yet" in run_ok(project, "--from", "2020-01-01", "--to", "2025-01-04")
    assert rows(project) == ROWS
    run_ok(project)
    whole = results(project)["logs"]
    run_ok(project, "--from", "2025-01-05", "--to", "2025-01-08")
    assert (results(project)["logs"], rows(project)) == (whole, ROWS + 12)


@pytest.mark.parametrize("lost", [".pricing", "warehouse.duckdb"])
@pytest.mark.slow
def test_either_database_restores_the_other(project, lost):
    (project / "raw/logs.csv").unlink()
    subprocess.run(["rm", "-rf", project / lost], check=True)
    run_ok(add_last_day(project))
    assert rows(project) == ROWS


def test_a_newer_format_is_refused_untouched(project):
    with duckdb.connect(project / ".pricing/store.duckdb") as connection:
        connection.execute("UPDATE warehouse_info SET format_version = 99")
    result = pricing("run", add_last_day(project))
    assert result.exit_code == 1
    assert "format version 99" in result.output


@pytest.mark.slow
def test_two_runs_take_turns_while_an_analyst_reads(project):
    add_last_day(project)
    with duckdb.connect(project / "warehouse.duckdb", read_only=True) as analyst:
        with locked(Project(project)):
            runs = [subprocess.Popen([*PRICING, "run", project], stdout=subprocess.PIPE, text=True) for _ in range(2)]
            assert all("waiting" in run.stdout.readline() for run in runs)
        outputs = [run.communicate()[0] for run in runs]
        assert [run.returncode for run in runs] == [0, 0]
        assert sum("up to date" in output for output in outputs) == 1
        assert analyst.sql("SELECT count(*) FROM logs").fetchall() == [(ROWS - 12,)]
    assert rows(project) == ROWS


@pytest.mark.slow
def test_a_kill_at_any_step_needs_no_repair(project):
    add_last_day(project)
    for step in ("raw_logs", "checked_logs", "report"):
        with subprocess.Popen([*PRICING, "run", project], stdout=subprocess.PIPE, text=True) as run:
            assert any(line.split()[0] == step for line in run.stdout)
            run.kill()
        assert rows(project) == scalar(project, "SELECT sum(rows) FROM daily_sales")
    run_ok(project)
    assert rows(project) == ROWS


@pytest.mark.parametrize("limit", [10_000, 1_000_000])
@pytest.mark.slow
def test_a_full_disk_fails_plainly_and_needs_no_repair(project, limit):
    def cap_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    before = results(project)
    finished = subprocess.run(
        [*PRICING, "run", add_last_day(project)], capture_output=True, text=True, preexec_fn=cap_file_size
    )
    assert finished.returncode == 1
    assert "disk space" in finished.stderr
    assert "Traceback" not in finished.stderr
    assert results(project) == before
    run_ok(project)
    assert rows(project) == ROWS


@pytest.mark.slow
def test_a_run_with_nothing_new_opens_no_database_and_misses_no_change(project):
    printed = run_ok(project)
    code = "import sys, pricing_pipeline.cli as c; c.main(standalone_mode=False); assert 'pandas' not in sys.modules"
    again = subprocess.run([PRICING[0], "-c", code, "run", project], capture_output=True, text=True, check=True)
    assert "up to date" in again.stdout
    assert again.stdout.splitlines()[-1] == printed.splitlines()[-1]

    shop = Project(project)
    for path in (shop.settings, shop.raw / "logs.csv", shop.report, shop.snapshot, shop.store):
        before = path.stat()
        assert is_up_to_date(shop)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1000))
        assert not is_up_to_date(shop), path
        build(project, "warehouse")
    add_last_day(project)
    assert not is_up_to_date(shop)


@pytest.mark.slow
@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copyfile])
def test_a_restored_backup_stands(project, tmp_path, copy):
    backup = shutil.copy2(project / "warehouse.duckdb", tmp_path / "backup.duckdb")
    (project / "raw/logs.csv").unlink()
    assert pricing("forget", add_last_day(project), "logs.csv").exit_code == 0
    assert rows(project) == 12
    (project / "warehouse.duckdb").unlink()
    copy(backup, project / "warehouse.duckdb")
    assert "  restored " in run_ok(project)
    assert rows(project) == ROWS
    assert (project / ".pricing/before_restore.duckdb").exists()
    assert "  restored " not in run_ok(shutil.copytree(project, tmp_path / "moved"))


@pytest.mark.parametrize(
    "damaged",
    [
        lambda content: b"",
        lambda content: b"not a database" * 999,
        lambda content: content[: len(content) // 2],
        lambda content: content[:20_000] + bytes(len(content) - 20_000),
    ],
    ids=["empty", "other", "cut", "zeroed"],
)
def test_a_damaged_database_names_the_way_out(project, damaged):
    store, snapshot = project / ".pricing/store.duckdb", project / "warehouse.duckdb"
    store.write_bytes(damaged(store.read_bytes()))
    result = pricing("run", project)
    assert result.exit_code == 1
    assert re.search(r"store\.duckdb .*damaged.*Move it away", result.output, re.DOTALL)
    store.unlink()
    assert len(Loaded(project).logs) == ROWS - 12

    store.unlink()
    snapshot.chmod(0o644)
    snapshot.write_bytes(damaged(snapshot.read_bytes()))
    assert re.search(r"warehouse\.duckdb .*damaged.*Move it away", pricing("run", project).output, re.DOTALL)


@pytest.mark.slow
def test_deleted_outputs_and_decisions_are_rebuilt(project):
    assert pricing("assign", project, "--date", SHOP.logs.date.max().date()).exit_code == 0
    for path in (
        project / "report.html",
        project / "price_plan.csv",
        project / "experiment.toml",
        *project.glob("assignments/*.csv"),
    ):
        for _ in range(2 if path.parent.name == "assignments" else 1):
            path.unlink()
            run_ok(project)
            assert path.exists()
