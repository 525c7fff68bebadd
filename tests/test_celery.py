"""The same steps on Dagster's Celery executor, with a real Redis, a real PostgreSQL and two workers."""

import os
import signal
import subprocess

import pandas as pd
import pytest
from cluster import PASSWORD, kill, redis, running, services, worker
from helpers import PRICING, departments, query, run_ok, scalar, wait_for, write_project, write_shop

pytestmark = pytest.mark.slow

SETTINGS = '[model]\nsegment_by = "department"\n[[candidates]]\nname = "mine"\npython = "mine.py:policy"\n'
ON_CELERY = '[operations]\nexecutor = "celery"\n'
# On a worker that has STALL set, it hangs once in the middle of a segment, so that the worker is sure to die there.
POLICY = """
import os, pathlib, time

def policy(state):
    if "STALL" in os.environ and not os.path.exists(os.environ["STALL"]):
        pathlib.Path(os.environ["STALL"]).write_text(str(os.getpid()))
        time.sleep(600)
    return 1.05
"""
ABOUT_THE_RUN = {"runs", "run_files", "parameter_history", "plan_history"}


def tables_of(folder):
    names = set(query(folder, "FROM duckdb_tables() WHERE schema_name = 'main'").table_name) - ABOUT_THE_RUN
    return {name: query(folder, f"FROM {name} ORDER BY ALL") for name in names}


def assert_same_tables(folder, other):
    ours, theirs = tables_of(folder), tables_of(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        pd.testing.assert_frame_equal(ours[name], theirs[name], rtol=1e-9, obj=name)
    assert ours["price_plan"].segment.nunique() == 3


def test_workers_give_the_same_tables_and_a_lost_one_loses_nothing(tmp_path):
    shop = departments({"a": "garden", "b": "kitchen", "c": "toys"})
    alone = write_shop(tmp_path / "alone/shop", shop, SETTINGS)
    shared = write_shop(tmp_path / "shared/shop", shop, SETTINGS + ON_CELERY)
    for folder in (alone, shared):
        (folder / "mine.py").write_text(POLICY)
    command, stalled = [*PRICING, "run", shared], tmp_path / "stalled"

    with services(tmp_path / "dagster") as environment:

        def launch():
            return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

        assert "No worker takes the warehouse's steps" in launch().stderr
        with worker(shared, tmp_path / "first.log", environment, "--warehouse"):
            with worker(shared, tmp_path / "second.log", environment):
                done = launch()
            assert done.returncode == 0, done.stderr
            for log in ("first.log", "second.log"):
                assert "modelling.model[" in (tmp_path / log).read_text()
            run_ok(alone)
            assert_same_tables(shared, alone)

            def add(day):
                new = {f"{day}.csv": shop.logs.query("date == date.max()").assign(date=day, assignment_id=None)}
                write_project(alone, new)
                write_project(shared, new)

            add("2025-02-17")
            published = (shared / "warehouse.duckdb").read_bytes()
            with (
                worker(shared, tmp_path / "lost.log", environment | {"STALL": str(stalled)}) as lost,
                running(command, tmp_path / "run.log", env=environment) as run,
            ):
                os.kill(int(wait_for(lambda: stalled.exists() and stalled.read_text(), 400)), signal.SIGKILL)
                assert (run.wait(120), lost.poll()) == (1, None)
            stalled.unlink()
            add("2025-02-18")
            run_ok(alone)
            with (
                worker(shared, tmp_path / "gone.log", environment | {"STALL": str(stalled)}) as lost,
                running(command, tmp_path / "run.log", env=environment) as run,
            ):
                wait_for(stalled.exists, 400)
                kill(lost)
                run.send_signal(signal.SIGINT)
                assert run.wait(120) != 0
            assert (shared / "warehouse.duckdb").read_bytes() == published

            done = launch()
            assert done.returncode == 0, done.stderr
    assert_same_tables(shared, alone)
    assert scalar(shared, "SELECT count(*) FROM logs") == len(shop.logs) + 72
    assert not any(PASSWORD in log.read_text() for log in tmp_path.glob("*.log"))


@pytest.mark.parametrize(("certified_as", "is_trusted"), [("127.0.0.1", False), ("127.0.0.2", True)])
def test_a_queue_with_the_wrong_certificate_is_refused(tmp_path, certified_as, is_trusted):
    shop = write_shop(tmp_path / "shop", departments({"a": "garden"}), ON_CELERY)
    with services(tmp_path / "dagster") as environment, redis(tmp_path, certified_as) as wrong:
        environment |= wrong if is_trusted else {"PRICING_BROKER_URL": wrong["PRICING_BROKER_URL"]}
        done = subprocess.run([*PRICING, "run", shop], env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode != 0, "certificate verify failed" in done.stderr) == (True, True), done.stderr
    assert PASSWORD not in done.stderr
