"""Logs in other shapes than a row a day, and columns that are not what they seem."""

import numpy as np
import pandas as pd
import pytest
from helpers import Loaded, build, plain_shop, query, write_decisions, write_project
from tills import BUNDLE, ROWS, WEEKLY, initialised

import pricing_pipeline as pp
from pricing_pipeline.core.errors import InputError


def test_numbered_weeks_and_bundles(tmp_path):
    rows = WEEKLY[["week", "product_id", "units"]].assign(qty=BUNDLE, price=(WEEKLY.price * BUNDLE).round(2))
    assert "correct start_date" in initialised(tmp_path, {"a.csv": rows})
    logs = Loaded(write_project(tmp_path, {}, "[input]\nstart_date = 2026-01-05\nfirst_day = 2")).logs
    assert (list(logs.date), list(logs.price)) == (list(WEEKLY.date), list(WEEKLY.price))
    on_hand = Loaded(write_project(tmp_path, {"a.csv": rows.assign(price=WEEKLY.price)})).logs
    assert list(on_hand.price) == list(WEEKLY.price)


def test_a_period_that_sold_nothing_takes_its_weeks_price_or_the_one_drawn(tmp_path):
    rows = plain_shop(products=3, list_weeks=1, drawn_weeks=2)
    is_nil = (rows.date.dt.day_of_week == 0) | (rows.date >= "2026-01-19")
    rows = rows.assign(units=rows.units.mask(is_nil, 0))
    export = rows[["date", "product_id", "units"]].assign(revenue=(rows.price * rows.units).round(2))
    files = {f"{day:%m%d}.csv": part for day, part in export.groupby("date")}
    Loaded(write_project(write_decisions(tmp_path, rows), dict(list(files.items())[:1])))
    logs = Loaded(write_project(tmp_path, files)).logs
    assert list(logs.price) == pytest.approx(list(rows.price))
    assert logs.assignment_prob.count() == rows.assignment_prob.count()


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m", "%b %Y"])
def test_months_are_refused_by_name(tmp_path, spelling):
    months = pd.DataFrame(
        {"date": pd.date_range("2024-01", periods=9, freq="MS"), "product_id": "a", "price": 2, "units": 9}
    )
    with pytest.raises(InputError, match="months are not supported"):
        Loaded(write_project(tmp_path, {"a.csv": months.assign(date=months.date.dt.strftime(spelling))}))
    with pytest.raises(InputError, match="months are not supported"):
        pp.fit_demand(months)


def test_a_name_that_spans_a_month_is_no_date(tmp_path):
    with pytest.raises(InputError, match="no one day or week"):
        Loaded(write_project(tmp_path, {"2026-01-01_2026-01-31.csv": "product_id,price,units\na,2,9\n"}))


def test_a_control_that_only_later_files_have(tmp_path):
    rows = plain_shop(products=8)
    deal = np.random.default_rng(0).random(len(rows)) < 0.2
    rows = rows.assign(deal=deal * 1, units=rows.units * (1 + deal))[
        ["date", "product_id", "price", "units", "assignment_prob", "deal"]
    ]
    is_early = rows.date < "2026-02-02"
    files = {"1.csv": rows[is_early].drop(columns="deal"), "2.csv": rows[~is_early]}
    build(write_project(tmp_path, files, '[model]\ncontrols = ["deal"]\n'), "warehouse")
    assert query(tmp_path, "SELECT deal FROM logs").deal.isna().sum() == is_early.sum()
    assert query(tmp_path, "FROM demand_parameters WHERE term = 'deal'").estimate.item() == pytest.approx(
        np.log(2), abs=0.05
    )
    assert "is not in 1.csv" in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="Did you mean 'deal'"):
        Loaded(write_project(tmp_path, {}, '[model]\ncontrols = ["deals"]\n'))


def test_visits_that_are_buyers_are_not_traffic(tmp_path):
    rows = ROWS[["date", "product_id", "price", "units"]]
    assert "counts buyers" in initialised(tmp_path / "a", {"a.csv": rows.assign(visits=rows.units - rows.units // 5)})
    assert 'sessions = "visits"' in initialised(tmp_path / "b", {"a.csv": rows.assign(visits=rows.units + 40)})
    assert Loaded(tmp_path / "a").logs.sessions.isna().all()


def test_a_price_per_visitor_is_read_as_an_experiment(tmp_path):
    random, visits = np.random.default_rng(0), 30_000
    chances = np.array([0.15, 0.6, 0.25])
    arm, product = random.choice(3, visits, p=chances), random.integers(2, size=visits)
    multiplier, list_price = np.array([0.85, 1, 1.15])[arm], np.array([20.0, 40.0])
    rate = 1 / (1 + np.exp(0.8 + 1.6 * np.log(multiplier)))
    lines = pd.DataFrame(
        {
            "date": pd.Timestamp("2026-01-05") + pd.to_timedelta(random.integers(28, size=visits), "D"),
            "product_id": product,
            "price": (multiplier * list_price[product]).round(2),
            "bought": (random.random(visits) < rate) * 1,
            "assignment_prob": chances[arm],
        }
    )
    products = pd.DataFrame({"product_id": [0, 1], "list_price": list_price, "unit_cost": 0.58 * list_price})
    assert f"{(lines.price * lines.bought).sum():,.2f}" in initialised(
        tmp_path, {"v.csv": lines, "products.csv": products}
    )
    build(tmp_path, "warehouse")
    slope = query(tmp_path, "FROM demand_parameters WHERE term = 'long_run'").iloc[0]
    assert (slope.evidence, slope.estimate) == ("randomised", pytest.approx(-1.6, abs=0.4))
    assert query(tmp_path, "SELECT sum(sessions) FROM daily_sales").iloc[0, 0] == pytest.approx(visits)
    assert set(query(tmp_path, "FROM price_plan").multiplier) == {1.15}
    held = query(tmp_path, "FROM policy_values WHERE policy = 'plan'").margin.item()
    assert held == pytest.approx(visits / 28 * 180 * rate[arm == 2][0] * 0.57 * list_price.mean(), rel=0.08)
