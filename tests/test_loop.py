"""Round the loop through the commands: design, assign, trade, load, fit, evaluate."""

import shutil
import subprocess
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from helpers import (
    PRICING,
    Loaded,
    plain_shop,
    pricing,
    query,
    run_ok,
    scalar,
    session_of,
    small_shop,
    write_decisions,
    write_project,
    write_shop,
)

from benchmarks.truth import conversion, table_of
from pricing_pipeline.defs import build_defs
from pricing_pipeline.demo import Recipe, generate_shop
from pricing_pipeline.steps.drawn_prices import needs_draw


def assign(folder, day):
    result = pricing("assign", folder, "--date", f"{day:%Y-%m-%d}")
    assert result.exit_code == 0, result.output
    return pd.read_csv(folder / f"assignments/{day:%Y-%m-%d}.csv", dtype={"product_id": str})


@pytest.mark.slow
def test_from_history_to_a_plan(tmp_path):
    recipe = Recipe(history_days=42, experiment_days=0)
    shop, random = generate_shop(0, recipe), np.random.default_rng(0)
    # With no categories each product draws alone, which gives every rung enough draws to be valued.
    write_project(tmp_path, {"logs.csv": shop.logs, "products.csv": shop.products.drop(columns="category")})
    assert "No price plan" in run_ok(tmp_path)
    with (tmp_path / "pricing.toml").open("a") as settings:
        settings.write((tmp_path / "experiment.toml").read_text())
    design = query(tmp_path, "FROM experiment_design WHERE chosen").iloc[0]

    prices = table_of(shop, "price")
    for _ in range(7 * design.weeks // design.hold_days):
        dates = pd.date_range(pd.Timestamp(recipe.first_day) + pd.Timedelta(days=len(prices)), periods=design.hold_days)
        charged = np.tile(assign(tmp_path, dates[0]).price, (len(dates), 1))
        prices = np.vstack([prices, charged])
        rate = conversion(shop, recipe, prices, np.arange(len(prices))[:, None] % 7 >= 5)[-len(dates) :]
        sessions = random.poisson(shop.answer_key.sessions, rate.shape)
        sales = {
            "price": charged.ravel(),
            "sessions": sessions.ravel(),
            "units": random.binomial(sessions, rate).ravel(),
        }
        keys = {"date": dates.repeat(40), "product_id": list(shop.products.product_id) * len(dates)}
        write_project(tmp_path, {f"{dates[0]:%Y%m%d}.csv": pd.DataFrame(keys | sales)})

    assert "Raise " in run_ok(tmp_path)
    slope = query(tmp_path, "FROM demand_parameters WHERE term = 'long_run'").iloc[0]
    assert slope.evidence == "randomised"
    assert slope.ci_low < recipe.long_run < slope.ci_high
    assert slope.std_error == pytest.approx(design.std_error, rel=0.5)
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") == 40 * 180
    assert (
        scalar(
            tmp_path, "SELECT status FROM policy_estimates WHERE policy = 'constant_1.15' AND estimator = 'sustained'"
        )
        == "ok"
    )
    assert scalar(tmp_path, "SELECT count(*) FROM findings WHERE severity != 'info'") == 0


@pytest.mark.slow
def test_decisions_are_written_once_never_lost_and_joined_to_later_sales(tmp_path):
    shop, day = small_shop(experiment_days=0), pd.Timestamp("2025-01-13")
    write_project(
        tmp_path,
        {
            name: table.replace("P001", "=A1")
            for name, table in (("logs.csv", shop.logs), ("products.csv", shop.products))
        },
    )
    callers = [
        subprocess.Popen([*PRICING, "assign", tmp_path, "--date", "2025-01-13"], stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    assert sorted("already drawn" in caller.communicate()[0] for caller in callers) == [False, True]
    path, decided = tmp_path / "assignments/2025-01-13.csv", query(tmp_path, "FROM assignments")
    drawn = path.read_bytes()
    assert (decided.product_id[0], b",'=A1," in drawn, len(decided)) == ("=A1", True, 12)
    for other, message in (("2025-01-15", "would overlap"), ("2025-01-01", "before its outcome")):
        result = pricing("assign", tmp_path, "--date", other)
        assert (result.exit_code, message in result.output) == (1, True)

    path.write_bytes(drawn.replace(b"split", b"other"))
    assert "differs from the decision" in pricing("run", tmp_path).output
    path.unlink()
    run_ok(tmp_path)
    assert path.read_bytes() == drawn

    shutil.rmtree(tmp_path / ".pricing")
    (tmp_path / "warehouse.duckdb").unlink()
    sales = decided[["product_id", "price"]].assign(date=day, sessions=100, units=9)
    sales.loc[3, "price"] += 1
    assert "such as P004" in run_ok(write_project(tmp_path, {"sales.csv": sales}, "[experiment]\nseed = 5"))
    assign(tmp_path, day)
    assert path.read_bytes() == drawn
    pd.testing.assert_frame_equal(query(tmp_path, "FROM assignments"), decided)
    joined = query(tmp_path, "FROM logs WHERE date = '2025-01-13' ORDER BY product_id")
    pd.testing.assert_series_equal(joined.assignment_id, decided.assignment_id.mask(decided.index == 3))


@pytest.mark.slow
def test_only_its_own_schedule_draws_and_it_is_off_by_default(tmp_path):
    defs = build_defs(write_shop(tmp_path, small_shop(experiment_days=0), "[experiment]\nweeks = 1"))
    schedule, job = defs.resolve_schedule_def("draw_prices"), defs.resolve_job_def("refresh")
    assert schedule.default_status == dg.DefaultScheduleStatus.STOPPED

    def tick(day):
        return schedule.evaluate_tick(
            dg.build_schedule_context(scheduled_execution_time=datetime(2025, 1, day, 6, tzinfo=UTC))
        )

    job.execute_in_process(partition_key="2025-01-06")
    assert not (tmp_path / "assignments").exists()
    job.execute_in_process(tick(12).run_requests[0].run_config)
    assert scalar(tmp_path, "SELECT min(date) FROM assignments") == pd.Timestamp("2025-01-13")
    assert "decided until 2025-01-19" in tick(13).skip_message
    assert "are over" in tick(19).skip_message


@pytest.mark.slow
def test_the_bandit_study_runs_on_request_and_then_appears_in_the_report(tmp_path):
    run_ok(write_shop(tmp_path, small_shop()))
    assert "runs on request" in (tmp_path / "report.html").read_text()
    assert pricing("bandits", tmp_path).exit_code == 0
    assert "Thompson, on the model" in (tmp_path / "report.html").read_text()
    final = (
        query(tmp_path, "FROM bandit_study WHERE week = 52 AND strategy = 'model_thompson'").set_index("setting").regret
    )
    assert final["no_floors"] < final["steady"] < final["delay"]
    assert final["drift_discounted"] < final["drift"]


@pytest.mark.slow
def test_a_mistyped_date_is_refused_or_blocks_nothing_and_a_hold_to_come_can_be_withdrawn(tmp_path):
    shop, soon = small_shop(experiment_days=0), datetime.now(UTC).date() + timedelta(20)
    write_shop(tmp_path, shop)
    result = pricing("assign", tmp_path, "--date", "2072-02-02")
    assert (result.exit_code, "looks mistyped" in result.output) == (1, True)
    assert not (tmp_path / "assignments").exists()

    assign(tmp_path, pd.Timestamp(soon))
    drawn, backup = query(tmp_path, "FROM assignments"), (tmp_path / "warehouse.duckdb").read_bytes()
    schedule = build_defs(tmp_path).resolve_schedule_def("draw_prices")
    context = dg.build_schedule_context(scheduled_execution_time=datetime(2025, 1, 12, 6, tzinfo=UTC))
    assert schedule.evaluate_tick(context).run_requests

    assert "No hold starts" in pricing("withdraw", tmp_path, "--date", soon + timedelta(1)).output
    assert pricing("withdraw", tmp_path, "--date", soon).exit_code == 0
    assert query(tmp_path, "FROM assignments").empty
    pd.testing.assert_frame_equal(query(tmp_path, "SELECT * EXCLUDE withdrawn_at FROM withdrawn_assignments"), drawn)

    (tmp_path / "warehouse.duckdb").unlink()
    (tmp_path / "warehouse.duckdb").write_bytes(backup)
    Loaded(tmp_path)
    assert [path.parent.name for path in (tmp_path / "assignments").rglob("*.csv")] == ["withdrawn"]


def test_a_hold_that_has_begun_stays_and_a_stray_date_in_the_logs_stops_no_draw(tmp_path):
    rows = plain_shop(products=2, list_weeks=0, drawn_weeks=1)
    stray = rows[:1].assign(date=pd.Timestamp.now().normalize() + pd.Timedelta(days=700))
    Loaded(write_decisions(write_project(tmp_path, {"a.csv": pd.concat([rows, stray])}), rows))
    assert "has begun" in pricing("withdraw", tmp_path, "--date", "2026-01-05").output
    with session_of(tmp_path) as session:
        assert needs_draw(session.store, session.settings, date(2026, 1, 12))
