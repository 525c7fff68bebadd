"""The docs' commands and examples run, and their links and lists are whole."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, query, small_shop

from pricing_pipeline.demo import write_demo
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_examples_are_valid(block):
    assert Settings(**tomllib.loads(block)) != Settings()


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    names = [name for _, section in Settings() for name in getattr(type(section), "model_fields", ())]
    assert [name for name in names if not re.search(rf"`{name}\b|\b{name} =", text)] == []


def test_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(Project(Path("data/demo")), 0)
    found = {}
    for block in blocks("python"):
        exec(block, found)
    assert (len(found["plan"]), len(found["prices"])) == (40 * 180, 40)


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)


@pytest.mark.slow
def test_the_walkthrough_and_the_queries(tmp_path):
    shop = small_shop(history_days=42, experiment_days=0)
    shop.logs.dropna(axis=1).rename(columns={"product_id": "SKU", "units": "Qty"}).to_csv(
        tmp_path / "export.csv", index=False
    )
    shop.products.to_csv(tmp_path / "products.csv", index=False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks("sh", [ROOT / "docs/walkthrough.md"]))
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    folder = tmp_path / "shop"
    assert len(query(folder, "FROM assignments")) == 12
    for block in blocks("sql"):
        assert query(folder, block).dropna().size
    tables = query(folder, "FROM duckdb_tables() WHERE schema_name = 'main'").table_name
    assert [name for name in tables if f"`{name}`" not in (ROOT / "docs/reference.md").read_text()] == []
