"""Candidates, rules and held-out rows, through settings and the command line."""

import pandas as pd
import pytest
from helpers import pricing, query, run_ok, scalar, small_shop, write_project, write_shop

SETTINGS = """
[rules]
max_step = 0.1
exclude = ["P002"]

[simulator]
rule = { multiplier = 0.9, every_weeks = 2 }
q_learning = true

[[candidates]]
multiplier = 1.3

[[candidates]]
name = "garden up"
categories = { garden = 1.1 }

[[candidates]]
name = "buyer's list"
price_list = "list.csv"

[[candidates]]
name = "mix"
mix = { "0.9" = 0.5, "1.1" = 0.5 }

[[candidates]]
name = "summer"
promotions = { multiplier = 0.9, dates = [[2025-01-20, 2025-01-26]] }

[[candidates]]
name = "weekends"
python = "mine.py:dear_at_weekends"
"""


@pytest.mark.slow
def test_candidates_rules_and_every_policy(tmp_path):
    shop = small_shop()
    files = {
        name: table.replace("P001", "=1+1")
        for name, table in (("logs.csv", shop.logs), ("products.csv", shop.products))
    }
    write_project(tmp_path, files, SETTINGS)
    (tmp_path / "mine.py").write_text("def dear_at_weekends(state):\n    return 1.1 if state.weekday >= 5 else 1.0\n")
    (tmp_path / "list.csv").write_text(
        f"Product ID;Price\nP003;{1.05 * shop.products.list_price[2]:.2f}\n".replace(".", ",")
    )
    run_ok(tmp_path)

    sustained = query(tmp_path, "FROM policy_estimates WHERE estimator = 'sustained'").set_index("policy")
    assert set(sustained.index[sustained.in_sample]) == {"greedy", "fixed", "optimal", "q_learning"}
    assert list(sustained.index[sustained.estimate.isna()]) == ["constant_1.30"]
    assert "'constant_1.30' cannot be valued" in scalar(
        tmp_path, "SELECT message FROM findings WHERE asset = 'policy_estimates'"
    )
    values = query(tmp_path, "FROM policy_values").set_index("policy")
    assert {"rule", "greedy", "fixed", "q_learning", "optimal", "weekends", "mix", "buyer's list"} <= set(values.index)
    assert values.sustained_percent["weekends"] == sustained.percent["weekends"]
    assert (values.runs["mix"], values.runs["fixed"]) == (8, 1)
    assert scalar(tmp_path, "SELECT count(*) FROM q_learning_prices") == 4 * 5 * 12
    assert set(query(tmp_path, "FROM rule_costs").rule) == {"max_step", "exclude"}
    assert set(query(tmp_path, "FROM plan_products").edge.dropna()) == {"top"}

    plan, export = (
        query(tmp_path, "FROM price_plan"),
        pd.read_csv(tmp_path / "price_plan.csv", parse_dates=["date", "until"]),
    )
    assert set(export.product_id) == set(plan.product_id) - {"=1+1"} | {"'=1+1"}
    assert "P002" not in set(plan.product_id)
    assert ((export.until - export.date).dt.days + 1) @ export.price == pytest.approx(plan.price.sum())

    # A file that the settings name is an input too, and a plan does not outlive its grounds.
    (tmp_path / "list.csv").write_text("product_id,price\nP003,free\n")
    result = pricing("run", tmp_path)
    assert (result.exit_code, "list.csv, line 2" in result.output) == (1, True)
    run_ok(write_project(tmp_path, {"products.csv": files["products.csv"].drop(columns="unit_cost")}, ""))
    assert not (tmp_path / "price_plan.csv").exists()


@pytest.mark.slow
def test_rows_in_error_are_held_out_until_accepted(tmp_path):
    shop = small_shop()
    broken = shop.logs.date == "2025-02-05"
    write_shop(tmp_path, shop)
    output = run_ok(
        write_project(tmp_path, {"logs.csv": shop.logs.assign(units=shop.logs.units.mask(broken, shop.logs.sessions))})
    )
    assert "error reward_rate: On 2025-02-05" in output
    assert scalar(tmp_path, "SELECT count(*) FROM held_out_rows") == 12
    assert scalar(tmp_path, "SELECT rows FROM demand_model") == 12 * 34
    kept = shop.logs[~broken].dropna().merge(shop.products)
    assert scalar(tmp_path, "SELECT logged_value FROM policy_estimates") == pytest.approx(
        (kept.units * (kept.price - kept.unit_cost)).mean()
    )

    run_ok(write_project(tmp_path, {}, "[checks]\naccept_dates = [2025-02-05]"))
    assert scalar(tmp_path, "SELECT count(*) FROM held_out_rows") == 0
