"""The pipeline as a user runs it."""

import subprocess
import sys

import pandas as pd
import pytest
from helpers import pricing, query, run_ok, scalar, small_shop, write_project, write_shop

from pricing_pipeline.demo import Recipe, generate_shop

INTERFACE = {
    "logs": "date product_id price units store_id sessions assignment_prob assignment_id "
    "unit_cost list_price reference_price",
    "products": "product_id list_price unit_cost category min_price max_price",
    "rejected_rows": "file line reason",
    "findings": "check_name severity date multiplier message",
    "demand_parameters": "term estimate std_error ci_low ci_high evidence",
    "policy_estimates": "policy estimator estimate ci_low ci_high effective_sample_size status",
    "policy_values": "policy margin ci_low ci_high",
    "sensitivity": "scenario regret",
    "price_plan": "date product_id multiplier price",
    "warehouse_info": "format_version",
}


def warned(folder):
    return set(query(folder, "FROM findings WHERE severity = 'warning'").check_name)


def report(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_demo_runs_end_to_end_and_no_model_reads_the_key(tmp_path):
    result = pricing("demo", tmp_path)
    assert result.exit_code == 0, result.output
    assert "checked_logs" in result.output
    assert "Raise 40 prices by 15%." in result.output
    assert str(tmp_path / "report.html") in result.output
    for table, columns in INTERFACE.items():
        assert set(columns.split()) <= set(query(tmp_path, f"FROM {table}").columns)
    assert scalar(tmp_path, "SELECT count(*) FROM logs") == 40 * 224
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") == 40 * 180
    assert scalar(tmp_path, "SELECT min(date) FROM price_plan") == scalar(tmp_path, "SELECT max(date) + 1 FROM logs")
    assert not warned(tmp_path)
    assert "Against the answer key" in report(tmp_path)
    assert report(tmp_path).count("<figure>") == report(tmp_path).count("<svg") >= 8

    assert "up to date" in pricing("demo", tmp_path).output
    assert scalar(tmp_path, "SELECT count(*) FROM runs") == 1

    parameters = query(tmp_path, "FROM demand_parameters")
    (tmp_path / "answer_key.csv").unlink()
    (tmp_path / "report.html").unlink()
    run_ok(tmp_path)
    pd.testing.assert_frame_equal(query(tmp_path, "FROM demand_parameters"), parameters)
    assert "answer key" not in report(tmp_path)


def test_demo_never_overwrites_a_users_files(tmp_path):
    write_project(tmp_path, {"history.csv": "mine"})
    (tmp_path / "pricing.toml").unlink()
    result = pricing("demo", tmp_path)
    assert (result.exit_code, (tmp_path / "raw/history.csv").read_text()) == (1, "mine")
    assert [path.name for path in tmp_path.rglob("*.*")] == ["history.csv"]


@pytest.mark.slow
def test_history_alone_warns_and_plans_nothing_unless_told_to(tmp_path):
    output = run_ok(write_shop(tmp_path, small_shop(history_days=42, experiment_days=0)))
    assert "No price plan" in output
    assert "observational" in output
    assert warned(tmp_path) == {"zero_propensity", "identification"}
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") == 0
    assert set(query(tmp_path, "FROM policy_estimates").status) == {"unsupported"}
    for table in ("demand_parameters", "fit_comparison", "policy_values", "sensitivity"):
        assert set(query(tmp_path, f"FROM {table}").evidence) == {"observational"}

    assert "observational" in run_ok(write_project(tmp_path, {}, "[plan]\nallow_observational = true"))
    assert set(query(tmp_path, "FROM price_plan").evidence) == {"observational"}


@pytest.mark.slow
def test_without_costs_it_is_revenue_and_no_plan_unless_that_is_the_aim(tmp_path):
    shop = small_shop()
    output = run_ok(
        write_project(tmp_path, {"logs.csv": shop.logs, "products.csv": shop.products.drop(columns="unit_cost")})
    )
    assert 'aim = "revenue"' in output
    values = query(tmp_path, "FROM policy_values")
    assert values.margin.isna().all()
    assert values.revenue.between(values.ci_low, values.ci_high).all()
    assert set(query(tmp_path, "FROM policy_estimates").reward) == {"revenue"}
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") == 0
    assert "Simulated revenue" in report(tmp_path)
    assert "Simulated margin" not in report(tmp_path)

    assert "in revenue" in run_ok(write_project(tmp_path, {}, '[plan]\naim = "revenue"'))
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") > 0


@pytest.mark.slow
def test_a_plan_keeps_to_limits_costs_and_products_on_sale(tmp_path):
    shop = small_shop(experiment_days=42)
    products = shop.products.assign(max_price=shop.products.list_price.where(shop.products.index == 0))
    products.loc[1, "unit_cost"] = None
    logs = shop.logs[(shop.logs.product_id != "P003") | (shop.logs.date < "2025-01-20")]
    run_ok(write_project(tmp_path, {"logs.csv": logs, "products.csv": products}))
    plan = query(tmp_path, "FROM price_plan").groupby("product_id").multiplier.max()
    assert plan["P001"] == 1.0 < plan["P004"]
    assert not {"P002", "P003"} & set(plan.index)
    assert warned(tmp_path) == {"assumptions"}


@pytest.mark.parametrize(
    "body", ["2024-01-01,a,5,3\n", "2024-01-01,a,5,0\n2024-01-02,a,6,0\n", "2024-01-01,a,5,1\n2024-01-02,a,6,9\n"]
)
@pytest.mark.slow
def test_logs_that_say_nothing_still_give_a_truthful_report(tmp_path, body):
    output = run_ok(write_project(tmp_path, {"a.csv": "date,product_id,price,units\n" + body}))
    assert "No price plan" in output
    assert "identification" in warned(tmp_path)
    assert "Nothing is simulated" in report(tmp_path)


def test_users_text_stays_text(tmp_path):
    shop, name = small_shop(), "<script>alert(1)</script>\x1b[31m{{7*7}}"
    files = {"logs.csv": shop.logs.replace("P001", name), "products.csv": shop.products.replace("P001", name).iloc[:-1]}
    output = run_ok(write_project(tmp_path, files, '[report]\ncurrency = "$<b>$"'))
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in report(tmp_path)
    assert "<script>alert" not in report(tmp_path)
    assert "$<b>" not in report(tmp_path)
    assert "\x1b" not in output


@pytest.mark.slow
def test_orange_juice(tmp_path, real_data):
    write_project(tmp_path, {"orange_juice.csv": (real_data / "orange_juice.csv").read_bytes()})
    (tmp_path / "pricing.toml").unlink()
    assert 'units = "cartons"' in pricing("init", tmp_path).output
    model = '[model]\ncontrols = ["deal", "feat"]\nanchor = "none"\npooled = true\ntime_effects = false\n'
    run_ok(write_project(tmp_path, {}, (tmp_path / "pricing.toml").read_text().replace("[model]", model)))
    assert scalar(tmp_path, "SELECT count(*) FROM logs") == 106_139
    slope = query(tmp_path, "FROM demand_parameters WHERE term = 'long_run'").iloc[0]
    assert slope.estimate == pytest.approx(-2.7986, abs=1e-4)
    assert slope.std_error == pytest.approx(0.16, abs=0.005)
    assert scalar(tmp_path, "SELECT count(*) FROM held_out_rows") == 0
    assert scalar(tmp_path, "SELECT count(*) FROM findings WHERE severity = 'error'") == 0


@pytest.mark.slow
def test_online_retail_says_why_its_slope_is_not_causal(tmp_path, real_data):
    write_project(tmp_path, {"retail.parquet": (real_data / "online_retail_daily.parquet").read_bytes()})
    (tmp_path / "pricing.toml").unlink()
    pricing("init", tmp_path)
    run_ok(tmp_path)
    assert scalar(tmp_path, "SELECT count(*) FROM logs") == 298_222
    assert "derived from quantity" in report(tmp_path)
    assert scalar(tmp_path, "SELECT count(*) FROM price_plan") == 0


def test_init_keeps_settings_and_sees_files_beside_raw(tmp_path):
    logs = generate_shop(0, Recipe(products=2)).logs.rename(columns={"units": "Qty", "price": "Price (EUR)"})
    logs.to_csv(tmp_path / "export.csv", index=False)
    output = pricing("init", tmp_path).output
    assert "Move export.csv" in output
    written = (tmp_path / "pricing.toml").read_text()
    assert 'price = "Price (EUR)"\nunits = "Qty"\n' in written
    assert "Kept" in pricing("init", tmp_path).output
    assert (tmp_path / "pricing.toml").read_text() == written


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["fly"],
        ["run", ".", "--from", "2024-01-01"],
        ["run", ".", "--from", "2024-02-01", "--to", "2024-01-01"],
        ["run", ".", "--from", "May", "--to", "June"],
    ],
)
def test_a_wrong_call_exits_2(arguments):
    assert pricing(*arguments).exit_code == 2


def test_a_folder_that_is_no_project_exits_1_and_is_left_alone(tmp_path):
    assert pricing("run", tmp_path).exit_code == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import pricing_pipeline as pp; pp.fit_demand", {"dagster", "duckdb"}),
        ("import pricing_pipeline.cli", {"pandas", "numpy", "dagster"}),
    ],
)
def test_imports_stay_light(code, heavy):
    loaded = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    assert not heavy & set(loaded.stdout.split())
