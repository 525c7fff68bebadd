"""Lineage is true, and a new result is one step."""

import re
from dataclasses import replace

import helpers
import pandas as pd
import pytest
from helpers import build, query, session_of, small_shop, write_shop

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.tables import count, table
from pricing_pipeline.graph.step import ProjectStep, Result, segment_step
from pricing_pipeline.steps import STEPS
from pricing_pipeline.storage.store import Store

OWNERS = {name: step.name for step in reversed(STEPS.values()) for name in step.table_names}
OWNERS |= {"staging.logs": "raw_logs", "staging.sources": "raw_logs", "staging.decisions": "assignments"}
del OWNERS["rejected_rows"], OWNERS["runs"]  # each input lists its own rejected rows; runs is the record of the past


def with_step(monkeypatch, step):
    """As if its module were in the package."""
    last = {name: replace(STEPS[name], deps=[*STEPS[name].deps, step.name]) for name in ("segments", "report")}
    first = {name: each for name, each in STEPS.items() if name not in (*last, "warehouse")}
    monkeypatch.setattr(helpers, "STEPS", first | {step.name: step} | last | {"warehouse": STEPS["warehouse"]})


def test_a_new_step_gets_its_table_check_and_section_and_only_what_it_declares(tmp_path, monkeypatch):
    def busiest(inputs):
        units = int(inputs.query("SELECT max(units) AS units FROM logs").units[0])
        with pytest.raises(LookupError, match="demand_parameters"):
            inputs.require_fit()
        with pytest.raises(LookupError, match="price_plan"):
            inputs.query("FROM plan_products")
        return Result({"busiest": pd.DataFrame({"units": [units]})}, findings=[Finding("busy", "warning", "Too busy.")])

    schema, section = table("busiest", "The best day.", units=count("Sold.")), "Best day: {{ r.busiest.units[0] }}"
    with_step(monkeypatch, segment_step(schema, deps=["segment_files"], group="demand", section=section)(busiest))
    shop = small_shop(history_days=7, experiment_days=0)
    build(write_shop(tmp_path, shop), "warehouse")
    assert query(tmp_path, "FROM busiest").units[0] == shop.logs.units.max()
    page = (tmp_path / "report.html").read_text()
    assert f"Best day: {shop.logs.units.max()}" in page
    assert "Too busy." in page


def test_a_step_on_the_database_reads_only_what_it_declares(tmp_path, monkeypatch):
    read, running = {}, []
    for method in ("execute", "frame"):
        original = getattr(Store, method)

        def spy(store, sql, *parameters, original=original):
            if running:
                read[running[0]] |= set(map(OWNERS.get, re.findall(r"(?:FROM|JOIN) ([\w.]+)", sql))) - {None}
            return original(store, sql, *parameters)

        monkeypatch.setattr(Store, method, spy)

    def watched(step):
        def run(session):
            read[step.name], running[:] = set(), [step.name]
            result = step.run(session)
            running.clear()
            return result

        return replace(step, run=run)

    for step in (each for each in list(STEPS.values()) if isinstance(each, ProjectStep)):
        monkeypatch.setitem(STEPS, step.name, watched(step))
    build(write_shop(tmp_path, small_shop()), "warehouse")
    assert {"assignments", "raw_logs"} <= read["logs"]
    for name, assets in read.items():
        deps = STEPS[name].deps
        through_the_gate = STEPS["checked_logs"].deps if "checked_logs" in deps else ()
        assert assets <= {name, *deps, *through_the_gate}, name


def test_results_are_behind_once_a_candidates_module_is_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_policies.py").write_text("def dear(state):\n    return 1.1\n")
    settings = '[[candidates]]\nname = "dear"\npython = "own_policies:dear"'
    folder = write_shop(tmp_path / "shop", small_shop(experiment_days=0), settings)
    build(folder, "segment_files")
    (tmp_path / "own_policies.py").write_text("def dear(state):\n    return 1.15\n")
    with helpers.session_of(folder) as session:
        assert session.behind("segment_files") == ["checked_logs", "segment_files"]


def test_a_run_that_draws_nothing_does_not_deny_a_draw_to_come(tmp_path):
    build(write_shop(tmp_path, small_shop(experiment_days=0)), "segment_files")
    with session_of(tmp_path) as session:
        assert STEPS["drawn_prices"].run(session).outcome == "0 holds on record so far"
