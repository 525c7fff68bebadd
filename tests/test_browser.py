"""The report and the Dagster UI, in headless Chromium."""

import re
import shutil
import subprocess

import pytest
from helpers import PRICING, scalar, small_shop, wait_for, write_project, write_shop
from served import served

pytestmark = pytest.mark.slow
NAME = '<img src=x onerror="console.error(1)">'


@pytest.fixture
def page():
    """Fails the test on any console error, or any request that leaves this machine."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="playwright is installed by `make test-all`")
    faults = []
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]) as browser,
    ):
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(90_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (faults.append(route.request.url), route.abort())
        )
        yield page
    assert faults == []


def run(folder):
    """In a process of its own, because Dagster and Playwright each want the event loop."""
    subprocess.run([*PRICING, "run", folder], check=True)


def test_the_report(page, tmp_path):
    shop = small_shop()
    run(
        write_project(
            tmp_path, {"logs.csv": shop.logs.replace("P001", NAME), "products.csv": shop.products.replace("P001", NAME)}
        )
    )
    run(
        write_project(
            tmp_path, {"products.csv": shop.products.assign(max_price=shop.products.list_price).replace("P001", NAME)}
        )
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert requests == [page.url]
    assert page.locator("figure").count() == page.locator("figure:has(svg):has(figcaption)").count() >= 13
    changes = page.locator("#changes").inner_text()
    assert "New or changed files: products.csv" in changes
    assert "Planned prices move for 12 of 12." in changes
    assert "as its maximum price changed" in changes

    rows = page.locator("#plan table").first.locator("tbody tr:visible")
    page.get_by_role("button", name="Today", exact=True).click()
    assert [float(text) for text in rows.locator("td:nth-child(2)").all_inner_texts()] == sorted(
        shop.products.list_price
    )
    page.get_by_label("Find a product").fill("<img")
    assert rows.get_by_role("button").all_inner_texts() == [NAME]
    rows.get_by_role("button").click()
    assert "Price tested" in page.locator(".evidence").inner_text()

    assert page.locator("nav").bounding_box()["y"] < 800
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#plan .scroll").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("nav").bounding_box()["y"] < 740
    assert page.pdf().startswith(b"%PDF")


def test_the_ui_shows_lineage_and_a_failed_check_and_launches_a_backfill(page, tmp_path):
    run(write_shop(tmp_path, small_shop(history_days=35, experiment_days=0)))
    with served(tmp_path) as ui:
        page.goto(f"{ui.url}/asset-groups")
        graph = page.locator("svg foreignObject")
        places = [
            graph.get_by_text(name, exact=True).first.bounding_box()["x"]
            for name in ("inputs", "checks", "demand", "policies", "outputs")
        ]
        assert places == sorted(places)

        page.goto(f"{ui.url}/assets/demand_parameters?view=checks&checkDetail=identification")
        page.get_by_text("Prices change only sitewide").first.wait_for()
        page.get_by_text("Failed", exact=True).nth(1).wait_for()  # in the list, and this one's result

        page.goto(f"{ui.url}/assets/logs")
        page.get_by_text("The probability with which the price was drawn").wait_for()
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name=re.compile("^Launch")).click()
        assert ui.finished_runs(2) == ["SUCCESS", "SUCCESS"]
        assert wait_for(lambda: "partition_range_start" in str(ui.runs()[0]["tags"]))
        page.goto("about:blank")


def test_files_added_to_an_empty_project_show_as_loaded_and_the_report_opens(page, tmp_path):
    shop = small_shop()
    (tmp_path / "raw").mkdir()
    with served(tmp_path) as ui:
        write_shop(tmp_path, shop)
        page.goto(f"{ui.url}/asset-groups")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        page.get_by_role("button", name="Latest", exact=True).click()
        launch = page.get_by_role("button", name="Launch 1 run")
        launch.wait_for()
        assert "Warning" not in page.get_by_role("dialog").last.inner_text()
        launch.click()
        assert ui.finished_runs(1) == ["SUCCESS"]
        assert not scalar(tmp_path, "SELECT count(*) FROM bandit_study")
        page.goto("about:blank")
        wait_for(lambda: ui.partitions() == (49, 49, 0))

        page.goto(f"{ui.url}/assets/logs?view=partitions&partition=2025-01-15")
        assert "12" in page.locator("tr", has_text="dagster/partition_row_count").first.inner_text()
        assert page.get_by_role("cell", name="2025-01-15", exact=True).count() == 5

        page.goto(f"{ui.url}/assets/report")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name=re.compile("report.html")).first.click()
        assert opened.value.locator("h1").inner_text() == scalar(tmp_path, "SELECT headline FROM verdict")
        for other in ("warehouse.duckdb", "../pricing.toml"):
            assert page.request.get(opened.value.url.replace("report.html", other)).status == 404
        assert page.request.get(opened.value.url, headers={"Host": "elsewhere.test"}).status == 404
        page.goto("about:blank")
