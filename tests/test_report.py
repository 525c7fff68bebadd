"""The first screen and the report's sentences, in the states that a project passes through."""

import html
import json
import re

import duckdb
import pandas as pd
import pytest
from helpers import build, departments, plain_shop, pricing, products_of, query, small_shop, write_project, write_shop

from pricing_pipeline import last_run
from pricing_pipeline.cli.terminal import Terminal
from pricing_pipeline.project import Project
from pricing_pipeline.report import plan
from pricing_pipeline.report.money import Money
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import moves_of
from pricing_pipeline.settings.file import adopt
from pricing_pipeline.settings.model import Settings

POUNDS, IN_POUNDS = Money("GBP"), '[report]\ncurrency = "GBP"\n'


def words_of(page, start, end="</section>"):
    part = page[page.index(start) :]
    return " ".join(html.unescape(re.sub("<[^>]+>", "", part[: part.index(end)].partition(">")[2])).split())


def reported(folder):
    """The page and its first screen, which must be plain and be what the terminal says."""
    build(folder, "warehouse")
    page = (folder / "report.html").read_text()
    first = words_of(page, '<section class="verdict')
    assert not re.search(
        r"anchor|sustained|slope|rung|multiplier|\bnan\b|allow_obs", words_of(page, "<body", "</nav>"), re.I
    )
    terminal = Terminal()
    with terminal._console.capture() as shown:
        terminal.show(last_run.read(Project(folder)), Project(folder))
    assert f"{first} {query(folder, 'FROM verdict').dates.item()}" in " ".join(shown.get().replace("`", "").split())
    return page, first


def test_history_alone_claims_no_gain_and_adopting_moves_the_next_step_on(tmp_path):
    page, first = reported(write_shop(tmp_path, small_shop(history_days=70, experiment_days=0)))
    assert "Run the proposed experiment" in first
    assert "on sales up to 2025-03-16" in page
    assert "today&#39;s prices" not in page.replace("'", "&#39;")
    assert "allow_observational" not in page
    adopt(Project(tmp_path))
    assert "The experiment is adopted" in reported(tmp_path)[1]


def test_one_figure_leads_and_each_sentence_agrees_with_its_table(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "ROWS_WITHOUT_SCRIPTS", 5)
    shop, settings = small_shop(history_days=35), IN_POUNDS + '[[candidates]]\nname = "nudge"\nprice_list = "l.csv"\n'
    (tmp_path / "l.csv").write_text(f"product_id,price\nP001,{shop.products.list_price[0] * 1.02:.2f}\n")
    products = shop.products.assign(Title="</script>Mug " + shop.products.product_id)
    page, first = reported(write_project(tmp_path, {"logs.csv": shop.logs, "products.csv": products}, settings))
    values, rows = query(tmp_path, "FROM policy_values").set_index("policy"), query(tmp_path, "FROM plan_products")
    assert first.startswith(
        f"Raise 12 prices by 15%. The plan should earn {POUNDS(values.change['plan'], '+')} in margin"
    )
    assert "too short to show the seasons" in first
    assert len(re.findall(r"[-+][\d.]+%", first)) == 1
    assert rows.change.sum() == pytest.approx(values.change["plan"])
    assert 0 < values.change["nudge"] < values.change["plan"] / 20 < values.gain["nudge"]
    assert f"nudge{POUNDS(values.change['nudge'], '+')}" in words_of(page, '<section id="plan"')

    worst = query(tmp_path, "SELECT max(regret) FROM policy_regrets WHERE policy = 'plan' AND plausible").iloc[0, 0]
    text = words_of(page, '<section id="sensitivity"')
    assert f"falls {POUNDS(worst)} short" in text and f"{POUNDS(worst)}yes" in text
    assert f"at {POUNDS(query(tmp_path, 'FROM sensitivity').regret.max())}." in text

    data = json.loads(re.search(r'id="plan-data">(.*?)</script>', page)[1])
    best = rows.loc[rows.change.idxmax()]
    assert len(data["rows"]) == 12
    assert data["rows"][0][0] == f"</script>Mug {best.product_id}"
    assert data["rows"][0][2:4] == [POUNDS.price(best.list_price), POUNDS.price(best.first_price)]
    own = shop.logs[(shop.logs.product_id == best.product_id) & (shop.logs.assignment_prob < 1)].groupby("price").size()
    assert [cells[:2] for cells in data["evidence"][best.product_id][1]] == [
        [POUNDS.price(price), str(days)] for price, days in own.items()
    ]

    answer = pricing("what-if", tmp_path, "--price-list", tmp_path / "l.csv").output
    assert POUNDS(values.change["nudge"], "+") in answer.splitlines()[5]
    assert "outside those tested" in pricing("what-if", tmp_path, "--change", "-40%", "--category", "garden").output
    assert pricing("what-if", tmp_path, "--change", "0.05").exit_code == 2
    assert "Did you mean 'garden'" in pricing("what-if", tmp_path, "--cost", "5", "--category", "gardn").output

    dearer = products.assign(
        list_price=products.list_price.where(products.index < 3, (products.list_price / 1.1).round(2))
    )
    changes = words_of(reported(write_project(tmp_path, {"products.csv": dearer}))[0], '<section id="changes"')
    assert "Planned prices move for 9 of 12." in changes
    assert changes.count("as its list price changed.") == 5


def test_once_the_plan_is_charged_it_is_no_gain_to_come(tmp_path):
    shop = small_shop()
    later = shop.logs.tail(12 * 7).assign(assignment_prob=None, assignment_id=None, assignment_probs=None)
    later["date"] += pd.Timedelta(days=7)
    later["price"] = later.product_id.map((1.15 * shop.products.set_index("product_id").list_price).round(2))
    _, first = reported(write_project(write_shop(tmp_path, shop), {"later.csv": later}))
    assert first.startswith("Keep today's prices")


def test_segments_give_the_cost_of_their_experiments_beside_the_gain(tmp_path):
    shop = departments({"a": "home", "b": "garden"})
    settings = IN_POUNDS + '[model]\nsegment_by = "department"\n[design]\nprecision = 0.2\n'
    _, first = reported(write_shop(tmp_path, shop, settings))
    gain = query(tmp_path, "FROM segments").change.sum()
    cost = query(tmp_path, "FROM experiment_design WHERE chosen").cost.sum()
    assert f"should earn {POUNDS(gain, '+')} in" in first
    assert f"would cost about {POUNDS(cost)} in all" in first
    assert POUNDS(gain, "+") in pricing("what-if", tmp_path, "--change", "15").output


def test_what_if_needs_a_run(tmp_path):
    assert "Run `pricing run" in pricing("what-if", write_project(tmp_path, {}), "--change", "5").output


@pytest.mark.parametrize(
    ("finals", "words"),
    [
        ([10, 10], ""),
        ([11, 10], "raise 1 price by 10% and keep 1"),
        ([11, 12, 9.85], "raise 2 prices by 15% on average and cut 1 price by 1.5%"),
    ],
)
def test_the_headline_counts_moves_from_today(finals, words):
    assert moves_of(pd.DataFrame({"final_price": finals, "today_price": 10, "is_cycled": False})) == words


@pytest.mark.parametrize(
    ("currency", "gain", "price"),
    [
        ("GBP", "-£1,230", "£1,234.50"),
        ("eur", "-€1,230", "€1,234.50"),
        ("JPY", "-¥1,230", "¥1,234"),
        ("$", "-$1,230", "$1,234.50"),
        ("zł", "-1,230 zł", "1,234.50 zł"),
        ("", "-1,230", "1,234.50"),
    ],
)
def test_money_is_written_as_its_currency_is(currency, gain, price):
    assert (Money(currency)(-1234.5, "+"), Money(currency).price(1234.5)) == (gain, price)


def test_the_next_step_is_a_rollout_that_the_shop_can_run(tmp_path):
    shop = small_shop()
    assert "pricing rollout --alternate," in reported(write_shop(tmp_path, shop))[1]
    products = shop.products.assign(category=shop.products.index % 8)
    assert "pricing rollout, which" in reported(write_project(tmp_path, {"products.csv": products}))[1]


@pytest.mark.parametrize(("left", "is_scarce"), [(100, True), (10**6, False)])
def test_a_plan_that_counts_on_no_delivery_says_so_and_names_the_choice(tmp_path, left, is_scarce):
    rows = plain_shop(products=12, list_weeks=0, slope=-4)
    stock = left + rows.units[::-1].groupby(rows.product_id).cumsum()[::-1] - rows.units
    logs = rows[["date", "product_id", "price", "units", "assignment_prob"]].assign(stock=stock)
    _, first = reported(write_project(tmp_path, {"logs.csv": logs, "products.csv": products_of(rows)}))
    assert first.startswith("If no more stock arrives: raise 12") == is_scarce
    assert ("leave their stock blank" in first) == is_scarce


def test_the_lead_figure_is_of_the_segments_that_the_headline_says_to_change():
    tables = {
        "segments": pd.DataFrame({"segment": ["a", "b"], "tone": ["plan", "flat"], "planned": True}),
        "policy_values": pd.DataFrame({"segment": ["a", "b"], "change": [10, 900], "policy": "plan"}).assign(
            measure="margin", days=180, baseline=100
        ),
    }
    with duckdb.connect() as connection:
        for name, rows in tables.items():
            connection.register(name, rows)
        results = Results(lambda sql: connection.sql(sql).df(), "", Settings(), "", [])
        assert results.plan_value[["change", "segments"]].to_numpy().tolist() == [[10, 1]]
