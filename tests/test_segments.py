"""`segment_by`: each part of a shop is modelled on its own, and the results come together."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import departments, pricing, query, run_ok, scalar, write_project, write_shop

from pricing_pipeline.storage import splitting

BY_DEPARTMENT = '[model]\nsegment_by = "Department"\n'
HOSTILE = "../<script>'\"; DROP TABLE logs; --"
RULES = '[rules]\nexclude = ["b-P002"]\n[[candidates]]\nname = "one"\nprice_list = "list.csv"\n'


@pytest.fixture(scope="module")
def shop():
    return departments({"a": "Küche & Bad", "b": HOSTILE})


@pytest.fixture(scope="module")
def modelled(tmp_path_factory, shop):
    folder = write_shop(tmp_path_factory.mktemp("shop [1]") / "[a]*", shop, BY_DEPARTMENT + RULES)
    (folder / "list.csv").write_text(f"product_id,price\na-P001,{shop.products.list_price.iloc[0] * 1.05:.2f}\n")
    run_ok(folder)
    return folder


@pytest.fixture
def project(modelled, tmp_path):
    return shutil.copytree(modelled, tmp_path / modelled.name)


def test_a_segment_has_the_results_of_a_project_of_its_own(modelled, shop, tmp_path):
    files = {name + ".csv": table[table.product_id.str.startswith("b-")] for name, table in vars(shop).items()}
    run_ok(write_project(tmp_path, files, '[rules]\nexclude = ["b-P002"]'))
    for table in ("demand_parameters", "demand_products", "price_plan", "sensitivity", "experiment_design", "backtest"):
        together = query(modelled, f"FROM {table} ORDER BY ALL")
        part = together[together.segment == HOSTILE].drop(columns="segment").reset_index(drop=True)
        alone = query(tmp_path, f"FROM {table} ORDER BY ALL")
        pd.testing.assert_frame_equal(part, alone, rtol=1e-6, check_dtype=False)
        assert len(part) or table == "backtest"


def test_one_warehouse_and_report_hold_every_segment(modelled, shop):
    assert scalar(modelled, "SELECT count(*) FROM logs") == scalar(modelled, "SELECT sum(rows) FROM segments")
    assert set(query(modelled, "FROM price_plan").product_id) == set(shop.products.product_id) - {"b-P002"}
    assert set(pd.read_csv(modelled / "price_plan.csv").segment) == {"Küche & Bad", HOSTILE}
    assert set(query(modelled, "FROM parameter_history").segment) == {"Küche & Bad", HOSTILE}
    overview = (modelled / "report.html").read_text()
    pages = [modelled / link for link in re.findall(r'href="(segments/[^"]*)"', overview)]
    assert sorted(pages) == sorted((modelled / "segments").iterdir())
    assert len(pages) == 2
    for text in (overview, *(page.read_text() for page in pages)):
        assert "<script>'" not in text
    assert "Küche &amp; Bad" in overview


@pytest.mark.slow
def test_only_a_changed_segment_is_modelled_again(project, shop):
    before = query(project, "FROM demand_parameters WHERE term = 'long_run'").set_index("segment").estimate
    last = shop.logs[shop.logs.product_id.str.startswith("a-")].index[-12:]
    logs = shop.logs.assign(units=shop.logs.units + shop.logs.index.isin(last))
    output = run_ok(write_project(project, {"logs.csv": logs}))
    after = query(project, "FROM demand_parameters WHERE term = 'long_run'").set_index("segment").estimate
    assert output.count("(unchanged)") == 1
    assert (after != before).to_dict() == {HOSTILE: False, "Küche & Bad": True}
    assert len(list((project / ".pricing/segments").iterdir())) == 2


@pytest.mark.slow
def test_a_withdrawn_segment_gets_no_plan_and_no_prices(project, shop):
    old = shop.logs.product_id.str.startswith("b-")
    run_ok(write_project(project, {"logs.csv": shop.logs.assign(date=shop.logs.date - pd.to_timedelta(35 * old, "D"))}))
    assert set(query(project, "FROM price_plan").segment) == {"Küche & Bad"}
    assert "35 days before" in query(project, "FROM segments WHERE NOT planned").reason[0]
    assert pricing("assign", project, "--date", "2025-02-17").exit_code == 0
    assert set(query(project, "FROM assignments").product_id.str[0]) == {"a"}


@pytest.mark.slow
def test_segments_draw_their_prices_independently(project):
    assert pricing("assign", project, "--date", "2025-02-17").exit_code == 0
    drawn = query(project, "FROM assignments ORDER BY product_id")
    first, second = (drawn[drawn.product_id.str.startswith(prefix)].multiplier.to_numpy() for prefix in "ab")
    assert drawn.product_id.is_unique
    assert drawn.assignment_id.dropna().is_unique
    assert not np.array_equal(first[2:], second[-10:])
    assert (drawn.query("product_id == 'b-P002'").multiplier == 1).all()


@pytest.mark.slow
def test_segments_can_be_switched_off_and_keep_their_history(project):
    run_ok(write_project(project, {}, ""))
    assert "segment" not in query(project, "FROM price_plan")
    assert scalar(project, "SELECT count(*) FROM demand_parameters WHERE term = 'long_run'") == 1
    assert scalar(project, "SELECT count(*) FROM parameter_history WHERE term = 'long_run'") == 3
    assert not list((project / "segments").iterdir())
    assert [folder.name.split("_")[0] for folder in (project / ".pricing/segments").iterdir()] == ["all"]


@pytest.mark.slow
def test_regions_come_from_the_logs_and_a_blank_is_a_segment_too(tmp_path, shop):
    logs = shop.logs.assign(store_id=shop.logs.product_id.str[0], product_id=shop.logs.product_id.str[2:])
    logs["region"] = logs.store_id.map({"a": "north"})
    output = run_ok(write_project(tmp_path, {"logs.csv": logs}, '[model]\nsegment_by = "region"'))
    mapped = query(tmp_path, "SELECT DISTINCT store_id, segment FROM segment_series ORDER BY ALL")
    assert mapped.to_numpy().tolist() == [["a", "north"], ["b", "(none)"]]
    assert "no region for 12 series" in output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('[model]\nsegment_by = "aisle"', "aisle"),
        (BY_DEPARTMENT + '[rules]\nexclude = ["nobody"]', "nobody"),
        ('[model]\nsegment_by = "store_id"', "no row of the logs or of products has a value"),
        ('[model]\nsegment_by = "category"', "gives 4 segments; the limit is 3"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, shop, monkeypatch, settings, message):
    monkeypatch.setattr(splitting, "MAX_SEGMENTS", 3)
    result = pricing("run", write_shop(tmp_path, shop, settings))
    assert result.exit_code == 1
    assert message in " ".join(result.output.split())


@pytest.mark.slow
def test_the_bandit_study_takes_one_segment(project):
    assert pricing("bandits", project).exit_code == 0
    assert query(project, "FROM bandit_study").segment.nunique() == 1
    assert "Thompson, on the model" in (project / "report.html").read_text()
