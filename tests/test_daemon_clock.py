"""The real daemon over days, and over changes of the clocks."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
import pandas as pd
import pytest
from clocked import MINUTE, clocked, minute_of
from helpers import query, run_ok, small_shop, wait_for, webhook, write_project, write_shop

pytestmark = pytest.mark.slow

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# All these zones change their clocks at 01:00 UTC. In all but Paris, `run_at` is in the hour that goes or repeats.
FORWARD, BACK = datetime(2040, 3, 25, 1, tzinfo=UTC), datetime(2040, 10, 28, 1, tzinfo=UTC)
SHOPS = {
    "paris": ("Europe/Paris", "00:30"),
    "london": ("Europe/London", "01:30"),
    "azores": ("Atlantic/Azores", "00:30"),
    "nuuk": ("America/Nuuk", "23:30"),
}
# When the schedules fire by the shop's clock, and the day that prices are then drawn for.
IN_SPRING = {
    "paris": {"03-24 00:30+0100": "03-25", "03-25 00:30+0100": "03-26", "03-26 00:30+0200": "03-27"},
    "london": {"03-24 01:30+0000": "03-25", "03-25 02:00+0100": "03-26", "03-26 01:30+0100": "03-27"},
    "azores": {"03-24 00:30-0100": "03-25", "03-25 01:30+0000": "03-26", "03-26 00:30+0000": "03-27"},
    "nuuk": {"03-23 23:30-0200": "03-24", "03-25 00:30-0100": "03-25", "03-25 23:30-0100": "03-26"},
}
IN_AUTUMN = {
    "paris": {"10-27 00:30+0200": "10-28", "10-28 00:30+0200": "10-29", "10-29 00:30+0100": "10-30"},
    "london": {"10-27 01:30+0100": "10-28", "10-28 01:30+0000": "10-29", "10-29 01:30+0000": "10-30"},
    "azores": {"10-27 00:30+0000": "10-28", "10-28 00:30-0100": "10-29", "10-29 00:30-0100": "10-30"},
    "nuuk": {"10-26 23:30-0100": "10-27", "10-27 23:30-0200": "10-28", "10-28 23:30-0200": "10-29"},
}
OUTPUTS = [dg.AssetKey(["london", name]) for name in ("report", "warehouse")]


def operations(shop):
    timezone, run_at = SHOPS[shop]
    return f'[operations]\ntimezone = "{timezone}"\nrun_at = "{run_at}"\n'


def local_time(tick, shop):
    return f"{datetime.fromtimestamp(tick.timestamp, ZoneInfo(SHOPS[shop][0])):%m-%d %H:%M%z}"


def drawn_for(run):
    (resource,) = run.run_config["resources"].values()
    return f"{date.fromisoformat(resource['config']['request']['draw_for']):%m-%d}"


def freshness(daemon):
    return {daemon.freshness(key) for key in OUTPUTS}


def freshness_just_before(daemon, minute):
    # A heartbeat may come before the daemon's look, so it takes several to be sure of one.
    daemon.go_to(minute - 3 * MINUTE, minute - 2 * MINUTE, minute - MINUTE)
    return freshness(daemon)


def run_at(daemon, minute):
    """Sees the run that is due then build the outputs and make them fresh. Returns when it built them."""
    daemon.go_to(minute)
    daemon.finish_runs()
    assert daemon.instance.get_runs()[0].is_success
    (built,) = {minute_of(daemon.instance.get_latest_materialization_event(key).timestamp) for key in OUTPUTS}
    assert built >= minute
    daemon.go_to(daemon.now + MINUTE)
    wait_for(lambda: freshness(daemon) == {"PASS"})
    return built


@pytest.mark.parametrize(("change", "expected"), [(FORWARD, IN_SPRING), (BACK, IN_AUTUMN)], ids=["forward", "back"])
def test_each_schedule_fires_once_a_day_as_the_clocks_change(tmp_path, change, expected):
    projects = {shop: tmp_path / shop for shop in SHOPS}
    for shop, folder in projects.items():
        (folder / "raw").mkdir(parents=True)
        write_project(folder, {}, f"{operations(shop)}automate = true\n[experiment]\nautomate = true")
    # No run is launched, so no decision is made, and each day asks for a draw.
    with clocked(tmp_path, projects, change - DAY - 3 * HOUR, launches=False) as daemon:
        daemon.go_to(change - DAY + HOUR)
        # Every quarter of an hour, so as to look both before and after each turn of a repeated time.
        daemon.go_to(*(change + 15 * quarter * MINUTE for quarter in range(-6, 7)))
        daemon.go_to(change + 12 * HOUR, change + DAY + HOUR, change + DAY + 12 * HOUR)
        for shop, days in expected.items():
            for schedule in (f"{shop}_daily_refresh", f"{shop}_draw_prices"):
                assert [local_time(tick, shop) for tick in daemon.ticks(schedule)] == list(days), schedule
                assert [run.job_name for run in daemon.runs(schedule)] == [f"{shop}_refresh"] * 3, schedule
            assert [drawn_for(run) for run in daemon.runs(f"{shop}_draw_prices")] == list(days.values()), shop
            for run in daemon.runs(f"{shop}_daily_refresh"):  # tied to no dates, so it loads all that changed
                assert not run.run_config and not any("partition" in tag for tag in run.tags)

        # Of the days that the daemon misses, it makes up only the last.
        daemon.go_to(change + 4 * DAY + 12 * HOUR)
        for shop, days in expected.items():
            last = date.fromisoformat(f"{change.year}-{max(days.values())}") + 3 * DAY
            assert [drawn_for(run) for run in daemon.runs(f"{shop}_draw_prices")][3:] == [f"{last:%m-%d}"], shop
            assert len(daemon.runs(f"{shop}_daily_refresh")) == 4, shop


def test_the_outputs_go_stale_between_scheduled_runs_and_are_fresh_after_one(tmp_path):
    """Only `draw_prices` is on, and it runs every third day. The clocks go back in between."""
    shop, first_draw = small_shop(experiment_days=0), datetime(2040, 10, 27, 0, 30, tzinfo=UTC)
    shop.logs["date"] += pd.Timestamp("2040-10-26") - shop.logs.date.max()
    folder = tmp_path / "london"
    with webhook() as (url, received):
        settings = f'{operations("london")}webhook_url = "{url}"\n[experiment]\nautomate = true\nhold_days = 3'
        with clocked(tmp_path, {"london": write_shop(folder, shop, settings)}, first_draw - MINUTE) as daemon:
            wait_for(lambda: freshness(daemon) == {"UNKNOWN"})
            built = run_at(daemon, first_draw)
            alerts = len(received)
            for hours, before, after in [(26, "PASS", "WARN"), (50, "WARN", "FAIL")]:
                limit = built + hours * HOUR
                assert freshness_just_before(daemon, limit) == {before}
                daemon.go_to(limit)
                wait_for(lambda after=after: freshness(daemon) == {after})
            assert received[alerts:] == []

            run_at(daemon, datetime(2040, 10, 30, 1, 30, tzinfo=UTC))
            assert [(local_time(tick, "london"), tick.status.value) for tick in daemon.ticks("london_draw_prices")] == [
                ("10-27 01:30+0100", "SUCCESS"),
                ("10-28 01:30+0000", "SKIPPED"),
                ("10-29 01:30+0000", "SKIPPED"),
                ("10-30 01:30+0000", "SUCCESS"),
            ]
            assert len(daemon.instance.get_runs()) == 2
    holds = query(folder, "SELECT DISTINCT date::TEXT, until::TEXT FROM assignments ORDER BY 1").to_numpy().tolist()
    assert holds == [["2040-10-28", "2040-10-30"], ["2040-10-31", "2040-11-02"]]


def test_the_daily_run_keeps_the_outputs_fresh_through_a_day_of_25_hours_with_no_new_file(tmp_path):
    folder = write_shop(tmp_path / "london", small_shop(experiment_days=0), f"{operations('london')}automate = true")
    run_ok(folder)  # so that the sensor finds nothing to do
    first = datetime(2040, 10, 27, 0, 30, tzinfo=UTC)
    with clocked(tmp_path, {"london": folder}, first - MINUTE) as daemon:
        run_at(daemon, first)
        assert freshness_just_before(daemon, first + 25 * HOUR) == {"PASS"}
        run_at(daemon, first + 25 * HOUR)
        assert freshness_just_before(daemon, first + 49 * HOUR) == {"PASS"}
        assert len(daemon.runs("london_daily_refresh")) == len(daemon.instance.get_runs()) == 2
